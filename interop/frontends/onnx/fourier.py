"""ONNX's DFT and STFT. The last axis holds a real part, and an imaginary one if there is any."""

from collections.abc import Sequence
from math import log2, tau

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call
from interop.numerics.noise import LENGTHENING, Noise


def dft(call: Call, inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
    x, length, stated_axis = call.with_gaps(inputs, 3)
    usual_axis = call.get("axis", 1) if call.opset < 20 else -2
    axis = (usual_axis if stated_axis is None else stated_axis.item()) % x.ndim
    inverse, one_sided = call.get("inverse"), call.get("onesided")
    usual_length = 2 * (x.shape[axis] - 1) if inverse and one_sided else x.shape[axis]
    size = usual_length if length is None else length.item()
    if inverse:
        y = (np.fft.irfft if one_sided else np.fft.ifft)(_complex(x), size, axis)
    else:
        y = _forward(_complex(x), size, axis, one_sided)
    return [_parts(y, size, axis, noise)]


def stft(call: Call, inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
    x, step, window, length = call.with_gaps(inputs, 4)
    if window is None:
        window = np.ones(x.shape[1] if length is None else length.item())
    signal = _complex(x) if x.ndim == 3 else x
    frames = sliding_window_view(signal, len(window), 1)[:, :: step.item()] * window
    y = _forward(frames, len(window), 2, call.get("onesided", 1))
    return [_parts(y, len(window), 2, noise)]


def _complex(x: Array) -> Array:
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]


def _forward(x: Array, size: int, axis: int, one_sided: bool) -> Array:
    y = np.fft.fft(x, size, axis)
    return y.take(range(size // 2 + 1), axis) if one_sided else y


def _parts(y: Array, size: int, axis: int, noise: Noise | None) -> Array:
    """Each frequency is off by a share of the whole spectrum's size, however small it is itself."""
    parts = np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y[..., None]
    if noise is None:
        return parts
    # Unless the size is a power of two, a port may round angles of up to 2π times the size.
    is_precise = size.bit_count() == 1 or noise.arithmetic.functions == "exact"
    roundings = 2 + log2(size) if is_precise else tau * size
    level = np.sqrt(np.mean(parts * parts, (axis, -1), keepdims=True)) * LENGTHENING
    size_of_terms = np.abs(parts) + level
    return parts + (noise.stored(size_of_terms, roundings) - size_of_terms)
