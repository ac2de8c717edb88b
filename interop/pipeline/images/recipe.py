"""All that one side does to an image, and its replay."""

from dataclasses import dataclass, field, replace

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.images.jpeg import Decoder
from interop.pipeline.images.kernels import Resampler, weights_of
from interop.pipeline.images.levels import Levels, per_channel
from interop.pipeline.images.pictures import Picture, Reading
from interop.pipeline.images.placements import Placement
from interop.pipeline.images.standards import Standard
from interop.pipeline.images.tensors import Arrangement

GREYS = {
    "BT.601": (0.299, 0.587, 0.114),
    "BT.709": (0.2126, 0.7152, 0.0722),
    "mean": (1 / 3, 1 / 3, 1 / 3),
    "red": (1.0, 0.0, 0.0),
    "green": (0.0, 1.0, 0.0),
    "blue": (0.0, 0.0, 1.0),
}
"""The weights of red, green and blue."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """In the order of its steps."""

    reading: Reading = field(default_factory=Reading)
    placement: Placement
    resampler: Resampler = field(default_factory=Resampler)
    truncations: int = 0
    """How many times it cuts a fraction of a level off, where it should round."""
    fill: tuple[float, ...] = ()
    """The padding of each channel, in levels."""
    bgr: bool = False
    grey: str | None = None
    """The key in `GREYS`, if it drops the colour."""
    levels: Levels
    standard: Standard | None = None
    """If it takes its levels from each image. Those above are then of one source."""
    arrangement: Arrangement = field(default_factory=Arrangement)

    @property
    def channels(self) -> int:
        return len(self.levels.scale)

    def source(self, picture: Picture) -> Array:
        planes = picture.planes(self.reading)
        return self.arrangement.flipped(planes) if self.arrangement.flips_source else planes

    def decoded_by(self, decoder: Decoder) -> "Recipe":
        return replace(self, reading=self.reading._replace(decoder=decoder))

    def with_flip_moved(self, picture: Picture) -> "Recipe":
        """From after the resize to before it, or back. A symmetric kernel gives the same image."""
        (height, width), (rows, columns) = picture.size(self.reading), self.placement
        if self.arrangement.flip in ("rows", "both"):
            rows = rows.mirrored(height)
        if self.arrangement.flip in ("columns", "both"):
            columns = columns.mirrored(width)
        arrangement = self.arrangement._replace(flips_source=not self.arrangement.flips_source)
        return replace(self, placement=Placement(rows, columns), arrangement=arrangement)

    def mixed(self, planes: Array) -> Array:
        """From red, green and blue to its own channels."""
        colours = planes[2::-1] if self.bgr else planes[:3]
        if self.grey is None:
            return colours
        grey = np.einsum("c,c...->...", np.array(GREYS[self.grey], np.float32), colours)
        return np.broadcast_to(grey, (self.channels, *grey.shape))


def weighted(planes: Array) -> Array:
    """With the colours multiplied by the alpha, if there is one."""
    if len(planes) < 4:
        return planes
    return np.concatenate([planes[:3] * (planes[3:] / np.float32(255)), planes[3:]])


def unweighted(planes: Array) -> Array:
    if len(planes) < 4:
        return planes
    return planes[:3] * 255 / np.where(planes[3:] > 1e-3, planes[3:], np.inf)


def render(recipe: Recipe, picture: Picture) -> Array:
    """The planes that a program with this recipe would record."""
    down, across = (weights_of(span, recipe.resampler, span.inside) for span in recipe.placement)
    resized = unweighted(across.across(down.down(weighted(recipe.source(picture)))))
    planes = np.zeros((recipe.channels, *recipe.placement.output))
    if len(recipe.fill) == recipe.channels:
        planes += per_channel(recipe.fill)
    planes[recipe.placement.inside] = recipe.mixed(resized.clip(0, 255)) - recipe.truncations / 2
    return recipe.arrangement.apply(recipe.levels.to_values(planes))
