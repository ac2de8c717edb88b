"""Two series laid side by side, and how far apart their printed digits allow them to be."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import FLOAT32

SUM_ERROR = 4 * FLOAT32.rounding
"""Two correct float32 sums of the same terms differ by a few roundings, whatever is printed."""
CONVINCING = 3
"""Different values that must match before a guess at the pairing counts as right."""


@dataclass(frozen=True, eq=False)
class Side:
    steps: Array
    values: Array
    units: Array
    lines: Array
    stride: int = 1

    def at(self, index: Array | slice) -> "Side":
        columns = (self.steps, self.values, self.units, self.lines)
        steps, values, units, lines = (column[index] for column in columns)
        return Side(steps, values, units, lines, self.stride)


@dataclass(frozen=True, eq=False)
class Pairing:
    reference: Side
    port: Side
    how: str
    """Follows "paired"."""
    evidence: int = 0
    """How many different values must match at the start for this pairing to be believed."""
    counts_steps: bool = False
    """Whether positions are training steps, rather than epochs or lines of unknown length."""
    sure_before: float = np.inf
    """From this position on, the pairing rests on a guess."""

    @cached_property
    def shared(self) -> tuple[Side, Side]:
        _, ours, theirs = np.intersect1d(
            self.reference.steps, self.port.steps, assume_unique=True, return_indices=True
        )
        return self.reference.at(ours), self.port.at(theirs)

    @cached_property
    def errors(self) -> Array:
        """Infinite where either value is not finite."""
        ours, theirs = self.shared
        return np.nan_to_num(np.abs(ours.values - theirs.values), nan=np.inf, posinf=np.inf)

    @cached_property
    def sizes(self) -> Array:
        ours, theirs = (np.nan_to_num(side.values, posinf=0, neginf=0) for side in self.shared)
        return np.maximum(np.abs(ours), np.abs(theirs))

    @cached_property
    def limits(self) -> Array:
        """Half a unit in the last digit of each value, and float32's own rounding."""
        ours, theirs = self.shared
        return (ours.units + theirs.units) / 2 + SUM_ERROR * self.sizes

    @cached_property
    def matching(self) -> int:
        """How many values match before the first that does not."""
        return first_true(self.errors > self.limits)

    def is_believed(self, matches: int) -> bool:
        return np.unique(self.shared[0].values[:matches], equal_nan=False).size >= self.evidence


def first_true(flags: Array) -> int:
    """Or the length, if there is none."""
    return int(flags.argmax()) if flags.any() else len(flags)
