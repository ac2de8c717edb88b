"""Finds the step of the grid that each group of weights lies on. It is NaN where there is none.

Values in float32 show their grid themselves: its step divides their span. Values that were then
rounded to half precision hardly do, so they must lie on the grid of one of the usual quantizers.
"""

from collections.abc import Iterator
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.matching.grids.groups import HALF_TYPES, Groups, most_rounding, rounded_to
from interop.numerics.precision import FLOAT32

FEWEST_BITS, MOST_BITS = 2, 8
ROUNDING = 16 * FLOAT32.rounding
"""Of a group's largest value: what float32 loses as the port dequantizes, and as we test that."""

_FEWEST_TO_SHOW = 4
"""So many values show a grid. Fewer lie on one by chance."""
_UNUSED_LEVELS = 16
"""A quantizer that tunes its scale leaves a few levels unused."""
_SCREEN, _SAMPLE = 4, 128
"""A grid is tried on so many of a group's values before the rest."""


class _Grid(NamedTuple):
    """The numbers origin + level × step. The last axis of each array runs over the groups."""

    origin: Array
    step: Array


def likely_steps(groups: Groups, bits: int) -> Array:
    """By the likeliest grids of so many bits. It is quick, and may miss a few groups."""
    steps, top = np.full(len(groups), np.nan, np.float32), 2**bits - 1
    grids: Iterator[_Grid] = iter(())
    if groups.half_type:
        grids = _of_quantizers(groups, np.float32(top))
    if groups.port.shape[1] >= _FEWEST_TO_SHOW:
        grids = chain(grids, _likeliest_shown(groups, top))
    left = np.arange(len(groups))
    for grid in grids:
        rows = left
        for columns in (np.s_[:_SCREEN], np.s_[:]):
            values = groups.port[:, columns]
            rows = rows[_lie_on(groups, rows, values, grid.origin[rows], grid.step[rows])]
        steps[rows] = grid.step[rows]
        if not len(left := left[np.isnan(steps[left])]):
            break
    return steps


def coarsest_steps(groups: Groups, limits: Array | float = np.inf) -> Array:
    """By every grid whose step is within its group's limit. It is for a few groups."""
    size = groups.port.shape[1]
    bits = np.arange(FEWEST_BITS if size >= _FEWEST_TO_SHOW else MOST_BITS, MOST_BITS + 1)
    grids = list(_of_quantizers(groups, (2**bits - 1).astype(np.float32)[:, np.newaxis]))
    if size >= _FEWEST_TO_SHOW:
        counts = np.arange(1, 2**MOST_BITS, dtype=np.float32)[:, np.newaxis]
        grids.append(_Grid(groups.low, groups.span / counts))
    origins = np.concatenate([np.broadcast_to(grid.origin, grid.step.shape) for grid in grids])
    steps = np.concatenate([grid.step for grid in grids])

    tried, rows = np.nonzero(steps <= limits)
    columns = np.random.default_rng(0).choice(size, min(size, _SAMPLE), replace=False)
    for count in (_SCREEN, _SAMPLE):
        values = groups.port[:, columns[:count]]
        fits = _lie_on(groups, rows, values, origins[tried, rows], steps[tried, rows])
        tried, rows = tried[fits], rows[fits]
    fitting = np.zeros_like(steps)
    fitting[tried, rows] = steps[tried, rows]
    best, rows = fitting.argmax(0), np.arange(len(groups))
    fits = _lie_on(groups, rows, groups.port, origins[best, rows], fitting[best, rows])
    return np.where(fits, steps[best, rows], np.nan)


def _likeliest_shown(groups: Groups, top: int) -> Iterator[_Grid]:
    yield _Grid(np.zeros_like(groups.low), groups.largest / (top // 2))
    yield _Grid(groups.low, groups.span / top)
    yield _Grid(np.zeros_like(groups.low), groups.largest / (top // 2 + 1))
    for count in range(top - 1, max(top - _UNUSED_LEVELS, 0), -1):
        yield _Grid(groups.low, groups.span / count)


def _of_quantizers(groups: Groups, top: Array | np.float32) -> Iterator[_Grid]:
    """From the model's weights, for the levels 0 to `top`. Either may be in half precision."""
    scale_types = dict.fromkeys((groups.half_type, None, *HALF_TYPES))
    for weight_type, scale_type in product(dict.fromkeys((groups.half_type, None)), scale_types):
        low, high = (rounded_to(weight_type, end) for end in groups.model_ends)
        for origin, step in _usual_grids(low, high, top):
            # Zeros lie on most grids. A right group is constant only if the model's all but is.
            step = np.where((groups.span > 0) | (high - low <= step), step, np.nan)
            yield _Grid(rounded_to(scale_type, origin), rounded_to(scale_type, step))


def _usual_grids(low: Array, high: Array, top: Array | np.float32) -> Iterator[_Grid]:
    zero, largest = np.zeros_like(low), np.maximum(high, -low)
    # MLX puts a level on zero, and one on the value that is farthest from it.
    edge, levels = np.where(-low > high, low, high), largest / ((high - low) / top)
    yield from (_Grid(edge, largest / whole(levels)) for whole in (np.rint, np.floor, np.ceil))
    yield from (_Grid(zero, largest / ((top + more) / 2)) for more in (-1, 0, 1))
    yield _Grid(low, (high - low) / top)
    span_with_zero = np.maximum(high, 0) - np.minimum(low, 0)
    yield from (_Grid(zero, span_with_zero / count) for count in (top, top - 1))


def _lie_on(groups: Groups, rows: Array, values: Array, origins: Array, steps: Array) -> Array:
    """Whether each of these rows of the values lies on the grid that is given for it."""
    values, origin, step = values[rows], origins[:, np.newaxis], steps[:, np.newaxis]
    places = (values - origin) / step
    slack, dtype = ROUNDING * groups.largest[rows, np.newaxis], groups.half_type
    if dtype is None:
        places -= np.rint(places)
        return (np.abs(places, out=places) <= slack / step).all(1) & (steps > 0)
    fits = np.abs(places - np.rint(places)) * step <= slack + most_rounding(dtype, values)
    if not fits.all():  # A port may round the product before it adds the origin.
        for levels in (np.floor(places), np.ceil(places)):
            fits |= rounded_to(dtype, origin + rounded_to(dtype, levels * step)) == values
    return fits.all(1)
