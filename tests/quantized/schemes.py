"""The schemes that ports use, in NumPy. Each gives the weights dequantized."""

import ml_dtypes
import numpy as np


def held(dtype, values):
    return np.asarray(values).astype(dtype).astype(np.float32)


def bfloat16(values):
    return held(ml_dtypes.bfloat16, values)


def symmetric(values, block=None, bits=8, scale_type=np.float32, whole=np.rint):
    """`block` is a count along the last axis, or None for one scale."""
    groups = values.reshape(-1, block or values.size)
    scale = np.abs(groups).max(1, keepdims=True) / (2 ** (bits - 1) - 1)
    levels = whole(groups / np.where(scale > 0, scale, 1))
    return (levels * held(scale_type, scale)).reshape(values.shape)


def q8_0(values):
    return symmetric(values, 32, scale_type=np.float16)


def by_row(values):
    return symmetric(values, values.shape[-1])


def with_zero_point(values, block=None):
    groups = values.reshape(-1, block or values.size)
    low, high = groups.min(1, keepdims=True, initial=0), groups.max(1, keepdims=True, initial=0)
    scale = (high - low) / 255
    zero = np.rint(-low / scale)
    levels = np.clip(np.rint(groups / scale) + zero, 0, 255)
    return ((levels - zero) * scale).reshape(values.shape)


def mlx(values, bits, block=64, dtype=np.float32, result_type=np.float32):
    """The farthest value from zero is the offset, and zero is a level."""
    groups, top = held(dtype, values).reshape(-1, block), 2**bits - 1
    low, high = groups.min(1, keepdims=True), groups.max(1, keepdims=True)
    edge = np.where(-low > high, low, high)
    scale = -edge / np.rint(np.abs(edge) / ((high - low) / top))
    levels = np.clip(np.rint((groups - edge) / scale), 0, top)
    products = held(result_type, levels * held(dtype, scale))
    return held(result_type, products + edge).reshape(values.shape)
