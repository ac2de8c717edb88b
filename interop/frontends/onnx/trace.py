"""Runs an ONNX graph once, to learn its shapes and to settle all that follows from shapes alone."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from interop.base.arrays import Array, Shapes, Tensors
from interop.base.errors import InputError
from interop.frontends.onnx.call import Call, widened
from interop.graph.graph import Node
from interop.numerics.noise import Noise

_SIZED_BY_VALUES = ("Compress", "NonMaxSuppression", "NonZero", "Unique")
_SIZE_SETTINGS = {"OneHot": (1,), "Range": (0, 1, 2), "Resize": (2, 3), "Upsample": (1,)}
"""The places of the inputs that may be floats, and set the size of the output."""
_SMALL = 8


class Trace:
    """Otherwise a late Reshape would depend on an early layer, whose shape it reads."""

    def __init__(
        self,
        steps: Sequence[tuple[Call, Node]],
        given: Tensors,
        inputs: Collection[str],
        weights: Collection[str],
        in_float32: bool,
    ) -> None:
        self.given = dict(given)
        """With the results of the nodes that were settled."""
        self.nodes: list[Node] = []
        self.shapes: Shapes = {}
        self.floats, self.numeric = set[str](), set[str]()
        self.sized_by_inputs: list[Call] = []
        self.varying, self.weighted = set(inputs), set(weights)
        """The tensors that depend on an input, and on a weight."""
        self.producers: dict[str, Call] = {}
        self._in_float32 = in_float32
        self._note(given)
        self._run(steps)

    @property
    def calls(self) -> list[Call]:
        return list(dict.fromkeys(self.producers.values()))

    def setting(self, call: Call, place: int, default: Any) -> list[Any] | None:
        """The numbers in one of a call's inputs, which may be left out. None unless settled."""
        name = call.input(place)
        if name is not None and (name in self.varying or name not in self.given):
            return None
        return np.ravel(default if name is None else self.given[name]).tolist()

    def _run(self, steps: Sequence[tuple[Call, Node]]) -> None:
        uses = Counter(name for _, node in steps for name in node.inputs)
        values, ragged = dict(self.given), set[str]()
        for call, node in steps:
            if missing := [name for name in node.inputs if name not in values]:
                raise InputError(f"{call} reads {missing[0]!r}, which nothing before it computes")
            results = node.compute([widened(values[name]) for name in node.inputs], None)
            if len(results) != len(node.outputs):
                raise InputError(f"{call} gives {len(results)} outputs, not {len(node.outputs)}")
            if call.kind in _SIZED_BY_VALUES or not ragged.isdisjoint(node.inputs):
                ragged.update(node.outputs)
            measures = call.kind in ("Shape", "Size") and ragged.isdisjoint(node.inputs)
            if measures or self._is_settled(node, results):
                results = [self._as_stored(result) for result in results]
                self.given.update(zip(node.outputs, results, strict=True))
            else:
                self._keep(call, node, values)
            computed = dict(zip(node.outputs, results, strict=True))
            self._note(computed)
            values |= {name: result for name, result in computed.items() if uses[name]}
            for name in node.inputs:
                uses[name] -= 1
                if not uses[name]:
                    del values[name]

    def _note(self, tensors: Tensors) -> None:
        for name, values in tensors.items():
            self.shapes[name] = values.shape
            if values.dtype.kind == "f":
                self.floats.add(name)
            if values.dtype.kind in "biufV":
                self.numeric.add(name)

    def _is_fixed(self, tensor: str) -> bool:
        return tensor in self.given and tensor not in self.varying and tensor not in self.weighted

    def _is_settled(self, node: Node, results: Sequence[Array]) -> bool:
        """A table of floats stays a node, since a port rounds as it computes one."""
        small = all(result.dtype.kind != "f" or result.size <= _SMALL for result in results)
        return small and all(map(self._is_fixed, node.inputs))

    def _as_stored(self, values: Array) -> Array:
        """A size such as floor(10 × 0.7) is 7 in float32, and 6 in float64."""
        narrows = self._in_float32 and values.dtype == float
        with np.errstate(over="ignore"):
            return values.astype(np.float32) if narrows else values

    def _with_fixed_size(self, call: Call, node: Node, values: Tensors) -> Node:
        """Noise, or a fault that is tried, must not change the shape of its output."""
        old_resize = call.kind == "Resize" and call.opset == 10
        places = _SIZE_SETTINGS.get("Upsample" if old_resize else call.kind, ())
        floats = [name for name in map(call.input, places) if name in self.floats]
        settings = {name: widened(values[name]) for name in floats if name}
        if not settings:
            return node
        if not self.varying.isdisjoint(settings):
            self.sized_by_inputs.append(call)
        others = tuple(name for name in node.inputs if name not in settings)

        def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
            given = settings | dict(zip(others, inputs, strict=True))
            return node.compute([given[name] for name in node.inputs], noise)

        return replace(node, inputs=others, compute=compute)

    def _keep(self, call: Call, node: Node, values: Tensors) -> None:
        for tensors in (self.varying, self.weighted):
            if not tensors.isdisjoint(node.inputs):
                tensors.update(node.outputs)
        self.nodes.append(self._with_fixed_size(call, node, values))
        self.producers |= dict.fromkeys(node.outputs, call)
