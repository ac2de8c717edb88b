"""Finds the parts of an ONNX graph that a cause can speak of, where each is one node."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import onnx

from interop.frontends.onnx import formulas, recurrent, resize, windows
from interop.frontends.onnx.call import Call
from interop.frontends.onnx.nodes import nodes
from interop.frontends.onnx.trace import Trace
from interop.graph.graph import Node
from interop.graph.operation import Operation
from interop.ops.attention import Attention, AttentionScale, Causality, Mask
from interop.ops.concatenation import Concatenation
from interop.ops.convolution import Convolution
from interop.ops.dense import Dense
from interop.ops.dropout import Dropout
from interop.ops.padding import Padding
from interop.ops.pixel_shuffle import PixelShuffle
from interop.ops.pooling import Pooling
from interop.ops.resize import Resize
from interop.ops.soft_cap import SoftCap
from interop.ops.softmax import Softmax
from interop.ops.weights import Weights

Found = Iterator[Operation]
_GRIDS: dict[str, Any] = {
    "half_pixel": "half-pixel",
    "pytorch_half_pixel": "half-pixel",
    "align_corners": "corners",
    "asymmetric": "asymmetric",
}
_NORMALIZATIONS = [
    f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer", "RMS")
]
_BIAS_PLACES = dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "MatMul", *_NORMALIZATIONS), 2)
_BIAS_PLACES |= dict.fromkeys(recurrent.ORDERS, 3)
"""Which input is the bias. The constants before it are kernels."""


def operations(trace: Trace) -> Found:
    """In the order computed."""
    for call in trace.calls:
        if not trace.varying.isdisjoint(call.outputs):
            yield from _weights(call, trace)
            yield from _describe(call, trace)


def _weights(call: Call, trace: Trace) -> Found:
    fixed = [name if name not in trace.varying else "" for name in call.inputs]
    kernels, biases = list[str](), list[str]()
    if place := _BIAS_PLACES.get(call.kind):
        kernels, biases = fixed[:place], fixed[place : place + 1]
    elif call.kind == "Einsum":
        kernels = fixed
    elif call.kind in ("Gather", "Mul"):
        kernels = [name for name in fixed if name in trace.weighted and name in trace.floats]
    elif call.kind == "Add":
        added = [name for name in fixed if name in trace.weighted]
        biases = [name for name in added if not _has_positions(name, trace)]
    if any(kernels + biases):
        yield Weights(call.name, tuple(filter(None, kernels)), tuple(filter(None, biases)))


def _has_positions(tensor: str, trace: Trace) -> bool:
    """Unlike a bias, an embedding of the positions has a row for each."""
    sizes = trace.shapes[tensor]
    is_taken = tensor in trace.producers and trace.producers[tensor].kind in ("Gather", "Slice")
    return sum(size > 1 for size in sizes) > 1 and (is_taken or len(sizes) > 2)


def _describe(call: Call, trace: Trace) -> Found:
    x, output = call.input(0) or "", call.outputs[0]
    shape = trace.shapes.get(x, ())
    match call.kind:
        case "Gemm" | "MatMul" if not call.get("transA"):
            kernel = call.inputs[1]
            if kernel not in trace.varying and len(trace.shapes[kernel]) == 2:
                yield Dense(call.name, x, output, kernel, outputs_first=bool(call.get("transB")))
        case "Conv" | "ConvTranspose":
            yield from _convolution(call, x, output, trace)
        case "AveragePool" | "MaxPool":
            window = windows.pool(call, shape[2:])
            yield from Pooling.of(call.name, x, output, window, windows.form(call))
        case kind if kind in _NORMALIZATIONS:
            own = formulas.normalization(call, len(shape))
            if trace.shapes[call.inputs[1]] == tuple(shape[axis] for axis in own.feature_axes):
                yield own
        case "GRU" | "LSTM" | "RNN":
            yield from recurrent.operations(call)
        case "Attention":
            yield from _attention(call, x, output, trace)
        case "Softmax" if len(axes := formulas.softmax_axes(call, len(shape))) == 1:
            yield Softmax(call.name, x, output, axes[0])
        case "Resize" | "Upsample" if len(shape) > 2 and not call.get("antialias"):
            after = trace.shapes[output]
            channels_first = shape[1] == after[1] or shape[-1] != after[-1]
            if grid := _GRIDS.get(resize.transformation(call)):
                yield Resize(call.name, x, output, channels_first, resize.mode(call), grid)
        case "Pad" if call.get("mode", "constant") == "constant":
            yield from _padding(call, x, output, trace)
        case "DepthToSpace":
            are_adjacent = call.get("mode") == "CRD"
            yield PixelShuffle(call.name, x, output, True, call.get("blocksize"), are_adjacent)
        case "Concat" if output in trace.floats and len(call.inputs) > 1:
            yield Concatenation(call.name, call.inputs, output, call.get("axis") % len(shape))
        case "Dropout":
            rate = trace.setting(call, 1, call.get("ratio", 0.5))
            yield Dropout(call.name, x, output, 0.5 if rate is None else rate[0])


def _convolution(call: Call, x: str, output: str, trace: Trace) -> Found:
    kernel, transposed = call.inputs[1], call.kind == "ConvTranspose"
    window = windows.geometry(call, trace.shapes[x][2:], trace.shapes[kernel][2:])
    if not transposed or call.get("group", 1) == 1:
        yield Convolution.as_in_pytorch(
            call.name, x, output, window, kernel, call.input(2), transposed=transposed
        )


def _padding(call: Call, x: str, output: str, trace: Trace) -> Found:
    rank = len(trace.shapes[x])
    pads, axes = trace.setting(call, 1, call.get("pads")), trace.setting(call, 3, range(rank))
    if pads and axes and min(pads) >= 0 and trace.setting(call, 2, call.get("value", 0)) == [0]:
        sides = {axis % rank: (pads[n], pads[n + len(axes)]) for n, axis in enumerate(axes)}
        yield Padding(call.name, x, output, tuple(sides.get(axis, (0, 0)) for axis in range(rank)))


def _attention(call: Call, query: str, output: str, trace: Trace) -> Found:
    shape = trace.shapes[query]
    heads = shape[1] if len(shape) == 4 else call.get("q_num_heads")
    depth = shape[-1] if len(shape) == 4 else shape[-1] // heads
    is_causal = bool(call.get("is_causal"))
    yield Attention(call.name, query, call.inputs[1], call.inputs[2], output, depth, is_causal)
    if is_causal:
        yield Causality(call.name, output, partial(_with_attribute, call, "is_causal", None))
    if cap := call.get("softcap"):
        capped = partial(_with_attribute, call, "softcap")
        yield SoftCap(call.name, output, cap, capped, of_scores=True, is_causal=is_causal)
    if mask := call.input(3):
        yield Mask(call.name, mask, 0.0 if mask in trace.floats else 1.0, output)
    if sum(node.inputs.count(query) for node in trace.nodes) == 1:
        scale = call.get("scale", depth**-0.5)
        yield AttentionScale(call.name, query, depth, heads, scale, is_causal)


def _with_attribute(call: Call, name: str, value: float | None) -> list[Node]:
    """The call with another value of this attribute, or without it."""
    proto = deepcopy(call.proto)
    proto.attribute.remove(next(stated for stated in proto.attribute if stated.name == name))
    if value is not None:
        proto.attribute.append(onnx.helper.make_attribute(name, float(value)))
    return nodes(replace(call, proto=proto))
