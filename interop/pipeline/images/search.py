"""Finds the recipe of one side, from a source and the values that it made of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from interop.pipeline.images import jpeg
from interop.pipeline.images.kernels import RESAMPLERS
from interop.pipeline.images.levels import Levels
from interop.pipeline.images.pictures import Reading
from interop.pipeline.images.placements import (
    Placement,
    Size,
    centred_near,
    neighbours,
    placed,
    usual_placements,
    zoomed_placements,
)
from interop.pipeline.images.recipe import GREYS, Recipe
from interop.pipeline.images.scores import Samples, Thumbnails
from interop.pipeline.images.sides import Fit, Side
from interop.pipeline.images.tensors import Arrangement, arrangements, content_of, is_bare

CLEARLY_BETTER = 0.75
"""A recipe gives way to one that leaves this share of its unexplained variance, or less."""
_HOPELESS = 0.1
"""A recipe that leaves more of the variance unexplained is not worth a full replay."""
_BY_CENTRE = [one for one in RESAMPLERS if one.kernel == "bilinear"]
"""Another pixel centre looks like a shift, so a placement is sought under each."""
_NEARLY = 1e-3
_LIKELIEST = 12
_CLOSE = 3
"""In output pixels."""
_STARTS = 3
_MOST_MOVES = 12


class Search:
    """Samples rank the candidates, and only a full replay confirms one."""

    def __init__(self, side: Side, priors: Sequence[Recipe], *, may_fit_levels: bool) -> None:
        """What the first of `priors` does is tried first, and kept where the source cannot tell."""
        self._side, self._picture, self._may_fit = side, side.picture, may_fit_levels
        self._score = Samples(side.picture, side.planes).score
        self._hints = [prior.placement for prior in priors]
        channels = len(side.planes)
        known = [prior.levels for prior in priors if prior.channels == channels]
        known = known or [Levels.unscaled(channels)]
        self._known = list(dict.fromkeys([*known, *(levels.reversed() for levels in known)]))
        prior = priors[0]
        grey = prior.grey or ("BT.601" if channels == 1 else None)
        self._prior = replace(prior, levels=known[0], grey=grey)
        if self._picture.subsampling == (1, 1):
            self._prior = self._prior.decoded_by(jpeg.PILLOW)
        self._tried: dict[Recipe, Fit] = {}

    def fit(self, *, thorough: bool = True) -> Fit:
        """The first recipe that is confirmed, or else the one that came closest."""
        for recipe in self._candidates(thorough):
            if recipe not in self._tried:
                self._tried[recipe] = fit = self._confirm(recipe)
                if fit.is_confirmed:
                    return fit
        closest = min(self._tried, key=self._score, default=None)
        return self._tried[closest] if closest else Fit(self._prior)

    def _confirm(self, recipe: Recipe) -> Fit:
        fit = self._side.complete(recipe, self._known, may_fit=self._may_fit)
        if fit.is_confirmed and fit.recipe.reading.decoder != jpeg.PILLOW:
            # The allowance for a decoder must not hide a kernel that fits better.
            better = self._improved(recipe)
            if better != recipe:
                other = self._side.complete(better, self._known, may_fit=self._may_fit)
                return other if other.is_confirmed else fit
        return fit

    def _candidates(self, thorough: bool) -> Iterator[Recipe]:
        """The likeliest first."""
        if is_bare(self._side.planes):  # The samples would miss what little it has.
            for known in [self._prior, *self._hinted(self._prior), *self._boxed(self._prior)]:
                yield from filter(self._side.can_be, [known, *self._formats(known)])
        first = self._usually_placed(self._prior)
        if self._picture.orientation > 1 and self._score(first) > _NEARLY:
            turned = self._prior.reading._replace(upright=not self._prior.reading.upright)
            other = self._usually_placed(replace(self._prior, reading=turned))
            first = self._best_of(first, [other])
        first = self._best_of(first, self._chromas(first))
        if self._score(first) < _HOPELESS:
            yield first
        improved = self._improved(first)
        yield improved
        if self._score(improved) < _HOPELESS:
            yield self._moved(improved)
        if not thorough:
            return
        for start in self._rough_starts():
            start = self._best_of(start, self._colours(start))
            source = self._picture.size(start.reading)
            nearby = [
                replace(start, placement=one) for one in centred_near(source, start.placement)
            ]
            placings = [*self._usual(start), *nearby, start]
            likely = self._hinted(start)
            for resampler in _BY_CENTRE:
                own = (replace(one, resampler=resampler) for one in placings)
                likely += sorted(own, key=self._score)[:2]
            yield from self._closest(self._with_resamplers(*likely))
            likely += (replace(start, resampler=resampler) for resampler in _BY_CENTRE)
            yield from self._closest(self._with_resamplers(*map(self._moved, likely)))

    def _hinted(self, recipe: Recipe) -> list[Recipe]:
        hinted = (replace(recipe, placement=hint) for hint in self._hints)
        return list(filter(self._side.can_be, hinted))

    def _boxed(self, recipe: Recipe) -> list[Recipe]:
        """The usual placements that leave just the margin that the planes have."""
        content = content_of(recipe.arrangement.undo(self._side.planes))
        return [
            one
            for one in self._usual(recipe)
            if one.placement.is_padded and tuple(span.inside for span in one.placement) == content
        ]

    def _closest(self, recipes: Iterable[Recipe]) -> Iterator[Recipe]:
        ranked = sorted(recipes, key=self._score)
        best = self._improved(ranked[0])
        if self._score(best) < 5 * _HOPELESS:
            yield best
            yield self._moved(best)
            # A sample may rank wrongly where ties or clipping decide.
            close = 4 * self._score(ranked[0])
            yield from (one for one in ranked[1:3] if self._score(one) < close)

    def _best_of(self, recipe: Recipe, others: Iterable[Recipe]) -> Recipe:
        best = min(others, key=self._score, default=recipe)
        return best if self._score(best) < CLEARLY_BETTER * self._score(recipe) - 1e-9 else recipe

    def _improved(self, recipe: Recipe) -> Recipe:
        """One step of the recipe at a time, until none helps."""
        steps = self._colours, self._formats, self._chromas, self._with_resamplers, self._placings
        for _ in range(3):
            before = recipe
            for others in steps:
                recipe = self._best_of(recipe, others(recipe))
            if recipe == before:
                break
        return recipe

    def _moved(self, recipe: Recipe) -> Recipe:
        """A pixel at a time, while that helps."""
        for _ in range(_MOST_MOVES):
            moved = (replace(recipe, placement=one) for one in neighbours(recipe.placement, 1))
            best = min([recipe, *filter(self._side.can_be, moved)], key=self._score)
            if best == recipe:
                break
            recipe = best
        return recipe

    def _colours(self, recipe: Recipe) -> Iterator[Recipe]:
        if self._picture.is_grey:
            return
        if recipe.channels == 3:
            yield from (replace(recipe, grey=None, bgr=bgr) for bgr in (False, True))
        yield from (replace(recipe, grey=grey, bgr=False) for grey in GREYS)
        yield from (replace(recipe, grey=grey, bgr=True) for grey in ("BT.601", "BT.709"))

    def _formats(self, recipe: Recipe) -> Iterator[Recipe]:
        for format in self._picture.formats(recipe.reading.format, in_colour=not recipe.grey):
            yield replace(recipe, reading=recipe.reading._replace(format=format))

    def _chromas(self, recipe: Recipe) -> Iterator[Recipe]:
        if self._picture.subsampling != (1, 1):
            repeats = not recipe.reading.decoder.repeats_chroma
            yield recipe.decoded_by(jpeg.Decoder("rounds", repeats_chroma=repeats))

    def _with_resamplers(self, *recipes: Recipe) -> Iterator[Recipe]:
        for recipe in dict.fromkeys(recipes):
            for resampler in dict.fromkeys([self._prior.resampler, *RESAMPLERS]):
                yield replace(recipe, resampler=resampler)

    def _usual(self, recipe: Recipe) -> Iterator[Recipe]:
        source, output = self._picture.size(recipe.reading), self._side.output(recipe.arrangement)
        for placement in usual_placements(source, output, self._hints):
            yield replace(recipe, placement=placement)

    def _usually_placed(self, recipe: Recipe) -> Recipe:
        """The first that nearly fits, or else the best."""
        usual = list(self._usual(recipe))
        nearly = (one for one in usual[:_LIKELIEST] if self._score(one) < _NEARLY)
        return next(nearly, None) or self._best_of(usual[0], usual)

    def _placings(self, recipe: Recipe) -> Iterator[Recipe]:
        """Once the recipe is on the right track, only the usual ones close to its own."""
        is_lost = self._score(recipe) > _HOPELESS
        for one in self._usual(recipe):
            if is_lost or one.placement.distance(recipe.placement) <= _CLOSE:
                yield one

    def _rough_starts(self) -> Iterator[Recipe]:
        """The readings, arrangements and placements whose thumbnails fit best."""
        prior = self._prior.reading
        turns = [prior.upright, not prior.upright][: 1 + (self._picture.orientation > 1)]
        formats = [
            prior.format,
            *self._picture.formats(prior.format, in_colour=not self._prior.grey),
        ]
        every = [self._prior.arrangement._replace(flips_source=False)]
        every = list(dict.fromkeys(every + arrangements(self._side.planes.shape)))
        found: list[tuple[float, Recipe]] = []
        for upright, format in product(turns, formats):
            reading = prior._replace(upright=upright, format=format)
            for output in dict.fromkeys(map(self._side.output, every)):
                own = [one for one in every if self._side.output(one) == output]
                found += self._rough_fits(reading, own, output)
        # A mirror may look like an ignored orientation. The fewest changes come first.
        found.sort(key=lambda scored: (scored[0] + 1e-3) * 1.2 ** self._changes(scored[1]))
        for score, recipe in found[:_STARTS]:
            if score > 4 * found[0][0] + _HOPELESS / 4:
                continue
            recipe = replace(recipe, placement=self._roughly_moved(recipe))
            if recipe.arrangement.flip != "none":
                yield recipe.with_flip_moved(self._picture)
            yield recipe

    def _changes(self, recipe: Recipe) -> int:
        pairs = zip(recipe.arrangement[:3], self._prior.arrangement[:3], strict=True)
        rearranged = sum(own != prior for own, prior in pairs)
        return 2 * rearranged + (recipe.reading.upright != self._prior.reading.upright)

    def _rough_fits(
        self, reading: Reading, ways: list[Arrangement], output: Size
    ) -> Iterator[tuple[float, Recipe]]:
        """The best placement for each of those arrangements."""
        source = self._picture.size(reading)
        undone = [way.undo(self._side.planes) for way in ways]
        placements = usual_placements(source, output, self._hints)
        placements += zoomed_placements(source, output)
        for rows, columns in dict.fromkeys(map(content_of, undone)):
            size, offset = (len(rows), len(columns)), (rows.start, columns.start)
            placements.append(placed(source, output, size, offset))
        thumbnails = Thumbnails(self._picture.planes(reading), undone, self._prior)
        scores = np.array([thumbnails.scores(placement) for placement in placements])
        for way, own in zip(ways, scores.T, strict=True):
            placement = placements[int(own.argmin())]
            recipe = replace(self._prior, reading=reading, arrangement=way, placement=placement)
            yield float(own.min()), recipe

    def _roughly_moved(self, recipe: Recipe) -> Placement:
        source, output = self._picture.size(recipe.reading), recipe.placement.output
        undone = recipe.arrangement.undo(self._side.planes)
        thumbnails = Thumbnails(self._picture.planes(recipe.reading), [undone], recipe)
        placement, step = recipe.placement, max(max(output) // 16, 1)
        for _ in range(3 * _MOST_MOVES):
            moved = (one for one in neighbours(placement, step) if one.fits(source, output))
            best = min([placement, *moved], key=lambda one: thumbnails.scores(one)[0])
            if best == placement:
                step //= 2
            if not step:
                break
            placement = best
        return placement
