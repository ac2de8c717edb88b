"""Judges the values at which a reference jumps, as it does at a threshold.

One level moves such a value all the way, so no bound on its size can fail. Rounding does not flip
them all to one side, though, and where nothing is rounded it flips none.
"""

from functools import cached_property
from math import sqrt

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.images import jpeg, responses
from interop.pipeline.images.bounds import BIAS, DEVIATIONS
from interop.pipeline.images.direct import LARGEST_ERROR
from interop.pipeline.images.levels import thinned
from interop.pipeline.images.pictures import Picture, Reading
from interop.pipeline.images.reference import Reference

_NUDGES = (-2, -1, 0, 1, 2)
"""In levels."""
_UNROUNDED = 0.5
"""A side that does not round has its threshold half a level from that of one that does."""


class Jumps:
    """Of one source, as one decoder gives it."""

    def __init__(
        self, reference: Reference, picture: Picture, planes: Array, decoder: jpeg.Decoder
    ) -> None:
        """The reference gives `planes` for it."""
        self._reference, self._picture, self._decoder = reference, picture, decoder
        self._planes = planes.astype(float)

    def share(self, actual: Array) -> float:
        """The flips that go one way, as a share of how many rounding may give."""
        if self._increments is None:
            return 0.0
        brighter, darker = self._flips(actual, self._increments)
        if not (brighter.any() or darker.any()):
            return 0.0
        if self._is_exact:
            return np.inf
        _, below, above, _ = self._increments != 0
        return max(self._one_way(brighter, darker, above), self._one_way(darker, brighter, below))

    def is_one_level_off(self, actual: Array) -> bool:
        """Whether just those values flip that one level would. No decoder is so tidy."""
        if self._increments is None or self.share(actual) <= 1:
            return False
        brighter, darker = self._flips(actual, self._increments)
        _, below, above, _ = self._increments != 0
        return any(np.array_equal(brighter | darker, near) for near in (below, above))

    @cached_property
    def _increments(self) -> Array | None:
        """From each nudge to the next, where a value moves only once, and far. Elsewhere 0."""
        if self._reference.levels:  # It is linear.
            return None
        results = []
        for nudge in _NUDGES:
            planes = responses.decoded_by(self._decoder, self._reference, self._picture, nudge)
            if planes is None or planes.shape != self._planes.shape:
                return None
            results.append(np.nan_to_num(planes))
        increments = np.diff(results, axis=0)
        is_far = np.abs(increments) > 2 * LARGEST_ERROR * np.ptp(results) / 255
        is_jump = is_far & (np.count_nonzero(increments, axis=0) == 1)
        return increments * is_jump if is_jump.any() else None

    def _flips(self, actual: Array, increments: Array) -> tuple[Array, Array]:
        """Where the port has the value of a brighter source, and where that of a darker."""
        jumps = increments.sum(axis=0)
        ways = (actual - self._planes) / np.where(jumps != 0, jumps, np.inf)
        return ways > 0.5, ways < -0.5

    def _one_way(self, forward: Array, back: Array, near: Array) -> float:
        """`near` marks the values that one level flips forward."""
        count, against = int(near.sum()), int(back.sum())
        if not count:
            return 0.0
        # A flat area or a repeated pattern has one error, many times over.
        independent = min(_patches(near), self._distinct_neighbourhoods)
        # Each near value flips as a coin falls, and noise adds as many flips forward as back.
        deviation = sqrt((1 / 4 + 2 * against / count) / independent)
        limit = _UNROUNDED + max(BIAS, DEVIATIONS * deviation)
        if limit >= 1:  # By chance all of them may flip, and in a flat area those beyond too.
            return 0.0
        return (int(forward.sum()) - against) / count / limit

    @cached_property
    def _is_exact(self) -> bool:
        """Whether each value comes from one byte of a lossless file."""
        picture = self._picture
        if picture.is_jpeg or picture.has_alpha or picture.is_deep:
            return False
        return responses.is_pointwise(self._reference, picture, self._planes)

    @cached_property
    def _distinct_neighbourhoods(self) -> int:
        """Of 2×2 pixels in the source."""
        green = np.pad(self._picture.planes(Reading())[1], ((0, 1), (0, 1)), mode="edge")
        corners = np.dstack([green[:-1, :-1], green[:-1, 1:], green[1:, :-1], green[1:, 1:]])
        return len(np.unique(thinned(corners.view(np.uint32).ravel())))


def _patches(marked: Array) -> int:
    """The marked pixels that have none to their left or in the three places above."""
    pixels = np.pad(marked.any(axis=0), 1)
    follows = pixels[1:-1, :-2] | pixels[:-2, :-2] | pixels[:-2, 1:-1] | pixels[:-2, 2:]
    return int(np.count_nonzero(pixels[1:-1, 1:-1] & ~follows))
