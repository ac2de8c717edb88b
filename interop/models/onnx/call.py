"""One node of an ONNX graph, as plain values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from interop.arrays import Array, Tensors
from interop.onnx_tools.structure import dense, operator_name


@dataclass(frozen=True, eq=False)
class Call:
    proto: onnx.NodeProto
    opset: int

    @cached_property
    def kind(self) -> str:
        return operator_name(self.proto)

    @cached_property
    def name(self) -> str:
        return str(self.proto.name or next(filter(None, self.outputs), self.kind))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """One that is left out is named ""."""
        return tuple(map(str, self.proto.input))

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(map(str, self.proto.output))

    def input(self, place: int) -> str | None:
        return self.inputs[place] or None if place < len(self.inputs) else None

    def get(self, attribute: str, default: Any = None) -> Any:
        for it in self.proto.attribute:
            if it.name == attribute:
                value = onnx.helper.get_attribute_value(it)
                if it.type == it.STRINGS:
                    return [text.decode() for text in value]
                return value.decode() if it.type == it.STRING else value
        return default

    def __str__(self) -> str:
        return f"node {self.name} ({self.kind})"


def calls(graph: onnx.GraphProto, opset: int) -> Iterator[Call]:
    """All but the constants."""
    return (it for node in graph.node if (it := Call(node, opset)).kind != "Constant")


def stored(graph: onnx.GraphProto, folder: str | None = None) -> Tensors:
    """The initializers and constants. `folder` has those that were left on disk."""
    found = {str(it.name): _array(it, folder) for it in graph.initializer}
    found |= {str(it.values.name): _array(it) for it in graph.sparse_initializer}
    for node in graph.node:
        if Call(node, 0).kind == "Constant":
            found[str(node.output[0])] = _array(onnx.helper.get_attribute_value(node.attribute[0]))
    return found


def _array(value: Any, folder: str | None = None) -> Array:
    if isinstance(value, onnx.SparseTensorProto):
        return dense(value)
    if not isinstance(value, onnx.TensorProto):
        return np.asarray(value)
    values = numpy_helper.to_array(value, folder)
    return values.astype(np.float32) if value.data_type == value.BFLOAT16 else values


def widened(values: Array) -> Array:
    is_float = values.dtype.kind == "f" or values.dtype.name == "bfloat16"
    return values.astype(np.float64, copy=False) if is_float else values
