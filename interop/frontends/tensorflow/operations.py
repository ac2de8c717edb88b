"""Describes the parts of a traced forward pass that a cause can speak of."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from interop.base.arrays import Array
from interop.frontends.keras_file import weight_role
from interop.frontends.tensorflow.hooks import Call, Hooks, activation_name
from interop.frontends.tensorflow.program import Program
from interop.frontends.tensorflow.saved.inlined import FusedNormalization
from interop.graph.graph import Graph
from interop.graph.operation import Operation
from interop.ops.activation import Nonlinearity
from interop.ops.attention import Mask
from interop.ops.concatenation import Concatenation
from interop.ops.convolution import Convolution
from interop.ops.dense import Dense
from interop.ops.dropout import Dropout
from interop.ops.normalization import Normalization
from interop.ops.padding import Padding
from interop.ops.pixel_shuffle import PixelShuffle
from interop.ops.pooling import Pooling
from interop.ops.recurrence import KERAS_ORDERS, Cell, Gates, Recurrence, Unpacked
from interop.ops.resize import Method, Resize
from interop.ops.softmax import Softmax
from interop.ops.weights import Weights
from interop.system.keras_versions import is_keras, keras_of

_WINDOWS = ("Conv", "DepthwiseConv", "MaxPool", "AvgPool")
_METHODS: dict[str, Method] = {
    "ResizeNearestNeighbor": "nearest",
    "ResizeBilinear": "linear",
    "ResizeBicubic": "cubic",
}


def describe(program: Program, hooks: Hooks, graph: Graph) -> list[Operation]:
    """Layers say what their own settings are, and TensorFlow's operations say the rest."""
    placed = [(call.first_op, _of_layer(call, program.find)) for call in hooks.calls]
    masking = {call.blamed for call in hooks.calls if call.layer.name in hooks.masked}
    masking |= {call.blamed for call in hooks.calls if "Attention" in type(call.layer).__name__}
    for place, op in enumerate(program.graph.get_operations()):
        if op.outputs and (output := program.name(op.outputs[0])) in graph.producers:
            layer = graph.nodes[graph.producers[output]].layer or op.name
            placed.append((place, _of_op(layer, op, program, graph)))
            if layer in masking:
                placed.append((place, _masks(layer, op, program)))
    placed.sort(key=lambda pair: pair[0])
    return [operation for _, found in placed for operation in found]


def _of_layer(call: Call, name: Callable[[Any], Any]) -> Iterator[Operation]:
    layer, blamed, layers = call.layer, call.blamed, keras_of(call.layer).layers
    if not call.arguments or not (output := name(tf.nest.flatten(call.outputs)[0])):
        return
    x = name(call.arguments[0])
    if call.activation:
        yield Nonlinearity(blamed, x, output, call.activation)
        return
    yield from _weights(blamed, getattr(layer, "cell", layer), name)
    if not x:
        return
    norms = layers.BatchNormalization, layers.GroupNormalization, layers.LayerNormalization
    if isinstance(layer, (*norms, FusedNormalization)):
        yield _normalization(call, x, output, name)
    elif isinstance(layer, layers.Dropout) and not call.options.get("training"):
        yield Dropout(blamed, x, output, layer.rate)
    elif isinstance(layer, layers.UpSampling2D) and layer.interpolation == "nearest":
        first = layer.data_format == "channels_first"
        yield Resize(blamed, x, output, first, "nearest", "half-pixel")
    elif isinstance(getattr(layer, "cell", None), layers.GRUCell | layers.LSTMCell):
        yield from _recurrent(call, x, name)


def _weights(blamed: str, layer: Any, name: Callable[[Any], Any]) -> Iterator[Operation]:
    inner = layer._flatten_layers(include_self=False, recursive=False)
    theirs = {id(weight) for child in inner for weight in child.weights}
    own = [weight for weight in layer.weights if id(weight) not in theirs and name(weight)]
    kernels, biases = [], []
    for weight in own:
        if weight_role(weight) in ("bias", "beta"):
            biases.append(name(weight))
        elif weight.dtype == "float32" and "moving" not in weight_role(weight):
            kernels.append(name(weight))
    if own:
        yield Weights(blamed, tuple(kernels), tuple(biases))


def _normalization(call: Call, x: str, output: str, name: Callable[[Any], Any]) -> Normalization:
    layer, rank = call.layer, call.arguments[0].shape.rank
    features = tuple(int(axis) % rank for axis in np.ravel(layer.axis))
    others = tuple(axis for axis in range(rank) if axis not in features)
    made = partial(Normalization, call.blamed, x, output)
    if isinstance(layer, FusedNormalization):
        scale, offset, mean, variance = map(name, call.arguments[1:])
        moving = (mean, variance) if layer.uses_moving else None
        return made(others, features, layer.epsilon, scale, offset, moving, layer.uses_moving)
    settings = features, layer.epsilon, name(layer.gamma), name(layer.beta)
    if is_keras(layer, "layers.LayerNormalization"):
        return made(features, *settings)
    if is_keras(layer, "layers.GroupNormalization"):
        return made(tuple(range(1, rank)), *settings, groups=layer.groups)
    moving = name(layer.moving_mean), name(layer.moving_variance)
    trains = call.options.get("training") and layer.trainable
    return made(others, *settings, moving=moving, uses_moving=not trains)


def _recurrent(call: Call, x: str, name: Callable[[Any], Any]) -> Iterator[Operation]:
    layer, cell = call.layer, call.layer.cell
    kind: Cell = "LSTM" if isinstance(cell, keras_of(cell).layers.LSTMCell) else "GRU"
    weights = tuple(filter(None, map(name, (cell.kernel, cell.recurrent_kernel, cell.bias))))
    yield Gates(call.blamed, KERAS_ORDERS[kind], tuple((weight, -1, 1) for weight in weights))
    roles: Any = ("sequence" if layer.return_sequences else "last", "h", "c")
    state = call.options.get("initial_state")
    state = () if state is None else tf.nest.flatten(state)
    mask = next(iter(tf.nest.flatten(call.options.get("mask"))), None)
    yield Recurrence(
        call.blamed,
        x,
        dict(zip(roles, map(name, tf.nest.flatten(call.outputs)), strict=False)),
        weights,
        _unpack,
        kind,
        resets_after=getattr(cell, "reset_after", True),
        gate=activation_name(cell.recurrent_activation),
        activation=activation_name(cell.activation),
        time_first=getattr(layer, "time_major", False),
        backwards=layer.go_backwards,
        initial=tuple(map(name, state)),
        mask=name(mask),
        zeroes_masked=layer.zero_output_for_mask,
    )


def _unpack(kernel: Array, recurrent: Array, bias: Array | None = None) -> Unpacked:
    none = np.zeros(kernel.shape[1])
    first, second = (none, none) if bias is None else bias if bias.ndim == 2 else (bias, none)
    return kernel, recurrent, first, second


def _of_op(layer: str, op: Any, program: Program, graph: Graph) -> Iterator[Operation]:
    inputs, output = [program.name(tensor) for tensor in op.inputs], program.name(op.outputs[0])
    if op.type.startswith(_WINDOWS) and "padding" in op.node_def.attr:
        yield from _windowed(layer, op, inputs, output)
    elif op.type in ("MatMul", "BatchMatMulV2", "Einsum") and len(inputs) == 2:
        if inputs[1] not in graph.varying and op.inputs[1].shape.rank == 2:
            transposed = op.type == "MatMul" and op.get_attr("transpose_b")
            yield Dense(layer, inputs[0], output, inputs[1], transposed)
    elif op.type == "ReadVariableOp" and layer == op.name and inputs[0] in program.variables:
        variable = program.variables[inputs[0]]  # It is outside any Keras layer.
        kernels, biases = ((), (output,)) if variable.shape.rank == 1 else ((output,), ())
        yield Weights(variable.name.removesuffix(":0"), kernels, biases)
    elif op.type == "Softmax":
        yield Softmax(layer, inputs[0], output, -1)
    elif op.type == "Pad" and (pads := tf.get_static_value(op.inputs[1])) is not None:
        yield Padding(layer, inputs[0], output, tuple(map(tuple, pads.tolist())))
    elif op.type == "ConcatV2" and op.outputs[0].dtype.is_floating:
        if (axis := tf.get_static_value(op.inputs[-1])) is not None:
            yield Concatenation(layer, tuple(inputs[:-1]), output, int(axis))
    elif op.type == "DepthToSpace":
        first, factor = op.get_attr("data_format") == b"NCHW", op.get_attr("block_size")
        yield PixelShuffle(layer, inputs[0], output, first, factor, are_adjacent=False)
    elif op.type in _METHODS:
        half = "half-pixel" if op.get_attr("half_pixel_centers") else "asymmetric"
        grid: Any = "corners" if op.get_attr("align_corners") else half
        yield Resize(layer, inputs[0], output, False, _METHODS[op.type], grid)


def _windowed(layer: str, op: Any, inputs: list[str], output: str) -> Iterator[Operation]:
    first = op.get_attr("data_format").startswith(b"NC")

    def spatial(attribute: str) -> tuple[int, ...]:
        return tuple(op.get_attr(attribute)[2:] if first else op.get_attr(attribute)[1:-1])

    strides, padding = spatial("strides"), op.get_attr("padding")
    if padding == b"EXPLICIT" or "Filter" in op.type:
        return
    pads: Any = "same" if padding == b"SAME" else ((0, 0),) * len(strides)
    if "Pool" in op.type:
        form: Any = "max" if op.type.startswith("Max") else "average"
        yield Pooling(layer, inputs[0], output, first, strides, pads, spatial("ksize"), form)
        return
    x, axes, space = inputs[0], tuple(range(len(strides) + 2)), len(strides)
    form = "depthwise" if op.type.startswith("Depthwise") else "plain"
    if "BackpropInput" in op.type:
        x, axes, form = inputs[2], (*range(space), space + 1, space), "transposed"
    yield Convolution(
        layer, x, output, first, strides, pads, inputs[1], axes, spatial("dilations"), form=form
    )


def _masks(layer: str, op: Any, program: Program) -> Iterator[Operation]:
    """Wherever a layer that takes a mask chooses or multiplies by one, or joins two."""
    tensors = []
    if op.type == "Cast" and op.inputs[0].dtype == tf.bool:
        tensors = op.outputs
    elif op.type.startswith("Select"):
        tensors = op.inputs[:1]
    elif op.type in ("LogicalAnd", "BitwiseAnd"):
        tensors = op.inputs
    for tensor in tensors:
        yield Mask(layer, program.name(tensor), 1)
