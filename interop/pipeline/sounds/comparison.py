"""Whether a recipe gives the values that one side has."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import FLOAT32, Precision
from interop.pipeline.elements import shares_of
from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.replay import Arithmetic, Interval, replay, shows_variance_divisor
from interop.pipeline.sounds.sound import FULL_SCALE, Sound
from interop.pipeline.sounds.spectrum import shape_of

OFF_BY_ONE = FULL_SCALE / (FULL_SCALE - 1)
"""The gain of a program that divides by 32767."""

_WHOLE_WAY = 0.2
"""How far from 1 the share of the way may be."""
_EXCERPT, _AT_EACH_END = 24, 3


@dataclass(frozen=True, eq=False)
class Comparison:
    interval: Interval
    actual: Array

    @cached_property
    def limits(self) -> Array:
        """On the side where the actual value lies."""
        value, low, high = self.interval
        return np.where(self.actual < value, value - low, high - value)

    @cached_property
    def shares(self) -> Array:
        return shares_of(self.interval.value, self.actual, self.limits)

    @cached_property
    def share(self) -> float:
        return float(self.shares.max(initial=0))

    @property
    def holds(self) -> bool:
        return self.share <= 1

    def leads_to(self, other: Array) -> bool:
        """Whether the errors add up to the whole way to `other`, beyond chance.

        Rounding favours no recipe, so this shows a fault that is smaller than the bound.
        """
        value, low, high = self.interval
        # The values at the floor or the clamp all repeat one error.
        counts = (
            (value > value.min(initial=np.inf)) & np.isfinite(other + high - low) & (high > low)
        )
        width = (high - low)[counts]
        errors, way = (self.actual - value)[counts] / width, (other - value)[counts] / width
        if not (length := way @ way):
            return False
        share = (errors @ way) / length
        rest = errors - share * way
        uncertainty = max(rest.std() / np.sqrt(length), np.linalg.norm(rest * way) / length)
        return bool(abs(share - 1) < _WHOLE_WAY and uncertainty < _WHOLE_WAY / 2)


@dataclass(frozen=True, eq=False)
class Example:
    """A sound, and the waveform or the spectrogram that one side made of it."""

    sound: Sound
    values: Array
    precision: Precision = FLOAT32

    @property
    def is_padded(self) -> bool:
        return len(self.values) > 1 and np.array_equal(self.values[-1], self.values[-2])

    @cached_property
    def excerpt(self) -> Array:
        """The numbers of a few frames that hold sound, with the first, the last and the loudest."""
        values = self.values
        is_live = values.max(axis=1) > values.min()
        if self.is_padded:
            is_live &= (values != values[-1]).any(axis=1)
        live = np.flatnonzero(is_live) if is_live.any() else np.arange(len(values))
        spread = live[np.linspace(0, len(live) - 1, _EXCERPT).astype(int)]
        loudest = live[values[live].max(axis=1).argmax()]
        return np.unique([*live[:_AT_EACH_END], *spread, *live[-_AT_EACH_END:], loudest])

    def may_follow(self, recipe: Recipe) -> bool:
        """A quick test, which a recipe that it follows never fails."""
        if shape_of(recipe, self.sound) != self.values.shape:
            return False
        if recipe.is_waveform or not self.values.size:
            return True
        roughest = Arithmetic(self.precision, is_rough=True, has_other_decoder=self.sound.is_lossy)
        interval = replay(recipe, self.sound, roughest, self.excerpt)
        return Comparison(interval, self.values[self.excerpt]).holds

    def follows(self, recipe: Recipe) -> bool:
        return self.may_follow(recipe) and self.arithmetic_of(recipe) is not None

    def arithmetic_of(self, recipe: Recipe) -> tuple[Arithmetic, Comparison] | None:
        """The strictest in which the recipe gives these values."""
        if shape_of(recipe, self.sound) != self.values.shape:
            return None
        for arithmetic in self._arithmetics():
            comparison = self.compared(recipe, arithmetic)
            if not comparison.holds:
                continue
            for near in _near_misses(recipe, self.sound) if arithmetic.is_rough else ():
                # Noise lifts a magnitude near zero as an epsilon does, but leaves some below it.
                other = self.compared(near, arithmetic)
                if comparison.leads_to(other.interval.value) and other.holds:
                    return None
            return arithmetic, comparison
        return None

    def compared(self, recipe: Recipe, arithmetic: Arithmetic) -> Comparison:
        return Comparison(replay(recipe, self.sound, arithmetic), self.values)

    def _arithmetics(self) -> Iterator[Arithmetic]:
        yield Arithmetic(self.precision)
        yield Arithmetic(self.precision, is_rough=True)
        if self.sound.is_lossy:
            yield Arithmetic(self.precision, is_rough=True, has_other_decoder=True)


def _near_misses(recipe: Recipe, sound: Sound) -> Iterator[Recipe]:
    """The faults that are small enough to hide in the room that rough arithmetic needs."""
    yield replace(recipe, gain=recipe.gain * OFF_BY_ONE)
    yield replace(recipe, gain=recipe.gain / OFF_BY_ONE)
    if shows_variance_divisor(recipe, sound):
        yield replace(recipe, is_variance_unbiased=not recipe.is_variance_unbiased)
    if not recipe.is_waveform:
        yield replace(recipe, is_symmetric=not recipe.is_symmetric)
    if recipe.logarithm != "none":
        yield replace(recipe, adds_floor=not recipe.adds_floor)
    if recipe.power == 1:
        yield replace(recipe, power_epsilon=0.0 if recipe.power_epsilon else 1e-9)
