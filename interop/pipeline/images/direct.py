"""Compares the two sides' values with each other, with no recipe."""

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.images import bounds
from interop.pipeline.images.bounds import COEFFICIENTS, ROUNDING_VARIANCE, Allowance
from interop.pipeline.images.jpeg import NO_ERRORS, Errors
from interop.pipeline.images.tensors import content_of

LARGEST_ERROR = 2 + 2 * COEFFICIENTS
"""In levels: each side rounds after each of two passes."""


def allowance(exact: float, *, roundings: int, decoding: Errors = NO_ERRORS) -> Allowance:
    """`roundings` counts those to bytes, on both sides."""
    return Allowance(
        each=exact + LARGEST_ERROR + decoding.largest,
        variance=roundings * ROUNDING_VARIANCE + decoding.variance,
        exact=exact,
    )


def float_share(expected: Array, actual: Array, limits: Array | float) -> float:
    """For sides that differ by no more than floating point does. A NaN agrees with no number."""
    if expected.shape != actual.shape:
        return np.inf
    if np.array_equal(expected, actual, equal_nan=True):
        return 0.0
    share = float(np.max(np.abs(actual.astype(float) - expected) / limits))
    return np.inf if np.isnan(share) else share


def share(expected: Array, actual: Array, allowed: Allowance, *, margin: float) -> float:
    """The largest error as a share of its bound. Both sides are in levels.

    `margin` is the limit in a margin of one colour, which may be padding.
    """
    largest = float_share(expected, actual, allowed.each)
    if largest > 1:
        return largest
    errors, varied = actual - expected, bounds.is_varied(expected)
    shares = [largest, bounds.scatter_share(errors[varied], allowed)]
    rows, columns = content_of(expected)
    is_margin = np.ones(expected.shape[1:], bool)
    is_margin[rows.start : rows.stop, columns.start : columns.stop] = False
    if is_margin.any():
        shares.append(float(np.abs(errors[:, is_margin].mean(axis=1)).max()) / margin)
    for own, theirs, where in zip(expected, actual, varied, strict=True):
        # Against the mean of the two, since each has its rounding.
        middle, differences = (own + theirs)[where] / 2, (theirs - own)[where]
        shares.append(bounds.shared_share(middle, differences, allowed))
        if bounds.grid_share(own, allowed) == 0 and margin < 0.5:
            shares.append(bounds.grid_share(theirs, allowed))
    return max(shares)
