"""The ways of resizing along one axis, as weights."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.images.placements import Span

Centre = Literal["half", "corner", "aligned"]
"""Output pixel i lies at (i + ½)·s − ½ in the source, at i·s, or so that the end pixels meet."""

_TIE = 2e-7
"""How far float32 may move a coordinate, as a share of the source's length."""


class Kernel(NamedTuple):
    radius: float
    weight: Callable[[Array], Array]


def _cubic(x: Array, *, b: float, c: float) -> Array:
    """Mitchell and Netravali's family. Keys's a is −c, with b = 0."""
    x = np.abs(x)
    near = ((12 - 9 * b - 6 * c) * x - 18 + 12 * b + 6 * c) * x * x + 6 - 2 * b
    far = (((-b - 6 * c) * x + 6 * b + 30 * c) * x - 12 * b - 48 * c) * x + 8 * b + 24 * c
    return np.where(x < 1, near, np.where(x < 2, far, 0)) / 6


def _lanczos(lobes: int) -> Kernel:
    return Kernel(lobes, lambda x: np.sinc(x) * np.sinc(x / lobes) * (np.abs(x) < lobes))


def _hamming(x: Array) -> Array:
    return np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x)) * (np.abs(x) < 1)


def _box(x: Array) -> Array:
    return ((x > -0.5) & (x <= 0.5)).astype(float)


KERNELS = {
    "bilinear": Kernel(1, lambda x: np.maximum(1 - np.abs(x), 0)),
    "bicubic": Kernel(2, partial(_cubic, b=0, c=0.5)),
    "bicubic (a = −0.75)": Kernel(2, partial(_cubic, b=0, c=0.75)),
    "nearest": Kernel(0.5, _box),
    "box": Kernel(0.5, _box),
    "area": Kernel(1, _box),
    "adaptive average": Kernel(1, _box),
    "Hamming": Kernel(1, _hamming),
    "Hermite": Kernel(1, partial(_cubic, b=0, c=0)),
    "Mitchell": Kernel(2, partial(_cubic, b=1 / 3, c=1 / 3)),
    "B-spline": Kernel(2, partial(_cubic, b=1, c=0)),
    **{f"Lanczos {lobes}": _lanczos(lobes) for lobes in (2, 3, 4, 5)},
}


class Resampler(NamedTuple):
    kernel: str = "bilinear"
    antialias: bool = True
    """Whether the kernel widens as the image shrinks."""
    centre: Centre = "half"

    @property
    def has_ties(self) -> bool:
        return self.kernel in ("nearest", "box")


_INTERPOLATING = ("nearest", "bilinear", "bicubic", "bicubic (a = −0.75)")
_CENTRES: tuple[Centre, ...] = ("half", "corner", "aligned")
RESAMPLERS = (
    *(Resampler(kernel) for kernel in KERNELS if kernel != "nearest"),
    *(Resampler(kernel, False, centre) for centre in _CENTRES for kernel in _INTERPOLATING),
    *(Resampler(kernel, False) for kernel in ("Lanczos 3", "Lanczos 4", "Lanczos 5", "Mitchell")),
)
"""Those that libraries offer."""


class Weights(NamedTuple):
    """A banded matrix from source pixels to output pixels."""

    blocks: list[tuple[int, Array]]
    """For some output pixels at a time: the first source pixel they use, and their weights."""
    gain: float
    """The most by which errors in the source can add up: Σ|w|."""
    noise_gain: float
    """The same for the variance of independent errors: Σw²."""

    def down(self, planes: Array) -> Array:
        """Of planes of shape (channels, height, width)."""
        parts = [
            block @ planes[:, start : start + block.shape[1]].astype(np.float32, copy=False)
            for start, block in self.blocks
        ]
        return np.concatenate(parts, axis=1)

    def across(self, planes: Array) -> Array:
        parts = [
            planes[..., start : start + block.shape[1]].astype(np.float32, copy=False) @ block.T
            for start, block in self.blocks
        ]
        return np.concatenate(parts, axis=2)


@lru_cache(maxsize=256)
def weights_of(
    span: Span,
    resampler: Resampler,
    outputs: tuple[int, ...] | range,
    *,
    block_size: int = 32,
    other_edge: bool = False,
) -> Weights:
    """For those output pixels. Libraries differ at two kinds of edge, which `other_edge` turns:
    a kernel is cut at the border or repeats the last pixel, and a tie falls up or down.
    """
    indices, weights = _taps(span, resampler, np.array(outputs), other_edge)
    blocks = []
    for at in range(0, len(indices), block_size):
        own = indices[at : at + block_size]
        start, width = int(own.min()), int(np.ptp(own)) + 1
        cells = own - start + width * np.arange(len(own))[:, np.newaxis]
        block = np.bincount(cells.ravel(), weights[at : at + block_size].ravel(), len(own) * width)
        blocks.append((span.first + start, block.reshape(-1, width).astype(np.float32)))
    gain, noise_gain = np.abs(weights).sum(1).max(), np.square(weights).sum(1).mean()
    return Weights(blocks, float(gain), float(noise_gain))


def _taps(
    span: Span, resampler: Resampler, outputs: Array, other_edge: bool
) -> tuple[Array, Array]:
    kernel, step = KERNELS[resampler.kernel], span.kept / span.size
    centres = _centres(span, resampler, outputs)
    if resampler.has_ties and not (step * 1024).is_integer():  # Otherwise no rounding decides.
        centres += _TIE * span.kept * (-1 if other_edge else 1)
    width = max(step, 1) if resampler.antialias else 1
    reach = kernel.radius * width
    indices = np.floor(centres - reach).astype(int) + np.arange(ceil(2 * reach) + 2)
    distances = indices + 0.5 - centres
    if resampler.kernel in ("area", "adaptive average"):
        overlaps = np.minimum(distances + 0.5, step / 2) - np.maximum(distances - 0.5, -step / 2)
        # PyTorch's "area" counts in full each pixel that it touches.
        weights = np.maximum(overlaps, 0) if resampler.kernel == "area" else (overlaps > 1e-9) * 1.0
    else:
        weights = kernel.weight(distances / width)
    if not other_edge and resampler.kernel != "nearest":
        weights *= (indices >= 0) & (indices < span.kept)
    totals = weights.sum(1, keepdims=True)
    return indices.clip(0, span.kept - 1), weights / np.where(totals == 0, 1, totals)


def _centres(span: Span, resampler: Resampler, outputs: Array) -> Array:
    """As a column, measured from the source's edge."""
    resized = (outputs[:, np.newaxis] - span.offset).clip(0, max(span.size - 1, 0)).astype(float)
    if resampler.centre == "half":
        return (resized + 0.5) * span.kept / span.size
    if resampler.centre == "aligned":
        return resized * (span.kept - 1) / max(span.size - 1, 1) + 0.5
    return resized * span.kept / span.size + (0 if resampler.kernel == "nearest" else 0.5)
