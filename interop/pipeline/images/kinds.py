"""Which kinds of hard image a run met, and whether its sources could have shown a fault."""

from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.images import blame, jpeg
from interop.pipeline.images.direct import LARGEST_ERROR
from interop.pipeline.images.levels import thinned
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.reference import Reference
from interop.pipeline.images.sides import Side
from interop.pipeline.images.tensors import content_of

_COLOUR = "colour"
_DETAIL = "detail that tells one resize kernel from another"
_RIVALS = ("bilinear", "bicubic", "bicubic (a = −0.75)", "Lanczos 3")


def _kinds(picture: Picture) -> dict[str, bool]:
    height, width = picture.stored_size
    return {
        "a portrait shape": height > width,
        "a landscape shape": height < width,
        "an EXIF orientation": picture.orientation > 1,
        "alpha": picture.has_alpha,
        "one grey channel": picture.mode == "L",
        "a palette": picture.mode == "P",
        "16 bits": picture.is_deep,
        "JPEG compression": picture.is_jpeg,
    }


class Met:
    def __init__(self) -> None:
        self._kinds = {_COLOUR: False}
        self.has_contrast = False
        """Whether any source was more than blank."""
        self._sharpest: tuple[float, Picture, Array, Reference] | None = None

    def add(self, picture: Picture, expected: Array, reference: Reference) -> None:
        for kind, is_met in _kinds(picture).items():
            self._kinds[kind] = self._kinds.get(kind, False) or is_met
        rows, columns = content_of(expected)
        content = expected[:, rows.start : rows.stop, columns.start : columns.stop]
        content = content[:, :: len(rows) // 32 + 1].astype(float)
        if levels := reference.levels_for(content):
            content = levels.to_levels(content)
        else:
            content *= 255 / (np.abs(content).max() or 1)
        self.has_contrast |= bool(np.ptp(content, axis=(1, 2)).max() > 2 * LARGEST_ERROR)
        is_coloured = len(content) == 1 or np.ptp(content, axis=0).max() > 2 * LARGEST_ERROR
        self._kinds[_COLOUR] |= bool(is_coloured) and not picture.is_grey
        if content.shape[2] > 2:
            detail = float(np.square(thinned(np.diff(content, n=2))).mean())
            if min(picture.stored_size) in expected.shape or not picture.is_plain:
                detail *= 1e-3  # It may not have been resized, or not be explained.
            if self._sharpest is None or detail > self._sharpest[0]:
                self._sharpest = detail, Picture(picture.path), expected.copy(), reference

    def unmet(self) -> list[str]:
        kinds = {**self._kinds, _DETAIL: self._tells_kernels()}
        return [kind for kind, is_met in kinds.items() if not is_met]

    def _tells_kernels(self) -> bool:
        """Whether the usual other kernels would have failed on the sharpest source."""
        if self._sharpest is None:
            return False
        detail, picture, expected, reference = self._sharpest
        last = reference.recipe
        recipe = reference.fit(picture, expected)
        if last is None or recipe is None:
            return detail > (4 * LARGEST_ERROR) ** 2
        if not reference.resizes:
            return True
        if picture.is_jpeg and recipe.reading.decoder == jpeg.PILLOW:
            recipe = recipe.decoded_by(jpeg.DECODERS[1])
        side = Side(picture, expected, reference.precision)
        rivals = (recipe.resampler._replace(kernel=kernel) for kernel in _RIVALS)
        return not any(
            blame.as_good(side, replace(recipe, resampler=rival), recipe)
            for rival in rivals
            if rival != recipe.resampler
        )
