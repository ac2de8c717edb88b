"""The operators that onnx's own evaluator computes in float32, or only for new opsets."""

import math
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call, Nothing
from interop.numerics.noise import Noise
from interop.ops.activation import CURVES
from interop.ops.normalization import Normalization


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


def normalization(call: Call, rank: int) -> Normalization:
    """Any of the five kinds, for an input of this rank."""
    own = Normalization(
        call.name,
        call.inputs[0],
        call.outputs[0],
        axes=tuple(range(2, rank)),
        feature_axes=(1,),
        epsilon=float(call.get("epsilon", np.float32(1e-5))),
        scale=call.input(1),
        offset=call.input(2),
    )
    if call.kind == "InstanceNormalization":
        return own
    if call.kind == "GroupNormalization":
        return replace(own, axes=(1, *own.axes), groups=call.get("num_groups"))
    if call.kind == "BatchNormalization":
        # Before opset 14, it says that it trains by giving its statistics as outputs.
        trains = call.get("training_mode") if call.opset >= 14 else any(call.outputs[1:])
        moving = call.inputs[3], call.inputs[4]
        return replace(own, axes=(0, *own.axes), moving=moving, uses_moving=not trains)
    axes = tuple(range(call.get("axis", -1) % rank, rank))
    return replace(own, axes=axes, feature_axes=axes, centres=call.kind == "LayerNormalization")


def batch_normalization(
    noise: Noise | None, call: Call, x: Array, *weights: Array
) -> tuple[Array, ...]:
    own = normalization(call, x.ndim)
    # Before opset 9, there may be a weight for each pixel too.
    features = tuple(range(1, 1 + weights[0].ndim))
    y = replace(own, feature_axes=features).formula(x, *weights, noise=noise)
    if own.uses_moving:
        return (y,)
    kept = float(call.get("momentum", np.float32(0.9)))
    statistics = x.mean(own.axes), x.var(own.axes)
    pairs = zip(weights[2:], statistics, strict=True)
    return (y, *(old * kept + new * (1 - kept) for old, new in pairs), *statistics)


def layer_normalization(
    noise: Noise | None, call: Call, x: Array, scale: Array, offset: Array | None = None
) -> tuple[Array, ...]:
    """RMS normalization too. It may also give its mean, and the inverse of its deviation."""
    own = normalization(call, x.ndim)
    y = own.formula(x, None, None, noise=noise) * scale + (0 if offset is None else offset)
    if not any(call.outputs[1:]):
        return (y,)
    mean, variance = x.mean(own.axes, keepdims=True), x.var(own.axes, keepdims=True)
    return y, mean, 1 / np.sqrt(variance + own.epsilon)


def group_normalization(noise: Noise | None, call: Call, x: Array, *weights: Array) -> Array:
    """Instance normalization too. Before opset 21, a group shares one scale and offset."""
    by_channel = (weight.repeat(x.shape[1] // len(weight)) for weight in weights)
    return normalization(call, x.ndim).formula(x, *by_channel, noise=noise)
