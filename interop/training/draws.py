"""Whether the random numbers that a port drew could have come from the model's distributions."""

from collections import defaultdict
from math import log, sqrt

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause, Divergence, Finding
from interop.models.protocol import Draws
from interop.text.names import some_of

_SURPRISE = log(1e10)
"""A right port fails one test of one layer at one step once in ten billion times."""
_LIKELY = log(1e3)
"""Enough to name a further axis, once one is certain."""
_MISREAD = 0.01
"""The share of the rarer gates that may be read wrongly, as behind a unit near its kink."""


class DrawCheck:
    def __init__(self) -> None:
        self.finding: Finding | None = None
        self._sums: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros(2))
        self._last: dict[str, Array] = {}
        self._sharing: dict[tuple[str, int], float] = defaultdict(float)
        self._is_shared = False

    def add(self, step: int, draws: dict[str, Draws]) -> None:
        for layer, (values, keep) in draws.items():
            at = self.finding.divergence if self.finding else Divergence(step, "layer", layer)
            if self._is_shared or at.tensor != layer:
                continue
            # Shared draws fail the other tests too, and perhaps sooner. This one has the last word.
            if cause := self._shared(layer, values, keep):
                self.finding, self._is_shared = Finding(at, cause), True
            elif self.finding is None and (cause := self._test(layer, values, keep)):
                self.finding = Finding(at, cause)

    def _shared(self, layer: str, values: Array, keep: float | None) -> Cause | None:
        """Draws that the reference shares along an axis have a size of 1 there."""
        ones, zeros = values > 0, (values < 0 if keep is None else values == 0)
        axes = [axis for axis, size in enumerate(values.shape) if size > 1]
        for axis in axes:
            self._sharing[layer, axis] += _evidence_of_sharing(ones, zeros, axis, keep or 0.5)
        if not any(self._sharing[layer, axis] > _SURPRISE for axis in axes):
            return None
        shared = [str(axis) for axis in axes if self._sharing[layer, axis] > _LIKELY]
        summary = (
            f"the port uses the same {'noise' if keep is None else 'mask'} all along "
            f"{'axes' if len(shared) > 1 else 'axis'} {some_of(shared, 4)} in {layer}; "
            f"the reference draws each of {values.shape} anew"
        )
        return Cause("unknown" if keep is None else "dropout-differs", summary)

    def _test(self, layer: str, values: Array, keep: float | None) -> Cause | None:
        spread = 1.0 if keep is None else sqrt(keep * (1 - keep))
        scores = (values - (keep or 0.0)) / spread
        reach = 1.0 if keep is None else max(keep, 1 - keep) / spread
        last, self._last[layer] = self._last.get(layer), scores
        mean = self._unlikely_mean(layer, "mean", scores, reach)
        if mean is not None and keep is not None:
            rate = 1 - keep - mean * spread
            summary = (
                f"the port drops {rate:.1%} of the values in {layer}, the reference {1 - keep:.1%}"
            )
            return Cause("dropout-differs", summary)
        if mean is not None:
            return Cause("unknown", f"the port's noise in {layer} has a mean of {mean:.2g}, not 0")
        if keep is None:
            excess = self._unlikely_mean(layer, "variance", (scores**2 - 1) / sqrt(2), 3 * sqrt(2))
            if excess is not None:
                ratio = sqrt(max(1 + excess * sqrt(2), 0))
                summary = (
                    f"the port's noise in {layer} is {ratio:.2g} times as wide as the reference's"
                )
                return Cause("unknown", summary)
        if last is not None and last.shape == scores.shape:
            likeness = self._unlikely_mean(layer, "repeat", last * scores, max(reach**2, 6))
            if likeness is not None:
                summary = f"the port draws the same numbers in {layer} at each step; seed it once"
                return Cause("unknown" if keep is None else "dropout-differs", summary)
        return None

    def _unlikely_mean(self, layer: str, test: str, scores: Array, reach: float) -> float | None:
        """The mean so far, if terms of mean 0 and variance 1 cannot have it.

        This is Bernstein's inequality, for terms no larger than `reach`.
        """
        sums = self._sums[layer, test]
        sums += np.nansum(scores), np.count_nonzero(~np.isnan(scores))
        limit = sqrt(2 * sums[1] * _SURPRISE) + 2 / 3 * reach * _SURPRISE
        return float(sums[0] / sums[1]) if abs(sums[0]) > limit else None


def _evidence_of_sharing(ones: Array, zeros: Array, axis: int, chance: float) -> float:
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
