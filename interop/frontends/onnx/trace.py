"""Runs an ONNX graph once, to learn its shapes and to settle all that follows from shapes alone."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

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
        self.shapes: Shapes = {name: values.shape for name, values in given.items()}
        self.floats = {name for name, values in given.items() if values.dtype.kind == "f"}
        self.numeric = {name for name, values in given.items() if values.dtype.kind in "biufV"}
        self.sized_by_inputs: list[Call] = []
        self.varying, self.weighted = set(inputs), set(weights)
        """The tensors that depend on an input, and on a weight."""
        self.producers: dict[str, Call] = {}
        self.readers: dict[str, list[Call]] = defaultdict(list)
        self._node_of: dict[str, Node] = {}
        self._in_float32 = in_float32
        self._run(steps)

    @property
    def calls(self) -> list[Call]:
        return list(dict.fromkeys(self.producers.values()))

    def constant(self, tensor: str | None) -> Array | None:
        """Its value, unless that depends on an input."""
        if tensor is None or tensor in self.varying:
            return None
        return self.value(tensor, {})

    def scalar(self, tensor: str | None) -> float | None:
        if tensor is None or tensor in self.varying or np.prod(self.shapes[tensor]) != 1:
            return None
        return float(self.value(tensor, {}).item())

    def value(self, tensor: str, known: Tensors) -> Array:
        """Computed from those that are known, which gain all that lies between."""
        if tensor in known:
            return known[tensor]
        if tensor in self.given:
            return widened(self.given[tensor])
        node = self._node_of[tensor]
        results = node.compute([self.value(name, known) for name in node.inputs], None)
        known.update(zip(node.outputs, results, strict=True))
        return known[tensor]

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
            for name, result in zip(node.outputs, results, strict=True):
                self.shapes[name] = result.shape
                if result.dtype.kind == "f":
                    self.floats.add(name)
                if result.dtype.kind in "biufV":
                    self.numeric.add(name)
                if uses[name]:
                    values[name] = result
            for name in node.inputs:
                uses[name] -= 1
                if not uses[name]:
                    del values[name]

    def _is_fixed(self, tensor: str) -> bool:
        return tensor in self.given and tensor not in self.varying and tensor not in self.weighted

    def _is_settled(self, node: Node, results: Sequence[Array]) -> bool:
        """A table of floats stays a node, since a port rounds as it computes one."""
        small = all(result.dtype.kind != "f" or result.size <= _SMALL for result in results)
        return small and all(map(self._is_fixed, node.inputs))

    def _as_stored(self, values: Array) -> Array:
        """A size such as floor(10 × 0.7) is 7 in float32, and 6 in float64."""
        with np.errstate(over="ignore"):
            return (
                values.astype(np.float32) if self._in_float32 and values.dtype == float else values
            )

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
        node = self._with_fixed_size(call, node, values)
        self.nodes.append(node)
        for name in node.inputs:
            if call not in self.readers[name]:
                self.readers[name].append(call)
        for name in node.outputs:
            self.producers[name], self._node_of[name] = call, node
