"""The scale and shift from a pixel's 256 levels to the numbers that a model takes."""

from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import FLOAT32, Precision

_FEWEST_ON_GRID = 6
_SAMPLE = 20_000
_COARSEST = 8
"""In levels. Under a scale and shift that lose more to rounding, any replay would fit."""


class Levels(NamedTuple):
    """value = scale · level + shift, for each channel."""

    scale: tuple[float, ...]
    shift: tuple[float, ...]

    @classmethod
    def of(cls, scale: Array, shift: Array) -> "Levels":
        return cls(tuple(map(float, scale)), tuple(map(float, shift)))

    @classmethod
    def unscaled(cls, channels: int) -> "Levels":
        return cls((1.0,) * channels, (0.0,) * channels)

    @property
    def steps(self) -> Array:
        """How far one level moves a value, in each of some planes."""
        return np.abs(per_channel(self.scale))

    def reversed(self) -> "Levels":
        return Levels(self.scale[::-1], self.shift[::-1])

    def to_levels(self, planes: Array) -> Array:
        return (planes - per_channel(self.shift)) / per_channel(self.scale)

    def to_values(self, planes: Array) -> Array:
        return planes * per_channel(self.scale) + per_channel(self.shift)

    def uniform_changes_of(self, other: "Levels") -> list["Levels"]:
        """The nearest that are `other` with one scale and shift for all, before it or after it."""
        scale, shift = np.array(other.scale), np.array(other.shift)
        factor = np.mean(self.scale / scale)
        before = shift + scale * np.mean((self.shift - shift) / scale)
        after = factor * shift + np.mean(self.shift - factor * shift)
        return [Levels.of(factor * scale, before), Levels.of(factor * scale, after)]

    def float_error(self, precision: Precision) -> float:
        """The most that rounding moves (x · s − mean) / deviation, in levels.

        s and the product round at the size of x, and the mean at its own. The difference, the
        deviation and the quotient round at the size of the result. The reference does the same.
        """
        mean = np.abs(np.divide(self.shift, self.scale))
        sizes = 2 * 255 + mean + 3 * np.maximum(mean, np.abs(255 - mean))
        return float(sizes.max()) * (precision.rounding + 2 * FLOAT32.rounding)


def per_channel(numbers: tuple[float, ...] | Array) -> Array:
    return np.reshape(numbers, (-1, 1, 1))


def line(x: Array, y: Array) -> tuple[float, float]:
    """The slope and intercept of y over x, by least squares. A constant x has no slope."""
    x, y = x.astype(float), y.astype(float)
    centred = x - x.mean()
    spread = float(centred @ centred)
    slope = float(centred @ y) / spread if spread > 1e-6 * len(x) else 0.0
    return slope, float(y.mean() - slope * x.mean())


def thinned(values: Array) -> Array:
    """Enough of them for a statistic, evenly."""
    return values.ravel()[:: values.size // _SAMPLE | 1]


def grid_of(values: Array, *, step: float, tolerance: float) -> tuple[float, float] | None:
    """If one channel's values were bytes, about `step` apart: their exact step, and the least.

    `tolerance` is in steps.
    """
    distinct = np.unique(thinned(values)).astype(float)
    counts = np.concatenate([[0], np.cumsum(np.rint(np.diff(distinct) / step))])
    if len(np.unique(counts)) < _FEWEST_ON_GRID or counts[-1] > 255:
        return None
    exact, least = line(counts, distinct)
    is_grid = np.abs(distinct - exact * counts - least).max() <= tolerance * step
    return (exact, least) if is_grid else None


def fitted_levels(replayed: list[Array], values: list[Array], precision: Precision) -> list[Levels]:
    """Those that may lead from a replay to a side's values, given both for each channel.

    Where the values were bytes, their grid gives the numbers exactly, but for a whole level: the
    nearest comes first, and then the one that truncation would need.
    """
    scales, shifts = np.array([line(x, y) for x, y in zip(replayed, values, strict=True)]).T
    scales[[y.min() == y.max() for y in values]] = 0
    if not scales.any():
        return []
    for channel in np.flatnonzero(scales == 0).tolist():  # It shows no scale of its own.
        scales[channel] = scales[scales != 0][0]
        shifts[channel] -= scales[channel] * replayed[channel].mean()
    tolerance = Levels.of(scales, shifts).float_error(precision)
    if not tolerance < _COARSEST:
        return []
    nearest, truncated = shifts.copy(), shifts.copy()
    for channel, (x, y) in enumerate(zip(replayed, values, strict=True)):
        grid = grid_of(y, step=abs(scales[channel]), tolerance=tolerance)
        if grid and tolerance < 0.5:
            scale = scales[channel] = np.copysign(grid[0], scales[channel])
            level_of_least = np.mean(x - (y - grid[1]) / scale)
            nearest[channel] = grid[1] - scale * np.rint(level_of_least)
            truncated[channel] = grid[1] - scale * np.floor(level_of_least)
    return list(dict.fromkeys([Levels.of(scales, nearest), Levels.of(scales, truncated)]))
