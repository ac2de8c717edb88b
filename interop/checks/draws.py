"""Whether the random numbers that a port drew could have come from the model's distributions."""

from collections import defaultdict
from math import log, sqrt

import numpy as np

from interop.arrays import Array
from interop.models.protocol import Draws
from interop.verdict import Cause, Divergence, Finding

_SURPRISE = log(1e10)
"""A right port fails one test of one layer at one step once in ten billion times."""


class DrawCheck:
    def __init__(self) -> None:
        self.finding: Finding | None = None
        self._sums: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros(2))
        self._last: dict[str, Array] = {}

    def add(self, step: int, draws: dict[str, Draws]) -> None:
        for layer, (values, keep) in draws.items():
            if self.finding is None and (cause := self._test(layer, values, keep)):
                self.finding = Finding(Divergence(step, "layer", layer), cause)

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
