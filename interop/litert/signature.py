"""One entry point of a `.tflite` file: its graph, and the names of its inputs and outputs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.litert.flatbuffer import OPERATORS, TYPES, text
from interop.port_files.feeds import FileInput
from interop.text.names import quoted

_NUMBERS = re.compile(r"BOOL|FLOAT(16|32|64)|U?INT(8|16|32|64)")
_CALLS = re.compile(r"subgraph|\w+SubgraphInd(ex|ices)")
"""The options in which an operator names other graphs."""
_NAME_PARTS = 3
ABSENT = -1
"""In place of an optional operand."""


class Operator(NamedTuple):
    kind: str
    inputs: list[int]
    outputs: list[int]
    table: Any
    """The schema's."""


def signatures_of(model: Any) -> dict[str, "Signature"]:
    """By name. A file that has none gets one, named "", for its first graph."""
    found = {
        text(own.signatureKey): Signature(
            model, own.subgraphIndex, _by_name(own.inputs), _by_name(own.outputs)
        )
        for own in model.signatureDefs
    }
    if found:
        return found
    graph = model.subgraphs[0]
    inputs, outputs = (
        {name: tensor for tensor, name in _unique(graph, tensors).items()}
        for tensors in (graph.inputs, graph.outputs)
    )
    return {"": Signature(model, 0, inputs, outputs)}


class Signature:
    def __init__(
        self, model: Any, index: int, inputs: dict[str, int], outputs: dict[str, int]
    ) -> None:
        self.model, self.graph = model, model.subgraphs[index]
        self.inputs, self.outputs = inputs, outputs
        """The number of each one's tensor."""
        self.tensors: list[Any] = self.graph.tensors
        self.operators = self.operators_of(self.graph)
        if set(inputs.values()) != set(self.graph.inputs):
            raise ValueError("a signature has other inputs than its graph")
        used = (tensor for own in self.operators for tensor in (*own.inputs, *own.outputs))
        if not all(ABSENT <= tensor < len(self.tensors) for tensor in used):
            raise ValueError("an operator has a tensor that its graph lacks")
        if not all(0 <= own < len(self.tensors) for own in (*inputs.values(), *outputs.values())):
            raise ValueError("a signature has a tensor that its graph lacks")
        self.file_inputs = [self._file_input(*pair) for pair in inputs.items()]

    def operators_of(self, graph: Any) -> list[Operator]:
        return [
            Operator(self._kind(table), table.inputs, table.outputs, table)
            for table in graph.operators
        ]

    def _kind(self, table: Any) -> str:
        code = self.model.operatorCodes[table.opcodeIndex]
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        return OPERATORS.get(number, f"operator {number}")

    def type_of(self, tensor: int) -> str:
        return TYPES[self.tensors[tensor].type]

    def dtype_of(self, tensor: int) -> np.dtype[Any] | None:
        """None unless it holds plain numbers."""
        name = self.type_of(tensor)
        return np.dtype(name.lower()) if _NUMBERS.fullmatch(name) else None

    def bytes_of(self, tensor: int) -> Array | None:
        """Those of a constant."""
        data = self.model.buffers[self.tensors[tensor].buffer].data
        return data if data is not None and len(data) else None

    def _file_input(self, name: str, tensor: int) -> FileInput:
        table = self.tensors[tensor]
        shape = table.shape if table.shapeSignature is None else table.shapeSignature.tolist()
        sizes = tuple(size if size >= 0 else None for size in shape or table.shape)
        shown = ", ".join("?" if size is None else str(size) for size in sizes)
        return FileInput(
            name=name,
            text=f"{self.type_of(tensor).lower()}[{shown}]",
            dtype=np.dtype(np.float32) if has_scale(table) else self.dtype_of(tensor),
            sizes=sizes,
        )

    @cached_property
    def names(self) -> dict[int, str]:
        """Of every tensor: short, and each its own."""
        given = {tensor: name for name, tensor in (*self.outputs.items(), *self.inputs.items())}
        computed = (tensor for own in self.operators for tensor in own.outputs if tensor != ABSENT)
        return _unique(self.graph, [*given, *computed, *range(len(self.tensors))], given)

    @cached_property
    def varying(self) -> list[int]:
        """The computed tensors that depend on an input, in order."""
        found, reached = [], set(self.inputs.values())
        for operator in self.operators:
            if not reached.isdisjoint(operator.inputs):
                found += [tensor for tensor in operator.outputs if tensor != ABSENT]
                reached.update(found[-len(operator.outputs) :])
        return found

    @cached_property
    def called(self) -> dict[int, Operator]:
        """The numbers of the other graphs that it runs, each with its operator that leads there."""
        found: dict[int, Operator] = {}
        waiting = [(own, own) for own in self.operators]
        for operator, outermost in waiting:
            for index in _calls(operator):
                if index <= 0 or self.model.subgraphs[index] is self.graph:
                    raise ValueError(f"its {operator.kind} calls a graph that is no body")
                if index not in found:
                    found[index] = outermost
                    inner = self.operators_of(self.model.subgraphs[index])
                    waiting += [(own, outermost) for own in inner]
        return found

    @property
    def _graphs(self) -> list[Any]:
        return [self.graph, *(self.model.subgraphs[index] for index in self.called)]

    @property
    def has_state(self) -> bool:
        kinds = {own.kind for graph in self._graphs for own in self.operators_of(graph)}
        tensors = (tensor for graph in self._graphs for tensor in graph.tensors)
        return "ASSIGN_VARIABLE" in kinds or any(tensor.isVariable for tensor in tensors)

    def require_supported(self) -> None:
        for graph in self._graphs:
            for operator in self.operators_of(graph):
                if operator.kind == "CUSTOM":
                    name = text(self.model.operatorCodes[operator.table.opcodeIndex].customCode)
                    kind = "TensorFlow" if name.startswith("Flex") else "custom"
                    raise InputError(
                        f"it has the {kind} operator {quoted(name)}, and only LiteRT's built-in "
                        "operators can be run"
                    )
            for tensor in graph.tensors:
                if tensor.sparsity or tensor.externalBuffer:
                    what = "sparse" if tensor.sparsity else "kept in another file"
                    name = quoted(text(tensor.name))
                    raise InputError(f"its tensor {name} is {what}, which is not supported")

    def alone(self, graph: Any) -> Any:
        """A model that runs this version of its graph first, and has no other entry point."""
        model = copy(self.model)
        model.signatureDefs = model.metadata = model.metadataBuffer = None
        empty = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        others = range(1, max(self.called, default=0) + 1)
        model.subgraphs = [graph]
        model.subgraphs += [self.model.subgraphs[n] if n in self.called else empty for n in others]
        return model

    def showing(self, tensors: Iterable[int]) -> Any:
        """`alone`, with these tensors as more outputs."""
        graph = copy(self.graph)
        graph.outputs = list(dict.fromkeys([*self.outputs.values(), *tensors]))
        return self.alone(graph)


def has_scale(tensor: Any) -> bool:
    """Whether its integers stand for real numbers. A float may carry a scale that nothing uses."""
    own = tensor.quantization
    if own is None or "INT" not in TYPES[tensor.type]:
        return False
    return bool(own.detailsType) or (own.scale is not None and len(own.scale) > 0)


def _calls(operator: Operator) -> Iterator[int]:
    for options in filter(None, (operator.table.builtinOptions, operator.table.builtinOptions2)):
        for field, indices in vars(options).items():
            if _CALLS.fullmatch(field):
                yield from map(int, np.atleast_1d(indices))


def _by_name(pairs: list[Any]) -> dict[str, int]:
    """With output_2 before output_10."""

    def order(pair: tuple[str, int]) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), pair[0])

    return dict(sorted(((text(pair.name), pair.tensorIndex) for pair in pairs), key=order))


def _unique(graph: Any, tensors: Iterable[int], given: Mapping[int, str] = {}) -> dict[int, str]:
    """The converter joins the paths of all that it has fused with semicolons."""
    names, taken = {}, set[str]()
    for tensor in dict.fromkeys(tensors):
        path = text(graph.tensors[tensor].name).partition(";")[0]
        name = given.get(tensor) or "/".join(path.split("/")[-_NAME_PARTS:]) or "tensor"
        while name in taken:
            name = f"{name} #{tensor}"
        names[tensor] = name
        taken.add(name)
    return names
