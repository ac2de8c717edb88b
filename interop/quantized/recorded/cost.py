"""What each quantized layer of a recorded port loses, and how much of that reaches the outputs."""

from dataclasses import replace
from functools import partial
from math import hypot

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import QuantizedLayer
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Node
from interop.quantized.errors import output_error, relative_error
from interop.quantized.recorded.network import readers, tensors_of
from interop.quantized.recorded.weights import PortWeights

_NUMBERS = 6e8
"""The passes that measure effects read and compute about this many numbers in all."""


class Losses:
    """On one batch. `port` has the port's weights and roundings, and is pinned to its records."""

    def __init__(self, port: Evaluator, weights: PortWeights) -> None:
        graph = port.graph
        changed = tensors_of(graph, weights, weights.values)
        own = {tensor: weights.model[name] for tensor, name in changed.items()}
        self._port = port
        self._model = Evaluator(replace(graph.unrounded(), given=graph.given | own))
        self._nodes: dict[str, list[Node]] = {}
        """By layer."""
        for node in readers(graph, tensors_of(graph, weights, [*weights.fits, *weights.halved])):
            self._nodes.setdefault(node.layer, []).append(node)

    def outputs(self) -> Tensors:
        """The model's, with its own weights."""
        return self._model.outputs()

    def by_layer(self) -> tuple[QuantizedLayer, ...]:
        """The effects are of the last layer, and of those with the largest errors."""
        errors = {
            layer: hypot(*(relative_error(*self._results(node)) for node in nodes))
            for layer, nodes in self._nodes.items()
        }
        expected, effects, left = self.outputs(), {}, _NUMBERS
        for layer in sorted(errors, key=errors.__getitem__, reverse=True):
            work, nodes = self._model.work, self._nodes[layer]
            read = sum(map(self._read_after, nodes))
            if left > 0 or not read:
                effects[layer] = hypot(*(self._effect(node, expected) for node in nodes))
                left -= self._model.work - work + read
        return tuple(
            QuantizedLayer(layer=layer, error=error, effect=effects.get(layer))
            for layer, error in errors.items()
        )

    def _results(self, node: Node) -> tuple[Array, Array]:
        """From the port's own input: as the port computes it, and as the model does."""
        varying = self._port.graph.varying.intersection(node.inputs)
        inputs = {name: partial(self._port.value, name) for name in varying}
        tensor = node.outputs[0]
        return self._port.computed(tensor), self._model.fork(pins=inputs).computed(tensor)

    def _effect(self, node: Node, expected: Tensors) -> float:
        """The error at the outputs, if this node's were the only one."""
        tensor, (actual, exact) = node.outputs[0], self._results(node)
        true = self._model.value(tensor)
        if not true.shape == actual.shape == exact.shape:  # Other rows have reached an expert.
            return 0.0
        moved = true + np.nan_to_num(actual - exact, posinf=0, neginf=0)
        return output_error(self._model.fork(pins={tensor: lambda: moved}).outputs(), expected)

    def _read_after(self, node: Node) -> int:
        """The weights that a pass reads from this node on."""
        graph = self._model.graph
        later = graph.nodes[graph.producers[node.outputs[0]] + 1 :]
        return sum(
            graph.given[name].size for own in later for name in own.inputs if name in graph.given
        )
