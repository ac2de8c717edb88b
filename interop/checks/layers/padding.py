"""Frameworks put different values at padded positions. Where no output shows it, both are right."""

import numpy as np

from interop.arrays import Array
from interop.checks.layers.judge import judge
from interop.checks.layers.walk import Walked
from interop.models.evaluator import Evaluator
from interop.models.operations import Mask, Recurrence
from interop.numerics.precision import Precision


def differs_only_in_padding(walked: Walked, precision: Precision) -> list[str]:
    """The layers that fail, if each fails only where a mask hides it and the outputs agree."""
    graph = walked.evaluator.graph
    wrong = [it for it in walked.layers if not it.judgement.passes]
    masks = {
        it.mask: getattr(it, "open", 1)
        for it in graph.operations
        if isinstance(it, Mask | Recurrence)
    }
    if not wrong or not masks:
        return []
    hidden = [
        _by_position(walked.evaluator.value(it) != value) for it, value in masks.items() if it
    ]
    for match in wrong:
        values = walked.evaluator.computed(match.layer.tensor)
        gap = np.abs(match.values() - values) > 4 * match.judgement.bound
        off = gap.any(tuple(range(2, gap.ndim)))
        if (
            gap.ndim < 3
            or not off.any()
            or not any(it.shape == off.shape and it[off].all() for it in hidden)
        ):
            return []
    free = Evaluator(graph)
    ends = (judge(free, it.layer.tensor, it.values(), precision) for it in walked.outputs.values())
    return [it.layer.name for it in wrong] if all(it.passes for it in ends) else []


def _by_position(hidden: Array) -> Array:
    """[batch, position]: whether that position is hidden from every other."""
    if hidden.ndim < 3 or hidden.shape[-1] == 1:
        return hidden.reshape(hidden.shape[:2])
    return np.all(hidden, tuple(range(1, hidden.ndim - 1)))
