"""Reads an ONNX graph: its nodes, its constants, and the grids that those describe."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import NodeProto, numpy_helper

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.onnx_tools import structure
from interop.port_files.quantized import Grid
from interop.text.names import quoted

_INTEGERS = ("int2", "uint2", "int4", "uint4", "int8", "uint8", "int16", "uint16", "int32")


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    found = (onnx.helper.get_attribute_value(own) for own in node.attribute if own.name == name)
    return next(found, default)


def operand(node: NodeProto, place: int) -> str:
    """Or "" if it is left out."""
    return str(node.input[place]) if place < len(node.input) else ""


def readers_of(nodes: Iterable[NodeProto]) -> dict[str, list[NodeProto]]:
    """By tensor. One that nothing reads has an empty list."""
    readers = defaultdict[str, list[NodeProto]](list)
    for node in nodes:
        for name in node.input:
            readers[name].append(node)
    return readers


def read_by(node: NodeProto) -> set[str]:
    """Its inputs, and those of the nodes inside it."""
    inner = (own for body in structure.bodies(node) for own in body.node)
    return {name for own in (node, *inner) for name in own.input}


def unknown_scheme(node: NodeProto, why: str) -> InputError:
    where = f"{quoted(node.name or node.output[0])} ({structure.operator_name(node)})"
    return InputError(f"its node {where} is quantized in a way that is not supported: {why}")


class Stored:
    def __init__(self, graph: onnx.GraphProto, folder: Path) -> None:
        self._folder, self._added = folder, dict[str, Array]()
        self._tensors = {tensor.name: tensor for tensor in graph.initializer}
        self._copies: dict[str, str] = {}
        self._spelled_out: dict[str, NodeProto] = {}
        for node in graph.node:
            if structure.is_constant(node) and node.attribute[0].name == "value":
                self._tensors[node.output[0]] = node.attribute[0].t
            elif node.op_type == "Identity" and node.input[0] in self:  # Exporters share values so.
                self._copies[node.output[0]] = self._copies.get(node.input[0], node.input[0])
            elif node.op_type in ("Cast", "ConstantOfShape") and node.input[0] in self:
                self._spelled_out[node.output[0]] = node  # As PyTorch writes a bias's zero point.

    def __contains__(self, name: str) -> bool:
        kinds = self._tensors, self._added, self._copies, self._spelled_out
        return any(name in names for names in kinds)

    def __getitem__(self, name: str) -> Array:
        if name in self._added:
            return self._added[name]
        name = self._copies.get(name, name)
        if node := self._spelled_out.get(name):
            return self._computed(node)
        tensor = deepcopy(self._tensors[name])  # Reading would fill it in.
        return numpy_helper.to_array(tensor, str(self._folder))

    def _computed(self, node: NodeProto) -> Array:
        given = self[node.input[0]]
        if node.op_type == "Cast":
            return given.astype(onnx.helper.tensor_dtype_to_np_dtype(attribute(node, "to")))
        fill = attribute(node, "value")
        value = np.float32(0) if fill is None else numpy_helper.to_array(fill).flat[0]
        return np.broadcast_to(value, tuple(given))

    def add(self, name: str, values: Array) -> str:
        self._added[name] = values
        return name

    def grid(self, node: NodeProto, dtype: Any, shape: tuple[int, ...] | None = None) -> Grid:
        """Of a QuantizeLinear or a DequantizeLinear. `shape` is a constant's.

        `dtype` is that of the levels, if the node has no zero point to say so.
        """
        scale, zero = operand(node, 1), operand(node, 2)
        if scale not in self or (zero and zero not in self):
            raise unknown_scheme(node, "its scale or zero point is computed as the file runs")
        step = self[scale]
        dtype = self[zero].dtype if zero else np.dtype(dtype)
        if dtype.name not in _INTEGERS:
            raise unknown_scheme(node, f"its levels are {dtype.name}")
        if step.dtype != np.float32:
            raise unknown_scheme(node, f"it computes in {step.dtype.name}, and not in float32")
        if np.isinf(step).any():
            raise InputError(
                f"its scale {quoted(scale)} is infinite, as after a calibration on scores that are "
                "masked with -inf; leave those out of the quantization"
            )
        if np.isnan(step).any() or (shape is None and not (step > 0).all()):
            raise InputError(f"it is damaged: the scale {quoted(scale)} is no positive number")
        if step.size > 1 and shape is None:
            raise unknown_scheme(node, "it gives a computed value several scales")
        zeros = self[zero] if zero else np.zeros(())
        limits = ml_dtypes.iinfo(dtype)
        step, zeros = (
            _spread(node, part.astype(np.float32), shape or ()) for part in (step, zeros)
        )
        return Grid(step, zeros, lowest=int(limits.min), highest=int(limits.max))


def _spread(node: NodeProto, values: Array, shape: tuple[int, ...]) -> Array:
    if values.size == 1:
        return values.reshape(())
    axis = attribute(node, "axis", 1) % len(shape)
    if block := attribute(node, "block_size"):
        return values.take(np.arange(shape[axis]) // block, axis)
    return values.reshape(-1, *[1] * (len(shape) - 1 - axis))
