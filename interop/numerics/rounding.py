"""What float32 arithmetic can do to a number."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import FLOAT32

ROUNDING = FLOAT32.rounding

FLOOR = 1e-30
"""The least bound on any result: room for an underflow that later products have enlarged."""


class Bounded(NamedTuple):
    """Values in float64, and how far from each a correct float32 program may land."""

    value: Array
    error: Array

    def at(self, index: Any) -> "Bounded":
        return Bounded(self.value[index], self.error[index])


def where(condition: Array, this: Bounded, other: Bounded) -> Bounded:
    return Bounded(*(np.where(condition, a, b) for a, b in zip(this, other, strict=True)))


def product(factor: Bounded, values: Bounded) -> Bounded:
    size = np.abs(factor.value)
    error = (size + factor.error) * values.error
    error += (factor.error + 2 * ROUNDING * size) * np.abs(values.value)
    return Bounded(factor.value * values.value, error)


def square(x: Bounded) -> Bounded:
    return Bounded(x.value * x.value, x.error * (2 * np.abs(x.value) + x.error))


def dot_roundings(terms: int) -> float:
    """The error of a sum of unrelated terms, in roundings of the sum of their sizes."""
    return min(terms, 1 + sqrt(terms))


def batch_roundings(terms: int) -> float:
    """The same for a sum over a batch, whose terms may be equal and so all round one way."""
    return min(terms, 1 + sqrt(terms) + terms / 8)
