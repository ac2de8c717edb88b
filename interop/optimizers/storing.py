"""What float32 does to a weight when an update is stored in it.

At a small learning rate this is nearly all of an update's bound, and weight decay is no larger.
So each rounding is counted, at the weight's own last place.
"""

import numpy as np

from interop.base.arrays import Array
from interop.numerics.rounding import ROUNDING, Bounded

_EXPONENT_BITS = 0x7FF << 52


def half_ulp(values: Array) -> Array:
    """Half a unit in float32's last place, for values that are held in float64."""
    return ROUNDING * _power_of_two(values.copy())


def _power_of_two(values: Array) -> Array:
    """In place: the largest that is not above each value's size."""
    values.view(np.int64)[:] &= _EXPONENT_BITS
    return values


def storing_error(before: Array, after: Bounded, decay: Array | None, is_split: bool) -> Array:
    """Two roundings: of the decayed weight and of the result; or of the two weights that a
    float64 port records. A step that `is_split` in two additions has a third beside its decay.

    `decay` is the share of each weight that the update takes away.
    """
    last = np.abs(after.value)
    last += after.error
    earlier = np.abs(before)
    np.maximum(earlier, last if decay is None else last + np.abs(decay) * earlier, out=earlier)
    error = _power_of_two(earlier)
    if is_split and decay is not None:
        error *= 1 + (decay != 0)
    error += _power_of_two(last)
    error *= ROUNDING
    return error


def factor_error(before: Array, decay: Bounded, gap: Array) -> Array:
    """A port that multiplies by 1 − decay rounds that factor, perhaps to 1. It is off to one known
    side, so this is allowed only where the `gap` from the exact update is on that side."""
    side = np.sign(gap * before)
    factor = (1 - decay.value + side * decay.error).astype(np.float32)
    return np.maximum(side * (factor - (1 - decay.value)), 0) * np.abs(before)
