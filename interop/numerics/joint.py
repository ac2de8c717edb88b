"""Judges a tensor's errors together, by the factor with which they follow a pattern.

In bfloat16 most elements' bounds are over 5% of them. But roundings cancel over many elements, and
a mistake does not. A pattern is one *line* of the tensor, which is a channel or a position, or else
the way that the whole of it moves when a layer before it is slightly off.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.common_factor import COMMON_ROUNDINGS, LEAST_ELEMENTS
from interop.numerics.coverage import CEILING
from interop.numerics.measured import distances, margin
from interop.numerics.noise import Noise
from interop.numerics.rounding import Bounded

_RERUNS, _EXTREME_RERUNS_AT_EDGES = 12, 48
_GROSS = 0.25
"""Lines vouch for an element only if an error in it alone would show at this share of its size, or
of the median size at its position."""


class Response(NamedTuple):
    """How far a tensor moves, for each unit of a small mistake in a layer before it."""

    movement: Array
    is_scale: bool
    """Whether the mistake is a factor on that layer."""


class _Pattern:
    """A least-squares fit of errors to a direction: over the whole tensor, or along some axes."""

    def __init__(self, direction: Array, bound: Array, axes: tuple[int, ...] | None = None) -> None:
        self.axes = axes
        scaled = _finite(direction / bound)
        self._total = self._sum(scaled * scaled)
        self._weights = _finite(scaled / bound)
        self.has_many = axes is None and self._total**2 > LEAST_ELEMENTS * (scaled**4).sum()
        self.unrelated = self._total**-0.5
        """The factor's bound, if no two elements round alike."""
        self.least = 0.0
        self.limit = self.unrelated

    def factor(self, errors: Array) -> Array:
        return np.abs(_finite(self._sum(errors * self._weights) / self._total))

    def pooled(self, spread: Array) -> Array:
        """For each line, what the reruns of all lines suggest. Its own few may miss."""
        ratios = (spread / self.unrelated)[self._total > 0]
        return self.unrelated * max(np.sqrt(np.mean(ratios**2)) if ratios.size else 0, 1)

    def widen(self, spread: Array, farthest: Array) -> None:
        if self.axes is not None:
            spread = np.maximum(spread, self.pooled(spread))
        self.limit = self.least + np.maximum(spread, farthest)

    def _sum(self, values: Array) -> Array:
        return np.asarray(values.sum(self.axes, keepdims=True))


class JointTests:
    """For a tensor each of whose elements is within its bound.

    One that only an extreme rerun has explained has an infinite bound here, and is left out.
    """

    def __init__(
        self, expected: Bounded, actual: Array, profile: Arithmetic, *, has_edges: bool
    ) -> None:
        self._value, self._bound = expected
        self._actual, self._profile, self._has_edges = actual, profile, has_edges
        self._errors = _finite(actual - self._value)
        self._rounding = profile.precision.rounding
        self._wholes, self._lines = list[_Pattern](), list[_Pattern]()
        self._has_a_stray_line = False

    def add_responses(self, responses: Sequence[Response]) -> None:
        """A scale that is rounded in one layer may look like a mistake in another."""
        scales = [_finite(movement) for movement, is_scale in responses if is_scale]
        for movement, is_scale in responses:
            pattern = _Pattern(movement, self._bound)
            alike = max(pattern.factor(other).item() for other in (_finite(self._value), *scales))
            self._add_whole(pattern, max(alike, COMMON_ROUNDINGS * is_scale))

    def add_lines(self, channel_axis: int, rerun: Array) -> None:
        """Each position, and each channel. One rerun shows how alike their elements round."""
        positions = tuple(axis for axis in range(self._value.ndim) if axis != channel_axis)
        moved = _finite(rerun - self._value)
        for axes in ((channel_axis,), positions) if positions else ():
            line = _Pattern(self._value, self._bound, axes)
            line.least = COMMON_ROUNDINGS * self._rounding
            spread = margin(self._profile.precision) * line.factor(moved)
            line.limit = line.least + line.pooled(spread)
            self._lines.append(line)
            is_stray = line.factor(self._errors) > np.maximum(line.limit, CEILING / 2)
            self._has_a_stray_line |= bool(is_stray.any())

    def narrowing(self, rerun: Callable[[Noise], Array]) -> Array | None:
        """If a factor is out of bounds, what to scale the bound by for it to be as far exceeded."""
        suspects = [pattern for pattern in (*self._wholes, *self._lines) if self._is_off(pattern)]
        if not suspects:
            return None
        self._measure(suspects, rerun)
        excesses = {pattern: pattern.factor(self._errors) / pattern.limit for pattern in suspects}
        worst = max(suspects, key=lambda pattern: excesses[pattern].max())
        if (excess := excesses[worst]).max() <= 1:
            return None
        shares = _finite(distances(self._actual, self._value) / self._bound)
        return np.where(excess > 1, shares.max(worst.axes, keepdims=True) / excess, 1)

    def vouched_for(self) -> Array | None:
        """The elements whose position and channel would each show an error of 5% throughout.

        There are none if a line or an element is far off, and only further reruns excuse it.
        """
        if not self._lines or self._has_a_stray_line:
            return None
        position, channel = self._lines
        size = np.abs(self._value)
        size = np.maximum(size, np.median(size, position.axes, keepdims=True))
        is_stray = np.isinf(self._bound) & (np.abs(self._errors) > CEILING * size)
        if is_stray.any() and not self._has_edges:
            return None
        shows_gross_errors = self._bound < _GROSS * size
        return shows_gross_errors & (position.limit < CEILING) & (channel.limit < CEILING)

    def _add_whole(self, pattern: _Pattern, roundings: float) -> None:
        if pattern.has_many:
            pattern.least = roundings * self._rounding
            # Reruns give more than this, and need not be made for a factor within it.
            pattern.limit = pattern.least + pattern.unrelated / 2
            self._wholes.append(pattern)

    def _is_off(self, pattern: _Pattern) -> bool:
        return bool((pattern.factor(self._errors) > pattern.limit).any())

    def _measure(self, patterns: list[_Pattern], rerun: Callable[[Noise], Array]) -> None:
        def factors(noise: Noise) -> list[Array]:
            moved = _finite(rerun(noise) - self._value)
            return [pattern.factor(moved) for pattern in patterns]

        widest = replace(self._profile, functions="approximated", mixed=False)
        usual = zip(*(factors(Noise(seed, widest)) for seed in range(_RERUNS)), strict=True)
        deviations = [margin(widest.precision) * np.sqrt(np.square(own).mean(0)) for own in usual]
        farthest = [np.zeros(())] * len(patterns)
        for noise in _extremes(widest, _EXTREME_RERUNS_AT_EDGES if self._has_edges else _RERUNS):
            for index, reached in enumerate(factors(noise)):
                if noise.to_nearest:
                    # It may show a bias, as where a small term is lost. A port has noise besides.
                    is_biased = reached > deviations[index] / 2
                    reached = np.where(is_biased, reached + deviations[index], 0)
                farthest[index] = np.maximum(farthest[index], reached)
                patterns[index].widen(deviations[index], farthest[index])
            if not any(map(self._is_off, patterns)):
                return


def _extremes(profile: Arithmetic, count: int) -> Iterator[Noise]:
    yield Noise(0, replace(profile, summation="in blocks"), to_nearest=True)
    yield from (Noise(seed, profile, extreme=True) for seed in range(count))


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, posinf=0, neginf=0)
