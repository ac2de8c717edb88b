"""The router of a mixture of experts: it picks each token's best experts, and weighs them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.graph import Node
from interop.graph.operation import Operation
from interop.numerics.noise import Noise
from interop.ops.dataflow import POINTWISE, Dataflow
from interop.ops.softmax import softmax

_USUAL_COUNTS = (1, 2, 3, 4, 6, 8)
_ALIKE = 1e-2
"""A recorded tensor may stand in for the exact one, and be in half precision."""


@dataclass(frozen=True)
class Weighing:
    """How the scores of the chosen experts become their weights."""

    takes_softmax: bool
    normalizes: bool
    factor: float = 1.0

    def __call__(self, scores: Array, chosen: Array) -> Array:
        weights = np.take_along_axis(softmax(scores) if self.takes_softmax else scores, chosen, -1)
        total = weights.sum(-1, keepdims=True) if self.normalizes else 1
        return self.factor * weights / total


@dataclass(frozen=True, eq=False)
class Router(Operation):
    scores: str
    chosen: str
    weights: str
    weighing: Weighing
    experts: Sequence[Node]
    """The nodes from the choice to the weighted results. None, if a record lies between."""

    def is_in(self, span: Span) -> bool:
        return self.weights in span.computed

    def faults(self, context: FaultContext) -> Faults:
        own, total = (context.value(name).shape[-1] for name in (self.chosen, self.scores))
        counts = {*_USUAL_COUNTS, own - 1, own + 1, 2 * own} - {0, own}
        yield self._weighed_otherwise()
        for count in sorted(counts):
            summary = f"gives each token to {count} of its experts, and the reference to {own}"
            if count < own:
                fewer = partial(self._of_the_best, count)
                overrides = instead(self.weights, [self.scores, self.chosen], fewer)
                yield Fault("routing-differs", str(count), summary, overrides)
            elif count <= total and self.experts:
                yield Fault("routing-differs", str(count), summary, partial(self._more, count, own))

    def _weighed_otherwise(self) -> Fault:
        own = self.weighing
        other = Weighing(own.takes_softmax, not own.normalizes, own.factor)
        if own.normalizes:
            summary = "does not divide the chosen experts' weights by their sum; the reference does"
        else:
            summary = "divides the chosen experts' weights by their sum; the reference does not"
        overrides = instead(self.weights, [self.scores, self.chosen], other)
        return Fault("routing-differs", "weights", summary, overrides)

    def _of_the_best(self, count: int, scores: Array, chosen: Array) -> Array:
        """The weights, with zeros for all but so many of the chosen."""
        best = _ranked(np.take_along_axis(scores, chosen, -1))[..., :count]
        weights = np.zeros(chosen.shape)
        kept = self.weighing(scores, np.take_along_axis(chosen, best, -1))
        np.put_along_axis(weights, best, kept, -1)
        return weights

    def _more(self, count: int, own: int) -> list[Node]:
        """The experts' nodes take only `own` for each token, so they run in several turns."""
        inner = {self.chosen, self.weights}.union(*(node.outputs for node in self.experts))
        read = (name for node in self.experts for name in node.inputs if name not in inner)
        inputs, [end] = tuple(dict.fromkeys([self.scores, *read])), self.experts[-1].outputs

        def compute(arrays: Sequence[Array], noise: Noise | None) -> list[Array]:
            def turn(chosen: Array, weights: Array) -> Array:
                known = dict(zip(inputs, arrays, strict=True))
                known |= {self.chosen: chosen, self.weights: weights}
                for node in self.experts:
                    results = node.compute([known[name] for name in node.inputs], noise)
                    known.update(zip(node.outputs, results, strict=True))
                return known[end]

            scores, turns = arrays[0], -(-count // own)
            chosen = _ranked(scores).take(np.arange(turns * own), -1, mode="wrap")
            weights = np.zeros(chosen.shape)
            weights[..., :count] = self.weighing(scores, chosen[..., :count])
            parts = map(turn, np.split(chosen, turns, -1), np.split(weights, turns, -1))
            # What is added whatever the weights are, such as a shared expert, counts once.
            unweighted = turn(chosen[..., :own], np.zeros_like(weights[..., :own]))
            return [sum(parts, (1 - turns) * unweighted)]

        return [Node(inputs, (end,), compute)]


def routers(flow: Dataflow) -> Iterator[Router]:
    """Each is a choice of the largest scores, whose indices and values are both used."""
    for node in flow.nodes:
        operands = [name for name in node.inputs if name in flow.varying]
        if not (node.jumps and len(node.outputs) == 2 and len(operands) == 1):
            continue
        scores, largest, chosen = map(flow.value, (*operands, *node.outputs))
        if not _are_the_largest(scores, largest, chosen):
            continue
        steps = flow.following(node.outputs[0], (*POINTWISE, "reduction", "softmax"))
        alike = [step for step in steps if flow.value(step.outputs[0]).shape == largest.shape]
        weights = (alike[-1] if alike else node).outputs[0]
        if weighing := _weighing(scores, chosen, flow.value(weights)):
            experts = _until_joined(flow.nodes, {node.outputs[1], weights})
            yield Router(node.layer, operands[0], node.outputs[1], weights, weighing, experts)


def _ranked(scores: Array) -> Array:
    return np.argsort(-scores, -1, kind="stable")


def _are_the_largest(scores: Array, largest: Array, chosen: Array) -> bool:
    if chosen.dtype.kind != "i" or largest.shape != chosen.shape or not chosen.size:
        return False
    if scores.ndim != chosen.ndim or scores.ndim < 2 or scores.shape[:-1] != chosen.shape[:-1]:
        return False
    best = np.sort(scores)[..., -chosen.shape[-1] :]
    return best.size < scores.size and np.allclose(np.sort(largest), best, _ALIKE, 0)


def _weighing(scores: Array, chosen: Array, weights: Array) -> Weighing | None:
    takes_softmax = bool(scores.min() < 0 or scores.max() > 1)
    for normalizes in (True, False):
        plain = Weighing(takes_softmax, normalizes)(scores, chosen)
        factor = float(weights.sum() / plain.sum())
        if np.allclose(weights, factor * plain, _ALIKE, 0):
            return Weighing(takes_softmax, normalizes, factor)
    return None


def _until_joined(nodes: Sequence[Node], tensors: set[str]) -> list[Node]:
    """The nodes that compute from these tensors, until all that follows needs only one result."""
    last_read = {name: place for place, node in enumerate(nodes) for name in node.inputs}
    if not tensors <= last_read.keys():
        return []
    reached, found = set(tensors), []
    for place, node in enumerate(nodes):
        if not reached.isdisjoint(node.inputs):
            found.append(node)
            if len(node.outputs) == 1 and all(last_read.get(name, 0) <= place for name in reached):
                return found
            reached.update(node.outputs)
    return []
