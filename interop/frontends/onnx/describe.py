"""Finds the parts of an ONNX graph that a cause can speak of, where each is one node."""

from collections.abc import Iterator
from typing import Any

from interop.frontends.onnx import formulas, recurrent, resize, windows
from interop.frontends.onnx.call import Call
from interop.frontends.onnx.trace import Trace
from interop.graph.operation import Operation
from interop.ops.attention import AttentionScale, Mask
from interop.ops.concatenation import Concatenation
from interop.ops.convolution import Convolution
from interop.ops.dense import Dense
from interop.ops.dropout import Dropout
from interop.ops.normalization import Normalization
from interop.ops.padding import Padding
from interop.ops.pixel_shuffle import PixelShuffle
from interop.ops.pooling import Pooling
from interop.ops.resize import Resize
from interop.ops.softmax import Softmax
from interop.ops.weights import Weights

Found = Iterator[Operation]
_GRIDS: dict[str, Any] = {
    "half_pixel": "half-pixel",
    "pytorch_half_pixel": "half-pixel",
    "align_corners": "corners",
    "asymmetric": "asymmetric",
}


def operations(trace: Trace) -> list[Operation]:
    """In the order computed."""
    found: list[Operation] = []
    for call in trace.calls:
        if call.kind in _DESCRIBERS and not trace.varying.isdisjoint(call.outputs):
            found += _DESCRIBERS[call.kind](call, trace)
    return found


def _weights(call: Call, trace: Trace, kernels: list[Any], biases: list[Any]) -> Found:
    fixed = [
        tuple(tensor for tensor in side if tensor and tensor not in trace.varying)
        for side in (kernels, biases)
    ]
    if any(fixed):
        yield Weights(call.name, *fixed)


def _bias_or_scale(call: Call, trace: Trace) -> Found:
    weights = [name for name in call.inputs if name in trace.weighted]
    yield from _weights(call, trace, *(([], weights) if call.kind == "Add" else (weights, [])))


def _dense(call: Call, trace: Trace) -> Found:
    x, kernel = call.inputs[:2]
    yield from _weights(call, trace, [x, kernel], [call.input(2)])
    if kernel not in trace.varying and len(trace.shapes[kernel]) == 2 and not call.get("transA"):
        yield Dense(call.name, x, call.outputs[0], kernel, bool(call.get("transB")))


def _convolution(call: Call, trace: Trace) -> Found:
    x, kernel = call.inputs[:2]
    shape, transposed = trace.shapes[kernel], call.kind == "ConvTranspose"
    window = windows.geometry(call, trace.shapes[x][2:], shape[2:])
    yield from _weights(call, trace, [kernel], [call.input(2)])
    if not transposed or call.get("group", 1) == 1:
        yield Convolution(
            call.name,
            x,
            call.outputs[0],
            channels_first=True,
            strides=window.strides,
            pads=window.pads,
            kernel=kernel,
            kernel_axes=(*range(2, len(shape)), *((0, 1) if transposed else (1, 0))),
            dilations=window.dilations,
            bias=call.input(2),
            form="transposed" if transposed else "plain",
        )


def _pooling(call: Call, trace: Trace) -> Found:
    image = trace.shapes[call.inputs[0]][2:]
    window = windows.geometry(call, image, tuple(call.get("kernel_shape")))
    over = windows.overhang(call, window, image)
    pads = tuple(
        (before, after + overhang)
        for (before, after), (_, overhang) in zip(window.pads, over, strict=True)
    )
    form: Any = "average with padding" if call.get("count_include_pad") else "average"
    if window.reach == window.size and (form == "average" or pads == window.pads):
        form = "max" if call.kind == "MaxPool" else form
        yield Pooling(call.name, *_ends(call), True, window.strides, pads, window.size, form)


def _padding(call: Call, trace: Trace) -> Found:
    pads = call.get("pads", trace.constant(call.input(1)))
    value = trace.scalar(call.input(2)) if call.input(2) else call.get("value", 0)
    if pads is None or value != 0 or call.get("mode", "constant") != "constant":
        return
    rank, axes = len(trace.shapes[call.inputs[0]]), trace.constant(call.input(3))
    padded = range(rank) if axes is None else (axes % rank).tolist()
    sides = {axis: (int(pads[n]), int(pads[n + len(padded)])) for n, axis in enumerate(padded)}
    if min(pads, default=0) >= 0:
        yield Padding(
            call.name, *_ends(call), tuple(sides.get(axis, (0, 0)) for axis in range(rank))
        )


def _normalization(call: Call, trace: Trace) -> Found:
    shape, scale, offset = trace.shapes[call.inputs[0]], call.input(1), call.input(2)
    rank, more = len(shape), dict[str, Any]()
    features: tuple[int, ...] = (1,)
    axes = tuple(range(2, rank))
    if call.kind == "BatchNormalization":
        axes = (0, *axes)
        more = {"moving": call.inputs[3:5], "uses_moving": not formulas.uses_batch_statistics(call)}
    elif call.kind == "GroupNormalization":
        axes, more = (1, *axes), {"groups": call.get("num_groups")}
    elif call.kind != "InstanceNormalization":
        axes = features = tuple(range(call.get("axis", -1) % rank, rank))
        more = {"centres": call.kind == "LayerNormalization"}
    yield from _weights(call, trace, [scale], [offset])
    if trace.shapes[call.inputs[1]] == tuple(shape[axis] for axis in features):
        yield Normalization(
            call.name, *_ends(call), axes, features, formulas.epsilon(call), scale, offset, **more
        )


def _softmax(call: Call, trace: Trace) -> Found:
    axes = formulas.softmax_axes(call, len(trace.shapes[call.inputs[0]]))
    if len(axes) == 1:
        yield Softmax(call.name, *_ends(call), axes[0])


def _attention(call: Call, trace: Trace) -> Found:
    query, mask = call.inputs[0], call.input(3)
    shape = trace.shapes[query]
    heads = shape[1] if len(shape) == 4 else call.get("q_num_heads")
    depth = shape[-1] if len(shape) == 4 else shape[-1] // heads
    if mask:
        yield Mask(call.name, mask, 0.0 if mask in trace.floats else 1.0, call.outputs[0])
    if trace.readers[query] == [call] and query not in call.inputs[1:]:
        yield AttentionScale(call.name, query, depth, heads, call.get("scale", depth**-0.5))


def _resize(call: Call, trace: Trace) -> Found:
    before, after = (trace.shapes[tensor] for tensor in _ends(call))
    grid = _GRIDS.get(resize.transformation(call))
    if grid and len(before) > 2 and not call.get("antialias"):
        channels_first = before[1] == after[1] or before[-1] != after[-1]
        mode: Any = resize.mode(call)
        yield Resize(call.name, *_ends(call), channels_first, mode, grid)


def _pixel_shuffle(call: Call, trace: Trace) -> Found:
    are_adjacent = call.get("mode") == "CRD"
    yield PixelShuffle(call.name, *_ends(call), True, call.get("blocksize"), are_adjacent)


def _concatenation(call: Call, trace: Trace) -> Found:
    output = call.outputs[0]
    if output in trace.floats and len(call.inputs) > 1:
        axis = call.get("axis") % len(trace.shapes[output])
        yield Concatenation(call.name, call.inputs, output, axis)


def _dropout(call: Call, trace: Trace) -> Found:
    rate = trace.scalar(call.input(1))
    yield Dropout(call.name, *_ends(call), call.get("ratio", 0.5) if rate is None else rate)


def _recurrent(call: Call, trace: Trace) -> Found:
    yield from _weights(call, trace, list(call.inputs[1:3]), [call.input(3)])
    yield from recurrent.operations(call)


def _embedding(call: Call, trace: Trace) -> Found:
    if call.inputs[0] in trace.weighted:
        yield from _weights(call, trace, [call.inputs[0]], [])


def _einsum(call: Call, trace: Trace) -> Found:
    yield from _weights(call, trace, list(call.inputs), [])


def _ends(call: Call) -> tuple[str, str]:
    return call.inputs[0], call.outputs[0]


_NORMALIZATIONS = (
    f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer", "RMS")
)
_DESCRIBERS = {
    **dict.fromkeys(("Gemm", "MatMul"), _dense),
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("AveragePool", "MaxPool"), _pooling),
    **dict.fromkeys(_NORMALIZATIONS, _normalization),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(recurrent.ORDERS, _recurrent),
    **dict.fromkeys(("Add", "Mul"), _bias_or_scale),
    "Attention": _attention,
    "Concat": _concatenation,
    "DepthToSpace": _pixel_shuffle,
    "Dropout": _dropout,
    "Einsum": _einsum,
    "Gather": _embedding,
    "Pad": _padding,
    "Softmax": _softmax,
}
