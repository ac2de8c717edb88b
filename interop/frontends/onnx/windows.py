"""The windows of ONNX's convolutions and pools. onnx's own are far too slow for a real model."""

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call
from interop.ops import convolution
from interop.ops.pooling import Form, pooled
from interop.ops.windows import Geometry, Shape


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


def pool(call: Call, image: Shape) -> Geometry:
    window = geometry(call, image, tuple(call.get("kernel_shape")))
    return window.rounded_up(image) if call.get("ceil_mode") else window


def form(call: Call) -> Form:
    if call.kind == "MaxPool":
        return "max"
    return "average with padding" if call.get("count_include_pad") else "average"


def average_pool(call: Call, x: Array) -> Array:
    window = pool(call, x.shape[2:])
    if np.any(window.overhang) and window.reach != window.size and call.get("count_include_pad"):
        raise NotImplementedError(
            "with dilations, ceil_mode and count_include_pad together, since the standard's own "
            "test and ONNX Runtime divide its last windows by different counts"
        )
    return pooled(window, x, form(call))


def norm_pool(call: Call, x: Array) -> Array:
    power = call.get("p", 2)
    return np.asarray(sum(pool(call, x.shape[2:]).taps(np.abs(x) ** power)) ** (1 / power))


def max_pool(call: Call, x: Array) -> tuple[Array, ...]:
    """With the place in `x` of each window's first largest element, if the node gives that."""
    window = pool(call, x.shape[2:])
    largest = pooled(window, x, "max")
    if not any(call.outputs[1:]):
        return (largest,)
    places = np.arange(x.size).reshape(x.shape)
    if call.get("storage_order"):
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1])
        places = places.transpose(0, 1, *range(x.ndim - 1, 1, -1))
    chosen = np.full(largest.shape, -1)
    for tap, place in zip(window.taps(x), window.taps(places, -1, constant_values=-1), strict=True):
        chosen = np.where((chosen < 0) & (tap == largest), place, chosen)
    return largest, chosen
