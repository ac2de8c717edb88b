"""One side's values for one source, and the replays that confirm a recipe for them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import Precision
from interop.pipeline.images import jpeg
from interop.pipeline.images.bounds import ROUNDING_VARIANCE
from interop.pipeline.images.levels import Levels
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.placements import Size
from interop.pipeline.images.recipe import Recipe
from interop.pipeline.images.replay import Replay
from interop.pipeline.images.tensors import Arrangement


class Fit(NamedTuple):
    recipe: Recipe
    share: float = np.inf
    """The largest error of its replay, as a share of the bound."""

    @property
    def is_confirmed(self) -> bool:
        return self.share <= 1


class Side:
    def __init__(self, picture: Picture, planes: Array, precision: Precision) -> None:
        self.picture, self.planes, self.precision = picture, planes, precision
        self._replayed: tuple[object, Replay] | None = None

    def output(self, arrangement: Arrangement) -> Size:
        """Of the image that was arranged so."""
        _, height, width = self.planes.shape
        return (width, height) if arrangement.transposed == "shape" else (height, width)

    def can_be(self, recipe: Recipe) -> bool:
        """Whether the recipe takes a source of this size, and gives planes of this shape."""
        source, output = self.picture.size(recipe.reading), self.output(recipe.arrangement)
        return recipe.channels == len(self.planes) and recipe.placement.fits(source, output)

    def check(self, recipe: Recipe) -> Fit:
        """The recipe as it is, but for its fill, which is read from the planes."""
        fill = self._fill(recipe) if self.can_be(recipe) else None
        if fill is None:
            return Fit(recipe)
        share = self.replay(recipe).share(recipe, self.planes, self.precision)
        return Fit(replace(recipe, fill=fill), share)

    def complete(self, recipe: Recipe, known: Sequence[Levels], *, may_fit: bool) -> Fit:
        """With the levels, truncations and decoder's transform that confirm it, if any do.

        The levels are among those `known`, or with `may_fit` any others.
        """
        if not self.can_be(recipe) or self._fill(recipe) is None:
            return Fit(recipe)
        replay = self.replay(recipe)
        if (fit := self._standardized(recipe)).is_confirmed:
            return fit
        recipe = replace(recipe, standard=None)
        best = self._best(recipe, known)
        if may_fit and not best.is_confirmed:
            best = self._best(recipe, replay.levels_of(recipe, self.planes, self.precision))
            darkens = (
                best.recipe.truncations or best.recipe.reading.decoder.transform == "truncates"
            )
            unfitted = (replace(recipe, levels=levels) for levels in known)
            if darkens and any(replay.is_unshifted(one, self.planes) for one in unfitted):
                return Fit(best.recipe)  # The two only cancel, and lend their room to a blur.
        return best

    def _standardized(self, recipe: Recipe) -> Fit:
        """With the levels of its standard, which takes out a part of what a decoder darkens."""
        if not recipe.standard or not recipe.standard.holds_for(self.planes):
            return Fit(recipe)
        for decoder in self._decoders(recipe):
            decoded = replace(recipe.decoded_by(decoder), truncations=0)
            for levels in self.replay(recipe).levels_of(decoded, self.planes, self.precision):
                fit = self.check(replace(decoded, levels=levels))
                if fit.is_confirmed and min(levels.scale) > 0:
                    return fit
        return Fit(recipe)

    def replay(self, recipe: Recipe) -> Replay:
        """The last one is kept."""
        reading, arrangement = recipe.reading, recipe.arrangement
        key = (
            (reading.format, reading.upright, reading.decoder.repeats_chroma),
            arrangement.flips_source and arrangement.flip,
            (recipe.placement, recipe.resampler, recipe.bgr, recipe.grey),
        )
        if self._replayed is None or self._replayed[0] != key:
            self._replayed = key, Replay(recipe, self.picture)
        return self._replayed[1]

    def _best(self, recipe: Recipe, levels: Sequence[Levels]) -> Fit:
        """The first that is confirmed."""
        for one in levels:
            for ending in self._endings(replace(recipe, levels=one)):
                if (fit := self.check(ending)).is_confirmed:
                    return fit
        return Fit(replace(recipe, levels=levels[0]) if levels else recipe)

    def _endings(self, recipe: Recipe) -> Iterator[Recipe]:
        """Truncation and another decoder excuse a shift, but only with their own scatter."""
        decoders = self._decoders(recipe)
        scatter = self.replay(recipe).scatter(recipe, self.planes)
        if scatter < 1e-6:
            decoders = decoders[:1]
        truncations = [recipe.truncations, 0, 1, 2] if scatter > ROUNDING_VARIANCE / 4 else [0]
        for count, decoder in product(dict.fromkeys(truncations), decoders):
            yield replace(recipe.decoded_by(decoder), truncations=count)

    def _decoders(self, recipe: Recipe) -> list[jpeg.Decoder]:
        if not self.picture.is_jpeg:
            return [jpeg.PILLOW]
        repeats = recipe.reading.decoder.repeats_chroma
        return [one for one in jpeg.DECODERS if one.repeats_chroma == repeats]

    def _fill(self, recipe: Recipe) -> tuple[float, ...] | None:
        """None if the padding is not of one colour."""
        if not recipe.placement.is_padded:
            return ()
        is_padding = np.ones(recipe.placement.output, bool)
        is_padding[recipe.placement.inside[1:]] = False
        padding = recipe.arrangement.undo(self.planes)[:, is_padding]
        if (padding != padding[:, :1]).any():
            return None
        return tuple(recipe.levels.to_levels(padding[:, :1, np.newaxis]).ravel().tolist())
