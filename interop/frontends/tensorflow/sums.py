"""Which operations add up many terms, and how many."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from interop.frontends.tensorflow.function import Function, Node, data_inputs
from interop.frontends.tensorflow.retype import DOUBLE

INT32, INT64 = tf.int32.as_datatype_enum, tf.int64.as_datatype_enum
OVER_CLASSES = ("Softmax", "LogSoftmax", "SparseSoftmax")


class LongSum(NamedTuple):
    """A sum that may run over every row and position, as a weight's gradient does."""

    axes: str
    """A tensor that lists some of the operand's."""
    are_kept: bool = False
    """Whether the sum runs over all the others."""
    is_factor: bool = False
    """Whether the operand is one factor of the terms."""


def long_sum(function: Function, node: Node, consumers: list[Node]) -> LongSum | None:
    op = node.op
    if op in ("Sum", "Mean"):
        return LongSum(node.input[1])
    if op == "Einsum" and (summed := _summed_axes(node)):
        over_rows = -summed[0] == len(_operand_labels(node))
        return LongSum(function.constant(summed, np.int32), is_factor=True) if over_rows else None
    is_transposed = op == "MatMul" and node.attr["transpose_a"].b
    # For a kernel that was broadcast, the port adds over positions and rows in one sum.
    is_added_up = any(consumer.op == "Sum" for consumer in consumers)
    was_broadcast = op.startswith("BatchMatMul") and node.attr["adj_x"].b and is_added_up
    if is_transposed or was_broadcast or op == "BiasAddGrad" or "BackpropFilter" in op:
        return LongSum(
            function.constant([-1], np.int32), are_kept=True, is_factor=op != "BiasAddGrad"
        )
    return None


def rounded_operand(node: Node) -> int:
    """The input that holds the terms, or else the factor of them that is cheapest to round."""
    if "BackpropFilter" in node.op:
        return 2
    return 1 if "Conv" in node.op else 0


def factors(node: Node) -> tuple[int, ...]:
    """The inputs that a matrix product or a convolution multiplies."""
    if "Conv" in node.op:
        return (
            (0, 2) if "BackpropFilter" in node.op else (1, 2) if "Backprop" in node.op else (0, 1)
        )
    return (
        tuple(range(len(data_inputs(node)))) if "MatMul" in node.op or node.op == "Einsum" else ()
    )


def count_terms(function: Function, node: Node) -> str | None:
    """A tensor that counts the terms in each of the node's sums, if it has any."""
    op, inputs, add = node.op, data_inputs(node), function.add
    if "T" not in node.attr or node.attr["T"].type != DOUBLE:
        return None

    def shape_of(tensor: str) -> str:
        return add("Shape", tensor, T=DOUBLE, out_type=INT64)

    def product(shape: str, axes: str, index_type: int = INT32) -> str:
        lengths = add("Gather", shape, axes, Tparams=INT64, Tindices=index_type)
        return add("Prod", lengths, function.constant([0], np.int32), T=INT64)

    def length(tensor: str, axes: list[int]) -> str:
        """The product of these axes, which all count from the start or all from the end."""
        shape = shape_of(tensor)
        if axes[0] < 0:
            shape = add("ReverseV2", shape, function.constant([0], np.int32), T=INT64)
        return product(shape, function.constant([max(axis, -1 - axis) for axis in axes], np.int32))

    if op in ("Sum", "Mean", "Cumsum"):
        return product(shape_of(inputs[0]), _axes(function, node), node.attr["Tidx"].type)
    if op == "AddN":
        return function.constant(len(inputs), np.int64) if len(inputs) > 2 else None
    if op.endswith(("SegmentSum", "SegmentMean")):
        return length(inputs[0], [0])
    if op == "BiasAddGrad":
        size = add("Size", inputs[0], T=DOUBLE, out_type=INT64)
        return add("FloorDiv", size, length(inputs[0], [-1]), T=INT64)
    if op in ("AvgPool", "AvgPool3D"):
        return function.constant(np.prod(node.attr["ksize"].list.i), np.int64)
    if op.startswith(OVER_CLASSES):
        return length(inputs[0], [-1])
    if op == "MatMul" or op.startswith("BatchMatMul"):
        transposed = node.attr["transpose_a" if op == "MatMul" else "adj_x"].b
        return length(inputs[0], [-2 if transposed else -1])
    if op == "Einsum":
        summed = _summed_axes(node)
        return length(inputs[0], summed) if summed else None
    if op.startswith(("Conv2D", "Conv3D", "DepthwiseConv")):
        dimensions = 5 if "3D" in op else 4
        space = list(range(dimensions - 2))
        if "BackpropFilter" in op:
            return length(inputs[2], list(range(dimensions - 1)))
        if op.startswith("Depthwise"):
            return length(inputs[1], space)
        return length(inputs[1], [*space, dimensions - 1 if "Backprop" in op else dimensions - 2])
    return None


def _axes(function: Function, node: Node) -> str:
    """A tensor of the axes that a `Sum` or `Mean` takes away, counted from the start."""
    index, add = node.attr["Tidx"].type, function.add
    rank = add("Cast", add("Rank", node.input[0], T=DOUBLE), SrcT=INT32, DstT=index)
    axes = add("Reshape", node.input[1], function.constant([-1], np.int32), T=index)
    return add("FloorMod", axes, rank, T=index)


def _operand_labels(einsum: Node) -> str:
    return einsum.attr["equation"].s.decode().partition("->")[0].split(",")[0]


def _summed_axes(einsum: Node) -> list[int]:
    """Of its first operand, counted from the end."""
    labels = _operand_labels(einsum).rpartition("...")[2]
    kept = einsum.attr["equation"].s.decode().partition("->")[2]
    return [index - len(labels) for index, label in enumerate(labels) if label not in kept]
