"""The measured bound: rerun a computation with rounding noise, and see how far numbers move."""

from collections.abc import Iterable
from math import prod

import numpy as np

from interop.base.arrays import Array
from interop.numerics.coverage import least_bound
from interop.numerics.precision import FLOAT32, Precision
from interop.numerics.rounding import ROUNDING

LEAST_ROUNDINGS = 16
"""Of its own size, which every measured value is allowed on top of its noise."""
MARGIN = 10.0
"""A bound, in standard deviations of the noise."""
_LOW_MARGIN = 7.0
"""In a lower precision, a few known roundings make the error, not the way a library sums."""
NEAR_THE_BOUND = 0.8
"""An error above this share of a first estimate of its bound is held against the final one."""
_UNLUCKY = 1e-3
"""The chance that n reruns all land within k times an element's deviation is about kⁿ. Those that
are less likely than this to have done so are taken at their word."""
_HOPELESS = 30.0
"""More reruns do not widen a bound by this much."""
_EXPONENT_SHIFT, _EXPONENT_BIAS, _EXPONENTS = 52, 1023, 2048


def margin(precision: Precision) -> float:
    return MARGIN if precision is FLOAT32 else _LOW_MARGIN


def own_rounding(values: Array, precision: Precision) -> Array:
    """What is allowed for storing each value, however it was computed."""
    error = np.array(values, np.float64)
    np.abs(error, out=error)
    if not np.isfinite(error.max(initial=0)):
        error[~np.isfinite(error)] = 0
    error *= max(LEAST_ROUNDINGS * ROUNDING, 2 * precision.rounding)
    error += least_bound(precision)
    return error


def is_isolated(shares: Array) -> bool:
    """Whether one or two errors are out of bounds and far above the rest, unlike rounding."""
    return shares.size >= 16 and bool(np.partition(shares, -3)[-3] < min(1, shares.max() / 10))


def is_proportional(errors: Array, values: Array) -> bool:
    """Whether many errors are all the same share of their values, unlike rounding."""
    sizes = np.linalg.norm(errors) * np.linalg.norm(values)
    # Many must matter: the errors of a few large values are proportional by chance.
    many = (np.abs(values) > np.abs(values).max() / 10).sum() >= 16
    return bool(many and abs(errors @ values) > 0.99 * sizes)


def distances(one: Array, other: Array) -> Array:
    """Equal infinities are no distance apart, nor are two NaNs. A NaN is far from all else."""
    gap = np.atleast_1d(np.subtract(one, other, dtype=np.float64))
    np.abs(gap, out=gap)
    if np.isnan(gap.max(initial=0)):
        same = (one == other) | ((one != one) & (other != other))
        gap = np.where(same, 0.0, np.where(np.isnan(gap), np.inf, gap))
    return gap.reshape(np.shape(one))


class Spread:
    """How far the reruns of one tensor land from `exact`, element by element."""

    def __init__(self, exact: Array, reruns: Iterable[Array] = (), channel_axis: int = -1) -> None:
        self.exact, self._channel_axis = exact, channel_axis
        self.squares = np.zeros(exact.shape)
        self.count = 0
        self._deviation: Array | None = None
        for rerun in reruns:
            self.add(rerun)

    def add(self, rerun: Array) -> None:
        gap = distances(rerun, self.exact)
        gap *= gap
        self.squares += gap
        self.count += 1
        self._deviation = None

    def deviation(self) -> Array:
        """Each element's standard deviation.

        A few reruns may all miss an element by chance. So it may borrow from the elements of its
        own size, within a factor that shrinks as the reruns grow in number.
        """
        if self._deviation is None:
            borrowed = self._typical_squares(by_size=True)
            np.minimum(borrowed, self.squares * _UNLUCKY ** (-2 / self.count), out=borrowed)
            self._deviation = self._root(np.maximum(self.squares, borrowed, out=borrowed))
        return self._deviation.copy()

    def typical_deviation(self) -> Array:
        """The same, with no limit to what it borrows. It is for searches, and never a bound."""
        return self._root(np.maximum(self.squares, self._typical_squares(by_size=False)))

    def is_hopeless(self, errors: Array, bound: Array) -> bool:
        """Whether these are far off, even if the reruns have all but missed some elements."""
        overall = MARGIN * np.sqrt(self.squares.mean() / self.count)
        return bool((errors > _HOPELESS * (bound + overall)).any())

    def _root(self, squares: Array) -> Array:
        squares /= self.count
        return np.sqrt(squares, out=squares).reshape(self.exact.shape)

    def _typical_squares(self, *, by_size: bool) -> Array:
        """A factor for each element's size, times one for its channel and one for its position.

        They are geometric means, which a few elements with far more noise hardly move.
        """
        squares = np.atleast_1d(self.squares)
        moved = (squares > 0) & (squares < np.inf)
        if not moved.any():
            return np.zeros(squares.shape)
        logs = _exponents(squares)
        if by_size:
            typical = _means_by_size(logs, np.atleast_1d(self.exact), moved)
        else:
            typical = np.full(logs.shape, logs[moved].mean(dtype=float), np.float32)
        if logs.ndim > 1:
            channel = self._channel_axis % logs.ndim
            shape = prod(logs.shape[:channel]), logs.shape[channel], -1
            _add_factors(typical.reshape(shape), logs.reshape(shape), moved.reshape(shape))
        # An exponent is the logarithm rounded down, and the mean of logarithms falls short too.
        short = 0.5 + (1 / self.count + 1 / (3 * self.count**2)) / np.log(2)
        typical += np.float32(short - _EXPONENT_BIAS)
        return np.exp2(typical, dtype=np.float64)


def _means_by_size(logs: Array, exact: Array, moved: Array) -> Array:
    """For each element that moved, the mean log of those that did and have its exponent."""
    sizes = _exponents(exact)
    sizes += 1
    sizes *= moved
    sizes = sizes.astype(np.intp)
    counts = np.bincount(sizes.ravel())
    means = np.bincount(sizes.ravel(), logs.ravel()) / np.maximum(counts, 1)
    return means.astype(np.float32).take(sizes, mode="clip")


def _add_factors(typical: Array, logs: Array, moved: Array) -> None:
    """Each channel's, and then each position's. All three are [before, channel, after]."""
    weights = moved.astype(np.float32)
    left = logs - typical
    left *= weights
    # Where there are few elements, their mean is mostly chance, and counts for less.
    by_channel = np.einsum("bca->c", left) / (np.einsum("bca->c", weights) + 2)
    rest = np.einsum("bca->ba", left) - np.einsum("bca,c->ba", weights, by_channel)
    by_position = rest / (np.einsum("bca->ba", weights) + 2)
    typical += by_channel[:, None]
    typical += by_position[:, None, :]


def _exponents(values: Array) -> Array:
    """Without the sign."""
    bits = np.asarray(values, np.float64).view(np.int64)
    exponents = np.empty(bits.shape, np.int16)
    np.right_shift(bits, _EXPONENT_SHIFT, out=exponents, casting="unsafe")
    exponents &= _EXPONENTS - 1
    return exponents
