"""Which operations add up many terms, and how many."""

import numpy as np
import tensorflow as tf

from interop.models.tensorflow.function import Function, Node, data_inputs
from interop.models.tensorflow.retype import DOUBLE

BOOL, INT32, INT64 = (it.as_datatype_enum for it in (tf.bool, tf.int32, tf.int64))
OVER_CLASSES = ("Softmax", "LogSoftmax", "SparseSoftmax")


def sums_rows(node: Node) -> bool:
    """Whether it may run over every row and position, as a weight's gradient does."""
    transposed = node.op == "MatMul" and node.attr["transpose_a"].b
    return transposed or node.op in ("Sum", "Mean", "BiasAddGrad") or "BackpropFilter" in node.op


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
        return product(shape, function.constant([max(it, -1 - it) for it in axes], np.int32))

    if op in ("Sum", "Mean"):
        index = node.attr["Tidx"].type
        rank = add("Cast", add("Rank", inputs[0], T=DOUBLE), SrcT=INT32, DstT=index)
        axes = add("Reshape", inputs[1], function.constant([-1], np.int32), T=index)
        return product(shape_of(inputs[0]), add("FloorMod", axes, rank, T=index), index)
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
        operands, _, kept = node.attr["equation"].s.decode().partition("->")
        labels = operands.split(",")[0].rpartition("...")[2]
        summed = [index - len(labels) for index, it in enumerate(labels) if it not in kept]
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
