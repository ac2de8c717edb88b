"""The operators that onnx's own evaluator computes in float32, or only for new opsets."""

import math

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call, Nothing
from interop.ops.activation import CURVES
from interop.ops.normalization import standardized
from interop.ops.windows import along_channels


def gelu(call: Call, x: Array) -> Array:
    return CURVES["gelu's tanh form" if call.get("approximate") == "tanh" else "gelu"](x)


def softmax_axes(call: Call, rank: int) -> tuple[int, ...]:
    """Before opset 13, it spans every axis from the stated one on."""
    if call.opset >= 13:
        return (call.get("axis", -1) % rank,)
    return tuple(range(call.get("axis", 1) % rank, rank))


def hardmax(call: Call, x: Array) -> Array:
    axes = softmax_axes(call, x.ndim)
    rows = x.reshape(math.prod(x.shape[: axes[0]]), math.prod(x.shape[axis] for axis in axes), -1)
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


def uses_batch_statistics(call: Call) -> bool:
    """Before opset 14, a batch normalization says so by giving them as outputs."""
    return bool(call.get("training_mode")) if call.opset >= 14 else any(call.outputs[1:])


def batch_normalization(call: Call, x: Array, *weights: Array) -> tuple[Array, ...]:
    # Before opset 9, there may be a weight for each pixel too.
    scale, offset, mean, variance = (
        weight.reshape(*weight.shape, *[1] * (x.ndim - 1 - weight.ndim)) for weight in weights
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
        along_channels(weight.repeat(x.shape[1] // len(weight)), x.ndim)
        for weight in (scale, offset)
    )
    return standardized(grouped, (2,), epsilon(call)).reshape(x.shape) * scale + offset
