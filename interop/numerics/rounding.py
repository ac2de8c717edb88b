"""What float32 arithmetic can do to a number."""

from math import sqrt
from typing import NamedTuple

from interop.arrays import Array

ROUNDING = 2.0**-24
"""The largest relative error of one float32 operation."""

UNDERFLOW = 2.0**-126
"""Results below this may be flushed to zero."""

FLOOR = 1e-30
"""The least bound on any result: room for an underflow that later products have enlarged."""

SQUARE_LIMIT = 1e19
"""The square of anything larger overflows."""


class Bounded(NamedTuple):
    """Values in float64, and how far from each a correct float32 program may land."""

    value: Array
    error: Array


def dot_roundings(terms: int) -> float:
    """The error of a sum of unrelated terms, in roundings of the sum of their sizes."""
    return min(terms, 1 + sqrt(terms))


def batch_roundings(terms: int) -> float:
    """The same for a sum over a batch, whose terms may be equal and so all round one way."""
    return min(terms, 1 + sqrt(terms) + terms / 8)
