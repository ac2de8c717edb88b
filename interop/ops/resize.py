"""Resizing an image, one axis at a time."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Literal, get_args

import numpy as np

from interop.base.arrays import Array
from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.operation import Sample, Unary
from interop.numerics.noise import Noise

Method = Literal["nearest", "linear", "cubic"]
Grid = Literal["half-pixel", "corners", "asymmetric"]

_GRIDS = {
    "half-pixel": "half-pixel centres",
    "corners": "corners aligned",
    "asymmetric": "no half-pixel offset",
}


def taps(places: Array, sharpness: float | None, shrink: float = 1) -> tuple[Array, Array]:
    """The pixels round each place, along a new first axis, and their weights.

    They are linear, or Keys's cubic with a = `sharpness`. To `shrink` antialiases.
    """
    reach = int(np.ceil((1 if sharpness is None else 2) / shrink))
    pixels = np.add.outer(np.arange(1 - reach, 1 + reach), np.floor(places))
    d, a = np.abs(pixels - places) * shrink, sharpness
    if a is None:
        return pixels, np.maximum(1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    return pixels, np.where(d <= 1, near, np.where(d < 2, far, 0))


def interpolated(
    x: Array,
    axis: int,
    places: Array,
    sharpness: float | None,
    noise: Noise | None = None,
    *,
    shrink: float = 1,
    inside_only: bool = False,
) -> Array:
    """`x` at these places along one axis."""
    pixels, weights = taps(places, sharpness, shrink)
    if inside_only:
        weights *= (pixels >= 0) & (pixels < x.shape[axis])
    weights /= weights.sum(0)
    if noise and sharpness is not None:
        # The polynomial's terms are near 1, however small the weight.
        weights = noise.in_float32.stored(weights + 1, 8) - 1
    y = np.zeros(())
    for tap, weight in zip(pixels.astype(np.intp), weights, strict=True):
        term = x.take(tap, axis, mode="clip") * weight.reshape(-1, *[1] * (x.ndim - 1 - axis))
        y = y + (noise.terms(term, 2) if noise else term)
    return noise.stored(y) if noise else y


@dataclass(frozen=True, eq=False)
class Resize(Unary):
    channels_first: bool
    method: Method
    grid: Grid

    def formula(self, shape: tuple[int, ...], sharpness: float | None, x: Array) -> Array:
        for axis in range(2, x.ndim) if self.channels_first else range(1, x.ndim - 1):
            before, after, pixels = x.shape[axis], shape[axis], np.arange(shape[axis])
            places = {
                "half-pixel": (pixels + 0.5) * before / after - 0.5,
                "corners": pixels * (before - 1) / max(after - 1, 1),
                "asymmetric": pixels * before / after,
            }[self.grid]
            if self.method == "nearest":
                nearest = np.floor(places if self.grid == "asymmetric" else places + 0.5)
                x = x.take(nearest.astype(int), axis, mode="clip")
            else:
                x = interpolated(x, axis, places, sharpness)
        return x

    def faults(self, context: FaultContext) -> Faults:
        shape = context.value(self.output).shape
        for method, grid in product(get_args(Method), get_args(Grid)):
            if method != "cubic" and (method, grid) == (self.method, self.grid):
                continue
            other = replace(self, method=method, grid=grid)
            for sharpness in (-0.75, -0.5) if method == "cubic" else (None,):
                uses = f"{other}, a = {sharpness}" if sharpness else str(other)
                summary = f"uses {uses}; the reference uses {self}"
                # A port works out each pixel's place in float32, so the error grows with the size.
                formula = partial(other.formula, shape, sharpness)
                resized = instead(self.output, [self.x], formula, roundings=max(shape) * 4)
                yield Fault("resize-differs", uses, summary, resized)

    def __str__(self) -> str:
        return f"{self.method} interpolation with {_GRIDS[self.grid]}"


SAMPLES = {
    method: Sample(Resize("", "x", "y", True, method, "half-pixel"), x=(2, 3, 5, 6), y=(10, 12))
    for method in get_args(Method)
}
