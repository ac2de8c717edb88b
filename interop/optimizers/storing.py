"""What float32 does to a weight when an update is stored in it.

At a small learning rate this is nearly all of an update's bound, and weight decay is no larger.
So each rounding is counted, at the weight's own last place.
"""

import numpy as np

from interop.arrays import Array
from interop.numerics.rounding import ROUNDING, Bounded

_EXPONENT_BITS = 0x7FF << 52


def half_ulp(values: Array) -> Array:
    """Half a unit in float32's last place, for values that are held in float64."""
    return ROUNDING * (values.view(np.int64) & _EXPONENT_BITS).view(np.float64)


def storing_error(before: Array, after: Bounded, decay: Array | float, is_split: bool) -> Array:
    """Two roundings: of the decayed weight and of the result; or of the two weights that a
    float64 port records. A step that `is_split` in two additions has a third beside its decay.

    `decay` is the share of each weight that the update takes away.
    """
    size = np.abs(after.value) + after.error
    last = half_ulp(size)
    if np.ndim(decay):
        size += np.abs(decay * before)
    earlier = half_ulp(np.maximum(size, np.abs(before), out=size))
    if is_split:
        earlier *= 1 + (decay != 0)
    return earlier + last


def factor_error(before: Array, decay: Bounded, gap: Array) -> Array:
    """A port that multiplies by 1 − decay rounds that factor, perhaps to 1. It is off to one known
    side, so this is allowed only where the `gap` from the exact update is on that side."""
    side = np.sign(gap * before)
    factor = (1 - decay.value + side * decay.error).astype(np.float32)
    return np.maximum(side * (factor - (1 - decay.value)), 0) * np.abs(before)
