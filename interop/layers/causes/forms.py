"""Layers in NumPy, with the settings that ports differ in left open."""

from collections.abc import Callable, Sequence
from functools import partial
from math import erf, sqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from interop.base.arrays import Array
from interop.graph.activations import sigmoid
from interop.graph.operations import Convolution, Normalization, Pads, Pooling, Recurrence, Resize


def softmax(z: Array, axis: int = -1) -> Array:
    powers = np.exp(z - z.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _gelu(z: Array) -> Array:
    return z / 2 * (1 + np.vectorize(erf, otypes=[float])(z / sqrt(2)))


def _elu(z: Array, alpha: float = 1.0) -> Array:
    return np.where(z > 0, z, alpha * np.expm1(np.minimum(z, 0)))


def leaky_relu(slope: float, z: Array) -> Array:
    return np.where(z > 0, z, slope * z)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "relu6": lambda z: np.clip(z, 0, 6),
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "hard_sigmoid": lambda z: np.clip(z / 6 + 0.5, 0, 1),
    "Keras 2's hard_sigmoid": lambda z: np.clip(z / 5 + 0.5, 0, 1),
    "gelu": _gelu,
    "gelu's tanh form": lambda z: z / 2 * (1 + np.tanh(sqrt(2 / np.pi) * (z + 0.044715 * z**3))),
    "gelu's sigmoid form": lambda z: z * sigmoid(1.702 * z),
    "silu": lambda z: z * sigmoid(z),
    "hard_silu": lambda z: z * np.clip(z / 6 + 0.5, 0, 1),
    "elu": _elu,
    "selu": lambda z: 1.0507009873554805 * _elu(z, 1.6732632423543772),
    "softplus": lambda z: np.logaddexp(0, z),
    "softmax": softmax,
    "log_softmax": lambda z: z - np.logaddexp.reduce(z, -1, keepdims=True),
}


def same_pads(sizes: Sequence[int], window: Sequence[int], strides: Sequence[int]) -> Pads:
    totals = (max(k - (n % s or s), 0) for n, k, s in zip(sizes, window, strides, strict=True))
    return tuple((it // 2, it - it // 2) for it in totals)


def _windows(
    x: Array, pads: Pads, size: Sequence[int], strides: Sequence[int], **how: object
) -> Array:
    """[batch, positions..., channels, window...]. A negative pad crops."""
    x = x[(slice(None), *(slice(max(-a, 0), min(b, 0) or None) for a, b in pads))]
    padded = np.pad(x, np.maximum([(0, 0), *pads, (0, 0)], 0), **how)  # type: ignore[call-overload]
    views = sliding_window_view(padded, tuple(size), tuple(range(1, x.ndim - 1)))
    return views[(slice(None), *(slice(None, None, it) for it in strides))]


def reach(op: Convolution, kernel: Array) -> list[int]:
    sizes = kernel.transpose(op.kernel_axes).shape[:-2]
    return [(size - 1) * it + 1 for size, it in zip(sizes, op.dilations, strict=True)]


def convolve(
    op: Convolution, pads: Pads, mode: str, x: Array, kernel: Array, bias: Array | None
) -> Array:
    x = np.moveaxis(x, 1, -1) if op.channels_first else x
    size, strides, kernel = reach(op, kernel), op.strides, kernel.transpose(op.kernel_axes)
    space = len(size)
    if op.form == "depthwise":
        kernel = kernel.reshape(*kernel.shape[:space], 1, -1)
    elif op.form == "transposed":
        lengths = ((n - 1) * s + 1 for n, s in zip(x.shape[1:-1], strides, strict=True))
        spread = np.zeros((len(x), *lengths, x.shape[-1]))
        spread[(slice(None), *(slice(None, None, it) for it in strides))] = x
        pads = tuple((k - 1 - a, k - 1 - b) for k, (a, b) in zip(size, pads, strict=True))
        x, kernel, strides = spread, np.flip(kernel, tuple(range(space))), (1,) * space
    views = _windows(x, pads, size, strides, mode=mode)
    groups = x.shape[-1] // kernel.shape[-2]
    y = 0.0
    for tap in np.ndindex(*kernel.shape[:space]):
        at = views[(..., *(it * d for it, d in zip(tap, op.dilations, strict=True)))]
        rows = at.reshape(-1, groups, kernel.shape[-2]).swapaxes(0, 1)
        y = y + rows @ kernel[tap].reshape(kernel.shape[-2], groups, -1).swapaxes(0, 1)
    found = np.swapaxes(y, 0, 1).reshape(*views.shape[: space + 1], -1) + (
        0 if bias is None else bias
    )
    return np.moveaxis(found, -1, 1) if op.channels_first else found


def pool(op: Pooling, pads: Pads, form: str, x: Array) -> Array:
    x = np.moveaxis(x, 1, -1) if op.channels_first else x
    windows, axes = (
        partial(_windows, pads=pads, size=op.size, strides=op.strides),
        tuple(range(-len(op.size), 0)),
    )
    if form.startswith("max"):
        y = windows(x, constant_values=-np.inf if form == "max" else 0).max(axes)
    else:
        counts = windows(np.ones_like(x[:1, ..., :1]), constant_values=float(form != "average"))
        y = windows(x).sum(axes) / counts.sum(axes)
    return np.moveaxis(y, -1, 1) if op.channels_first else y


def normalize(
    op: Normalization,
    x: Array,
    scale: Array | None,
    offset: Array | None,
    mean: Array | None,
    variance: Array | None,
    *,
    unbiased: bool = False,
    outside_root: bool = False,
) -> Array:
    along = [size if axis in op.feature_axes else 1 for axis, size in enumerate(x.shape)]
    z, axes = x, op.axes
    if op.groups:
        channels = np.moveaxis(x, op.feature_axes[0], 1)
        z, axes = (
            channels.reshape(len(x), op.groups if op.groups > 0 else channels.shape[1], -1),
            (2,),
        )
    if op.uses_moving and mean is not None and variance is not None:
        z, variance = z - mean.reshape(along), variance.reshape(along)
    else:
        z = z - z.mean(axes, keepdims=True) * op.centres
        count = np.prod([z.shape[it] for it in axes])
        variance = (z * z).sum(axes, keepdims=True) / (count - unbiased)
    z = z / (np.sqrt(variance) + op.epsilon if outside_root else np.sqrt(variance + op.epsilon))
    if op.groups:
        z = np.moveaxis(z.reshape(channels.shape), 1, op.feature_axes[0])
    z = z if scale is None else z * scale.reshape(along)
    return z if offset is None else z + offset.reshape(along)


def resize(op: Resize, shape: Sequence[int], x: Array, sharpness: float = -0.75) -> Array:
    for axis in range(1 + op.channels_first, x.ndim - (not op.channels_first)):
        old, new = x.shape[axis], np.arange(shape[axis])
        places = {
            "half-pixel": (new + 0.5) * old / len(new) - 0.5,
            "corners": new * (old - 1) / max(len(new) - 1, 1),
            "asymmetric": new * old / len(new),
        }[op.grid]
        if op.method == "nearest":
            nearest = np.floor(places + 0.5 * (op.grid != "asymmetric")).astype(int)
            x = x.take(nearest, axis, mode="clip")
            continue
        taps = np.floor(places)[:, np.newaxis] + np.arange(-1, 3)
        d, a = np.abs(taps - places[:, np.newaxis]), sharpness
        cubic = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
        matrix = np.zeros((len(new), old))
        weights = np.maximum(1 - d, 0) if op.method == "linear" else cubic
        np.add.at(matrix, (new[:, np.newaxis], taps.clip(0, old - 1).astype(int)), weights)
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


def recur(op: Recurrence, x: Array, *others: Array) -> list[Array]:
    """`others` are the weights, the initial state and the mask. Gives each of `op.outputs`."""
    kernel, recurrent, bias, recurrent_bias = op.unpack(*others[: len(op.weights)])
    x = x if op.time_first else x.swapaxes(0, 1)
    state = [it.reshape(x.shape[1], -1) for it in others[len(op.weights) :][: len(op.initial)]]
    h, c = (*state, *np.zeros((2, x.shape[1], len(recurrent))))[:2]
    shown = others[-1].reshape(x.shape[1], -1).T != 0 if op.mask else np.ones(x.shape[:2], bool)
    gate, activation = ACTIVATIONS[op.gate], ACTIVATIONS[op.activation]
    sequence, y = [], np.zeros_like(h)
    for step in range(len(x))[:: -1 if op.backwards else 1]:
        own, carried = x[step] @ kernel + bias, h @ recurrent + recurrent_bias
        if op.cell == "LSTM":
            i, f, fresh, o = np.split(own + carried, 4, -1)
            next_c = gate(f) * c + gate(i) * activation(fresh)
            next_h = gate(o) * activation(next_c)
        else:
            z, r, _ = np.split(gate(own + carried), 3, -1)
            last = np.s_[..., 2 * h.shape[1] :]
            before = (r * h) @ recurrent[last] + recurrent_bias[last]
            fresh = activation(own[last] + (r * carried[last] if op.resets_after else before))
            next_c, next_h = c, z * h + (1 - z) * fresh
        keep = shown[step][:, np.newaxis]
        h, c = np.where(keep, next_h, h), np.where(keep, next_c, c)
        sequence.append(y := np.where(keep, next_h, 0 if op.zeroes_masked else y))
    found = {"sequence": np.stack(sequence, int(not op.time_first)), "last": y, "h": h, "c": c}
    return [found[role] for role in op.outputs]
