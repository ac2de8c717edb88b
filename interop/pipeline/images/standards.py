"""Scales and shifts that a program takes from each image's own statistics."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array

_TOLERANCE = 1e-3
"""For sums in float32, a small epsilon, and N − 1 for N. It is a quarter of a level or less."""


class Standard(NamedTuple):
    """It brings one statistic to 0, and another to 1."""

    words: str
    zero: Callable[..., Array]
    one: Callable[..., Array]
    is_per_channel: bool = False

    def holds_for(self, planes: Array) -> bool:
        values, axes = planes.astype(float), (1, 2) if self.is_per_channel else None
        misses = np.abs([self.zero(values, axis=axes), self.one(values, axis=axes) - 1])
        return bool(misses.max() <= _TOLERANCE)


BY_MOMENTS = (
    Standard("brings each channel of an image to mean 0 and deviation 1", np.mean, np.std, True),
    Standard("brings each image to mean 0 and deviation 1", np.mean, np.std),
)
"""Unlike a range, these hold for no image by chance."""
STANDARDS = (*BY_MOMENTS, Standard("spreads each image from 0 to 1", np.min, np.max))


def standard_of(planes: Array, among: tuple[Standard, ...] = STANDARDS) -> Standard | None:
    fitting = [standard for standard in among if standard.holds_for(planes)]
    if len(planes) == 1:  # Its one channel is the image.
        fitting = [standard for standard in fitting if not standard.is_per_channel]
    return fitting[0] if fitting else None
