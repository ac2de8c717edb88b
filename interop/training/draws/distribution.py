"""Tests a layer's rate of dropout, or its noise's mean and width: overall, and at each index."""

from collections.abc import Iterator
from math import sqrt

from interop.base.arrays import Array
from interop.models.protocol import Draws
from interop.training.draws.scores import ScoreSums, gate_scores

_MISREAD = 0.05
"""A unit may lie near its kink in many rows, so more of its gates are misread than of a layer's."""


class Distribution:
    def __init__(self) -> None:
        self._sums: dict[tuple[object, ...], ScoreSums] = {}

    def fault(self, layer: str, draws: Draws) -> str | None:
        shape, moments = draws.values.shape, list(_moments(draws))
        long_axes = [axis for axis, size in enumerate(shape) if size > 1]
        for axis in (None, *long_axes):
            others = tuple(other for other in range(len(shape)) if other != axis)
            for moment, scores, reach in moments:
                key = layer, moment, axis, None if axis is None else shape[axis]
                slack = 0 if axis is None else _MISREAD
                sums = self._sums.setdefault(key, ScoreSums(reach, slack))
                sums.add_scores(scores, others)
                if found := sums.unlikeliest():
                    index, mean = found
                    place = layer if axis is None else f"{layer} at index {index} of axis {axis}"
                    return _summary(moment, mean, draws.keep, place)
        return None


def _moments(draws: Draws) -> Iterator[tuple[str, Array, float]]:
    """Scores of mean 0 and variance 1, with the most that one may be."""
    if (keep := draws.keep) is None:
        yield "mean", draws.values, 1.0
        yield "variance", (draws.values**2 - 1) / sqrt(2), 3 * sqrt(2)
    else:
        yield "mean", *gate_scores(draws.values, keep)


def _summary(moment: str, mean: float, keep: float | None, place: str) -> str:
    if keep is not None:
        rate = abs(1 - keep - mean * sqrt(keep * (1 - keep)))
        return f"the port drops {rate:.1%} of the values in {place}, the reference {1 - keep:.1%}"
    if moment == "mean":
        return f"the port's noise in {place} has a mean of {mean:.2g}, not 0"
    ratio = sqrt(max(1 + mean * sqrt(2), 0))
    return f"the port's noise in {place} is {ratio:.2g} times as wide as the reference's"
