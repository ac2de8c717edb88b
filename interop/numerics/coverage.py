"""How much of a tensor a comparison saw. A pass counts only if it could have failed."""

from dataclasses import astuple, dataclass

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import FLOAT32, Precision
from interop.numerics.rounding import FLOOR, Bounded

CEILING = 0.05
"""An element is covered if an error of this share of it would have shown."""
LEAST_COVERED = 0.5
"""Of a tensor's telling elements."""
MOST_ASTRAY = 0.01
"""Of them, in float32. A wide bound may excuse an element that is far off, but not many."""

MASKED = -9e3
"""A score this low is how a mask hides a position. It says nothing of the scores beside it."""
_TAIL_BOUND, _BODY = 1e-4, 1e-3
"""In the tail of a sigmoid or a GELU, the function's own error outweighs the value. Such elements
count as a ReLU's zeros do, provided that others, of at least the second size, are covered."""
_SAMPLE = 4096


@dataclass(frozen=True)
class Coverage:
    """Counts of elements. An exact zero has no 5% to show, and is in none of them."""

    compared: int = 0
    covered: int = 0
    telling: int = 0
    """Those that are neither masked nor in a function's tail."""
    telling_covered: int = 0
    astray: int = 0
    """The telling ones in which the port is over half the ceiling off."""
    unexplained: int = 0
    """Those that only a jump could move so far, and that none moves the port's way."""

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def share(self) -> float:
        return self.covered / self.compared if self.compared else 1.0

    def is_enough(self, precision: Precision) -> bool:
        if self.unexplained:
            return False
        if precision is FLOAT32 and self.astray > MOST_ASTRAY * self.telling:
            return False
        return self.telling_covered >= LEAST_COVERED * self.telling


def least_bound(precision: Precision) -> float:
    """Room for a result that underflows."""
    return max(FLOOR, precision.underflow)


def coverage(
    expected: Bounded, actual: Array, precision: Precision, jointly: Array | None = None
) -> tuple[Coverage, float]:
    """With the resolution: the bound as a share of the value, at the median telling element.

    `jointly` marks the elements that a test of many together has covered.
    """
    value, bound, actual = (np.ravel(part) for part in (*expected, actual))
    size = np.abs(value)
    ceiling = CEILING * size
    covered = bound < ceiling
    zero = (size <= FLOOR) & (bound <= 2 * least_bound(precision))
    telling = ~zero
    if jointly is not None:
        covered |= np.ravel(jointly) & telling
    compared, covered_count = np.count_nonzero(telling), np.count_nonzero(covered)
    if value.min(initial=0) <= MASKED and (unmasked := telling & (value > MASKED)).any():
        telling = unmasked
    astray = 0
    if covered_count < compared:
        if (covered & telling & (size >= _BODY)).any():
            telling &= covered | (bound > _TAIL_BOUND)
        is_near = np.abs(actual - value) <= np.maximum(ceiling / 2, FLOOR)
        astray = int(np.count_nonzero(telling & ~covered & ~is_near))
    counts = Coverage(
        compared=int(compared),
        covered=int(covered_count),
        telling=int(np.count_nonzero(telling)),
        telling_covered=int(np.count_nonzero(covered & telling)),
        astray=astray,
    )
    return counts, _median_share(bound, size, telling)


def is_chaotic(expected: Bounded, errors: Array) -> bool:
    """Whether rounding moves most elements by more than their size, and some by as much as these.

    A result that sensitive has rare large jumps, which no reruns can bound. So it can neither pass
    a port nor convict one.
    """
    value, bound = expected
    live = np.abs(value) > FLOOR
    swamped = np.count_nonzero(live & (bound > np.abs(value)))
    return bool(2 * swamped > np.count_nonzero(live) and errors.max() <= bound.max())


def exact_coverage(expected: Bounded) -> Coverage:
    """Of integers, where zero is a value like any other, and the least error is 1."""
    value, bound = expected
    covered = int(np.count_nonzero(bound < 1))
    return Coverage(value.size, covered, value.size, covered)


def _median_share(bound: Array, size: Array, telling: Array) -> float:
    stride = 1 + 2 * (len(size) // (2 * _SAMPLE))
    picks = np.flatnonzero(telling[::stride]) * stride
    picks = picks if len(picks) else np.flatnonzero(telling)
    if not len(picks):
        return np.nan
    with np.errstate(divide="ignore"):
        shares = bound[picks] / size[picks]
    middle = (len(shares) - 1) // 2
    return float(np.partition(shares, middle)[middle])
