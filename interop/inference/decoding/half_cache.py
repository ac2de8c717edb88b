"""Recognizes a float32 port that holds its keys and values in half precision."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Node
from interop.inference.decoding.kernels import Kernel, held_in, kernels
from interop.layers.findings import stages
from interop.layers.judge import judge
from interop.layers.pins import Match
from interop.layers.records import NEAR, distance
from interop.layers.walk import Walked
from interop.numerics.precision import BFLOAT16, FLOAT16, FLOAT32, Precision

_EXPLAINS = 0.5
"""The share of the error that the replay may leave, for the cause to be named."""
_AS_LARGE = 2.0
"""Over many blocks, two right roundings part. Then only their sizes agree, within this factor."""
_LONGEST = 12
"""Nodes between a softmax and each of its products."""


class HalfCache(NamedTuple):
    precision: Precision
    cause: Cause | None
    """If the replay gives the port's errors themselves, and not only errors of their size."""


class _Attention(NamedTuple):
    """A softmax between two products, whose last operands are the keys and the values."""

    scores: Node
    softmax: Node
    results: Node

    @property
    def cached(self) -> set[str]:
        return {self.scores.inputs[-1], self.results.inputs[-1]}


class _Replay(NamedTuple):
    kernel: Kernel
    evaluator: Evaluator
    left: float
    """Its distance from the port."""


def half_cache(walked: Walked, stated: Precision, prompt: int | None = None) -> HalfCache | None:
    """If that would put every wrong record in bounds. `prompt` counts the first call's tokens."""
    wrong = [match for _, _, match in stages(walked) if not match.judgement.passes]
    if stated is not FLOAT32 or not wrong or any(match.option.distance > NEAR for match in wrong):
        return None
    plain, hint = walked.evaluator, None
    spans = [plain.span(match.layer.tensor) for match in wrong]
    recorded = [match.values() for match in wrong]
    for attentions in _with_a_cache(plain):
        cached = {tensor for attention in attentions for tensor in attention.cached}
        if any(span.tensors.isdisjoint(cached) for span in spans):
            continue
        exact = [plain.computed(match.layer.tensor) for match in wrong]
        error = _apart(recorded, exact)
        for precision in (FLOAT16, BFLOAT16):
            replays = []
            for kernel in kernels(prompt):
                rounding = plain.fork(_overrides(attentions, kernel, precision))
                rounded = [rounding.computed(match.layer.tensor) for match in wrong]
                shift = _apart(rounded, exact)
                if shift / _AS_LARGE < error < shift * _AS_LARGE:
                    replays.append(_Replay(kernel, rounding, _apart(recorded, rounded)))
            replays.sort(key=lambda replay: replay.left)
            best = next((own for own in replays if _are_in_bounds(own.evaluator, wrong)), None)
            if best and best.left < _EXPLAINS * error:
                summary = best.kernel.summary.format(precision.name)
                return HalfCache(precision, Cause("cache-rounded", summary))
            if best:
                hint = hint or HalfCache(precision, cause=None)
    return hint


def _apart(found: list[Array], wanted: list[Array]) -> float:
    return float(np.linalg.norm(list(map(distance, found, wanted))))


def _are_in_bounds(evaluator: Evaluator, matches: list[Match]) -> bool:
    return all(
        judge(evaluator, match.layer.tensor, match.values(), FLOAT32, gives_up_early=True).passes
        for match in matches
    )


def _overrides(
    attentions: list[_Attention], kernel: Kernel, precision: Precision
) -> Iterator[Node]:
    for attention in attentions:
        yield from (held_in(precision, tensor) for tensor in attention.cached)
        yield kernel.scores(attention.scores, precision)
        yield kernel.results(attention.results, precision)


def _with_a_cache(evaluator: Evaluator) -> list[list[_Attention]]:
    """The causal attentions, and then with those over an encoder's result too."""
    own, crossing = list[_Attention](), list[_Attention]()
    for attention in _attentions(evaluator.graph):
        weights = evaluator.value(attention.softmax.outputs[0])
        is_square = weights.ndim > 1 and weights.shape[-1] == weights.shape[-2] > 1
        if is_square and not weights[..., -2, -1].any() and weights[..., -1, -1].any():
            own.append(attention)
        elif own:  # An encoder's attention comes before the decoder's.
            crossing.append(attention)
    return [own, own + crossing] if crossing else [own]


def _attentions(graph: Graph) -> Iterator[_Attention]:
    for node in graph.nodes:
        if node.form == "product" and len(node.inputs) == 2 and node.inputs[1] in graph.varying:
            softmax = _back_to("softmax", graph, node.inputs[:1], _LONGEST)
            scores = softmax and _back_to("product", graph, softmax.inputs, _LONGEST)
            if softmax and scores:
                yield _Attention(scores, softmax, node)


def _back_to(form: str, graph: Graph, tensors: Sequence[str], most: int) -> Node | None:
    """The nearest node of this form, with no other product between."""
    for tensor in tensors if most else ():
        if tensor in graph.varying and tensor in graph.producers:
            node = graph.nodes[graph.producers[tensor]]
            if node.form == form:
                return node
            if node.form != "product" and (found := _back_to(form, graph, node.inputs, most - 1)):
                return found
    return None
