"""Recognizes a float32 port that holds its keys and values in half precision."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Node
from interop.layers.findings import stages
from interop.layers.judge import judge
from interop.layers.pins import Match
from interop.layers.records import NEAR, distance
from interop.layers.walk import Walked
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.noise import Noise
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


def half_cache(walked: Walked, stated: Precision) -> HalfCache | None:
    """If that would put every wrong record in bounds."""
    wrong = [match for _, _, match in stages(walked) if not match.judgement.passes]
    if stated is not FLOAT32 or not wrong or any(match.option.distance > NEAR for match in wrong):
        return None
    spans = [walked.evaluator.span(match.layer.tensor) for match in wrong]
    hint = None
    for cached, precision in product(_caches(walked.evaluator), (FLOAT16, BFLOAT16)):
        if any(span.tensors.isdisjoint(cached) for span in spans):
            continue
        rounding = walked.evaluator.fork(_held_in(precision, tensor) for tensor in cached)
        error, shift, left = np.linalg.norm(
            [_distances(walked.evaluator, rounding, match) for match in wrong], axis=0
        )
        if shift / _AS_LARGE < error < shift * _AS_LARGE and all(
            judge(rounding, match.layer.tensor, match.values(), FLOAT32, gives_up_early=True).passes
            for match in wrong
        ):
            summary = (
                f"the port holds its keys and values in {precision.name}, and the reference in "
                "float32; use a float32 cache for the check"
            )
            if left < _EXPLAINS * error:
                return HalfCache(precision, Cause("cache-rounded", summary))
            hint = hint or HalfCache(precision, cause=None)
    return hint


def _distances(plain: Evaluator, rounding: Evaluator, match: Match) -> list[float]:
    """From the reference to the port, from it to the replay, and from the replay to the port."""
    exact, rounded = (own.computed(match.layer.tensor) for own in (plain, rounding))
    recorded = match.values()
    return [distance(recorded, exact), distance(rounded, exact), distance(recorded, rounded)]


def _held_in(precision: Precision, tensor: str) -> Node:
    arithmetic = Arithmetic(precision)

    def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        # A port's own errors send some numbers the other way, so a rerun does not round alike.
        own = (
            replace(noise, arithmetic=arithmetic)
            if noise
            else Noise(0, arithmetic, to_nearest=True)
        )
        return [own.stored(inputs[0])]

    return Node((tensor,), (tensor,), compute)


def _caches(evaluator: Evaluator) -> list[set[str]]:
    """The keys and values of causal attention, and then with those of an encoder's result too."""
    own, crossing = set[str](), set[str]()
    for softmax, keys, values in _attentions(evaluator.graph):
        weights = evaluator.value(softmax.outputs[0])
        is_square = weights.ndim > 1 and weights.shape[-1] == weights.shape[-2] > 1
        if is_square and not weights[..., -2, -1].any() and weights[..., -1, -1].any():
            own |= {keys, values}
        elif own:  # An encoder's attention comes before the decoder's.
            crossing |= {keys, values}
    return [own, own | crossing] if crossing else [own]


def _attentions(graph: Graph) -> Iterator[tuple[Node, str, str]]:
    """Each softmax between two products, with the second operands of those."""
    for node in graph.nodes:
        if node.form == "product" and len(node.inputs) == 2 and node.inputs[1] in graph.varying:
            softmax = _back_to("softmax", graph, node.inputs[:1], _LONGEST)
            scores = softmax and _back_to("product", graph, softmax.inputs, _LONGEST)
            if softmax and scores:
                yield softmax, scores.inputs[-1], node.inputs[1]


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
