"""The operators that onnx's own evaluator computes in float32, or only for new opsets."""

import math

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call, Nothing
from interop.frontends.onnx.windows import along_channels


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
    if call.kind == "Softmax":
        return powers / powers.sum(axes, keepdims=True)
    # The largest power is 1, beside which the others may be lost even in float64.
    is_largest = shifted == 0
    others = powers.sum(axes, keepdims=True, where=~is_largest)
    return shifted - np.log1p(others + (is_largest.sum(axes, keepdims=True) - 1))


def hardmax(call: Call, x: Array) -> Array:
    axes = softmax_axes(call, x.ndim)
    rows = x.reshape(math.prod(x.shape[: axes[0]]), math.prod(x.shape[it] for it in axes), -1)
    is_first_largest = np.arange(rows.shape[1])[:, None] == rows.argmax(1, keepdims=True)
    return is_first_largest.reshape(x.shape).astype(np.float64)


def dropout(
    call: Call, x: Array, rate: Array | None = None, training: Array | None = None
) -> tuple[Array, Array]:
    if training and (rate is None or rate != 0):
        raise ValueError("it is in training mode, where it draws random numbers")
    return x, np.broadcast_to(True if call.opset >= 10 else 1.0, x.shape)


def optional_element(call: Call, x: Array) -> Array:
    if isinstance(x, Nothing):
        raise ValueError(f"{call.inputs[0]!r} is left out")
    return x


def epsilon(call: Call) -> float:
    return float(call.get("epsilon", np.float32(1e-5)))


def standardized(x: Array, axes: tuple[int, ...], epsilon: float, centres: bool = True) -> Array:
    centred = x - x.mean(axes, keepdims=True) if centres else x
    return centred / np.sqrt((centred * centred).mean(axes, keepdims=True) + epsilon)


def uses_batch_statistics(call: Call) -> bool:
    """Before opset 14, a batch normalization says so by giving them as outputs."""
    return bool(call.get("training_mode")) if call.opset >= 14 else any(call.outputs[1:])


def batch_normalization(call: Call, x: Array, *weights: Array) -> tuple[Array, ...]:
    # Before opset 9, there may be a weight for each pixel too.
    scale, offset, mean, variance = (
        it.reshape(*it.shape, *[1] * (x.ndim - 1 - it.ndim)) for it in weights
    )
    if not uses_batch_statistics(call):
        return ((x - mean) * (scale / np.sqrt(variance + epsilon(call))) + offset,)
    axes, momentum = (0, *range(2, x.ndim)), float(call.get("momentum", np.float32(0.9)))
    own = x.mean(axes), x.var(axes)
    moving = (
        old * momentum + new * (1 - momentum) for old, new in zip(weights[2:], own, strict=True)
    )
    return (standardized(x, axes, epsilon(call)) * scale + offset, *moving, *own)


def layer_normalization(
    call: Call, x: Array, scale: Array, offset: Array | None = None
) -> tuple[Array, Array, Array]:
    """Its result, its mean and the inverse of its deviation. RMSNormalization has a mean of 0."""
    axes = tuple(range(call.get("axis", -1) % x.ndim, x.ndim))
    mean = np.zeros(()) if call.kind == "RMSNormalization" else x.mean(axes, keepdims=True)
    centred = x - mean
    inverse = 1 / np.sqrt((centred * centred).mean(axes, keepdims=True) + epsilon(call))
    y = centred * inverse * scale
    return y if offset is None else y + offset, mean, inverse


def group_normalization(call: Call, x: Array, scale: Array, offset: Array) -> Array:
    """Instance normalization too. Before opset 21, a group shares one scale and offset."""
    grouped = x.reshape(len(x), call.get("num_groups", x.shape[1]), -1)
    scale, offset = (
        along_channels(it.repeat(x.shape[1] // len(it)), x.ndim) for it in (scale, offset)
    )
    return standardized(grouped, (2,), epsilon(call)).reshape(x.shape) * scale + offset
