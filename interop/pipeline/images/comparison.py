"""Compares the two sides' pixels, source by source, and remembers what explained the last."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.numerics.precision import Precision
from interop.pipeline.images import blame, direct, jpeg, summaries
from interop.pipeline.images.blame import TAKE, Step
from interop.pipeline.images.direct import Unexplained
from interop.pipeline.images.pictures import Picture, Reading
from interop.pipeline.images.recipe import Recipe, render
from interop.pipeline.images.reference import Reference
from interop.pipeline.images.search import Search
from interop.pipeline.images.sides import Fit, Side
from interop.text.names import quoted

_MOST_FAILED_SEARCHES = 3
"""After so many in a row, a source gets only the quick search."""


@dataclass(frozen=True)
class Difference:
    cause: Cause
    alone: Callable[[Picture], Array] | None = None
    """Makes the planes that have this difference and no other. The default is the port's own."""
    is_telling: bool = True
    """Whether this source shows all of it. One that is enlarged shows no antialiasing."""


@dataclass(frozen=True)
class Outcome:
    share: float
    faults: list[Difference] = field(default_factory=list)
    allowed: list[Difference] = field(default_factory=list)


class Comparison:
    """Of one input."""

    def __init__(self, reference: Reference, precision: Precision) -> None:
        self.reference = reference
        self._precision = max(precision, reference.precision, key=lambda one: one.rounding)
        self._wrong: dict[Step, Recipe] = {}
        """For each step that the port does otherwise, the last recipe that showed it."""
        self._decoder = jpeg.PILLOW
        self._failed_searches = 0

    def at_a_glance(self, picture: Picture, expected: Array, actual: Array) -> float:
        """The share of a strict bound that needs no replay. Over 1, it decides nothing."""
        levels = self.reference.levels
        if levels is None or len(levels.scale) != len(expected) or expected.shape != actual.shape:
            return direct.float_share(expected, actual, 0.0)
        exact = levels.float_error(self._precision)
        share = direct.float_share(
            expected, actual, exact * self.reference.steps(picture, expected)
        )
        if share <= 1 and not self._precision.is_half:
            return share
        recipe = self.reference.recipe
        if recipe is None or sorted(picture.stored_size) == sorted(expected.shape[1:]):
            return share  # Nothing was resized, so nothing was rounded.
        allowed = direct.allowance(exact, roundings=2)
        sides = levels.to_levels(expected), levels.to_levels(actual)
        return direct.share(*sides, allowed, margin=exact)

    def compare(self, picture: Picture, expected: Array, actual: Array) -> Outcome:
        if (len(expected), len(actual)) == (3, 4):
            return self._with_fourth_channel(picture, expected, actual)
        recipe = self.reference.fit(picture, expected)
        if recipe is None:
            return self._without_recipe(picture, expected, actual)
        if not np.isfinite(actual).all() or len(actual) not in (1, 3):
            return Outcome(np.inf, [_unknown(picture, expected, actual, recipe)])
        side = Side(picture, actual, self._precision)
        search = Search(side, [self._expected_of_port(recipe), recipe], may_fit_levels=True)
        fit = search.fit(thorough=self._failed_searches < _MOST_FAILED_SEARCHES)
        self._failed_searches = 0 if fit.is_confirmed else self._failed_searches + 1
        if fit.is_confirmed and fit.recipe.placement != recipe.placement:
            # Two placements may give the reference the same pixels.
            own = Side(picture, expected, self.reference.precision)
            alike = blame.as_good(own, TAKE["crop"](recipe, fit.recipe), recipe)
            recipe = alike.recipe if alike else recipe
        outcome = self._blamed(side, fit, recipe)
        if fit.is_confirmed:
            return outcome
        return Outcome(np.inf, [*outcome.faults, _unknown(picture, expected, actual, recipe)])

    def _with_fourth_channel(self, picture: Picture, expected: Array, actual: Array) -> Outcome:
        outcome = self.compare(picture, expected, actual[:3])
        summary = "the port feeds four channels; Python feeds three; leave the alpha out"
        fourth = Difference(Cause("pixel-format-differs", summary))
        return Outcome(np.inf, [fourth, *outcome.faults], outcome.allowed)

    def _expected_of_port(self, recipe: Recipe) -> Recipe:
        """The reference's, with the faults that were found so far."""
        for step, port in self._wrong.items():
            recipe = TAKE[step](recipe, port)
            if port.channels != recipe.channels:
                recipe = TAKE["levels"](recipe, port)
        return replace(recipe, reading=recipe.reading._replace(decoder=self._decoder))

    def _blamed(self, side: Side, fit: Fit, recipe: Recipe) -> Outcome:
        picture, turned = side.picture, self._as_turned(side, fit.recipe, recipe)
        if fit.is_confirmed:
            narrowed = blame.narrowed(side, fit, turned)
            steps = blame.differing(narrowed.recipe, turned, side)
            port, share = narrowed
        else:
            steps, port, share = blame.certain(side, fit.recipe, turned), fit.recipe, np.inf
        if turned is not recipe and (fit.is_confirmed or blame.is_close(side, port)):
            steps.append("orientation")
        if fit.is_confirmed:
            self._wrong |= dict.fromkeys(steps, port)
            if picture.subsampling != (1, 1):
                self._decoder = port.reading.decoder
        faults = []
        for step in filter(steps.__contains__, TAKE):
            against = recipe if step == "orientation" else turned
            faults.append(
                Difference(
                    summaries.cause_of(step, port, against, picture),
                    alone=_alone(step, port, recipe, turned) if len(steps) > 1 else None,
                    is_telling=port.placement.shrinks,
                )
            )
        allowed = []
        decoders = port.reading.decoder, recipe.reading.decoder
        if fit.is_confirmed and picture.is_jpeg and decoders != (jpeg.PILLOW, jpeg.PILLOW):
            decoded = replace(recipe, reading=recipe.reading._replace(decoder=decoders[0]))
            alone = partial(render, decoded) if steps else None
            is_telling = decoders[0].repeats_chroma != decoders[1].repeats_chroma
            allowed.append(Difference(summaries.decoder_cause(port, recipe), alone, is_telling))
        return Outcome(share, faults, allowed)

    def _as_turned(self, side: Side, port: Recipe, recipe: Recipe) -> Recipe:
        """The reference's recipe for the source as the port has turned it, into another shape."""
        picture = side.picture
        if picture.size(port.reading) == picture.size(recipe.reading):
            return recipe
        turned = TAKE["orientation"](recipe, port)
        own = self.reference.recipe_for(picture.size(port.reading))
        return TAKE["crop"](turned, own or port)

    def _without_recipe(self, picture: Picture, expected: Array, actual: Array) -> Outcome:
        steps = self.reference.steps(picture, expected)
        unexplained = Unexplained(expected, steps, self._precision, of_jpeg=False)
        if (share := unexplained.share(actual)) <= 1:
            return Outcome(share)
        base = unexplained.recipe
        ways = [(unexplained, jpeg.PILLOW)]
        for repeats in (
            dict.fromkeys((False, picture.subsampling != (1, 1))) if picture.is_jpeg else ()
        ):
            decoder = jpeg.Decoder("rounds", repeats_chroma=repeats)
            planes: Array | None = expected
            if repeats:
                source = picture.planes(Reading(decoder=decoder))
                planes = self.reference.call(source, picture.orientation)
            if planes is not None and planes.shape == expected.shape:
                ways.append((Unexplained(planes, steps, self._precision, of_jpeg=True), decoder))
        for way, decoder in ways[1:]:
            if (own := way.share(actual)) <= 1:
                port = replace(base, reading=Reading(decoder=decoder))
                return Outcome(own, allowed=[Difference(summaries.decoder_cause(port, base))])
        for way, _ in ways:
            if moved := way.fit(actual):
                port = moved
                wrong = [step for step in TAKE if TAKE[step](port, base) != port]
                causes = (
                    summaries.cause_without_recipe(step, port, base, picture) for step in wrong
                )
                return Outcome(share, [Difference(cause) for cause in causes])
        return Outcome(share, [_unknown(picture, expected, actual, None)])


def _alone(
    step: Step, port: Recipe, reference: Recipe, turned: Recipe
) -> Callable[[Picture], Array] | None:
    if port.channels != reference.channels:
        return None
    if step == "orientation" and turned is not reference:
        return partial(render, turned)
    if step == "crop" and turned is not reference:
        port = replace(port, placement=port.placement.transposed())
    return partial(render, TAKE[step](reference, port))


def _unknown(picture: Picture, expected: Array, actual: Array, recipe: Recipe | None) -> Difference:
    if expected.shape == actual.shape:
        errors = np.nan_to_num(np.abs(actual.astype(float) - expected), nan=np.inf)
        channel, y, x = worst = np.unravel_index(errors.argmax(), errors.shape)
        how = f"{actual[worst]:.6g} in channel {channel} at x = {x}, y = {y}"
        how += f", and Python {expected[worst]:.6g}"
    else:
        own, theirs = ("{2}×{1}×{0}".format(*planes.shape) for planes in (actual, expected))
        how = f"{own} values, and Python {theirs}"
    summary = f"for {quoted(picture.path.name)}, the port has {how}"
    if recipe:
        summary += f". Python {summaries.described(recipe)}"
    return Difference(Cause("unknown", summary))
