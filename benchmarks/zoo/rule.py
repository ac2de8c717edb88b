"""The rule that says which errors a checker must see. It knows nothing of the checker's bounds.

The *real float32 error* of a number is the largest gap between its float64 value and several
correct float32 computations of it.

- A fault *counts* if it moves some number by more than ten times that number's real float32 error.
  One that does so nowhere does not count as missed.
- An element of a gradient is *covered* if it is more than a thousand times its real float32 error,
  so that an error of 1% in it counts.
"""

from collections.abc import Iterable

import numpy as np

from benchmarks.zoo.steps import Array

COUNTS = 10
COVERED = 1000


def real_error(exact: Array, computations: Iterable[Array]) -> Array:
    return np.max([np.abs(computed - exact) for computed in computations], axis=0)


def in_errors(values: Array, error: Array) -> Array:
    """Each value's size as a multiple of its error. Zero is 0 errors, and NaN infinitely many."""
    with np.errstate(divide="ignore", invalid="ignore"):
        multiples = np.where(values == 0, 0.0, np.abs(values) / error)
    return np.where(np.isnan(multiples), np.inf, multiples)


def counts(movement: float) -> bool:
    """`movement` is the most that the fault moves any number, in that number's real errors."""
    return movement > COUNTS


def covered(sizes: Array) -> Array:
    """`sizes` are elements as multiples of their real errors."""
    return sizes > COVERED
