"""Two layers near each other whose weights have the same shapes, so that a port may mix them up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, overriding
from interop.graph.graph import Node
from interop.graph.operation import Operation, Sample
from interop.ops.blocks import block_of, within_block
from interop.ops.dataflow import Dataflow
from interop.ops.weights import Weights

_NEAR = 12
"""Layers with weights."""
_TWINS = 3
"""On each side."""


@dataclass(frozen=True, eq=False)
class TwinWeights(Operation):
    own: tuple[str, ...]
    other: tuple[str, ...]
    other_name: str
    """Within its block."""
    variant: str = ""
    distance: int = 1
    """Among the layers with weights. It is negative if the other comes first."""
    are_both_used: bool = True
    """By the nodes that it was found among."""

    def is_in(self, span: Span) -> bool:
        return not span.tensors.isdisjoint(self.own)

    def faults(self, context: FaultContext) -> Faults:
        fault, rarity = partial(Fault, "weights-swapped"), 2 * min(abs(self.distance) - 1, 3)
        if self.are_both_used and self.distance > 0:
            summary = f"has its weights swapped with those of {self.other_name}; swap them back"
            swapped = partial(_taking, self.own + self.other, self.other + self.own)
            yield fault(f"both {self.variant}", summary, swapped, rarity=rarity)
            if len(self.own) > 1:
                kernels = self.own[0], self.other[0]
                summary = f"has its kernel swapped with that of {self.other_name}; swap them back"
                swapped = partial(_taking, kernels, kernels[::-1])
                yield fault(f"kernels {self.variant}", summary, swapped, rarity=rarity + 10)
        summary = f"uses the weights of {self.other_name}; give it its own"
        rarity += 20 * self.are_both_used
        yield fault(self.variant, summary, partial(_taking, self.own, self.other), rarity=rarity)


def _taking(tensors: Sequence[str], sources: Sequence[str]) -> list[Node]:
    return [overriding(tensors, sources, lambda *weights: weights, roundings=1)]


def twins(flow: Dataflow) -> Iterator[TwinWeights]:
    graph = flow.graph
    layers = [
        layer
        for layer in _whole_layers(graph.operations)
        if all(
            name in graph.given or name in graph.producers for name in layer.kernels + layer.biases
        )
    ]
    used = {tensor for node in flow.nodes for tensor in node.inputs}

    def shapes(layer: Weights) -> list[tuple[int, ...]]:
        return [flow.value(name).shape for name in layer.kernels + layer.biases]

    for place, layer in enumerate(layers):
        if used.isdisjoint(layer.kernels):
            continue
        for step in (1, -1):
            distances = (step * count for count in range(1, _NEAR + 1))
            near = ((at, layers[place + at]) for at in distances if 0 <= place + at < len(layers))
            alike = [
                (distance, other)
                for distance, other in near
                if block_of(other.layer) == block_of(layer.layer)
                if set(other.kernels).isdisjoint(layer.kernels) and shapes(other) == shapes(layer)
            ]
            for distance, other in alike[:_TWINS]:
                yield TwinWeights(
                    layer.layer,
                    layer.kernels + layer.biases,
                    other.kernels + other.biases,
                    _name(other, beside=layer),
                    variant=f"{_role(layer, beside=other)} {_role(other, beside=layer)}",
                    distance=distance,
                    are_both_used=not used.isdisjoint(other.kernels),
                )
    if len(layers) > 2 and not used.isdisjoint((head := layers[-1]).kernels):
        # Many language models tie their head to their embeddings, so a port may assume that.
        table = layers[0]
        is_apart = set(table.kernels).isdisjoint(head.kernels)
        if is_apart and len(layers) > _NEAR + 1 and shapes(table) == shapes(head):
            yield TwinWeights(
                head.layer,
                head.kernels,
                table.kernels,
                table.layer,
                variant="tied",
                distance=-1,
                are_both_used=False,
            )


def _name(layer: Weights, beside: Weights) -> str:
    if layer.layer == beside.layer:
        return layer.kernels[0]
    return within_block(layer.layer) if block_of(layer.layer) else layer.layer


def _role(layer: Weights, beside: Weights) -> str:
    return within_block(layer.kernels[0] if layer.layer == beside.layer else layer.layer)


def _whole_layers(operations: Sequence[Operation]) -> Iterator[Weights]:
    """An ONNX file adds a bias in a node of its own."""
    layers = [own for own in operations if isinstance(own, Weights)]
    for layer, following in zip(layers, [*layers[1:], None], strict=False):
        if following and not (layer.biases or following.kernels):
            layer = replace(layer, biases=following.biases)
        if layer.kernels:
            yield layer


SAMPLES = {
    "two products": Sample(
        TwinWeights("", ("first",), ("second",), "second"), x=(5, 6), first=(6, 6), second=(6, 6)
    )
}
