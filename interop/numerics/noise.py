"""Adds a port's rounding to float64 arrays, one operation at a time.

The noise is a hash of a number's own lower bits. So, as with real rounding, equal numbers stay
equal, and short ones such as 0, 1 and small whole numbers stay exact.

With the few bits of half precision, numbers that are merely near each other round alike too. There
the hash is a sawtooth of the whole fraction, as for a grid that the key stretches a little.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, log2, sqrt

import numpy as np

from interop.base.arrays import Array
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.precision import FLOAT16, FLOAT32, FLOAT64, Precision

Compute = Callable[[Sequence[Array], "Noise | None"], Sequence[Array]]
"""From an operation's inputs to its outputs: exactly, or as a port might round."""

LENGTHENING = 1 + 2.0**-35
"""Times this, a short number takes noise like any other, and has moved by far less than that."""

NEAR_ONE = 1.3
"""Not 1 itself: a sum with it must be neither short nor zero."""
ABSORBING = 5e7
"""Adding a number this large, as attention masks do, wipes out the other term in float32."""
TYING = 2.0**FLOAT32.fraction_bits
"""Scores this large are either equal in float32 or far apart. Noise alone would make no ties."""
EXTREME_BITS = 2
"""An extreme rerun loses this many more bits in each rounding. The farthest of a dozen then lands
about where the bound is."""

_SHORT_BITS = 12
_SAMPLE = 256
_POSITION_ROUNDINGS = 2
_SHUT = -20
"""Below this, every usual formula for a GELU's gate gives exactly zero."""


@dataclass(frozen=True)
class Noise:
    seed: int
    arithmetic: Arithmetic = Arithmetic()  # noqa: RUF009
    extreme: bool = False
    """Whether its roundings are as large as the bound allows, and its least results underflow."""
    to_nearest: bool = False
    """Whether it really rounds to a lower precision, and so makes the ties that a port makes."""

    @property
    def precision(self) -> Precision:
        return self.arithmetic.precision

    @cached_property
    def in_float32(self) -> "Noise":
        return replace(self, arithmetic=self.arithmetic.in_float32)

    @property
    def if_not_mixed(self) -> "Noise":
        """The noise of what only a model that is cast as a whole holds in the lower precision."""
        return self.in_float32 if self.arithmetic.mixed else self

    @property
    def has_range(self) -> bool:
        return self.extreme or self.to_nearest

    @cached_property
    def key(self) -> int:
        """The hash is the top bits of a product with this."""
        return int(np.random.default_rng(self.seed).integers(-(2**63), 2**63)) | 1

    def stored(self, x: Array, roundings: float = 1) -> Array:
        """After this many roundings in float32, and at least one to the stored precision."""
        rounded = self._rounded(x, roundings, self.precision.fraction_bits)
        return self._in_range(rounded) if self.has_range and x.dtype == np.float64 else rounded

    def loaded(self, x: Array) -> Array:
        """An input or a constant, which a port may hold more or less finely than it is given.

        Ids and counts are held exactly, unless the model is cast to half precision as a whole.
        """
        if x.dtype != np.float64:
            return x
        limit = 2.0 ** (self.if_not_mixed.precision.fraction_bits + 1)
        return np.where((x == np.rint(x)) & (np.abs(x) <= limit), x, self.stored(x))

    def recorded(self, x: Array) -> Array:
        """A layer's input. Where layers are fused, its record is only a rounded copy of that."""
        if x.dtype != np.float64 or self.extreme or not self.arithmetic.fused:
            return self.stored(x)
        # Equal or opposite records were not so before they were rounded, so this is no hash.
        random = np.random.default_rng([self.seed, zlib.crc32(x.tobytes())])
        slips = random.uniform(-self.precision.rounding, self.precision.rounding, x.shape)
        is_mask = np.isin(x, (-1, 1))
        return np.where(is_mask, x, x * (1 + slips))

    def worked_on(self, x: Array, roundings: float = 1) -> Array:
        """The operand of several steps, which round even if it is short."""
        return self.stored(x * LENGTHENING, roundings) if x.dtype == np.float64 else x

    def less_the_largest(self, x: Array, axis: int | tuple[int, ...]) -> Array:
        """The operand of a softmax, which loses nothing to a common offset."""
        largest = x.max(axis, keepdims=True, initial=-np.inf)
        if TYING < largest.max(initial=0) < FLOAT32.largest:
            x, largest = (np.where(own > TYING, np.float32(own), own) for own in (x, largest))
        return self.if_not_mixed.worked_on(x - np.where(np.isfinite(largest), largest, 0), 2)

    def after_softmax(self, y: Array, terms: int, is_logarithm: bool) -> Array:
        """A kernel for half precision may hold the powers and their sum in that too."""
        roundings = 4 + sum_roundings(terms)
        if not is_logarithm:
            noisy = saturating(y, self.stored(self.if_not_mixed.stored(y), roundings))
            # Of two classes, one may be 1 less the other.
            is_complement = terms == 2 and self.arithmetic.function_error
            return self.in_float32.near_one(noisy) if is_complement else noisy
        # The sum is 1 or more. Its rounding moves even a logarithm near zero, at worst to zero.
        slips = self.if_not_mixed.stored(y - NEAR_ONE, roundings) + NEAR_ONE - y
        return self.stored(y + np.clip(np.nan_to_num(slips), 2 * y, -2 * y))

    def factor(self, x: Array, roundings: float = 1) -> Array:
        """The same, for a factor of a matrix product."""
        return self._rounded(x, roundings, self.precision.factor_bits)

    def factors(self, first: Array, second: Array, roundings: float) -> tuple[Array, Array]:
        """Of a matrix product whose sums round this often. One of the two carries that noise.

        Weights that were once stored in half precision are short, but their sums are not exact.
        """
        sample = second.flat[:: 1 + second.size // _SAMPLE]
        if (sample == np.rint(sample)).all():
            return self._first_factor(first, roundings), self.factor(second)
        first = self._first_factor(first, 1)
        if second.dtype != np.float64 or not _are_short(sample[sample != 0]):
            return first, self.factor(second, roundings)
        narrowed = second if self.precision is FLOAT32 else self.factor(second)
        return first, self.in_float32.factor(narrowed * LENGTHENING, roundings)

    def _first_factor(self, x: Array, roundings: float) -> Array:
        """Opposite numbers move the same way, since what their sum loses does not cancel.

        But they are cut to few bits alike, as the other factor is. So there, reruns take turns.
        """
        bits = self.precision.factor_bits
        ignores_sign = bits >= _SHORT_BITS or self.seed % 2 == 1
        return self._rounded(x, roundings, bits, ignores_sign=ignores_sign)

    def near_one(self, x: Array) -> Array:
        """The result of a function that a port may compute by way of a number near 1."""
        if not self.arithmetic.function_error:
            return saturating(x, self.stored(x, 4))
        noisy = self.cancelled(x, self.arithmetic.function_error)
        if self.extreme and self.seed % 2:  # What is lost beside 1 may well be exactly zero.
            noisy = np.where(np.abs(x) < FLOAT32.rounding, 0, noisy)
        return np.where(x == -1, x, noisy)  # Every formula for erf or tanh ends there.

    def after_elu(self, y: Array) -> Array:
        below = self.near_one(y)
        if self.precision.is_half and self.arithmetic.function_error:
            # A kernel for half precision may hold exp(x) in that.
            slips = self.if_not_mixed.stored(y + NEAR_ONE) - NEAR_ONE - y
            below = below + np.clip(np.nan_to_num(slips), 2 * y, -2 * y)
        return np.where(y <= 0, below, self.stored(y))

    def cancelled(self, x: Array, roundings: float = 2) -> Array:
        """A result that every port computes by way of a number near 1, as it does 1 + erf."""
        if x.dtype != np.float64:
            return x
        size = np.abs(x) + NEAR_ONE
        slips = self._rounded(size, roundings, FLOAT32.fraction_bits) - size
        return self.stored(x + np.nan_to_num(slips))

    def gated(self, y: Array, x: Array, *, cancels: bool = True) -> Array:
        """`y` is `x` times a gate, such as a GELU's or a slope. It `cancels` as 1 + erf does."""
        if y.dtype != np.float64:
            return y
        gate = np.divide(y, x, out=np.zeros(y.shape), where=(x != 0) & np.isfinite(x))
        if cancels and not self.arithmetic.function_error:
            noisy = saturating(gate, self.in_float32.cancelled(gate))
        else:
            noisy = self.in_float32.near_one(gate)
        if cancels:
            noisy = np.where(x < _SHUT, gate, noisy)
        return y + np.nan_to_num(x * (noisy - gate), posinf=0, neginf=0)

    def terms(self, x: Array, roundings: float) -> Array:
        """Of a sum. Opposite ones cancel in the sum, but what a running sum loses does not.

        Only whole numbers add up exactly. Short fractions vary too much in size for that.
        """
        if x.dtype != np.float64:
            return x
        size = np.abs(x)
        if _has_short_fractions(size):
            size = size * LENGTHENING
        return x + np.nan_to_num(self.stored(size, roundings) - size)

    def resampled(self, x: Array, axes: Iterable[int]) -> Array:
        """An image for a resize, which works out each pixel's position in float32.

        A position is off by a few roundings of itself, and so takes a little of a neighbour.
        """
        random = np.random.default_rng(self.seed)
        reach = _POSITION_ROUNDINGS * FLOAT32.rounding * (2**EXTREME_BITS if self.extreme else 1)
        for axis in axes:
            size = x.shape[axis]
            along = [-1 if other == axis % x.ndim else 1 for other in range(x.ndim)]
            for step in (-1, 1):
                # Each has its own. Equal slips would cancel in a pattern of stripes.
                slips = random.uniform(-reach, reach, size) * np.arange(1, size + 1)
                neighbours = x.take(np.arange(size) + step, axis, mode="clip")
                x = x + slips.reshape(along) * (neighbours - x)
        return x

    def _in_range(self, x: Array) -> Array:
        precision = self.precision
        if precision is FLOAT16:
            is_subnormal = np.abs(x) < precision.smallest * 2**precision.fraction_bits
            x = np.where(is_subnormal, np.rint(x / precision.smallest) * precision.smallest, x)
        else:
            x = np.where(np.abs(x) < precision.underflow, 0.0, x)
        if self.arithmetic.overflows:
            x = np.where(np.abs(x) > precision.largest, np.copysign(np.inf, x), x)
        return x

    def _rounded(
        self, x: Array, roundings: float, bits: int, *, ignores_sign: bool = False
    ) -> Array:
        if x.dtype != np.float64:
            return x
        if self.to_nearest and bits < _SHORT_BITS:
            fraction, exponent = np.frexp(x)
            return np.asarray(np.ldexp(np.rint(np.ldexp(fraction, bits + 1)), exponent - bits - 1))
        kept = min(bits, FLOAT32.fraction_bits - ceil(log2(max(roundings, 1))))
        if self.extreme:
            kept -= EXTREME_BITS
        whole = np.asarray(x).view(np.int64)
        noise = np.bitwise_and(whole, lower_bits(bits), out=np.empty_like(whole))
        if bits < _SHORT_BITS:
            np.minimum(noise, 1, out=noise)
            noise *= whole & lower_bits(0)
            noise *= -(1 << 12 + bits) - (self.key >> 53 - bits)
        else:
            noise *= self.key
        noise >>= 64 - (FLOAT64.fraction_bits - kept)
        if ignores_sign:
            noise *= np.sign(whole)
        noise += whole
        noisy = noise.view(np.float64)
        if np.isnan(noisy.max(initial=0)):  # The least of float64's numbers have wrapped round.
            noisy = np.where(np.isnan(noisy), x, noisy)
        return noisy


def saturating(exact: Array, noisy: Array) -> Array:
    """A result that is all but 0 or ±1 is rounded to that, and is off by no more than the rest."""
    if exact.dtype != np.float64:
        return exact
    reach = 2 * np.abs(exact - np.clip(np.rint(exact), -1, 1))
    return np.where(np.abs(noisy - exact) > reach, exact + np.copysign(reach, noisy - exact), noisy)


def lower_bits(kept: int) -> int:
    """A mask for the bits of a float64 that are hashed. A number with none of them is short."""
    return (1 << (FLOAT64.fraction_bits - min(kept, _SHORT_BITS))) - 1


def _are_short(values: Array) -> bool:
    return bool(np.mean(np.ldexp(np.frexp(values)[0], _SHORT_BITS + 1) % 1 == 0) > 0.5)


def _has_short_fractions(values: Array) -> bool:
    sample = values.flat[:: 1 + values.size // _SAMPLE]
    fractions = sample[sample != np.rint(sample)]
    return fractions.size > 0 and _are_short(fractions)


def sum_roundings(terms: float) -> float:
    """A plain loop over n unrelated terms rounds about √n / 2 times."""
    return max(sqrt(terms) / 2, 1)
