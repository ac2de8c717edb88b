"""Extreme reruns, whose roundings are as large as the bound allows.

They cross each edge that is within reach of rounding: a ReLU's zero, a tie, a half. A port may land
as far off as one of them does. In a lower precision, the first ones really round instead. They meet
the rare ties, and the several edges at once, that a port with the same roundings meets.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32

_MOST = 128
_PATIENCE, _PATIENCE_WHEN_COSTLY = 32, 12
"""One crosses such an edge with a chance of a third or more, so that many in a row hardly miss."""
_COSTLY = 1e6
"""Numbers computed in one rerun."""
_PATIENCE_FOR_THE_LAST = 48
"""Once most elements are explained, those that are left may have to cross two edges at once."""
_FEW, _NUMBERS_FOR_FEW = 16, 4e8
"""In a lower precision, a few may have to land in a narrow gap, as where |x| is compared with a
small number. A thorough search computes up to so many numbers for them."""


def count_outside(errors: Array, bound: Array) -> int:
    return errors.size - int(np.count_nonzero(errors <= bound))


def farther(bound: Array, reached: Array, usual: Array, noise: Noise) -> Array:
    """A bound that holds what this rerun has reached. It is never narrower than `bound`."""
    if noise.to_nearest:  # A port that makes the same jump has its usual error besides.
        reached = np.where(reached > usual, reached + usual, 0)
    return np.maximum(bound, reached)


def nearest_roundings(profile: Arithmetic) -> Iterator[Noise]:
    """The ways of really rounding to a lower precision."""
    plain = replace(profile, summation="in blocks")  # More noise would change its roundings.
    if profile.precision is not FLOAT32:
        yield Noise(0, replace(plain, mixed=False), to_nearest=True)
    if profile.precision.is_half:
        yield Noise(0, replace(plain, mixed=True), to_nearest=True)


class Extremes:
    """The noise of reruns, for as long as they explain more of the elements that are `outside`."""

    def __init__(
        self, profile: Arithmetic, outside: int, numbers: int, *, thorough: bool = False
    ) -> None:
        self._profile, self.outside = profile, outside
        self._is_thorough = thorough and profile.precision is not FLOAT32
        self._at_first, self._numbers = outside, max(numbers, 1)

    def __iter__(self) -> Iterator[Noise]:
        fewest, idle = self.outside, 0
        for noise in self._noises():
            if not self.outside or idle >= self._patience():
                return
            yield noise
            idle += 1
            if self.outside < 0.9 * fewest:
                fewest, idle = self.outside, 0

    def _patience(self) -> float:
        if self._is_thorough and self.outside <= _FEW:
            return max(_PATIENCE_FOR_THE_LAST, _NUMBERS_FOR_FEW / self._numbers)
        if self.outside < self._at_first / 10:
            return _PATIENCE_FOR_THE_LAST
        return _PATIENCE_WHEN_COSTLY if self._numbers > _COSTLY else _PATIENCE

    def _noises(self) -> Iterator[Noise]:
        yield from nearest_roundings(self._profile)
        for seed in range(_MOST):
            yield Noise(seed, self._profile, extreme=True)
