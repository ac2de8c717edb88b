"""Compares the two sides' values with each other, with no recipe."""

from dataclasses import replace
from itertools import product

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import Precision
from interop.pipeline.images import bounds, jpeg
from interop.pipeline.images.bounds import COEFFICIENTS, ROUNDING_VARIANCE, Allowance
from interop.pipeline.images.levels import Levels, line, thinned
from interop.pipeline.images.placements import placed
from interop.pipeline.images.recipe import Recipe
from interop.pipeline.images.tensors import arrangements, content_of

LARGEST_ERROR = 2 + 2 * COEFFICIENTS
"""In levels: each side rounds after each of two passes."""


def allowance(exact: float, *, roundings: int, of_jpeg: bool = False) -> Allowance:
    """`roundings` counts those to bytes, on both sides."""
    return Allowance(
        each=exact + LARGEST_ERROR + of_jpeg * jpeg.LARGEST_ERROR,
        variance=roundings * ROUNDING_VARIANCE + of_jpeg * jpeg.VARIANCE,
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


class Unexplained:
    """The reference's values for a source of which no recipe is true."""

    def __init__(self, planes: Array, steps: Array, precision: Precision, *, of_jpeg: bool) -> None:
        """`steps` says how far one level moves each value."""
        self._planes = planes.astype(float)
        size = float(np.abs(self._planes[np.isfinite(self._planes)]).max(initial=0))
        self._steps = np.maximum(np.nan_to_num(steps), max(size * precision.rounding, 1e-30))
        self._usual = np.median(self._steps, axis=(1, 2), keepdims=True)
        exact = 8 * precision.rounding * size / float(self._usual.min())
        self._allowed = allowance(exact, roundings=4, of_jpeg=of_jpeg)
        channels, height, width = planes.shape
        whole = placed((height, width), (height, width), (height, width), (0, 0))
        self.recipe = Recipe(placement=whole, levels=Levels((1.0,) * channels, (0.0,) * channels))
        """It takes these values for its source, and leaves them as they are."""

    def share(self, actual: Array) -> float:
        if actual.shape != self._planes.shape:
            return np.inf
        expected = self._planes / self._usual
        errors = (actual - self._planes) / self._steps
        margin = 0.5 + self._allowed.exact  # A flat colour may be rounded to grey, or not.
        return share(expected, expected + errors, self._allowed, margin=margin)

    def fit(self, actual: Array) -> Recipe | None:
        """What turns these values into the port's, if that only moves and scales them."""
        orders = (False, True) if len(actual) == 3 else (False,)
        for may_scale in (False, True):
            for arrangement, bgr in product(arrangements(actual.shape), orders):
                undone = arrangement.undo(actual)[:: -1 if bgr else 1]
                if undone.shape != self._planes.shape:
                    continue
                for levels in self._levels(undone) if may_scale else [self.recipe.levels]:
                    if self.share(levels.to_levels(undone)) <= 1:
                        own = levels.reversed() if bgr else levels
                        return replace(self.recipe, arrangement=arrangement, bgr=bgr, levels=own)
        return None

    def _levels(self, actual: Array) -> list[Levels]:
        """One scale and shift for all channels, and then one for each."""
        pairs = zip(self._planes, actual, strict=True)
        each = Levels.of(*np.array([line(thinned(x), thinned(y)) for x, y in pairs]).T)
        return [each.uniform_changes_of(self.recipe.levels)[0], each]
