"""ONNX's GridSample in NumPy. onnx's own is far too slow for a real model."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call
from interop.numerics.noise import Noise
from interop.ops.resize import taps


def grid_sample(call: Call, inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
    x, grid = inputs
    # The grid gives the last axis first.
    by_axis = zip(x.shape[2:], np.moveaxis(grid, -1, 0)[::-1], strict=True)
    axes = [_taps(call, size, coordinates, noise) for size, coordinates in by_axis]
    rows = np.arange(len(x)).reshape(-1, *[1] * (grid.ndim - 2))
    channels_last = np.moveaxis(x, 1, -1)
    y = np.zeros((*grid.shape[:-1], x.shape[1]))
    for corner in product(*axes):
        pixels, weights = zip(*corner, strict=True)
        weight = np.prod(weights, 0)[..., None]
        term = np.where(weight == 0, 0, channels_last[rows, *pixels] * weight)
        y += noise.terms(term, 4) if noise else term
    y = np.moveaxis(y, -1, 1).astype(x.dtype, order="C")
    return [noise.stored(y) if noise else y]


def _taps(
    call: Call, size: int, coordinates: Array, noise: Noise | None
) -> list[tuple[Array, Array]]:
    """Along one axis, the pixels that each sample reads, with their weights."""
    mode = call.get("mode", "linear").removeprefix("bi")  # As before opset 20.
    padding = call.get("padding_mode", "zeros")
    low, high = (0, size - 1) if call.get("align_corners") else (-0.5, size - 0.5)

    def inside(places: Array) -> Array:
        if padding == "reflection" and high > low:
            places = high - np.abs((places - low) % (2 * (high - low)) - (high - low))
        return places.clip(0, size - 1)

    from_edge = (coordinates + 1) / 2 * (high - low)
    places = low + (noise.in_float32.stored(from_edge, 2) if noise else from_edge)
    if mode == "nearest":
        pixels = np.rint(places if padding == "zeros" else inside(places))[None]
        weights = np.where(np.isfinite(pixels), 1, np.nan)
    else:
        pixels, weights = taps(places, {"linear": None, "cubic": -0.75}[mode])
    if noise and mode == "cubic":
        weights = noise.in_float32.stored(weights + 1, 8) - 1
    if padding == "zeros":
        weights = np.where((pixels < 0) | (pixels >= size), 0, weights)
    return list(zip(np.nan_to_num(inside(pixels)).astype(np.intp), weights, strict=True))
