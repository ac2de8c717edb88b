"""ONNX's Resize and Upsample, one axis at a time.

A port works out in float32 where each pixel lies, and that place is as large as the image. So the
places are rounded here, and the error in a pixel follows the slope of the image there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call
from interop.numerics.noise import Noise
from interop.ops.resize import Method, interpolated

_TIE = 1e-6
"""ONNX Runtime takes a place that is this near to halfway between two pixels as a tie."""


class Axis(NamedTuple):
    number: int
    before: int
    after: int
    scale: float
    crop: tuple[float, float]


def mode(call: Call) -> Method:
    return call.get("mode", "nearest").replace("bilinear", "linear")


def transformation(call: Call) -> str:
    if call.opset <= 10:
        return "asymmetric"
    return str(call.get("coordinate_transformation_mode", "half_pixel"))


def resize(call: Call, inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
    x, *settings = call.with_gaps(inputs, 4)
    y = x
    for axis in _axes(call, x.shape, settings):
        if mode(call) == "nearest":
            y = y.take(_nearest(call, axis, noise), axis.number)
        else:
            y = interpolated(
                y,
                axis.number,
                _places(call, axis, np.float64, noise),
                {"linear": None, "cubic": call.get("cubic_coeff_a", -0.75)}[mode(call)],
                noise,
                shrink=min(axis.scale, 1) if call.get("antialias") else 1,
                inside_only=bool(call.get("exclude_outside")),
            )
        if transformation(call) == "tf_crop_and_resize":
            places = _places(call, axis, np.float32, None)
            places = places.reshape(-1, *[1] * (x.ndim - 1 - axis.number))
            outside = (places < 0) | (places > axis.before - 1)
            y = np.where(outside, call.get("extrapolation_value", 0.0), y)
    if x.dtype.kind != "f":
        limits = np.iinfo(x.dtype)
        whole = np.rint(y) if call.get("antialias") else np.trunc(y)  # As ONNX Runtime has it.
        y = np.clip(whole, limits.min, limits.max).astype(x.dtype)
    return [y]


def _axes(call: Call, shape: tuple[int, ...], settings: Sequence[Array | None]) -> list[Axis]:
    """Those that change."""
    given = [None if setting is None or not setting.size else setting for setting in settings]
    if call.opset > 10:
        crop, scales, sizes = given[:3]
    else:
        crop, scales, sizes = None, call.get("scales", given[0]), None
    numbers = [number % len(shape) for number in call.get("axes", range(len(shape)))]
    before = np.array([shape[number] for number in numbers])
    if sizes is not None:
        scales = sizes / before
        policy = call.get("keep_aspect_ratio_policy", "stretch")
        if policy != "stretch":
            common = {"not_larger": np.min, "not_smaller": np.max}[policy](scales)
            scales, sizes = np.full(len(numbers), common), np.floor(common * before + 0.5)
    elif scales is not None:
        sizes = np.floor(np.float32(scales) * before.astype(np.float32))
    else:
        raise ValueError("it has neither scales nor sizes")
    if crop is None or transformation(call) != "tf_crop_and_resize":
        crop = np.repeat([0.0, 1.0], len(numbers))
    axes = [
        Axis(number, shape[number], int(size), float(scale), (float(start), float(end)))
        for number, size, scale, start, end in zip(
            numbers, sizes, scales, *crop.reshape(2, -1), strict=True
        )
    ]
    return [axis for axis in axes if axis.scale != 1 or axis.crop != (0, 1)]


def _places(call: Call, axis: Axis, dtype: type[np.floating], noise: Noise | None) -> Array:
    """Where each of the output's pixels lies in the input, computed in this type."""

    def rounded(values: Array | float) -> Array:
        values = np.asarray(values, dtype)
        # Even a port in half precision has its places in float32.
        return noise.in_float32.stored(values) if noise else values

    # ONNX Runtime divides by a scale, and PyTorch multiplies by a step. Reruns take turns.
    divides = noise is None or noise.seed % 2 == 1

    def unscaled(values: Array) -> Array:
        scale = axis.scale
        return rounded(values / rounded(scale) if divides else values * rounded(1 / scale))

    name, pixels = transformation(call), np.arange(axis.after, dtype=dtype)
    if name in ("align_corners", "tf_crop_and_resize"):
        start, end = (dtype(fraction * (axis.before - 1)) for fraction in axis.crop)
        if axis.after == 1:
            return pixels if name == "align_corners" else pixels + (start + end) / 2
        span, steps = end - start, axis.after - 1
        return rounded(
            start + (pixels * span / steps if divides else pixels * rounded(span / steps))
        )
    if name == "asymmetric":
        return unscaled(pixels)
    centres = unscaled(pixels + 0.5)
    if name == "tf_half_pixel_for_nn":
        return centres
    if name == "half_pixel_symmetric":
        covered = axis.after / (dtype(axis.scale) * axis.before)
        return axis.before / 2 * (1 - covered) + centres - 0.5
    if name == "pytorch_half_pixel" and axis.after == 1:
        return pixels
    if name in ("half_pixel", "pytorch_half_pixel"):
        return centres - 0.5
    raise ValueError(f"{name!r} is no transformation of coordinates")


def _nearest(call: Call, axis: Axis, noise: Noise | None) -> Array:
    """Its places are really in float32, since that decides which side of an edge they are on."""
    places = _places(call, axis, np.float32, noise)
    if noise is None:
        halfway = np.floor(places) + 0.5
        places = np.where(np.abs(places - halfway) <= _TIE, halfway, places)
    rule = call.get("nearest_mode", "round_prefer_floor")
    if call.opset <= 10:
        rule = "ceil" if axis.scale < 1 else "floor"
    pixels = {
        "round_prefer_floor": np.ceil(places - 0.5),
        "round_prefer_ceil": np.floor(places + 0.5),
        "floor": np.floor(places),
        "ceil": np.ceil(places),
    }[rule]
    return pixels.clip(0, axis.before - 1).astype(np.intp)
