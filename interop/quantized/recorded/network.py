"""The model as a quantized port computes it: with the port's weights, and its rounded inputs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Network, Node, RoundedOperand
from interop.numerics.noise import Noise
from interop.numerics.precision import Precision
from interop.ops.dense import Dense
from interop.quantized.recorded.inputs import InputRounding, with_errors_of_sums
from interop.quantized.recorded.weights import PortWeights


class QuantizedNetwork:
    """`weights` may be changed between batches."""

    def __init__(
        self,
        network: Network,
        weights: PortWeights,
        rounding: InputRounding | None,
        precision: Precision,
    ) -> None:
        self._is_half = precision.is_half
        self._network, self.weights, self._rounding = network, weights, rounding
        self.name, self.versions, self.tied = network.name, network.versions, network.tied
        self.start, self.input_names = network.start, network.input_names
        self.input_order = getattr(network, "input_order", network.input_names)

    def shaped(self, inputs: Arrays) -> Arrays:
        return self._network.shaped(inputs)

    def graph(self, inputs: Arrays, weights: Tensors) -> Graph:
        graph = self._network.graph(inputs, self.weights.values | weights)
        if self._is_half:
            graph = _with_rows_dequantized(graph, self.weights)
        return with_rounding(graph, self.weights, self._rounding)

    def plain_outputs(self, inputs: Arrays, weights: Tensors) -> Tensors | None:
        return self._network.plain_outputs(inputs, self.weights.values | weights)


def tensors_of(graph: Graph, weights: PortWeights, names: Collection[str]) -> dict[str, str]:
    """Which of these weights each of the graph's tensors is. Frameworks name them otherwise."""
    by_identity = {id(weights.values[name]): name for name in names}
    found = ((tensor, by_identity.get(id(values))) for tensor, values in graph.given.items())
    return {tensor: name for tensor, name in found if name is not None}


def readers(graph: Graph, tensors: Collection[str]) -> Iterator[Node]:
    """The nodes in which these weights, or what is made of them alone, meet the inputs."""
    derived = set(tensors)
    for node in graph.nodes:
        if not derived.isdisjoint(node.inputs):
            if graph.varying.isdisjoint(node.inputs):
                derived.update(node.outputs)
            else:
                yield node


def quantized_products(graph: Graph, weights: PortWeights) -> dict[Node, str]:
    """Each product with a quantized matrix, and its other factor."""
    matrices = [name for name in weights.fits if weights.model[name].ndim > 1]
    factors = {own.output: own.x for own in graph.operations if isinstance(own, Dense)}
    found = {}
    for node in readers(graph, tensors_of(graph, weights, matrices)):
        varying = [name for name in node.inputs if name in graph.varying]
        if (factor := factors.get(node.outputs[0])) in varying:
            found[node] = str(factor)
        elif node.form == "product" and len(varying) == 1:
            found[node] = varying[0]
    return found


def with_rounding(graph: Graph, weights: PortWeights, rounding: InputRounding | None) -> Graph:
    operand = rounding.rounded if rounding else with_errors_of_sums
    rounded = {
        node: replace(node, rounds=RoundedOperand(factor, operand))
        for node, factor in quantized_products(graph, weights).items()
    }
    return replace(graph, nodes=[rounded.get(node, node) for node in graph.nodes])


def _with_rows_dequantized(graph: Graph, weights: PortWeights) -> Graph:
    """As a lookup in half precision does it, which rounds level × scale before the offset."""
    evaluator, lookups = Evaluator(graph), set()
    for node in readers(graph, tensors_of(graph, weights, weights.fits)):
        operands = map(evaluator.value, graph.varying.intersection(node.inputs))
        if node.form == "other" and all(operand.dtype.kind in "iu" for operand in operands):
            lookups.add(node)
    nodes = []
    for node in graph.nodes:
        if node in lookups and len(node.outputs) == 1:
            rows = (f"{node.outputs[0]}/stored",)
            nodes.append(replace(node, outputs=rows))
            nodes.append(Node(rows, node.outputs, _dequantized, node.layer))
        else:
            nodes.append(node)
    return replace(graph, nodes=nodes)


def _dequantized(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
    """So even a small value is off by a rounding of the largest."""
    if noise is None or inputs[0].dtype.kind != "f":
        return inputs
    rows = inputs[0]
    size = noise.precision.rounding * np.abs(rows).max(-1, keepdims=True, initial=0)
    return [rows + size * np.random.default_rng(noise.seed).uniform(-1, 1, rows.shape)]
