"""The operators that onnx's own evaluator computes in float32, or only for new opsets."""

import math

import numpy as np

from interop.arrays import Array
from interop.models.onnx.call import Call
from interop.models.onnx.windows import along_channels


def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def gelu(x: Array, tanh_form: bool) -> Array:
    if tanh_form:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2
    return x * (1 + erf(x / math.sqrt(2))) / 2


def softmax_axes(call: Call, rank: int) -> tuple[int, ...]:
    """Before opset 13, it spans every axis from the stated one on."""
    if call.opset >= 13:
        return (call.get("axis", -1) % rank,)
    return tuple(range(call.get("axis", 1) % rank, rank))


def softmax(call: Call, x: Array) -> Array:
    axes = softmax_axes(call, x.ndim)
    shifted = x - x.max(axes, keepdims=True)
    powers = np.exp(shifted)
    total = powers.sum(axes, keepdims=True)
    return powers / total if call.kind == "Softmax" else shifted - np.log(total)


def epsilon(call: Call) -> float:
    return float(call.get("epsilon", np.float32(1e-5)))


def standardized(x: Array, axes: tuple[int, ...], epsilon: float, centres: bool = True) -> Array:
    centred = x - x.mean(axes, keepdims=True) if centres else x
    return centred / np.sqrt((centred * centred).mean(axes, keepdims=True) + epsilon)


def batch_normalization(call: Call, x: Array, *weights: Array) -> Array:
    scale, offset, mean, variance = (along_channels(it, x.ndim) for it in weights)
    if call.get("training_mode"):
        return standardized(x, (0, *range(2, x.ndim)), epsilon(call)) * scale + offset
    return (x - mean) * (scale / np.sqrt(variance + epsilon(call))) + offset


def layer_normalization(call: Call, x: Array, scale: Array, offset: Array | None = None) -> Array:
    axes = tuple(range(call.get("axis", -1) % x.ndim, x.ndim))
    y = standardized(x, axes, epsilon(call), call.kind != "RMSNormalization") * scale
    return y if offset is None else y + offset


def group_normalization(call: Call, x: Array, scale: Array, offset: Array) -> Array:
    """Instance normalization too. Before opset 21, a group shares one scale and offset."""
    grouped = x.reshape(len(x), call.get("num_groups", x.shape[1]), -1)
    scale, offset = (
        along_channels(it.repeat(x.shape[1] // len(it)), x.ndim) for it in (scale, offset)
    )
    return standardized(grouped, (2,), epsilon(call)).reshape(x.shape) * scale + offset
