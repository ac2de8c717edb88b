"""Finds out what the reference does, by calling it on images of our own."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.numerics.precision import FLOAT16, FLOAT32, Precision
from interop.pipeline.images.levels import Levels
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.placements import Size, placed
from interop.pipeline.images.probes import chart
from interop.pipeline.images.recipe import Recipe
from interop.pipeline.images.search import Search
from interop.pipeline.images.sides import Side
from interop.pipeline.images.standards import Standard, standard_of
from interop.pipeline.images.tensors import is_bare, without_padding
from interop.pipeline.preprocess import Preprocess

_CHART_SIZE = (283, 347)
"""Primes, so that no resize meets ties."""
_SMALLEST_CHART = 4
_MIDDLE_GREY = 100


class Reference:
    """Of one input."""

    def __init__(
        self, preprocess: Preprocess, name: str, folder: Path, example: Picture, planes: Array
    ) -> None:
        """It gave `planes` for `example`, and may take no other size or mode."""
        self._preprocess, self._name, self._path = preprocess, name, folder / "chart.png"
        self.precision: Precision = FLOAT32
        self.levels: Levels | None = None
        """None unless one scale and shift hold for all images."""
        self.recipe: Recipe | None = None
        """The last one that was confirmed."""
        self.resizes, self._colours = True, 3
        for size in (_CHART_SIZE, example.stored_size):
            for colours in (3, 1):
                black = self.call(np.zeros((colours, *size), np.uint8))
                if black is not None and len(black) == len(planes):
                    self._calibrate(black, colours, size)
                    return

    def call(self, source: Array, orientation: int = 1) -> Array | None:
        """Its planes for a source of these planes, or None if it fails."""
        image = Image.fromarray(source[0] if len(source) == 1 else np.moveaxis(source[:3], 0, 2))
        exif = Image.Exif()
        if orientation > 1:
            exif[ExifTags.Base.Orientation] = orientation
        image.save(self._path, compress_level=0, exif=exif)
        try:
            inputs = self._preprocess.alone(self._path)
        except InputError:
            return None
        return without_padding(inputs, self._name) if self._name in inputs else None

    def levels_for(self, planes: Array) -> Levels | None:
        """Its own, if those are for so many channels."""
        return self.levels if self.levels and len(self.levels.scale) == len(planes) else None

    def fit(self, picture: Picture, planes: Array) -> Recipe | None:
        """Its recipe for this source, if one is confirmed."""
        if self.recipe is None or len(planes) != self.recipe.channels:
            return None
        recipe = None if is_bare(planes) else self._search(picture, planes, self.recipe)
        if recipe is None:  # A chart in its place shows the geometry.
            prior = self.recipe_for(picture.stored_size, picture.orientation)
            recipe = prior and self._search(picture, planes, prior)
        self.recipe = recipe or self.recipe
        return recipe

    def recipe_for(self, size: Size, orientation: int = 1) -> Recipe | None:
        """For a chart of that size."""
        planes = self.call(self._chart(size), orientation)
        if planes is None or self.recipe is None or len(planes) != self.recipe.channels:
            return None
        return self._search(Picture(self._path), planes, self.recipe)

    def _calibrate(self, black: Array, colours: int, size: Size) -> None:
        self._colours = colours
        self.levels = self._fixed_levels(black, size)
        standard = None if self.levels else self._standard(size)
        if len(black) in (1, 3) and (self.levels or standard):
            output = black.shape[1], black.shape[2]
            self.recipe = Recipe(
                placement=placed(size, output, output, (0, 0)),
                levels=self.levels or Levels.unscaled(len(black)),
                standard=standard,
            )
            self.recipe = self.recipe_for(size)
            self.resizes = self.recipe is None or self.recipe.placement.resizes

    def _fixed_levels(self, black: Array, size: Size) -> Levels | None:
        """It also sets the precision in which they hold."""
        shape = (self._colours, *size)
        flats = [self.call(np.full(shape, one, np.uint8)) for one in (_MIDDLE_GREY, 255)]
        if flats[0] is None or flats[1] is None:
            return None
        shift, grey, white = (_middle(planes) for planes in (black, flats[0], flats[1]))
        levels = Levels.of((white - shift) / 255, shift)
        errors = levels.to_levels(grey.reshape(-1, 1, 1)) - _MIDDLE_GREY
        # Its float16 reaches us as float32.
        was_half = (grey != np.rint(grey)).any() and (grey == grey.astype(np.float16)).all()
        for precision in (FLOAT32, FLOAT16) if was_half else (FLOAT32,):
            if np.abs(errors).max() <= levels.float_error(precision):
                self.precision = precision
                return levels
        return None

    def _standard(self, size: Size) -> Standard | None:
        """From a dim chart, which has the full range only if the reference spreads it."""
        planes = self.call(self._chart(size) // 2 + 32)
        return None if planes is None else standard_of(planes)

    def _chart(self, size: Size) -> Array:
        height, width = np.clip(size, _SMALLEST_CHART, max(_CHART_SIZE)).tolist()
        image = Image.fromarray(chart(width=width, height=height))
        image = image.resize(size[::-1], Image.Resampling.NEAREST)
        return np.moveaxis(np.asarray(image), 2, 0)[: self._colours]

    def _search(self, picture: Picture, planes: Array, prior: Recipe) -> Recipe | None:
        if not np.isfinite(planes).all():
            return None
        fit = Search(Side(picture, planes, self.precision), [prior], may_fit_levels=False).fit()
        if prior.standard and fit.recipe.placement.is_padded:
            return None  # Fitted levels do not give a fill exactly.
        return fit.recipe if fit.is_confirmed and fit.recipe.standard == prior.standard else None


def _middle(planes: Array) -> Array:
    return planes[:, planes.shape[1] // 2, planes.shape[2] // 2].astype(float)
