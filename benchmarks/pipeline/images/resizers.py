"""Resizes an array of shape (height, width, channels), in several libraries."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from interop.base.arrays import Array


class Filter(NamedTuple):
    kernel: str
    """ "cubic" has a = −0.5, and "sharp cubic" −0.75."""
    antialias: bool
    centre: str = "half"


PILLOW = {
    Filter("linear", True): Image.Resampling.BILINEAR,
    Filter("cubic", True): Image.Resampling.BICUBIC,
    Filter("lanczos3", True): Image.Resampling.LANCZOS,
    Filter("nearest", False): Image.Resampling.NEAREST,
}
OPENCV = {
    Filter("linear", False): cv2.INTER_LINEAR,
    Filter("sharp cubic", False): cv2.INTER_CUBIC,
    Filter("lanczos4", False): cv2.INTER_LANCZOS4,
    Filter("nearest", False, "corner"): cv2.INTER_NEAREST,
    Filter("area", True): cv2.INTER_AREA,
}
BY_HAND = ("by hand", "by hand in floats", "by hand in two passes")


def libraries(filter: Filter) -> list[str]:
    """Those that have it, and are quick to import."""
    own = ["pillow"] if filter in PILLOW else ["opencv", "opencv in floats"] * (filter in OPENCV)
    return own if filter.kernel == "area" else [*own, *BY_HAND]


def resize(pixels: Array, width: int, height: int, filter: Filter, library: str) -> Array:
    if library == "pillow":
        bands = (Image.fromarray(band) for band in np.moveaxis(pixels, 2, 0))
        return np.dstack([np.asarray(one.resize((width, height), PILLOW[filter])) for one in bands])
    if library.startswith("opencv"):
        pixels = pixels.astype(np.float32 if library.endswith("floats") else np.uint8)
        return np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=OPENCV[filter]))
    if library.startswith("torch"):
        return _in_torch(pixels, width, height, filter, in_bytes=library.endswith("bytes"))
    if library == "tensorflow":
        import tensorflow as tf

        method = {"linear": "bilinear", "cubic": "bicubic"}.get(filter.kernel, filter.kernel)
        return tf.image.resize(pixels, (height, width), method, antialias=filter.antialias).numpy()
    values = pixels.astype(np.float32)
    for length in (height, width):
        values = np.tensordot(_matrix(len(values), length, filter), values, 1).swapaxes(0, 1)
        if library == "by hand in two passes":
            values = np.rint(values).clip(0, 255)
    return values if library == "by hand in floats" else np.rint(values).clip(0, 255)


def _in_torch(pixels: Array, width: int, height: int, filter: Filter, *, in_bytes: bool) -> Array:
    import torch

    batch = torch.tensor(pixels, dtype=torch.uint8 if in_bytes else torch.float32)
    resized = torch.nn.functional.interpolate(
        batch.permute(2, 0, 1)[None],
        (height, width),
        mode="bilinear" if filter.kernel == "linear" else "bicubic",
        antialias=filter.antialias,
        align_corners=filter.centre == "aligned",
    )
    return resized[0].permute(1, 2, 0).numpy()


def _matrix(old: int, new: int, filter: Filter) -> Array:
    outputs, ratio = np.arange(new), old / new
    positions = {
        "half": (outputs + 0.5) * ratio - 0.5,
        "corner": outputs * ratio,
        "aligned": np.linspace(0, old - 1, new),
    }[filter.centre]
    if filter.kernel == "nearest":
        picked = np.floor(positions + (0 if filter.centre == "corner" else 0.5)).astype(int)
        return np.eye(old, dtype=np.float32)[picked.clip(0, old - 1)]
    distances = np.abs(np.arange(old) - positions[:, None])
    weights = _kernel(filter.kernel, distances / (max(ratio, 1) if filter.antialias else 1))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _kernel(name: str, t: Array) -> Array:
    if name == "linear":
        return (1 - t).clip(0)
    if name == "gaussian":
        return np.exp(-t * t)
    if name.startswith("lanczos"):
        lobes = int(name[-1])
        return np.where(t < lobes, np.sinc(t) * np.sinc(t / lobes), 0)
    a = {"cubic": -0.5, "sharp cubic": -0.75}[name]
    inner, outer = (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4)
    return np.select([t <= 1, t < 2], [inner, outer])
