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
from interop.ops.pooling import Form, Pooling
from interop.ops.recurrence import Gates, Recurrence, from_rows
from interop.ops.resize import Method, Resize
from interop.ops.softmax import Softmax
from interop.ops.windows import Geometry, halves

_GATES = {"gru": "rzh", "lstm": "ifco"}
_METHODS: dict[str, Method] = dict.fromkeys(("linear", "bilinear", "trilinear"), "linear")
_METHODS |= {"nearest": "nearest", "nearest-exact": "nearest", "bicubic": "cubic"}

Found = Iterator[Operation]


def describe(call: Call) -> Found:
    name = call.name
    if not call.inputs:
        return
    if match := re.fullmatch(r"conv(_transpose)?(\d)d", name):
        yield from _convolution(call, int(match[2]), bool(match[1]))
    elif match := re.fullmatch(r"(adaptive_)?(max|avg)_pool(\d)d(_with_indices)?", name):
        form: Form = "max" if match[2] == "max" else "average"
        yield from (_adaptive if match[1] else _pooling)(call, int(match[3]), form)
    elif name in ("batch_norm", "instance_norm", "layer_norm", "group_norm", "rms_norm"):
        yield from _normalization(call)
    elif name == "one_direction":
        yield from _recurrence(call)
    elif name.removesuffix("_cell") in _GATES:
        yield _gates(call)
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
    given = call.arguments(names, stride=1, padding=0, dilation=1, groups=1, output_padding=0)
    x, kernel = given.input, given.weight
    if len(x.shape) != rank + 2 or (transposed and given.groups > 1):
        return
    window = Geometry(kernel.shape[2:], _each(given.stride, rank), _each(given.dilation, rank), ())
    if given.padding == "same":
        window = window._replace(pads=tuple(halves(reach - 1) for reach in window.reach))
    else:
        before = _each(0 if given.padding == "valid" else given.padding, rank)
        after = np.subtract(before, given.output_padding).tolist()
        window = window._replace(pads=tuple(zip(before, after, strict=True)))
    yield Convolution.as_in_pytorch(
        call.layer, x, call.output, window, kernel, given.bias, transposed
    )


def _pooling(call: Call, rank: int, form: Form) -> Found:
    last = "dilation ceil_mode" if form == "max" else "ceil_mode count_include_pad divisor_override"
    names = f"input kernel_size stride padding {last}"
    given = call.arguments(names, padding=0, dilation=1, count_include_pad=True)
    x, size = given.input, _each(given.kernel_size, rank)
    if len(x.shape) != rank + 2 or (form != "max" and given.divisor_override):
        return
    pads = tuple((pad, pad) for pad in _each(given.padding, rank))
    window = Geometry(size, _each(given.stride or size, rank), _each(given.dilation, rank), pads)
    window = window.rounded_up(x.shape[2:]) if given.ceil_mode else window
    if form != "max" and given.count_include_pad and np.any(pads):
        form = "average with padding"
    yield from Pooling.of(call.layer, x, call.output, window, form)


def _adaptive(call: Call, rank: int, form: Form) -> Found:
    x = call.inputs[0]
    lengths = list(zip(x.shape[2:], call.output.shape[2:], strict=True))
    if len(lengths) == rank and not any(before % after for before, after in lengths):
        size = tuple(before // after for before, after in lengths)
        yield Pooling(call.layer, x, call.output, True, size, ((0, 0),) * rank, size, form)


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
        given = call.arguments(names, eps=1e-5)
        axes = every[-len(_each(given.normalized_shape, 1)) :]
        yield made(axes, axes, given.eps, given.weight, given.bias, centres=centres)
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


def _gates(call: Call) -> Gates:
    """Of a cell, or of a layer that is not opened up, as for a packed sequence."""
    cell, weights = call.name.removesuffix("_cell"), call.args[2:]
    if cell == call.name:
        is_packed = isinstance(call.args[1], Taped) and len(call.args[1].shape) < 2
        weights = call.args[3 if is_packed else 2]
    every = found_in(weights, Taped)
    gated = (weight for weight in every if weight.shape[0] == every[0].shape[0])
    return Gates(call.layer, _GATES[cell], tuple((weight, 0, 1) for weight in gated))


def _recurrence(call: Call) -> Found:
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
