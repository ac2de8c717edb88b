"""Compares the two sides' pixels, source by source, and remembers what explained the last."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.numerics.precision import Precision
from interop.pipeline.images import blame, direct, jpeg, summaries, unexplained
from interop.pipeline.images.blame import TAKE, Step
from interop.pipeline.images.outcome import Difference, Outcome, unknown
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.recipe import Recipe, render
from interop.pipeline.images.reference import Reference
from interop.pipeline.images.search import Search
from interop.pipeline.images.sides import Fit, Side
from interop.pipeline.images.standards import BY_MOMENTS, standard_of

_MOST_FAILED_SEARCHES = 3
"""After so many in a row, a source gets only the quick search."""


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
        levels = self.reference.levels_for(expected)
        if levels is None or expected.shape != actual.shape:
            return direct.float_share(expected, actual, 0.0)
        exact = levels.float_error(self._precision)
        share = direct.float_share(expected, actual, exact * levels.steps)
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
            return unexplained.compare(self.reference, picture, expected, actual, self._precision)
        if not np.isfinite(actual).all() or len(actual) not in (1, 3):
            return Outcome(np.inf, [unknown(picture, expected, actual, recipe)])
        side = Side(picture, actual, self._precision)
        search = Search(side, [self._expected_of_port(recipe), recipe], may_fit_levels=True)
        fit = search.fit(thorough=self._failed_searches < _MOST_FAILED_SEARCHES)
        self._failed_searches = 0 if fit.is_confirmed else self._failed_searches + 1
        if fit.is_confirmed and fit.recipe.placement != recipe.placement:
            # Two placements may give the reference the same pixels.
            own = Side(picture, expected, self.reference.precision)
            alike = blame.as_good(own, TAKE["crop"](recipe, fit.recipe), recipe)
            recipe = alike.recipe if alike else recipe
        if recipe.standard and fit.recipe.standard:  # Each side's own pixels decide its levels.
            recipe = TAKE["levels"](recipe, fit.recipe)
        elif fit.recipe.levels != recipe.levels:
            standard = standard_of(actual, among=BY_MOMENTS)
            fit = fit._replace(recipe=replace(fit.recipe, standard=standard))
        outcome = self._blamed(side, fit, recipe)
        if fit.is_confirmed:
            return outcome
        return Outcome(np.inf, [*outcome.faults, unknown(picture, expected, actual, recipe)])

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
        return recipe.decoded_by(self._decoder)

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
            alone = partial(render, recipe.decoded_by(decoders[0])) if steps else None
            is_telling = decoders[0].repeats_chroma != decoders[1].repeats_chroma
            allowed.append(Difference(summaries.decoder_cause(*decoders), alone, is_telling))
        return Outcome(share, faults, allowed)

    def _as_turned(self, side: Side, port: Recipe, recipe: Recipe) -> Recipe:
        """The reference's recipe for the source as the port has turned it, into another shape."""
        picture = side.picture
        if picture.size(port.reading) == picture.size(recipe.reading):
            return recipe
        turned = TAKE["orientation"](recipe, port)
        own = self.reference.recipe_for(picture.size(port.reading))
        return TAKE["crop"](turned, own or port)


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
