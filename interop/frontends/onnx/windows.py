"""The windows of ONNX's convolutions and pools. onnx's own are far too slow for a real model."""

from functools import reduce

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call
from interop.ops import convolution
from interop.ops.windows import Geometry, Pads, Shape, padded


def geometry(call: Call, image: Shape, size: Shape) -> Geometry:
    rank, auto = len(image), call.get("auto_pad", "NOTSET")
    strides, dilations = (
        tuple(call.get(attribute) or [1] * rank) for attribute in ("strides", "dilations")
    )
    given = call.get("pads") or [0] * 2 * rank
    plain = Geometry(size, strides, dilations, ())
    pads = []
    for axis, (n, reach, stride) in enumerate(zip(image, plain.reach, strides, strict=True)):
        extra, total = 0, None
        if call.kind == "ConvTranspose":
            extra = call.get("output_padding", [0] * rank)[axis]
            wanted = call.get("output_shape")
            if wanted or auto.startswith("SAME"):
                full = (n - 1) * stride + reach + extra
                total = full - (wanted[axis - rank] if wanted else n * stride)
        elif auto.startswith("SAME"):
            total = (-(-n // stride) - 1) * stride + reach - n
        if total is None:
            before, after = (0, 0) if auto == "VALID" else (given[axis], given[axis + rank])
        else:
            before = max(total, 0) // 2 if auto == "SAME_UPPER" else (max(total, 0) + 1) // 2
            after = (total if call.kind == "ConvTranspose" else max(total, 0)) - before
        pads.append((before, after - extra))
    return plain._replace(pads=tuple(pads))


def convolve(call: Call, x: Array, kernel: Array, bias: Array | None = None) -> Array:
    window, groups = geometry(call, x.shape[2:], kernel.shape[2:]), call.get("group", 1)
    if call.kind == "ConvTranspose":
        return convolution.convolve_transposed(window, x, kernel, bias, groups)
    if x.shape[1] != groups * kernel.shape[1]:
        raise ValueError(f"its input has {x.shape[1]} channels, not {groups * kernel.shape[1]}")
    return convolution.convolve(window, x, kernel, bias)


def overhang(call: Call, window: Geometry, image: Shape) -> Pads:
    """How far `ceil_mode` lets a pool's last window pass the padding."""
    found = []
    for n, (before, after), reach, stride in zip(
        image, window.pads, window.reach, window.strides, strict=True
    ):
        over = -(n + before + after - reach) % stride
        starts_inside = n + before + after + over - reach < n + before
        found.append((0, over if call.get("ceil_mode") and starts_inside else 0))
    return tuple(found)


def average_pool(call: Call, x: Array) -> Array:
    window = geometry(call, x.shape[2:], tuple(call.get("kernel_shape")))
    overhangs = np.any(overhang(call, window, x.shape[2:]))
    if overhangs and window.reach != window.size and call.get("count_include_pad"):
        raise NotImplementedError(
            "with dilations, ceil_mode and count_include_pad together, since the standard's own "
            "test and ONNX Runtime divide its last windows by different counts"
        )
    ones = np.ones((1, 1, *x.shape[2:]))
    counts = sum(_pooled_taps(call, ones, call.get("count_include_pad", 0), 0))
    return np.asarray(sum(_pooled_taps(call, x, 0, 0)) / counts)


def norm_pool(call: Call, x: Array) -> Array:
    power = call.get("p", 2)
    return np.asarray(sum(_pooled_taps(call, np.abs(x) ** power, 0, 0)) ** (1 / power))


def max_pool(call: Call, x: Array) -> tuple[Array, ...]:
    """With the place in `x` of each window's first largest element, if the node gives that."""
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    taps = _pooled_taps(call, x, lowest, lowest)
    largest = reduce(np.maximum, taps)
    if not any(call.outputs[1:]):
        return (largest,)
    places = np.arange(x.size).reshape(x.shape)
    if call.get("storage_order"):
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1])
        places = places.transpose(0, 1, *range(x.ndim - 1, 1, -1))
    chosen = np.full(largest.shape, -1)
    for tap, place in zip(taps, _pooled_taps(call, places, -1, -1), strict=True):
        chosen = np.where((chosen < 0) & (tap == largest), place, chosen)
    return largest, chosen


def _pooled_taps(call: Call, x: Array, padding: float, beyond: float) -> list[Array]:
    """For each place in a pool's window, what lies there in all the windows."""
    window = geometry(call, x.shape[2:], tuple(call.get("kernel_shape")))
    image = padded(x, window.pads, constant_values=padding)
    return window.taps(padded(image, overhang(call, window, x.shape[2:]), constant_values=beyond))
