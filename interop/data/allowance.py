"""How far a right port's copy of each number in the data may be from it."""

from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import FLOAT32, Precision
from interop.numerics.rounding import FLOOR, ROUNDING

_SCALING = 32 * ROUNDING
"""Room for a port that scales or standardizes its data in float32."""
_SHIFT = 8
"""How many times a column's typical size the mean that was taken from it may be."""
_STANDARDIZED_SHIFT = 16.0
"""With `_SCALING`, two roundings of numbers that lay up to 256 deviations from zero."""
_TINY = 2.0**-10
"""As a share of a column's typical size. Taking a mean away leaves few numbers so small."""
_FEW_ROWS, _MANY_COLUMNS = 16, 64
_SAMPLE = 1 << 19
"""How many numbers tell the sizes in an array, unless that is only a few rows."""
_HALF_TYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


class Columns(NamedTuple):
    """What is known of each column of the data."""

    typical: Array
    """The median of its different sizes, or 0 if it has only zeros."""
    shift: Array
    """The size of what may have been subtracted from it. That rounds at its own size."""
    integers_below: Array
    """Where it holds only whole numbers, the size up to which its type tells them apart; else 0."""
    is_exact: Array
    """Whether its whole array is of integers, such as ids or labels, which nobody scales."""
    is_float: Array


@dataclass(frozen=True, eq=False)
class Allowance:
    """Its methods take rows of the data as [rows, columns], in float64."""

    columns: Columns
    precision: Precision

    def part(self, chosen: Array | slice) -> "Allowance":
        return Allowance(Columns(*(known[chosen] for known in self.columns)), self.precision)

    def limits(self, values: Array) -> Array:
        size = np.abs(values)
        scaling = _SCALING * np.maximum(size, self.columns.shift) + FLOOR
        real = scaling
        if self.precision.name in _HALF_TYPES:
            real = scaling + 2 * self.precision.rounding * size + self.precision.smallest
        whole = np.where(self.columns.is_exact, 0.0, np.minimum(scaling, 0.25))
        return np.where(size < self.columns.integers_below, whole, real)

    def stored(self, values: Array) -> Array:
        """As the port's precision holds them. An array of integers is never cast to a half type."""
        single = np.where(self.columns.is_float, values.astype(np.float32), values)
        if self.precision.name not in _HALF_TYPES:
            return single
        half = single.astype(np.float32).astype(_HALF_TYPES[self.precision.name]).astype(float)
        return np.where(self.columns.is_exact | np.isinf(half), single, half)

    def accepts(self, values: Array, port: Array) -> Array:
        is_near = (np.abs(port - values) <= self.limits(values)) | (port == self.stored(values))
        return is_near | (np.isnan(port) & np.isnan(values))


def describe(values: Array) -> Columns:
    """`values` is one of the data's arrays, with a row for each example."""
    is_image = values.ndim > 3
    values = values.reshape(len(values), -1)
    count, width = values.shape
    is_float = values.dtype.kind == "f"
    if is_float and np.isnan(values.max()):
        values = np.nan_to_num(values)
    sample = values[:: max(1, min(values.size // _SAMPLE, count // _FEW_ROWS))].astype(float)
    whole = (sample == np.rint(sample)).all(0)
    if is_float and whole.any():
        candidates = values[:, whole]
        whole[whole] = (candidates == np.rint(candidates)).all(0)
    longest = 2.0 ** (np.finfo(values.dtype).nmant + 1) if is_float else np.inf
    # NumPy's own float16 is a way to store, and says nothing of what the numbers are.
    longest = max(longest, 2.0 ** (FLOAT32.fraction_bits + 1))
    # Two values that are equally common come out as −1 and 1 when they are standardized.
    is_exact = bool(whole.all()) and not (is_float and (np.abs(sample) == 1).all())
    typical, shift = _typical_and_shift(sample)
    if (is_image or width >= _MANY_COLUMNS) and count < _FEW_ROWS:
        # A few images say little of each pixel, but all their pixels were treated alike.
        pixels = sample.reshape(-1, 1)[:: 1 + 2 * (sample.size // _SAMPLE)]
        shift = np.maximum(shift, _typical_and_shift(pixels)[1])
    if not is_exact and count >= _FEW_ROWS and (shift > 1).any():
        mean = values.mean(0, float)
        variance = np.einsum("ij,ij->j", values, values, dtype=float) / count
        standardized = (np.abs(mean) < 1e-4) & (np.abs(variance - 1) < 1e-4 + 1 / (count - 1))
        shift = np.where(standardized & (shift > 1), _STANDARDIZED_SHIFT, shift)
    return Columns(
        typical=typical,
        shift=shift,
        integers_below=np.where(whole, longest, 0.0),
        is_exact=np.full(width, is_exact),
        is_float=np.full(width, is_float),
    )


def _typical_and_shift(sample: Array) -> tuple[Array, Array]:
    """A value counts once however often it occurs, so a mask's or a missing value's has no say."""
    low, high = sample.min(0), sample.max(0)
    sizes = np.sort(np.abs(sample), axis=0)
    sizes[np.diff(sizes, axis=0, prepend=0) == 0] = np.inf
    sizes.sort(axis=0)
    distinct = np.isfinite(sizes).sum(0)
    median = sizes[np.maximum(distinct - 1, 0) // 2, np.arange(sizes.shape[1])]
    typical = np.where(distinct > 0, median, 0.0)
    shift = np.minimum(_SHIFT * typical, np.maximum(-low, high))
    # A shifted column that keeps to one sign was fitted into the range from 0 to 1.
    shift = np.where((low < 0) & (high > 0), shift, np.minimum(shift, 1.0))
    has_small_values = (sizes < _TINY * typical).sum(0) > 2 + distinct / 100
    return typical, np.where(has_small_values, 0.0, shift)
