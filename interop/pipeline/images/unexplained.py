"""Compares the two sides on a source for which no recipe is true of the reference."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.numerics.precision import Precision
from interop.pipeline.elements import sizes_of
from interop.pipeline.images import direct, jpeg, responses, summaries
from interop.pipeline.images.blame import TAKE
from interop.pipeline.images.jumps import Jumps
from interop.pipeline.images.levels import Levels, line, thinned
from interop.pipeline.images.outcome import Difference, Outcome, unknown
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.placements import placed
from interop.pipeline.images.recipe import Recipe
from interop.pipeline.images.reference import Reference
from interop.pipeline.images.tensors import arrangements
from interop.text.names import quoted

_HALVED_ROUNDING = 1.5
"""In levels. How far rounding moves an overshoot that is measured at half the contrast."""
_STRAIGHT = 0.1
"""A difference is a scale and shift only if its bend is at most this share of it."""


def compare(
    reference: Reference, picture: Picture, expected: Array, actual: Array, precision: Precision
) -> Outcome:
    if len(expected) != len(actual) and expected.shape[1:] == actual.shape[1:]:
        summary = (
            f"for {quoted(picture.path.name)}, the port's count of channels is {len(actual)}, and "
            f"Python's {len(expected)}; convert the image to RGB or to grey on both sides"
        )
        return Outcome(np.inf, [Difference(Cause("pixel-format-differs", summary))])
    targets = []
    for decoder, target in _targets(reference, picture, expected, precision):
        if (share := target.share(actual)) <= 1:
            if decoder == jpeg.PILLOW:
                return Outcome(share)
            cause = summaries.decoder_cause(decoder, jpeg.PILLOW)
            return Outcome(share, allowed=[Difference(cause)])
        targets.append(target)
        if actual.shape == expected.shape and target.jumps.is_one_level_off(actual):
            break
    share, unchanged = targets[0].share(actual), targets[0].recipe
    for may_scale, target in product((False, True), targets):
        if port := target.fit(actual, may_scale=may_scale):
            wrong = [step for step in TAKE if TAKE[step](port, unchanged) != port]
            causes = (
                summaries.cause_without_recipe(one, port, unchanged, picture) for one in wrong
            )
            return Outcome(share, [Difference(cause) for cause in causes])
    return Outcome(share, [unknown(picture, expected, actual, None)])


def _targets(
    reference: Reference, picture: Picture, expected: Array, precision: Precision
) -> Iterator[tuple[jpeg.Decoder, "_Target"]]:
    """What the reference gives with its own decoder, and would give with each other one."""
    steps = responses.steps(reference, picture, expected)
    overshoot = responses.clipped_overshoot(reference, picture, expected)
    jumps = Jumps(reference, picture, expected, jpeg.PILLOW)
    yield jpeg.PILLOW, _Target(expected, steps, overshoot, jumps, precision, jpeg.NO_ERRORS)
    if not picture.is_jpeg:
        return
    noise_gain = responses.noise_gain(reference, picture, expected, steps)
    for decoder in jpeg.DECODERS[1:]:
        if decoder.repeats_chroma and picture.subsampling == (1, 1):
            continue
        planes = responses.decoded_by(decoder, reference, picture)
        if planes is None or planes.shape != expected.shape:
            planes = expected
        errors = picture.errors_of(decoder)
        decoding = jpeg.Errors(errors.largest, errors.variance_after(noise_gain))
        jumps = Jumps(reference, picture, planes, decoder)
        yield decoder, _Target(planes, steps, overshoot, jumps, precision, decoding)


class _Target:
    """The reference's values, with how far a right port's may lie from them."""

    def __init__(
        self,
        planes: Array,
        steps: Array,
        overshoot: Array,
        jumps: Jumps,
        precision: Precision,
        decoding: jpeg.Errors,
    ) -> None:
        """`steps` says how far one level moves each value, and `overshoot` what a clip took."""
        self._planes, self.jumps = planes.astype(float), jumps
        size = float(sizes_of(self._planes).max(initial=0))
        self._steps = np.maximum(np.nan_to_num(steps), max(size * precision.rounding, 1e-30))
        clipped = overshoot / self._steps
        # A smaller one may be the measurement's own error, and needs no excuse.
        is_real = np.abs(clipped) > direct.LARGEST_ERROR - _HALVED_ROUNDING
        self._overshoot = np.where(is_real, clipped + np.copysign(_HALVED_ROUNDING, clipped), 0)
        self._usual = np.median(self._steps, axis=(1, 2), keepdims=True)
        exact = 8 * precision.rounding * size / float(self._usual.min())
        self._allowed = direct.allowance(exact, roundings=4, decoding=decoding)
        channels, height, width = planes.shape
        whole = placed((height, width), (height, width), (height, width), (0, 0))
        self.recipe = Recipe(placement=whole, levels=Levels.unscaled(channels))
        """It takes these values for its source, and leaves them as they are."""

    def share(self, actual: Array) -> float:
        if actual.shape != self._planes.shape:
            return np.inf
        expected = self._planes / self._usual
        errors = (actual - self._planes) / self._steps
        errors -= errors.clip(np.minimum(self._overshoot, 0), np.maximum(self._overshoot, 0))
        margin = 0.5 + self._allowed.exact  # A flat colour may be rounded to grey, or not.
        share = direct.share(expected, expected + errors, self._allowed, margin=margin)
        return share if share > 1 else max(share, self.jumps.share(actual))

    def fit(self, actual: Array, *, may_scale: bool) -> Recipe | None:
        """What turns these values into the port's, if that only moves and scales them."""
        orders = (False, True) if len(actual) == 3 else (False,)
        for arrangement, bgr in product(arrangements(actual.shape), orders):
            undone = arrangement.undo(actual)[:: -1 if bgr else 1]
            if undone.shape != self._planes.shape:
                continue
            for levels in self._levels(undone) if may_scale else [self.recipe.levels]:
                if self.share(levels.to_levels(undone)) <= 1:
                    if may_scale and not self._is_straight(undone):
                        return None
                    own = levels.reversed() if bgr else levels
                    return replace(self.recipe, arrangement=arrangement, bgr=bgr, levels=own)
        return None

    def _levels(self, actual: Array) -> list[Levels]:
        """One scale and shift for all channels, and then one for each."""
        pairs = zip(self._planes, actual, strict=True)
        each = Levels.of(*np.array([line(thinned(x), thinned(y)) for x, y in pairs]).T)
        return [each.uniform_changes_of(self.recipe.levels)[0], each]

    def _is_straight(self, actual: Array) -> bool:
        """Whether the errors are mostly a line. Within the bound, one also fits a slight curve,
        such as another gamma, or noise that is only just too large.
        """
        straight, bend, whole = 0.0, 0.0, 0.0
        for own, theirs in zip(self._planes, actual, strict=True):
            x, errors = thinned(own), thinned(theirs - own)
            curve = x**2 - np.polyval(line(x, x**2), x)
            straight += float(np.square(np.polyval(line(x, errors), x)).sum())
            bend += float(curve @ errors) ** 2 / (float(curve @ curve) + 1e-30)
            whole += float(errors @ errors)
        return straight > whole / 2 and bend < _STRAIGHT**2 * straight
