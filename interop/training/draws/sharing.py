"""Finds the axes along which a port has one draw, where the reference has one for each element."""

from collections import defaultdict
from math import log

import numpy as np

from interop.base.arrays import Array
from interop.models.protocol import Draws
from interop.text.names import some_of
from interop.training.draws.scores import SURPRISE

_LIKELY = log(1e3)
"""Enough to name a further axis, once one is certain."""
_MISREAD = 0.01
"""The share of the rarer gates that may be read wrongly, as behind a unit near its kink."""


class Sharing:
    def __init__(self) -> None:
        self._evidence: dict[tuple[str, int], float] = defaultdict(float)

    def fault(self, layer: str, draws: Draws) -> str | None:
        """Draws that the reference shares along an axis have a size of 1 there."""
        values, keep = draws.values, draws.keep
        ones, zeros = values > 0, (values < 0 if keep is None else values == 0)
        axes = [axis for axis, size in enumerate(values.shape) if size > 1]
        for axis in axes:
            self._evidence[layer, axis] += _evidence(ones, zeros, axis, keep or 0.5)
        if not any(self._evidence[layer, axis] > SURPRISE for axis in axes):
            return None
        shared = [str(axis) for axis in axes if self._evidence[layer, axis] > _LIKELY]
        return (
            f"the port uses the same {'noise' if keep is None else 'mask'} all along "
            f"{'axes' if len(shared) > 1 else 'axis'} {some_of(shared, 4)} in {layer}; "
            f"the reference draws each of {values.shape} anew"
        )


def _evidence(ones: Array, zeros: Array, axis: int, chance: float) -> float:
    """The logarithm of how much likelier these bits are if each line along the axis has one draw,
    than if each bit has its own, at whichever rate fits best.

    For independent bits, its sum over the steps ever exceeds s with a chance of under exp(−s).
    """
    high, low = ones.sum(axis), zeros.sum(axis)
    counts = int(high.sum()), int(low.sum())
    if not (all(counts) and chance < 1):
        return 0.0
    misread = _MISREAD * min(chance, 1 - chance)
    right, wrong = log(1 - misread), log(misread)
    if_one = log(chance) + high * right + low * wrong
    if_zero = log(1 - chance) + low * right + high * wrong
    if_independent = sum(count * log(count / sum(counts)) for count in counts)
    return float(np.logaddexp(if_one, if_zero).sum()) - if_independent
