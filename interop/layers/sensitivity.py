"""Whether an error in the weights before a record would show in it.

It always does, unless a jump such as an argmax lies between, or the record is saturated.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.layers.pins import Match
from interop.numerics.coverage import CEILING
from interop.numerics.measured import distances


class Weights(NamedTuple):
    """Those between a record and the records before it."""

    by_layer: dict[str, list[str]]
    smooth: set[str]
    """The layers whose weights reach the record without a jump."""


def weights_before(evaluator: Evaluator, tensor: str) -> Weights:
    graph, reached = evaluator.graph, {tensor}
    weights = Weights({}, set())
    for node in reversed(evaluator.span(tensor).nodes):
        is_smooth = not node.jumps and not reached.isdisjoint(node.outputs)
        if is_smooth:
            reached.update(node.inputs)
        for name in node.inputs:
            if name in graph.given and name not in graph.varying and _is_weight(graph.given[name]):
                weights.by_layer.setdefault(node.layer, []).append(name)
                if is_smooth:
                    weights.smooth.add(node.layer)
    return weights


def is_saturated(values: Array, bound: float) -> bool:
    """Whether all are 0 or ±1, as far as the bound can tell."""
    rest = np.nan_to_num(values - np.clip(np.rint(values), -1, 1), posinf=0, neginf=0)
    return bool(CEILING * np.abs(rest).max(initial=0) <= bound)


def moved_elements(evaluator: Evaluator, match: Match, weights: Iterable[str]) -> int:
    """How many an error of 5% in each of these weights, up or down, moves out of bounds."""
    random, given = np.random.default_rng(0), evaluator.graph.given
    wrong = {
        name: given[name] * random.choice([1 - CEILING, 1 + CEILING], given[name].shape)
        for name in weights
    }
    trial = evaluator.fork(pins={name: values.copy for name, values in wrong.items()})
    moved, recorded = trial.computed(match.layer.tensor), match.values()
    if moved.size != recorded.size:
        return recorded.size
    bound = match.judgement.bound if match.judgement.limits is None else match.judgement.limits
    return int(np.count_nonzero(distances(moved.ravel(), recorded.ravel()) > np.ravel(bound)))


def _is_weight(values: Array) -> bool:
    """Masks and tables of whole numbers are none. A sample tells them apart."""
    if values.dtype.kind != "f" or values.size < 2:
        return False
    sample = values.flat[:: 1 + values.size // 257]
    return bool((sample != np.rint(sample)).any())
