"""The rule that says which errors a checker must see. It knows nothing of the checker's bounds.

The *real float32 error* of a number is the largest gap between its float64 value and several
correct float32 computations of it.

- A fault *counts* if it moves some number by more than ten times that number's real float32 error,
  and by at least half a unit in float32's last place. One that does so nowhere does not count as
  missed.
- An element of a gradient is *covered* if it is more than a thousand times its real float32 error,
  so that an error of 1% in it counts.
"""

from collections.abc import Iterable

import numpy as np

from interop.base.arrays import Array

COUNTS = 10
COVERED = 1000


def real_error(exact: Array, computations: Iterable[Array]) -> Array:
    return np.max([np.abs(computed - exact) for computed in computations], axis=0)


def in_errors(values: Array, error: Array) -> Array:
    """Each value's size as a multiple of its error. Zero is 0 errors, and NaN infinitely many."""
    with np.errstate(divide="ignore", invalid="ignore"):
        multiples = np.where(values == 0, 0.0, np.abs(values) / error)
    return np.where(np.isnan(multiples), np.inf, multiples)


def movement(faulty: Array, exact: Array, computations: Iterable[Array]) -> float:
    """The most that a fault moves any of these numbers, in that number's real float32 errors.

    A move of under half a unit in float32's last place is none: rounding the result can undo it.
    """
    moves = faulty - exact
    last_place = np.spacing(np.abs(exact).astype(np.float32))
    moves = np.where(np.abs(moves) < last_place.astype(float) / 2, 0.0, moves)
    return float(in_errors(moves, real_error(exact, computations)).max())


def counts(movement: float) -> bool:
    return movement > COUNTS


def covered(sizes: Array) -> Array:
    """`sizes` are elements as multiples of their real errors."""
    return sizes > COVERED
