"""How far honest arithmetic moves a pixel, all pixels on average, and all of them together."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.images.levels import grid_of, line, thinned

ROUNDING_VARIANCE = 1 / 12
COEFFICIENTS = 0.25
"""What a pass loses to weights of 11 bits, as OpenCV's, or to a table of 1,024, as TensorFlow's:
half a unit for each of four taps, times 255 levels."""
BIAS = 0.25
"""OpenCV's bilinear drops up to a quarter of a level from each of two products before it rounds,
which is a quarter on average."""
DEVIATIONS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Allowance:
    """In levels."""

    each: float | Array
    """For any one element."""
    variance: float
    """Of the errors in elements that are not in a flat area."""
    exact: float
    """What floating point adds to every limit."""
    bias: tuple[float, float] = (0.0, 0.0)
    """The range of an error that all elements may share, because ties round up or bits drop."""
    independent: float = np.inf
    """How many of the errors can be independent: no more than the source has pixels."""


def is_varied(planes: Array) -> Array:
    """Where a value is not its neighbour's. A flat area has one error, many times over."""
    varied = np.zeros(planes.shape, bool)
    varied[:, 1:] = np.abs(np.diff(planes, axis=1)) > 1e-2
    varied[:, :, 1:] |= np.abs(np.diff(planes, axis=2)) > 1e-2
    return varied


def scatter_share(errors: Array, allowance: Allowance) -> float:
    """Of the root mean square. It shows another kernel long before any one element does."""
    if not errors.size:
        return 0.0
    count = min(errors.size, allowance.independent)
    limit = sqrt(allowance.variance) * (1 + DEVIATIONS / sqrt(count)) + allowance.exact / 2
    return sqrt(np.square(errors).mean()) / limit


def shared_share(expected: Array, errors: Array, allowance: Allowance) -> float:
    """Of the shift and the scale that one channel's errors share."""
    if errors.size < 2:
        return 0.0
    expected, errors = thinned(expected), thinned(errors)
    slope, intercept = line(expected, errors)
    scatter = float(np.std(errors - slope * expected - intercept))
    # A ramp repeats a few fractions over and over, and each has its own error.
    distinct = len(np.unique(np.rint(expected * 64)))
    chance = DEVIATIONS * scatter / sqrt(min(distinct, allowance.independent))
    # Bits that are dropped leave a scatter, which a wrong constant does not.
    limit = min(BIAS, scatter) + chance + allowance.exact
    low, high = allowance.bias
    mean = float(errors.mean())
    shift = max(low - mean, mean - high, 0) / limit
    tilt = abs(slope) * float(expected.std()) / (limit + (high - low) / 2)
    return max(shift, tilt)


def smoothing_share(
    luma: Array, errors: Array, where: Array, *, rounding: float, filtering: float
) -> float:
    """Of the part of the luma's errors that is a blur, or a sharpening.

    `rounding` and `filtering` are the variances of the honest errors that can look like that.
    """
    inner = (slice(1, -1), slice(1, -1))
    around = luma[:-2, 1:-1] + luma[2:, 1:-1] + luma[1:-1, :-2] + luma[1:-1, 2:]
    bends = thinned((around - 4 * luma[inner])[where[inner]])
    errors = thinned(errors[inner][where[inner]])
    distinct = len(np.unique(np.rint(bends * 64)))
    if distinct < 2:
        return 0.0
    slope, _ = line(bends, errors)
    chance = DEVIATIONS * float(np.std(errors - slope * bends)) / sqrt(distinct)
    spread = float(bends.std())
    # A pixel's rounding is in its own bend, four times over. In a rich image that is little of it.
    rounded = min(sqrt(rounding), 4 * rounding / spread)
    return abs(slope) * spread / (rounded + sqrt(filtering) + chance)


def grid_share(levels: Array, allowance: Allowance) -> float:
    """If one channel was bytes, the right scale and shift give whole levels back, exactly."""
    levels = thinned(levels)
    off_grid = float(np.abs(levels - np.rint(levels)).max(initial=0)) / allowance.exact
    if off_grid <= 1 or grid_of(levels, step=1, tolerance=allowance.exact) is None:
        return 0.0
    return off_grid
