"""The error of a long sum that a port adds up one by one, beyond that of unrelated terms.

Neighbouring terms are alike, as the pixels of one image are. A running sum then strays far from its
result, and is rounded out there. Terms that are equal, as over a blank background, all round one
way, so their error grows with their number. So each of a few stretches gets one more noise.
"""

from collections.abc import Sequence
from math import prod, sqrt

import numpy as np

from interop.base.arrays import Array
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32

STRETCHES = 16

_ALIKE = 2.0**-16
"""Terms that differ by this share of their size, or less, round as if equal. So do those that
differ by less than a rounding of the sum."""
_MOST_EQUAL = 1 << 14


def stretch_factors(noise: Noise, x: Array, axes: Sequence[int]) -> Array:
    """What to multiply the terms by, for sums along these axes."""
    axes = sorted(axis % x.ndim for axis in axes) if x.ndim else []
    if not x.size or _add_up_exactly(table := by_term(x, axes)):
        return np.ones(())
    plain = np.log(np.arange(len(table)) * STRETCHES // len(table) + 2.3)  # Unrelated bits.
    factors = noise.in_float32.stored(plain, stretch_roundings(table)) / plain
    return factors.reshape([size if axis in axes else 1 for axis, size in enumerate(x.shape)])


def by_term(x: Array, axes: Sequence[int]) -> Array:
    """[terms, sums], for sums along these axes."""
    terms = prod(x.shape[axis] for axis in axes)
    return np.moveaxis(x, axes, range(len(axes))).reshape(terms, -1)


def stretch_roundings(table: Array) -> float:
    size, lost = np.abs(table[1:]), FLOAT32.rounding * np.abs(table.sum(0))
    is_alike = np.abs(np.diff(table, axis=0)) < np.maximum(_ALIKE * size, np.minimum(size, lost))
    # If a share s of the terms is equal, wherever they lie, then s² of the neighbours are.
    equal = len(table) * sqrt(np.count_nonzero(is_alike) / table.size)
    return max(2 * sqrt(len(table)), min(equal, _MOST_EQUAL))


def _add_up_exactly(table: Array) -> bool:
    """As counts and pixels do, in any order."""
    are_whole = all((terms == np.rint(terms)).all() for terms in (table[:1], table))
    return are_whole and np.abs(table).sum(0).max() * FLOAT32.rounding <= 1
