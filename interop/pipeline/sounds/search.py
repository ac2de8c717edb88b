"""Finds a recipe that some examples follow, by searching outward from a given one.

Gain, logarithm, floor and scale all keep the order of a result's values. So the fields that shape
a result are found first, by how well they give that order, and the others after. Only a replay
within rounding confirms the whole.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.sounds import moves
from interop.pipeline.sounds.comparison import Example
from interop.pipeline.sounds.levels import proposals
from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.samples import is_resampled, samples_of
from interop.pipeline.sounds.spectrum import energies_of, shape_of

_MOST_STEPS, _MOST_PROPOSALS = 14, 200
_IN_ORDER = 1e-5
"""A disorder that rounding may cause."""
_OUT_OF_ORDER = 0.15
"""One that neither half precision nor another resampler causes. Chance gives 0.7."""
_BETTER, _FAR_BETTER = 0.98, 0.5
_DEPTH = 3e-5
"""Amplitudes further below the largest are mostly rounding."""
_MOST_SAMPLES = 2_000
_LEAST_BINS = 65
"""An odd number of bands from this one up is taken for a plain spectrogram."""


class Disorder:
    """How far the order of a recipe's values is from an example's: 0 if they rise together."""

    def __init__(self, example: Example) -> None:
        self.example = example
        values = example.values
        if values.ndim == 1:
            points = np.flatnonzero(np.isfinite(values) & (values != values[-1]))
            points = points[:: len(points) // _MOST_SAMPLES + 1]
        else:
            least, values = values.min(), values[example.excerpt].ravel()
            points = np.flatnonzero(np.isfinite(values) & (values > least))
        self.points = points[np.argsort(values[points])]
        self._known: dict[Recipe, float] = {}

    def __call__(self, recipe: Recipe) -> float:
        if recipe not in self._known:
            self._known[recipe] = self._measured(recipe)
        return self._known[recipe]

    def _measured(self, recipe: Recipe) -> float:
        if len(self.points) < 2:
            return 0.0
        levels = self.levels(recipe)
        falls = np.maximum(levels[:-1] - levels[1:], 0).sum()
        spread = np.abs(levels - levels.mean()).sum()
        return float(falls / spread) if spread > 0 else 1.0

    def levels(self, recipe: Recipe) -> Array:
        sound = self.example.sound
        if recipe.is_waveform:
            return np.append(samples_of(recipe, sound), 0).take(self.points, mode="clip")
        energies = energies_of(recipe, sound, self.example.excerpt).ravel()[self.points]
        return np.log(energies + _DEPTH**recipe.power * energies.max())


def with_bands_of(recipe: Recipe, values: Array) -> Recipe:
    if recipe.is_waveform or values.shape[1] == recipe.width:
        return recipe
    bands = values.shape[1]
    if bands % 2 == 0 or bands < _LEAST_BINS:
        return replace(recipe, bands=bands)
    fft = 2 * (bands - 1)
    return replace(recipe, bands=None, fft=fft, frame=min(recipe.frame, fft))


class Search:
    """The first example is the most telling, and the last is the one that `start` does not give."""

    def __init__(
        self, examples: Sequence[Example], base: Recipe, *, knows_frames: bool = False
    ) -> None:
        """Of the recipes that fit, it prefers those most like `base`.

        With `knows_frames`, it tries other sizes only when nothing else helps.
        """
        self._knows_frames = knows_frames
        self._examples, self._base = examples, base
        self._measures = [Disorder(one) for one in dict.fromkeys((examples[0], examples[-1]))]

    def disorder(self, recipe: Recipe, limit: float = np.inf) -> float:
        """Past `limit`, it may give less than the whole."""
        if any(shape_of(recipe, one.sound) != one.values.shape for one in self._examples):
            return np.inf
        total = 0.0
        for measure in self._measures:
            total += measure(recipe)
            if total > limit:
                break
        return total

    def outward_from(self, start: Recipe) -> Recipe | None:
        for shaped in self._descents(with_bands_of(start, self._examples[0].values)):
            found = self._levelled(shaped)
            if found is None and self._resamples(shaped):
                found = self._levelled(replace(shaped, resampler="other"))
            if found:
                return self._simplest(found)
        return None

    def _resamples(self, recipe: Recipe) -> bool:
        return any(is_resampled(recipe, example.sound) for example in self._examples)

    def _descents(self, recipe: Recipe) -> Iterator[Recipe]:
        """The recipes at which the descent rests. Wider moves take it on from each."""
        tried, has_tried_filters = None, False
        for _ in range(_MOST_STEPS):
            disorder = self.disorder(recipe)
            if disorder < _IN_ORDER:
                tried = recipe
                yield recipe
            near = list(moves.near_moves(recipe, self._examples))
            if self._knows_frames and disorder > _OUT_OF_ORDER and not has_tried_filters:
                # While the filters are still unknown, a pre-emphasis would stand in for them.
                near = [other for other in near if other.emphasis == recipe.emphasis]
            best = self._best(recipe, near)
            if best is recipe and tried is not recipe and disorder < _OUT_OF_ORDER:
                yield recipe
            is_far_better = self.disorder(best) < _FAR_BETTER * disorder < np.inf
            if not is_far_better and not (self._knows_frames and best is not recipe):
                best = self._best(best, moves.far_moves(recipe, self._examples))
            if best is recipe:
                best = self._best(recipe, moves.mel_moves(recipe, self._examples))
                if best is recipe and (has_tried_filters or not self._knows_frames):
                    return
                has_tried_filters = True
            recipe = best

    def _best(self, recipe: Recipe, others: Iterable[Recipe]) -> Recipe:
        limit = _BETTER * self.disorder(recipe)
        for other in others:
            if limit < _IN_ORDER / 100:
                break
            if (disorder := self.disorder(other, limit)) < limit:
                recipe, limit = other, _BETTER * disorder
        return recipe

    def _levelled(self, shaped: Recipe) -> Recipe | None:
        if self._is_followed(shaped):
            return shaped
        proposed = proposals(shaped, self._examples[0], self._base)
        return next(filter(self._is_followed, proposed[:_MOST_PROPOSALS]), None)

    def _is_followed(self, recipe: Recipe) -> bool:
        examples = self._examples[::-1]
        return all(example.may_follow(recipe) for example in examples) and all(
            example.arithmetic_of(recipe) for example in examples
        )

    def _simplest(self, recipe: Recipe) -> Recipe:
        """Without the changes that the examples do not call for."""
        for name in reversed(recipe.changes_from(self._base)):
            simpler = recipe.taking([name], self._base)
            if simpler.frame <= simpler.fft and self._is_followed(simpler):
                recipe = simpler
        return recipe
