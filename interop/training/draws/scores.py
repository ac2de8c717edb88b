"""Adds up scores that should have a mean of 0, and tells when they cannot have."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from interop.base.arrays import Array

SURPRISE = log(1e10)
"""A right port fails one test of one layer at one step once in ten billion times."""


def gate_scores(gates: Array, keep: float) -> tuple[Array, float]:
    """Of mean 0 and variance 1, with the most that one may be."""
    spread = sqrt(keep * (1 - keep))
    return (gates - keep) / spread, max(keep, 1 - keep) / spread


@dataclass
class ScoreSums:
    """One sum, or an array of them. A score is NaN where its draw is hidden."""

    reach: float
    """No score is larger."""
    slack: float = 0.0
    """A mean that misread draws may give."""
    total: Array | float = 0.0
    variance: Array | float = 0.0

    def add(self, total: Array | float, variance: Array | float) -> None:
        self.total, self.variance = self.total + total, self.variance + variance

    def add_scores(self, scores: Array, axes: tuple[int, ...] | None = None) -> None:
        """Each has a variance of 1."""
        self.add(np.nansum(scores, axes), np.sum(~np.isnan(scores), axes, float))

    def unlikeliest(self) -> tuple[int, float] | None:
        """The place and mean of a sum that chance cannot give, by Bernstein's inequality."""
        total, variance = np.ravel(self.total), np.ravel(self.variance)
        surprise = SURPRISE + log(total.size)
        limit = np.sqrt(2 * variance * surprise) + 2 / 3 * self.reach * surprise
        excess = np.abs(total) / (limit + self.slack * variance)
        place = int(excess.argmax())
        return (place, float(total[place] / variance[place])) if excess[place] > 1 else None
