"""Whether a whole tensor lies on a grid, and within a step of the model's."""

from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Mismatch
from interop.matching.grids.groups import (
    HALF_TYPES,
    Grouping,
    Groups,
    ends,
    groupings,
    most_rounding,
    rounded_to,
)
from interop.matching.grids.steps import (
    FEWEST_BITS,
    MOST_BITS,
    ROUNDING,
    coarsest_steps,
    likely_steps,
)
from interop.numerics.precision import FLOAT16
from interop.numerics.rounding import FLOOR

_SAMPLED_GROUPS = 8
_AT_ONCE, _SEARCHED_AT_ONCE = 1 << 17, 64
"""Weights, and groups for which every grid is tried."""
_COARSEST = 4
"""The levels may span this many times a group's largest weight, as with a power of two for a
scale. Without a limit, a block of any two numbers would be within a step of anything."""
_UNDERFLOW = 2**MOST_BITS * FLOAT16.smallest / 2
"""Weights this small have a scale that is zero in float16."""


@dataclass(frozen=True)
class Fit:
    grouping: Grouping
    bits: int
    is_nearest: bool
    """Whether each weight has the nearest of its group's levels."""
    mismatch: Mismatch | None
    """The weights that are more than a step from the model's, or whose group is off the grid."""


@np.errstate(all="ignore")
def fit_to_grid(port: Array, model: Array, likeliest: Grouping | None = None) -> Fit | None:
    """None if the port's values lie on no grid."""
    first = None
    for grouping in sorted(groupings(port.shape), key=lambda own: own != likeliest):
        channels = grouping.channels(port), grouping.channels(model)
        if bits := _bits(grouping, *channels):
            limits, is_right, is_nearest = _limits(grouping, bits, *channels)
            if is_right:
                return Fit(grouping, bits, is_nearest, mismatch=None)
            first = first or Fit(grouping, bits, False, _mismatch(grouping, limits, port, model))
    return first


def _bits(grouping: Grouping, port: Array, model: Array) -> int | None:
    """That most of a sample of the groups show, if they do."""
    channels = _evenly(len(port))
    port, model = grouping.groups(port[channels]), grouping.groups(model[channels])
    groups = Groups.of(port, model)
    varied = np.flatnonzero(groups.span > 0)
    if not len(varied):  # Such as the factors of a new normalization.
        return MOST_BITS if np.isfinite(coarsest_steps(groups, groups.largest / 64)).all() else None
    groups = groups.only(varied[_evenly(len(varied))])
    counts = np.rint(groups.span / coarsest_steps(groups))
    if np.isnan(counts).mean() > 0.5:
        return None
    bits = min(int(np.nanmax(counts)).bit_length(), MOST_BITS)
    return max(bits, FEWEST_BITS) if bits > 1 or port.shape[1] <= 2 else None


def _evenly(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, _SAMPLED_GROUPS)).astype(int)


def _limits(grouping: Grouping, bits: int, port: Array, model: Array) -> tuple[Array, bool, bool]:
    """How far each group may be from the model's; whether all are within it; whether nearest."""
    limits, is_right, is_nearest = [], True, True
    at_once = max(_AT_ONCE // port.shape[1], 1)
    for start in range(0, len(port), at_once):
        rows = np.s_[start : start + at_once]
        groups = Groups.of(grouping.groups(port[rows]), grouping.groups(model[rows]))
        gaps = ends(np.abs(groups.port - groups.model))[1]
        steps = _steps(groups, bits, gaps)
        slack = _slack(groups, steps)
        limits.append(np.nan_to_num(steps + slack))
        is_right = is_right and bool((gaps <= limits[-1]).all())
        is_nearest = is_nearest and _are_nearest(groups, gaps, steps / 2 + slack)
    return np.concatenate(limits), is_right, is_nearest


def _steps(groups: Groups, bits: int, gaps: Array) -> Array:
    steps = likely_steps(groups, bits)
    steps[(groups.largest == 0) & (gaps <= _UNDERFLOW)] = _UNDERFLOW
    coarsest = _COARSEST * (groups.largest + _UNDERFLOW) / (2**bits - 2)
    doubtful = np.flatnonzero((gaps > 0) & ~(gaps <= steps))
    for start in range(0, len(doubtful), _SEARCHED_AT_ONCE):
        rows = doubtful[start : start + _SEARCHED_AT_ONCE]
        some = groups.only(rows)
        rows = rows[~(gaps[rows] <= steps[rows] + _slack(some, steps[rows]))]
        if len(rows):
            some = groups.only(rows)
            steps[rows] = np.fmax(steps[rows], coarsest_steps(some, coarsest[rows]))
            are_right = gaps[rows] <= steps[rows] + _slack(some, steps[rows])
            if np.count_nonzero(~are_right) > _SEARCHED_AT_ONCE / 2:
                break  # The tensor is wrong, and to search on would only trim the count.
    return steps


def _slack(groups: Groups, steps: Array) -> Array:
    """What a weight may lose besides, where its scale or the result is in half precision.

    Levels are chosen before the scale is rounded. The offset or the weights are rounded like it.
    """
    slack = np.zeros_like(steps)
    for dtype in HALF_TYPES:
        is_held = np.abs(rounded_to(dtype, steps) - steps) <= 2 * ROUNDING * steps
        moved = most_rounding(dtype, steps) * groups.span / steps
        slack = np.maximum(slack, is_held * (moved + most_rounding(dtype, groups.largest)))
    if dtype_of_results := groups.half_type:
        slack += most_rounding(dtype_of_results, groups.span)
        slack += most_rounding(dtype_of_results, groups.largest)
    return slack + ROUNDING * groups.largest


def _are_nearest(groups: Groups, gaps: Array, limits: Array) -> bool:
    """Beyond a group's ends, the nearest level is the last."""
    rows = np.flatnonzero(gaps > limits)
    some = groups.only(rows)
    clipped = np.clip(some.model, some.low[:, np.newaxis], some.high[:, np.newaxis])
    return bool((np.abs(some.port - clipped) <= limits[rows, np.newaxis]).all())


def _mismatch(grouping: Grouping, limits: Array, port: Array, model: Array) -> Mismatch:
    limits = grouping.spread(limits, port.shape)
    gaps = np.nan_to_num(np.abs(port.astype(np.float32) - model.astype(np.float32)), nan=np.inf)
    return Mismatch.at_worst(gaps / (limits.astype(float) + FLOOR), model, port, limits)
