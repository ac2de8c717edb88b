"""The operators whose result depends on a tensor's type in the file, though it is held wider."""

from typing import Any

import numpy as np
import onnx
from onnx.reference.ops.op_cast import cast_to

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call, is_float, widened


def narrows(call: Call) -> bool:
    """Whether it is a cast that rounds on purpose, as the first of x → float16 → float does.

    A cast to a half precision that the model computes in only says how the model is run.
    """
    if call.kind not in ("Cast", "CastLike"):
        return False
    source, target = call.types.of(call.inputs[0]), call.types.of(call.outputs[0])
    if not is_float(target) or source == target or target == np.float64:
        return False
    if target == np.float32:
        return source == np.float64 or source.kind in "iu"
    return target not in call.types.computed_in


def cast(call: Call, x: Array, like: Array | None = None) -> Array:
    if like is None:
        target = onnx.helper.tensor_dtype_to_np_dtype(call.get("to"))
    else:
        target = call.types.of(call.inputs[1]) if like.dtype.kind == "f" else like.dtype
    if is_float(target) and not narrows(call):
        return x.astype(np.float64, copy=False)
    if is_float(target) and x.dtype.kind == "f":
        x = x.astype(_full_precision(call))
    element = onnx.helper.np_dtype_to_tensor_dtype(target)
    return widened(cast_to(x, element, call.get("saturate", 1), call.get("round_mode", "up")))


def bit_cast(call: Call, x: Array) -> Array:
    if x.dtype.kind == "f":
        x = x.astype(call.types.of(call.inputs[0]))
    return widened(x.view(onnx.helper.tensor_dtype_to_np_dtype(call.get("to"))))


def is_infinite(call: Call, x: Array) -> Array:
    """What has overflowed float32 is infinite."""
    infinite = np.isinf(x.astype(_full_precision(call)))
    return infinite & np.where(
        x > 0, bool(call.get("detect_positive", 1)), bool(call.get("detect_negative", 1))
    )


def clip(call: Call, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    """A limit that is left out is the type's own, so an infinity becomes finite."""
    limits = np.finfo(_full_precision(call)) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    low = call.get("min", limits.min) if low is None else low
    high = call.get("max", limits.max) if high is None else high
    return np.minimum(np.maximum(x, low), high)


def dequantize(call: Call, x: Array, scale: Array, zero: Array | None = None) -> Array:
    def spread(values: Array) -> Array:
        values = values.astype(np.float64)
        if values.size == 1:
            return values.reshape(())
        axis = call.get("axis", 1) % x.ndim
        if block := call.get("block_size"):
            return values.take(np.arange(x.shape[axis]) // block, axis)
        return values.reshape(-1, *[1] * (x.ndim - 1 - axis))

    return (x.astype(np.float64) - (0 if zero is None else spread(zero))) * spread(scale)


def _full_precision(call: Call) -> type[np.floating[Any]]:
    return np.float64 if call.types.of(call.inputs[0]) == np.float64 else np.float32
