"""A factor that a tensor's errors have in common.

In half precision one element's bound is wide. But roundings cancel over many elements, and a wrong
factor does not.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.measured import distances, margin
from interop.numerics.noise import Noise
from interop.numerics.rounding import Bounded

LEAST_ELEMENTS = 32
"""Of about equal weight."""
COMMON_ROUNDINGS = 2
"""Of numbers that every element is multiplied by, such as a scale or the inverse of a count."""
_RERUNS = 12


def narrowed_bound(
    expected: Bounded, actual: Array, profile: Arithmetic, rerun: Callable[[Noise], Array]
) -> Array | None:
    """If each element is in bounds and their factor is not, a bound that they exceed as far."""
    (value, bound), precision = expected, profile.precision
    if not precision.is_half:
        return None
    counted = np.isfinite(value) & (np.abs(value) > bound)
    weights = (value[counted] / bound[counted]) ** 2
    if weights.sum() ** 2 <= LEAST_ELEMENTS * (weights @ weights):
        return None

    def factor(values: Array) -> float:
        """By least squares, less 1."""
        errors = np.nan_to_num(values[counted] / value[counted] - 1, posinf=0, neginf=0)
        return abs(errors @ weights / weights.sum())

    own, least = factor(actual), COMMON_ROUNDINGS * precision.rounding
    if own <= least or (worst := np.nanmax(distances(actual, value) / bound)) > 1:
        return None
    widest = replace(profile, functions="approximated", mixed=False)
    usual = [factor(rerun(Noise(seed, widest))) for seed in range(_RERUNS)]
    farthest = max(factor(rerun(Noise(seed, widest, extreme=True))) for seed in range(_RERUNS))
    limit = least + max(margin(precision) * np.sqrt(np.mean(np.square(usual))), farthest)
    return bound * (worst * limit / own) if own > limit else None


def is_linear_by_channel(values: Array, actual: Array, channel_axis: int) -> bool:
    """Whether a factor and an offset in each channel give most of the error, unlike rounding."""
    x, errors = (
        np.moveaxis(np.nan_to_num(own, posinf=0, neginf=0), channel_axis, -1)
        for own in (values, actual - values)
    )
    x, errors = x.reshape(-1, x.shape[-1]), errors.reshape(-1, x.shape[-1])
    if len(x) < LEAST_ELEMENTS:
        x, errors = x.reshape(-1, 1), errors.reshape(-1, 1)
    x, left = x - x.mean(0), errors - errors.mean(0)
    left = left - x * np.nan_to_num((x * left).sum(0) / (x * x).sum(0))
    return bool(len(x) >= LEAST_ELEMENTS and 2 * (left * left).sum() < (errors * errors).sum())
