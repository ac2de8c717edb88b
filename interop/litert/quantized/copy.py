"""Rewrites a quantized graph in floats, and runs it."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from interop.base.arrays import Array, Arrays, Tensors
from interop.litert.port import SignaturePort, picked, prediction
from interop.litert.quantized.operators import CONVERSIONS, ON_LEVELS
from interop.litert.quantized.sites import Sites, Step
from interop.litert.runtime import Runtime, Session
from interop.litert.signature import ABSENT, Operator, Signature
from interop.port_files.quantized import Clamp, before_its_clamp
from interop.runs.prediction import Prediction

_ONE, _ZERO = np.ones((), np.float32), np.zeros((), np.float32)
_ADDED = ("MUL", "ADD", "MAXIMUM", "MINIMUM")


class LitertCopy(SignaturePort):
    def __init__(self, runtime: Runtime, signature: Signature, rewriting: "Rewriting") -> None:
        super().__init__(runtime, signature)
        self._results, self._records = rewriting.results, rewriting.records
        self._switches, self._outputs = rewriting.switches, rewriting.outputs
        self._rewriting = rewriting
        self._session = self._open(rewriting.model(self._results.values()), with_xnnpack=False)

    def predict(self, inputs: Arrays, *, with_layers: bool = True) -> Prediction:
        layers, outputs = self.results(inputs, self._records if with_layers else ())
        return prediction(inputs, outputs, layers)

    def results(
        self, inputs: Arrays, names: Collection[str], held: Mapping[str, Array] = {}
    ) -> tuple[Tensors, Tensors]:
        records = {name: self._results[name] for name in names}
        wanted = [*records.values(), *self._outputs.values()]
        found = self._session.run(self._holding(inputs, held), wanted)
        return picked(found, records), picked(found, self._outputs)

    def quick_outputs(self, inputs: Arrays, held: Mapping[str, Array]) -> Tensors:
        found = self._quick_session.run(self._holding(inputs, held), self._outputs.values())
        return picked(found, self._outputs)

    @cached_property
    def _quick_session(self) -> Session:
        return self._open(self._rewriting.model(shown=()), with_xnnpack=True)

    def _holding(self, inputs: Arrays, held: Mapping[str, Array]) -> dict[int, Array]:
        fed = self._fed(inputs, self._signature.inputs)
        for name, (kept, given) in self._switches.items():
            fed[kept] = _ZERO if name in held else _ONE
            fed[given] = np.asarray(held.get(name, _ZERO), np.float32, order="C")
        return fed


class Rewriting:
    """What follows a site reads its result × `kept` + `given`, which are two more inputs."""

    def __init__(
        self,
        signature: Signature,
        sites: Sites,
        constants: Mapping[str, Array],
        clamps: Mapping[str, Clamp],
    ) -> None:
        self._signature, self._sites = signature, sites
        self._constants, self._clamps = constants, clamps
        self._buffers = [*signature.model.buffers]
        self._tensors = [
            _float_tensor(own.shape, own.shapeSignature) if number in sites.grids else own
            for number, own in enumerate(signature.tensors)
        ]
        self._operators: list[Any] = []
        self._read_as: dict[int, int] = {}
        """For some of the file's tensors, the one that later operators read in its place."""
        self._varying = set(signature.varying)
        self.results: dict[str, int] = {}
        """The tensor of each name."""
        self.records: list[str] = []
        """The names that count as layers. Nothing is left of a change of type."""
        self.switches: dict[str, tuple[int, int]] = {}
        """`kept` and `given`, by site."""
        for tensor in signature.inputs.values():
            self._finish(tensor, tensor)
        for step in sites.steps:
            self._rewrite(step)
        self.outputs = {name: self._output(tensor) for name, tensor in signature.outputs.items()}

    def model(self, shown: Iterable[int]) -> Any:
        switches = (tensor for pair in self.switches.values() for tensor in pair)
        graph = schema.SubGraphT(
            tensors=self._tensors,
            inputs=[*self._signature.graph.inputs, *switches],
            outputs=list(dict.fromkeys([*self.outputs.values(), *shown])),
            operators=self._operators,
        )
        model = self._signature.alone(graph)
        numbers = (getattr(schema.BuiltinOperator, kind) for kind in _ADDED)
        codes = (schema.OperatorCodeT(deprecatedBuiltinCode=n, builtinCode=n) for n in numbers)
        model.operatorCodes, model.buffers = [*model.operatorCodes, *codes], self._buffers
        return model

    def _rewrite(self, step: Step) -> None:
        operator = step.operator
        inputs = [self._read_as.get(tensor, tensor) for tensor in operator.inputs]
        if operator.kind in CONVERSIONS:
            self._finish(operator.outputs[0], inputs[0])
            return
        for operand, weight in step.weights.items():
            inputs[operand] = self._constant(self._constants.get(weight.name, weight.values))
        table = copy(operator.table)
        table.inputs = inputs
        self._operators.append(table)
        for tensor in operator.outputs:
            if tensor != ABSENT and self._tensors[tensor].type == schema.TensorType.FLOAT32:
                self._finish(tensor, self._as_stated(operator, tensor))
                if tensor in self._varying:
                    self.records.append(self._signature.names[tensor])

    def _as_stated(self, operator: Operator, tensor: int) -> int:
        """Levels that an operator passes on mean other numbers if its result has another grid."""
        if operator.kind not in ON_LEVELS:
            return tensor
        before = self._sites.grids.get(operator.inputs[ON_LEVELS[operator.kind]])
        after = self._sites.grids.get(tensor)
        if before is None or after is None or before.step.size > 1:
            return tensor
        if before.reads_like(after):
            return tensor
        scaled = self._apply("MUL", tensor, self._constant(after.step / before.step))
        return self._apply("ADD", scaled, self._constant(after.values(before.zero)))

    def _finish(self, tensor: int, result: int) -> None:
        """`result` has the values of the file's `tensor`, before any clamp."""
        name = self._signature.names[tensor]
        if clamp := self._clamps.get(name):
            self.results[before_its_clamp(name)] = result
            self.records.append(before_its_clamp(name))
            for kind, end in (("MAXIMUM", clamp.low), ("MINIMUM", clamp.high)):
                if np.isfinite(end):
                    result = self._apply(kind, result, self._constant(np.array(end)))
        self.results[name] = self._read_as[tensor] = result
        if tensor in self._sites.sites:
            kept, given = self.switches[name] = self._new([]), self._new([])
            self._read_as[tensor] = self._apply("ADD", self._apply("MUL", result, kept), given)

    def _output(self, tensor: int) -> int:
        if tensor in self._sites.weights:
            return self._constant(self._sites.weights[tensor].values)
        return self._read_as.get(tensor, tensor)

    def _new(self, shape: list[int]) -> int:
        self._tensors.append(_float_tensor(shape))
        return len(self._tensors) - 1

    def _constant(self, values: Array) -> int:
        tensor = self._new(list(values.shape))
        self._tensors[tensor].buffer = len(self._buffers)
        self._buffers.append(schema.BufferT(data=values.astype("<f4").ravel().view(np.uint8)))
        return tensor

    def _apply(self, kind: str, x: int, other: int) -> int:
        code = len(self._signature.model.operatorCodes) + _ADDED.index(kind)
        result = self._new(self._tensors[x].shape)
        operator = schema.OperatorT(opcodeIndex=code, inputs=[x, other], outputs=[result])
        self._operators.append(operator)
        return result


def _float_tensor(shape: list[int], free_shape: Array | None = None) -> Any:
    return schema.TensorT(shape=shape, shapeSignature=free_shape, type=schema.TensorType.FLOAT32)
