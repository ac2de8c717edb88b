"""Describes single calls, such as a convolution, in the terms that causes use."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from interop.frontends.torch.calls import Call, Taped
from interop.frontends.torch.tensors import found_in
from interop.graph.operation import Operation
from interop.ops.attention import Mask
from interop.ops.concatenation import Concatenation
from interop.ops.convolution import Convolution
from interop.ops.dense import Dense
from interop.ops.dropout import Dropout
from interop.ops.normalization import Normalization
from interop.ops.padding import Padding
from interop.ops.pixel_shuffle import PixelShuffle
from interop.ops.pooling import Pooling
from interop.ops.recurrence import Gates, Recurrence, from_rows
from interop.ops.resize import Method, Resize
from interop.ops.softmax import Softmax
from interop.ops.windows import halves

_GATES = {"gru": "rzh", "lstm": "ifco"}
_METHODS: dict[str, Method] = {
    "nearest": "nearest",
    "nearest-exact": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
}

Found = Iterator[Operation]


def describe(call: Call) -> Found:
    name = call.name
    if not call.inputs:
        return
    if match := re.fullmatch(r"conv(_transpose)?(\d)d", name):
        yield from _convolution(call, int(match[2]), bool(match[1]))
    elif match := re.fullmatch(r"(adaptive_)?(max|avg)_pool(\d)d(_with_indices)?", name):
        yield from (_adaptive if match[1] else _pooling)(call, int(match[3]), match[2] == "max")
    elif name in ("batch_norm", "instance_norm", "layer_norm", "group_norm", "rms_norm"):
        yield from _normalization(call)
    elif name in ("one_direction", "gru", "lstm", "gru_cell", "lstm_cell"):
        yield from _recurrence(call)
    elif name in ("softmax", "safe_softmax"):
        x, axis = call.bound("input dim")
        rank = len(x.shape)
        axis = int(rank not in (0, 1, 3)) if axis is None else axis % max(rank, 1)
        yield Softmax(call.layer, x, call.output, axis)
    elif name == "linear":
        x, kernel = call.bound("input weight")
        yield Dense(call.layer, x, call.output, kernel, outputs_first=True)
    elif name == "undropped" and call.args[1]:
        yield Dropout(call.layer, call.args[0], call.output, call.args[1])
    elif name in ("cat", "concat", "concatenate"):
        parts, axis = call.bound("tensors dim", dim=call.kwargs.get("axis", 0))
        if len(parts) > 1 and all(len(part.shape) == len(call.output.shape) for part in parts):
            axis %= len(call.output.shape)
            yield Concatenation(call.layer, tuple(parts), call.output, axis)
    elif name == "zeroed_padding":
        yield Mask(call.layer, call.args[1], 0, masked=call.output, zeroes=True)
    elif name == "pixel_shuffle" and len(call.output.shape) == 4:
        x, factor = call.bound("input upscale_factor")
        yield PixelShuffle(call.layer, x, call.output, True, factor, are_adjacent=True)
    elif name == "pad":
        yield from _padding(call)
    elif name == "interpolate":
        yield from _resize(call)


def _each(setting: Any, count: int) -> tuple[int, ...]:
    values = tuple(setting) if isinstance(setting, Sequence) else (setting,)
    return values * count if len(values) == 1 else values


def _convolution(call: Call, rank: int, transposed: bool) -> Found:
    names = "input weight bias stride padding "
    names += "output_padding groups dilation" if transposed else "dilation groups output_padding"
    given = call.bound(names, stride=1, padding=0, dilation=1, groups=1, output_padding=0)
    x, kernel, bias, stride, padding, *rest = given
    extra, groups, dilation = rest if transposed else rest[::-1]
    if len(x.shape) != rank + 2 or (transposed and groups > 1):
        return
    dilations = _each(dilation, rank)
    if padding == "same":
        totals = [(size - 1) * step for size, step in zip(kernel.shape[2:], dilations, strict=True)]
        pads = tuple(map(halves, totals))
    else:
        sides = zip(
            _each(0 if padding == "valid" else padding, rank), _each(extra, rank), strict=True
        )
        pads = tuple((pad, pad - more) for pad, more in sides)
    axes = *range(2, rank + 2), *((0, 1) if transposed else (1, 0))
    window = call.layer, x, call.output, True, _each(stride, rank), pads
    yield Convolution(
        *window, kernel, axes, dilations, bias, "transposed" if transposed else "plain"
    )


def _pooling(call: Call, rank: int, largest: bool) -> Found:
    last = "dilation" if largest else "ceil_mode count_include_pad divisor_override"
    x, size, stride, padding, *rest = call.bound(
        f"input kernel_size stride padding {last}", padding=0, dilation=1, count_include_pad=True
    )
    if len(x.shape) != rank + 2 or (set(_each(rest[0], rank)) != {1} if largest else rest[2]):
        return
    sizes, strides, before = (_each(setting, rank) for setting in (size, stride or size, padding))
    # Rounding the number of windows up pads more at the end.
    ends = zip(x.shape[2:], call.output.shape[2:], sizes, strides, before, strict=True)
    after = [max(pad, (count - 1) * step + width - pad - n) for n, count, width, step, pad in ends]
    counts_padding = not largest and rest[1] and any(before)
    if not (counts_padding and tuple(after) != before):
        window = call.layer, x, call.output, True, strides, tuple(zip(before, after, strict=True))
        average: Any = "average with padding" if counts_padding else "average"
        yield Pooling(*window, sizes, "max" if largest else average)


def _adaptive(call: Call, rank: int, largest: bool) -> Found:
    x = call.inputs[0]
    lengths = list(zip(x.shape[2:], call.output.shape[2:], strict=True))
    if len(lengths) == rank and not any(before % after for before, after in lengths):
        sizes = tuple(before // after for before, after in lengths)
        window = call.layer, x, call.output, True, sizes, ((0, 0),) * rank
        yield Pooling(*window, sizes, "max" if largest else "average")


def _normalization(call: Call) -> Found:
    x = call.inputs[0]
    made = partial(Normalization, call.layer, x, call.output)
    every = tuple(range(len(x.shape)))
    if call.name == "group_norm":
        _, groups, scale, offset, epsilon = call.bound("input num_groups weight bias eps", eps=1e-5)
        yield made(every[1:], (1,), epsilon, scale, offset, groups=groups)
    elif call.name in ("layer_norm", "rms_norm"):
        centres = call.name == "layer_norm"
        names = f"input normalized_shape weight {'bias eps' if centres else 'eps bias'}"
        _, shape, scale, *rest = call.bound(names, eps=1e-5)
        offset, epsilon = rest if centres else rest[::-1]
        axes = every[-len(_each(shape, 1)) :]
        yield made(axes, axes, epsilon, scale, offset, centres=centres)
    elif hasattr(call.function, "__code__"):  # torch.batch_norm has its own order of arguments.
        switch = "training" if call.name == "batch_norm" else "use_input_stats"
        names = f"input running_mean running_var weight bias {switch} momentum eps"
        _, mean, variance, scale, offset, own, _, epsilon = call.bound(names, eps=1e-5)
        axes = (0, *every[2:]) if call.name == "batch_norm" else every[2:]
        moving = (mean, variance) if mean else None
        yield made(axes, (1,), epsilon, scale, offset, moving, bool(moving) and not own)


def _padding(call: Call) -> Found:
    x, widths, mode, value = call.bound("input pad mode value", mode="constant")
    if mode == "constant" and not value and min(widths, default=0) >= 0:
        pads = list(zip(widths[::2], widths[1::2], strict=True))[::-1]
        rest = [(0, 0)] * (len(x.shape) - len(pads))
        yield Padding(call.layer, x, call.output, (*rest, *pads))


def _resize(call: Call) -> Found:
    x, _, factor, mode, corners = call.bound("input size scale_factor mode align_corners")
    lengths = np.array(x.shape[2:]) * (1 if factor is None else np.array(factor))
    if mode in _METHODS and not call.kwargs.get("antialias") and not (lengths % 1).any():
        grid: Any = "corners" if corners else "asymmetric" if mode == "nearest" else "half-pixel"
        yield Resize(call.layer, x, call.output, True, _METHODS[mode], grid)


def _recurrence(call: Call) -> Found:
    if call.name != "one_direction":
        cell = call.name.removesuffix("_cell")
        packed = (
            cell == call.name and isinstance(call.args[1], Taped) and len(call.args[1].shape) < 2
        )
        weights = found_in(call.args[2:] if cell != call.name else call.args[2 + packed], Taped)
        gated = [weight for weight in weights if weight.shape[0] == weights[0].shape[0]]
        yield Gates(call.layer, _GATES[cell], tuple((weight, 0, 1) for weight in gated))
        return
    cell, x, state, weights, batch_first = call.args
    yield Gates(call.layer, _GATES[cell], tuple((weight, 0, 1) for weight in weights))
    outputs: Any = dict(zip(("sequence", "h", "c"), call.outputs, strict=False))
    yield Recurrence(
        call.layer,
        x,
        outputs,
        tuple(weights),
        partial(from_rows, cell.upper(), _GATES[cell]),
        cell.upper(),
        time_first=not batch_first,
        initial=tuple(state),
    )
