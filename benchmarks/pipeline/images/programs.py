"""One program for both sides, with a setting for each thing that a port may do otherwise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.pipeline.images import decoders
from benchmarks.pipeline.images.resizers import Filter, resize
from benchmarks.pipeline.trials import Files, Record, one_by_one
from interop.base.arrays import Array

IMAGENET: dict[str, Any] = {"mean": (0.485, 0.456, 0.406), "deviation": (0.229, 0.224, 0.225)}
LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True, kw_only=True)
class Program:
    """In the order of its steps."""

    decoder: str = "pillow"
    alpha: str = "drop"
    deep: str = "high byte"
    palette: bool = True
    stride: bool = True
    exif: bool = True
    bottom_up: bool = False
    grey: tuple[float, float, float] | None = None
    geometry: str = "stretch"
    """Or "crop", "crop first", "letterbox", "short side" or "none"."""
    width: int = 48
    height: int = 48
    margin: int = 0
    """By how much the resized image exceeds the crop."""
    centred: bool = True
    nudge: tuple[int, int] = (0, 0)
    fill: int = 114
    filter: Filter = Filter("linear", antialias=True)  # noqa: RUF009
    library: str = "pillow"
    truncates: bool = False
    extra: Callable[[Array], Array] | None = None
    """A step on the resized levels."""
    bgr: bool = False
    divisor: float | None = 255
    """None keeps bytes."""
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)
    reverses_last: bool = False
    """Whether it swaps the channels after it has normalized them."""
    flip: int | None = None
    transposes: bool = False
    channels_first: bool = True
    wrong_order: bool = False
    dtype: str = "float32"

    def __call__(self, paths: Sequence[Path]) -> list[Array]:
        return [self.prepare(path) for path in paths]

    def prepare(self, path: Path) -> Array:
        values = self._normalized(self.levels(path))
        if self.reverses_last:
            values = values[..., ::-1]
        if self.flip is not None:
            values = np.flip(values, self.flip)
        if self.transposes:
            values = values.swapaxes(0, 1)
        planar = values.transpose(2, 0, 1)
        right, wrong = (planar, values) if self.channels_first else (values, planar)
        return np.ascontiguousarray(wrong.reshape(right.shape) if self.wrong_order else right)

    def levels(self, path: Path) -> Array:
        pixels = self._read(path)
        if self.bottom_up:
            pixels = pixels[::-1]
        if self.bgr:
            pixels = pixels[..., ::-1]
        if self.grey:
            pixels = np.rint(pixels @ np.array(self.grey)).astype(np.uint8)[..., None]
        levels = self._placed(np.ascontiguousarray(pixels)).astype(np.float32)
        return self.extra(levels) if self.extra else levels

    def _normalized(self, levels: Array) -> Array:
        if self.divisor is None:
            return np.rint(levels).clip(0, 255).astype(np.uint8)
        mean, deviation = np.array(self.mean, self.dtype), np.array(self.deviation, self.dtype)
        return (levels.astype(self.dtype) / self.divisor - mean) / deviation

    def _read(self, path: Path) -> Array:
        with Image.open(path) as stored:
            exif, image = stored.getexif(), stored.copy()
            if stored.format == "JPEG" and stored.mode == "RGB" and self.decoder != "pillow":
                decode = {"floats": decoders.in_floats, "tensorflow": decoders.in_tensorflow}
                image = Image.fromarray(decode[self.decoder](path))
        if image.mode == "I;16":
            values = np.asarray(image)
            ways = {"high byte": values // 256, "round": np.rint(values / 257)}
            image = Image.fromarray(ways.get(self.deep, values.clip(0, 255)).astype(np.uint8))
        if image.mode == "P" and not self.palette:
            image = Image.fromarray(np.asarray(image))
        pixels = np.asarray(image.convert("RGBA"), float)
        colours, opacity = pixels[..., :3], pixels[..., 3:] / 255
        if self.alpha != "drop":
            colours = colours * opacity + {"black": 0, "white": 255}[self.alpha] * (1 - opacity)
        if not self.stride:
            rows = np.pad(colours.reshape(len(colours), -1), ((0, 0), (0, -3 * image.width % 4)))
            colours = rows.ravel()[: colours.size].reshape(colours.shape)
        image = Image.fromarray(np.rint(colours).astype(np.uint8))
        image.info["exif"] = exif.tobytes()
        return np.asarray(ImageOps.exif_transpose(image) if self.exif else image)

    def _placed(self, pixels: Array) -> Array:
        height, width = pixels.shape[:2]
        if self.geometry == "none":
            return pixels
        ratios = self.width / width, self.height / height
        size = self.width + self.margin, self.height + self.margin
        if self.geometry == "crop first":
            kept = round(self.width / max(ratios)), round(self.height / max(ratios))
            left, top = (width - kept[0]) // 2, (height - kept[1]) // 2
            pixels = pixels[top : top + kept[1], left : left + kept[0]]
        elif self.geometry == "letterbox":
            size = max(round(width * min(ratios)), 1), max(round(height * min(ratios)), 1)
        elif self.geometry != "stretch":
            short = max(size)
            size = short * width // min(width, height), short * height // min(width, height)
        library = "by hand in floats" if self.truncates else self.library
        resized = resize(pixels, *size, self.filter, library)
        if self.truncates:
            resized = np.floor(resized).clip(0, 255)
        return resized if self.geometry == "short side" else self._pasted(resized)

    def _pasted(self, resized: Array) -> Array:
        """On a canvas of the output's size, which crops it or pads it."""
        canvas = np.full((self.height, self.width, resized.shape[2]), self.fill, np.float32)
        spare = np.subtract(canvas.shape[:2], resized.shape[:2])
        top, left = (np.trunc(spare / 2).astype(int) * self.centred) + self.nudge
        shown = resized[max(-top, 0) : self.height - top, max(-left, 0) : self.width - left]
        canvas[max(top, 0) :, max(left, 0) :][: shown.shape[0], : shown.shape[1]] = shown
        return canvas


def recording(prepare: Callable[[Path], Array], files: Files) -> Record:
    return one_by_one(lambda paths: prepare(*paths)[None], files)
