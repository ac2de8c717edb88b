"""The error of a long sum that a port adds up one by one, beyond that of unrelated terms.

Neighbouring terms are alike, as the pixels of one image are. A running sum then strays far from its
result, and is rounded out there. Terms that are equal, as over a blank background, all round one
way, so their error grows with their number. So each of a few stretches gets one more noise.

Where the terms are at hand, they are really added up in float32. So each sum has an error of its
own, as a port's mean and variance have. Of a product's terms only one factor is at hand, so its
equal ones are counted, and widen the noise of the stretches.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod, sqrt

import numpy as np

from interop.base.arrays import Array
from interop.numerics.noise import EXTREME_BITS, Noise, sum_roundings
from interop.numerics.precision import FLOAT32

_STRETCHES = 16
_ALIKE = 2.0**-16
"""Terms that differ by this share of their size, or less, round as if equal. So do those that
differ by less than a rounding of the sum."""
_MOST_EQUAL = 1 << 14
_SAMPLE, _FEW_TERMS, _LONG = 128, 16, 128
_MEAN_ROUNDING = 0.72 * FLOAT32.rounding
"""Half a last place, as a share of a number that may lie anywhere between two powers of two."""


def long_sum_factors(noise: Noise, x: Array, axes: Sequence[int], *, is_factor: bool) -> Array:
    """What to multiply `x` by, for sums along these axes: of `x`, or of products with it."""
    axes = sorted(axis % x.ndim for axis in axes) if x.ndim else []
    if not x.size or _add_up_exactly(table := _by_term(x, axes)):
        return np.ones(())
    roundings = _stretch_roundings(table) if is_factor else _unrelated_roundings(table)
    plain = np.log(np.arange(len(table)) * _STRETCHES // len(table) + 2.3)  # Unrelated bits.
    factors = noise.in_float32.stored(plain, roundings) / plain
    factors = factors.reshape([size if axis in axes else 1 for axis, size in enumerate(x.shape)])
    if is_factor:
        return factors
    each_sum = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return factors + np.sign(x) * _loop_errors(noise, table).reshape(each_sum)


@np.errstate(all="ignore")
def running_sum_slips(noise: Noise, terms: Array, sums: Array) -> Array:
    """What each term gains as it is added: it is rounded to the last place of the sum so far.

    So equal terms slip alike. Each rerun has a grid of its own.
    """
    if not terms.size or _add_up_exactly(terms.reshape(-1, 1)):
        return np.zeros(terms.shape)
    scale = np.random.default_rng(noise.seed).uniform(1, 2)
    last_place = np.ldexp(FLOAT32.rounding / scale, np.frexp(sums * scale)[1])
    slips = np.nan_to_num(np.rint(terms / last_place) * last_place - terms, posinf=0, neginf=0)
    slips = np.where(sums == 0, 0, slips)
    return slips * 2**EXTREME_BITS if noise.extreme else slips


def loop_slips(noise: Noise, terms: Array, axes: Sequence[int]) -> Array:
    """What a plain loop adds to each sum along these axes, which are kept.

    It is for the sums inside an operator, whose terms may be equal, or lost beside a large one.
    Such an error has no long tail, so half of it gives a bound enough room.
    """
    axes = sorted(axis % terms.ndim for axis in axes)
    each_sum = [1 if axis in axes else size for axis, size in enumerate(terms.shape)]
    is_long = terms.size > _LONG * prod(each_sum)
    if not (is_long and noise.arithmetic.has_inner_loops):
        return np.zeros(each_sum)
    if _add_up_exactly(table := _by_term(terms, axes)):
        return np.zeros(each_sum)
    # On one grid, equal terms may happen to lose nothing.
    one, other = (
        _loop_errors(own, table) for own in (noise, replace(noise, seed=noise.seed + 999))
    )
    slips = np.where(np.abs(one) > np.abs(other), one, other) * np.abs(table).sum(0) / 2
    return np.nan_to_num(slips, posinf=0, neginf=0).reshape(each_sum)


def one_pass_slips(noise: Noise, x: Array, axes: Sequence[int]) -> Array:
    """What mean(x²) − mean(x)² adds to each variance. It grows with the square of the mean."""
    axes = sorted(axis % x.ndim for axis in axes)
    table = _by_term(x, axes)
    mean, squares = table.mean(0), table * table
    of_mean = _loop_errors(noise, table) * np.abs(table).mean(0)
    of_squares = _loop_errors(noise, squares) * squares.mean(0)
    of_last_steps = noise.in_float32.worked_on(mean * mean, 4) - mean * mean
    slips = np.nan_to_num(of_squares - 2 * mean * of_mean + of_last_steps, posinf=0, neginf=0)
    return slips.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])


def loop_roundings(terms: float) -> float:
    """Of a plain loop whose terms are not at hand. Equal ones all round one way."""
    return sqrt(terms) + terms / 32


def product_roundings(noise: Noise, terms: float, factor: Array, axes: Iterable[int]) -> float:
    """Of a plain loop over products, one of whose factors is summed along some of these axes.

    Where that repeats itself, as a box filter does, so do the terms over a blank background.
    """
    picks = np.arange(0, factor.size, 1 + 2 * (factor.size // (2 * _SAMPLE)))
    repeating = 0.0
    for axis in axes if terms > _FEW_TERMS and factor.size else ():
        here = list(np.unravel_index(picks, factor.shape))
        own, here[axis] = factor[*here], here[axis] - 1
        if factor.shape[axis] > 1:
            repeating = max(repeating, float(np.mean((own == factor[*here]) & (own != 0))))
    of_products = 1 if noise.precision is FLOAT32 else 0  # Shorter factors multiply exactly.
    return of_products + max(sum_roundings(terms), loop_roundings(terms * repeating))


def with_partial_sums(noise: Noise, factor: Array, terms: float) -> Array:
    """A factor of a product, with the roundings of each partial sum that its terms are part of.

    A few of many sums stray far before they cancel, so only extreme reruns need this.
    """
    is_loop = noise.arithmetic.summation == "one by one" and noise.precision is FLOAT32
    if not (noise.extreme and is_loop) or (factor == np.rint(factor)).all():
        return factor
    random, largest = np.random.default_rng(noise.seed), _MEAN_ROUNDING * 2**EXTREME_BITS
    for axis in np.flatnonzero(np.equal(factor.shape, terms)):
        slips = random.uniform(-largest, largest, factor.shape[axis]).cumsum()[::-1]
        factor = factor * (1 + slips.reshape(-1, *[1] * (factor.ndim - 1 - axis)))
    return factor


def _by_term(x: Array, axes: Sequence[int]) -> Array:
    """[terms, sums], for sums along these axes."""
    terms = prod(x.shape[axis] for axis in axes)
    return np.moveaxis(x, axes, range(len(axes))).reshape(terms, -1)


def _stretch_roundings(table: Array) -> float:
    size, lost = np.abs(table[1:]), FLOAT32.rounding * np.abs(table.sum(0))
    is_alike = np.abs(np.diff(table, axis=0)) < np.maximum(_ALIKE * size, np.minimum(size, lost))
    # If a share s of the terms is equal, wherever they lie, then s² of the neighbours are.
    equal = len(table) * sqrt(np.count_nonzero(is_alike) / table.size)
    return max(_unrelated_roundings(table), min(equal, _MOST_EQUAL))


def _unrelated_roundings(table: Array) -> float:
    return 2 * sqrt(len(table))


@np.errstate(all="ignore")
def _loop_errors(noise: Noise, table: Array) -> Array:
    """What a float32 loop adds to each sum, as a share of the sum of its terms' sizes.

    Each rerun scales the terms otherwise, so that they round otherwise. None overflows.
    """
    fractions, exponents = np.frexp(np.abs(table).sum(0))
    scale = np.random.default_rng(noise.seed).uniform(1, 2)
    scaled = table * np.ldexp(scale, -exponents)
    errors = np.cumsum(scaled, axis=0, dtype=np.float32)[-1] - scaled.sum(0)
    shares = np.nan_to_num(errors / (scale * fractions), posinf=0, neginf=0)
    return shares * 2**EXTREME_BITS if noise.extreme else shares


def _add_up_exactly(table: Array) -> bool:
    """As counts and pixels do, in any order."""
    are_whole = all((terms == np.rint(terms)).all() for terms in (table[:1], table))
    return are_whole and np.abs(table).sum(0).max() * FLOAT32.rounding <= 1
