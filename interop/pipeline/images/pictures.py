"""A source's pixels, in each of the ways that programs read them."""

import struct
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.pipeline.images import jpeg
from interop.pipeline.images.placements import Size
from interop.system.images import open_image

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation."""
_ROW_ALIGNMENT = 4
"""In bytes, of a Windows bitmap."""
_READINGS_HELD = 2


class PixelFormat(NamedTuple):
    """Each field matters only to the sources that have such pixels."""

    alpha: Literal["dropped", "black", "white", "weighted"] = "dropped"
    """Or laid on that colour; or resized with each pixel weighted by it, and then dropped."""
    deep: Literal["scaled", "clipped", "low byte"] = "scaled"
    """How 16 bits become 8."""
    palette: Literal["colours", "indices"] = "colours"
    grey: Literal["repeated", "first channel"] = "repeated"
    stride: Literal["right", "ignored"] = "right"


class Reading(NamedTuple):
    format: PixelFormat = PixelFormat()
    upright: bool = False
    """Whether the EXIF orientation is applied."""
    decoder: jpeg.Decoder = jpeg.PILLOW


class Picture:
    """Only its header is read, until the pixels are asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_image(path) as image:
            self.mode, self.stored_size = image.mode, (image.height, image.width)
            self.has_alpha = image.has_transparency_data
            self.is_jpeg = image.format in ("JPEG", "MPO")
            self.subsampling = jpeg.subsampling(image)
            self.is_deep = image.mode.startswith("I") or ";16" in str(getattr(image, "tile", ""))
            self.orientation = _orientation(image)
        self.is_grey = Image.getmodebase(self.mode) == "L"
        self._planes: dict[Reading, Array] = {}

    @property
    def is_plain(self) -> bool:
        """Whether every library reads it alike."""
        return self.mode == "RGB" and self.orientation == 1 and not self.has_alpha

    @cached_property
    def _fast_transform_errors(self) -> jpeg.Errors:
        return jpeg.fast_transform_errors(self.path)

    def errors_of(self, decoder: jpeg.Decoder) -> jpeg.Errors:
        """How far that decoder's pixels may lie from our model of them."""
        if not self.is_jpeg or decoder == jpeg.PILLOW:
            return jpeg.NO_ERRORS
        if decoder.transform != "truncates":
            return jpeg.Errors(jpeg.LARGEST_ERROR, jpeg.VARIANCE)
        table = self._fast_transform_errors  # It truncates after each of two passes.
        return jpeg.Errors(
            largest=2 * jpeg.LARGEST_ERROR + table.largest,
            variance=2 * jpeg.VARIANCE,
            block_variance=jpeg.TRUNCATION_VARIANCE + table.block_variance,
        )

    def filtering_of(self, decoder: jpeg.Decoder) -> float:
        """The variance of its errors that scale a frequency, as a fast transform's table does."""
        is_fast = decoder.transform == "truncates"
        return self._fast_transform_errors.block_variance if is_fast else 0.0

    def size(self, reading: Reading) -> Size:
        height, width = self.stored_size
        return (width, height) if reading.upright and self.orientation > 4 else (height, width)

    def formats(self, like: PixelFormat, *, in_colour: bool) -> Iterator[PixelFormat]:
        """Those that differ from `like` in one field that matters here.

        Unless the result is `in_colour`, grey in one channel is only another scale.
        """
        choices = {
            "alpha": ("dropped", "black", "white", "weighted") if self.has_alpha else (),
            "deep": ("scaled", "clipped", "low byte") if self.mode.startswith("I") else (),
            "palette": ("colours", "indices") if self.mode == "P" else (),
            "grey": ("repeated", "first channel") if self.is_grey and in_colour else (),
            "stride": ("right", "ignored") if 3 * self.stored_size[1] % _ROW_ALIGNMENT else (),
        }
        for field, values in choices.items():
            for value in values:
                if value != getattr(like, field):
                    yield like._replace(**{field: value})  # type: ignore[arg-type]

    def planes(self, reading: Reading) -> Array:
        """Red, green and blue bytes, each (height, width). Alpha follows if it weights them."""
        key = Reading(
            reading.format,
            upright=reading.upright and self.orientation > 1,
            decoder=jpeg.Decoder(repeats_chroma=reading.decoder.repeats_chroma),
        )
        if key not in self._planes:
            if len(self._planes) == _READINGS_HELD:
                del self._planes[next(iter(self._planes))]
            try:
                self._planes[key] = self._read(key)
            except (OSError, SyntaxError) as error:
                raise InputError(f"{self.path.name} cannot be decoded: {error}") from None
        return self._planes[key]

    def _read(self, reading: Reading) -> Array:
        with open_image(self.path) as stored:
            if reading.decoder.repeats_chroma and self.subsampling != (1, 1):
                image = jpeg.with_repeated_chroma(self.path)
            else:
                image = self._in_colour(stored, reading.format)
        if reading.format.stride == "ignored" and image.mode == "RGB":
            stride = -(-3 * image.width // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
            image = Image.frombytes("RGB", image.size, image.tobytes("raw", "RGB", stride))
        if reading.upright:
            image = image.transpose(_UPRIGHT[self.orientation])
        planes = np.stack([np.asarray(band) for band in image.split()])
        if self.is_grey and reading.format.grey == "first channel":
            planes[1:3] = 0
        return planes

    def _in_colour(self, image: Image.Image, format: PixelFormat) -> Image.Image:
        if image.mode.startswith("I"):
            values = np.asarray(image)
            ways = {"scaled": values >> 8, "clipped": values.clip(0, 255), "low byte": values}
            image = Image.fromarray(ways[format.deep].astype(np.uint8))
        elif image.mode == "P" and format.palette == "indices":
            image = Image.fromarray(np.asarray(image))
        if not self.has_alpha:
            return image.convert("RGB")
        image = image.convert("RGBA")
        if format.alpha in ("black", "white"):
            image = Image.alpha_composite(Image.new("RGBA", image.size, format.alpha), image)
        return image if format.alpha == "weighted" else image.convert("RGB")


def _orientation(image: Image.Image) -> int:
    """Decoders ignore EXIF that is damaged. A TIFF is turned as it is loaded."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # A PNG's own method would decode it.
            tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):
        return 1
    return int(tag) if tag in _UPRIGHT and image.format != "TIFF" else 1
