"""Attention: a softmax of a product of queries and keys, which is scaled and masked between."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, edit, with_input
from interop.graph.graph import Graph, Node
from interop.graph.operation import Operation, Sample
from interop.numerics.fitting import Unknown
from interop.ops.dataflow import POINTWISE, Dataflow
from interop.text.amounts import number

UNMASKED = "ignores a mask; hide the padded or later positions, as the reference does"
_NOT_ZEROED = (
    "keeps its results at the padded positions, where nn.TransformerEncoder gives zeros under "
    "torch.no_grad(); set them to zero, or build the model with enable_nested_tensor=False"
)
_LONGEST = 12
"""Nodes between a product and its softmax."""
_HIDING = 50
"""A score that is lowered by this much has no weight left."""


@dataclass(frozen=True, eq=False)
class Attention(Operation):
    """The whole, from which its heads and rotations are found. Those have the faults."""

    query: str
    key: str
    value: str
    output: str
    depth: int
    """Of one head's queries."""
    is_causal: bool

    def is_in(self, span: Span) -> bool:
        return self.output in span.computed

    def faults(self, context: FaultContext) -> Faults:
        return iter(())


@dataclass(frozen=True, eq=False)
class AttentionScale(Operation):
    query: str
    """The projected queries, or the scores, with no other use."""
    depth: int
    heads: int
    scale: float
    """What the reference multiplies the scores by."""
    is_causal: bool = False
    """The first position then sees only itself, whatever its scores are."""

    def is_in(self, span: Span) -> bool:
        return self.layer in span.layers and self.query in span.tensors

    def faults(self, context: FaultContext) -> Faults:
        def scaled(scale: float) -> list[Node]:
            return edit([self.query], partial(np.multiply, scale / self.scale))()

        fault = partial(Fault, "attention-scale-differs", spares=int(self.is_causal))
        wanted = f"multiply them by {number(self.scale)}"
        usual = {
            "does not scale its scores": 1.0,
            "divides its scores by d, not by √d": 1 / self.depth,
            "divides its scores by the root of the whole width": (self.depth * self.heads) ** -0.5,
            "multiplies its scores by √d": self.depth**0.5,
            "divides its scores by √d": self.depth**-0.5,
        }
        for rarity, (how, scale) in enumerate(usual.items()):
            if not np.isclose(scale, self.scale, 1e-6, 0):
                summary = f"{how}; {wanted}"
                yield fault(how, summary, partial(scaled, scale), rarity=2 * rarity)
        summary = f"multiplies its scores by {{0}}; {wanted}"
        yield fault("", summary, scaled, Unknown([0.9 * self.scale]), rarity=2)


@dataclass(frozen=True, eq=False)
class Mask(Operation):
    mask: str
    open: float
    """The value at which it hides nothing: 1 where it selects, and 0 where it is added."""
    masked: str | None = None
    """The tensor that is computed from it, if other layers may read the mask too."""
    zeroes: bool = False
    """Whether it only sets the padded positions to zero, as PyTorch's fast path does."""

    def is_in(self, span: Span) -> bool:
        return self.layer in span.layers and (self.masked or self.mask) in span.tensors

    def faults(self, context: FaultContext) -> Faults:
        if (context.value(self.mask) != self.open).any():
            variant, summary = ("zeroes", _NOT_ZEROED) if self.zeroes else ("", UNMASKED)
            role = "padding" if self.mask in context.evaluator.graph.varying else "fixed"
            yield Fault("mask-ignored", variant, summary, partial(self._opened, context), role=role)

    def _opened(self, context: FaultContext) -> list[Node]:
        opened, graph = partial(np.full_like, fill_value=self.open), context.evaluator.graph
        if self.masked is None:
            return edit([self.mask], opened)()
        return [with_input(graph.nodes[graph.producers[self.masked]], self.mask, opened)]


@dataclass(frozen=True, eq=False)
class Causality(Operation):
    """The mask of later positions, where it is only a switch of a fused operator."""

    output: str
    switched_off: Callable[[], Sequence[Node]]

    def is_in(self, span: Span) -> bool:
        return self.output in span.computed

    def faults(self, context: FaultContext) -> Faults:
        yield Fault("mask-ignored", "", UNMASKED, self.switched_off, role="fixed")


def attending(graph: Graph, nodes: Sequence[Node]) -> list[Node]:
    """The softmaxes among these nodes, apart from routers', and the fused operators with one."""
    fused = {own.output for own in graph.operations if isinstance(own, Attention)}
    return [
        node
        for node in nodes
        if (node.form == "softmax" and not _routes(graph, node))
        or not fused.isdisjoint(node.outputs)
    ]


def _routes(graph: Graph, softmax: Node) -> bool:
    """Whether it is of a product with weights, and a choice is made from it."""
    scores = softmax.inputs[0]
    while scores in graph.producers and (before := graph.nodes[graph.producers[scores]]).inputs:
        if not before.only_moves:
            is_projection = before.form == "product" and not graph.varying.issuperset(before.inputs)
            return is_projection and _is_chosen_from(graph, softmax.outputs[0])
        scores = before.inputs[0]
    return False


def _is_chosen_from(graph: Graph, tensor: str) -> bool:
    return tensor in graph.first_use and graph.nodes[graph.first_use[tensor]].jumps


class _Step(NamedTuple):
    node: Node
    scores: str
    """Its input that holds them."""


def masks(flow: Dataflow) -> Iterator[Mask]:
    """It computes no scores, so it costs little."""
    for softmax, steps in _attentions(flow):
        for node, scores in reversed(steps):
            for name in node.inputs:
                if name != scores and (value := _open_value(flow, node, scores, name)) is not None:
                    yield Mask(softmax.layer, name, value, masked=node.outputs[0])


def scales(flow: Dataflow) -> Iterator[AttentionScale]:
    for softmax, steps in _attentions(flow):
        scores = steps[-1].scores
        product = flow.graph.nodes[flow.graph.producers[scores]]
        if not _is_product_of_two(flow, product):
            continue
        queries, keys = (_earlier_steps(flow, operand) for operand in product.inputs)
        scale = prod(flow.factor(*step) or 1 for step in (*steps, *queries, *keys))
        depth, shape = flow.value(product.inputs[0]).shape[-1], flow.value(softmax.inputs[0]).shape
        # Heads that are folded into the batch show in the width that the queries had before.
        widths = (flow.value(step.scores).shape[-1] for step in queries)
        folded = (width // depth for width in widths if width > depth and width % depth == 0)
        heads = shape[1] if len(shape) == 4 else next(folded, 1)
        yield AttentionScale(softmax.layer, scores, depth, heads, scale, _is_causal(flow, softmax))


def wholes(flow: Dataflow) -> Iterator[Attention]:
    for softmax, steps in _attentions(flow):
        scoring = flow.graph.nodes[flow.graph.producers[steps[-1].scores]]
        weights, weighing = softmax.outputs[0], flow.reader(softmax.outputs[0])
        while weighing and (weighing.only_moves or weighing.form in POINTWISE):
            weights = weighing.outputs[0]
            weighing = flow.reader(weights)
        if weighing and _is_product_of_two(flow, scoring) and _is_product_of_two(flow, weighing):
            transposes = any(_reorders(flow, step) for step in steps)
            query, key = reversed(scoring.inputs) if transposes else scoring.inputs
            value = weighing.inputs[weighing.inputs[0] == weights]
            depth, is_causal = flow.value(scoring.inputs[0]).shape[-1], _is_causal(flow, softmax)
            yield Attention(softmax.layer, query, key, value, weighing.outputs[0], depth, is_causal)


def scoring_nodes(flow: Dataflow) -> Iterator[Node]:
    """Those between each product of queries and keys and its softmax."""
    for _, steps in _attentions(flow):
        yield from (step.node for step in steps)


def _is_product_of_two(flow: Dataflow, node: Node) -> bool:
    return node.form == "product" and len(node.inputs) == 2 and flow.varying.issuperset(node.inputs)


def _reorders(flow: Dataflow, step: _Step) -> bool:
    before, after = flow.value(step.scores), flow.value(step.node.outputs[0])
    return step.node.only_moves and not np.array_equal(before.ravel(), after.ravel())


def _is_causal(flow: Dataflow, softmax: Node) -> bool:
    weights = flow.value(softmax.outputs[0])
    return weights.ndim > 1 and weights.shape[-1] > 1 and not np.triu(weights, 1).any()


def _attentions(flow: Dataflow) -> Iterator[tuple[Node, list[_Step]]]:
    """Each softmax of scores, with the steps from it back to the product or sum that gives them."""
    for node in flow.nodes:
        if node.form == "softmax" and (steps := _back_to_product(flow, node, _LONGEST)):
            yield node, steps


def _back_to_product(flow: Dataflow, node: Node, most: int) -> list[_Step]:
    for scores in node.inputs if most else ():
        if scores not in flow.varying or (before := flow.producer(scores)) is None:
            continue
        if before.form in ("product", "reduction"):
            return [_Step(node, scores)]
        passes_on = before.only_moves or before.form in POINTWISE
        if passes_on and (rest := _back_to_product(flow, before, most - 1)):
            return [_Step(node, scores), *rest]
    return []


def _earlier_steps(flow: Dataflow, tensor: str) -> list[_Step]:
    """Those that only move it or multiply it by a number, last first."""
    steps = []
    while (node := flow.producer(tensor)) and node.inputs:
        options = (_Step(node, name) for name in node.inputs if flow.value(name).size > 1)
        step = next(options, None) if node.form == "multiply" else _Step(node, node.inputs[0])
        if step is None or not (node.only_moves or flow.factor(*step)):
            break
        steps.append(step)
        tensor = step.scores
    return steps


def _open_value(flow: Dataflow, node: Node, scores: str, operand: str) -> float | None:
    """If this operand is a mask, the value at which it hides nothing."""
    if node.only_moves or (values := flow.value(operand)).size < 2:
        return None
    if node.form == "select" and values.dtype.kind != "f":
        probe = dict.fromkeys(node.inputs, np.zeros(()))
        probe |= {scores: np.ones(()), operand: np.ones((), values.dtype)}
        return float(flow.probe(node, probe).item() == 1)
    if node.form == "add" and ((values == 0) | (np.abs(values) >= _HIDING)).all():
        return 0.0
    return 1.0 if node.form == "multiply" and np.isin(values, (0, 1)).all() else None


SAMPLES = {
    "causal": Sample(AttentionScale("", "x", depth=4, heads=2, scale=0.5), x=(3, 5, 8)),
}
