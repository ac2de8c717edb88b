"""One node of an ONNX graph, as plain values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from interop.base.arrays import Array, Tensors
from interop.onnx_tools.structure import dense, is_constant, operator_name


class Tensorlist(np.ndarray[Any, Any]):
    """An ONNX sequence, held as an array of arrays."""


class Nothing(np.ndarray[Any, Any]):
    """An optional value that is absent. One that is present is held as itself."""


NOTHING = np.empty(0, object).view(Nothing)


@dataclass(frozen=True)
class Types:
    """The types that the file gives its tensors. The graph holds every float as float64."""

    by_tensor: Mapping[str, np.dtype[Any]] = field(default_factory=dict)
    computed_in: frozenset[np.dtype[Any]] = frozenset()
    """Those in which some operator rounds its result."""

    def of(self, tensor: str) -> np.dtype[Any]:
        return self.by_tensor.get(tensor, np.dtype(np.float32))


@dataclass(frozen=True, eq=False)
class Call:
    proto: onnx.NodeProto
    opset: int
    types: Types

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

    def with_gaps(self, values: Sequence[Array], count: int = 0) -> list[Any]:
        """The values of its inputs, or of `count` if more, with None for each that is left out."""
        given = iter(values)
        places = range(max(len(self.inputs), count))
        return [next(given) if self.input(place) else None for place in places]

    def get(self, attribute: str, default: Any = None) -> Any:
        for stated in self.proto.attribute:
            if stated.name == attribute:
                value = onnx.helper.get_attribute_value(stated)
                if stated.type == stated.STRINGS:
                    return [text.decode() for text in value]
                return value.decode() if stated.type == stated.STRING else value
        return default

    def __str__(self) -> str:
        return f"node {self.name} ({self.kind})"


def calls(graph: onnx.GraphProto, opset: int, types: Types) -> Iterator[Call]:
    """All but the constants."""
    return (Call(node, opset, types) for node in graph.node if not is_constant(node))


def stored(graph: onnx.GraphProto, folder: str | None = None) -> Tensors:
    """The initializers and constants. `folder` has those that were left on disk."""
    found = {str(tensor.name): _array(tensor, folder) for tensor in graph.initializer}
    found |= {str(tensor.values.name): _array(tensor) for tensor in graph.sparse_initializer}
    for node in graph.node:
        if is_constant(node):
            found[str(node.output[0])] = _array(onnx.helper.get_attribute_value(node.attribute[0]))
    return found


def _array(value: Any, folder: str | None = None) -> Array:
    if isinstance(value, onnx.SparseTensorProto):
        return dense(value)
    if not isinstance(value, onnx.TensorProto):
        return np.asarray(value)
    values = numpy_helper.to_array(value, folder)
    is_numpys = values.dtype.name in ("float16", "float32", "float64")
    return values.astype(np.float32) if is_float(values.dtype) and not is_numpys else values


def is_float(dtype: np.dtype[Any]) -> bool:
    """Those that NumPy itself lacks, such as bfloat16, among them."""
    return dtype.kind == "f" or (dtype.kind == "V" and "float" in dtype.name)


def widened(values: Array) -> Array:
    return values.astype(np.float64, copy=False) if is_float(values.dtype) else values
