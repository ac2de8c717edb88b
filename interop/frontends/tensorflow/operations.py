"""Describes the parts of a traced forward pass that a cause can speak of."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from interop.base.arrays import Array
from interop.frontends.keras_file import weight_role
from interop.frontends.tensorflow.function import Node
from interop.frontends.tensorflow.hooks import Call, Hooks, activation_name
from interop.frontends.tensorflow.program import Program
from interop.frontends.tensorflow.saved.inlined import FusedNormalization
from interop.frontends.tensorflow.step import handle_id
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
from interop.system.keras_versions import keras_of

_METHODS: dict[str, Method] = {
    "ResizeNearestNeighbor": "nearest",
    "ResizeBilinear": "linear",
    "ResizeBicubic": "cubic",
}


def describe(program: Program, hooks: Hooks, graph: Graph) -> list[Operation]:
    """Layers say what their own settings are, and TensorFlow's operations say the rest."""
    handles = {handle_id(variable): name for name, variable in program.variables.items()}

    def name(tensor: Any) -> str | None:
        if isinstance(tensor, keras.Variable | tf.Variable):
            return handles.get(handle_id(tensor))
        return program.find(tensor)

    ops = program.graph.get_operations()
    found = [
        (call.first_op, operation)
        for call in hooks.calls
        if name(tf.nest.flatten(call.outputs)[0]) and call.arguments
        for operation in _of_layer(call, name)
    ]
    masking = {call.blamed for call in hooks.calls if call.layer.name in hooks.masked}
    masking |= {call.blamed for call in hooks.calls if "Attention" in type(call.layer).__name__}
    for place, op in enumerate(ops):
        if op.outputs and (output := program.name(op.outputs[0])) in graph.producers:
            made = graph.nodes[graph.producers[output]].layer or op.name
            node = program.function.nodes[op.name]
            found += [(place, operation) for operation in _of_op(made, op, node, program, graph)]
            found += [
                (place, operation) for operation in _masks(made, op, program) if made in masking
            ]
            if (
                op.type == "ReadVariableOp"
                and made == op.name
                and node.input[0] in program.variables
            ):
                variable = program.variables[node.input[0]]
                parts = ((), (output,)) if variable.shape.rank == 1 else ((output,), ())
                found.append((place, Weights(variable.name.removesuffix(":0"), *parts)))
    return [operation for _, operation in sorted(found, key=lambda placed: placed[0])]


def _of_layer(call: Call, name: Callable[[Any], Any]) -> Iterator[Operation]:
    layer, blamed, layers = call.layer, call.blamed, keras_of(call.layer).layers
    x, output = name(call.arguments[0]), name(tf.nest.flatten(call.outputs)[0])
    if call.activation:
        yield Nonlinearity(blamed, x, output, call.activation)
        return
    held = [weight for weight in _own_weights(getattr(layer, "cell", layer)) if name(weight)]
    biases = tuple(name(weight) for weight in held if weight_role(weight) in ("bias", "beta"))
    others = (
        name(weight)
        for weight in held
        if weight.dtype == "float32" and "moving" not in weight_role(weight)
    )
    if held:
        yield Weights(blamed, tuple(weight for weight in others if weight not in biases), biases)
    if not x:
        return
    rank = call.arguments[0].shape.rank
    if isinstance(layer, layers.BatchNormalization):
        axes = _axes(layer, rank)
        moving = name(layer.moving_mean), name(layer.moving_variance)
        yield Normalization(
            *(blamed, x, output, tuple(axis for axis in range(rank) if axis not in axes), axes),
            *(layer.epsilon, name(layer.gamma), name(layer.beta), moving),
            uses_moving=not (call.options.get("training") and layer.trainable),
        )
    elif isinstance(layer, FusedNormalization):
        channel = layer.channel_axis(rank)
        scale, offset, mean, variance = map(name, call.arguments[1:])
        yield Normalization(
            *(blamed, x, output),
            axes=tuple(axis for axis in range(rank) if axis != channel),
            feature_axes=(channel,),
            epsilon=layer.epsilon,
            scale=scale,
            offset=offset,
            moving=(mean, variance) if layer.uses_moving else None,
            uses_moving=layer.uses_moving,
        )
    elif isinstance(layer, layers.LayerNormalization):
        axes = _axes(layer, rank)
        weights = name(layer.gamma), name(layer.beta)
        yield Normalization(blamed, x, output, axes, axes, layer.epsilon, *weights)
    elif isinstance(layer, layers.GroupNormalization):
        yield Normalization(
            *(blamed, x, output, tuple(range(1, rank)), (layer.axis % rank,)),
            *(layer.epsilon, name(layer.gamma), name(layer.beta)),
            groups=layer.groups,
        )
    elif isinstance(layer, layers.Dropout) and not call.options.get("training"):
        yield Dropout(blamed, x, output, layer.rate)
    elif isinstance(layer, layers.UpSampling2D) and layer.interpolation == "nearest":
        first = layer.data_format == "channels_first"
        yield Resize(blamed, x, output, first, "nearest", "half-pixel")
    elif isinstance(getattr(layer, "cell", None), layers.GRUCell | layers.LSTMCell):
        yield from _recurrent(call, x, name)


def _own_weights(layer: Any) -> list[Any]:
    inner = layer._flatten_layers(include_self=False, recursive=False)
    theirs = {id(weight) for child in inner for weight in child.weights}
    return [weight for weight in layer.weights if id(weight) not in theirs]


def _axes(layer: Any, rank: int) -> tuple[int, ...]:
    return tuple(int(axis) % rank for axis in np.ravel(layer.axis))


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


def _of_op(layer: str, op: Any, node: Node, program: Program, graph: Graph) -> Iterator[Operation]:
    inputs, output = [program.name(tensor) for tensor in op.inputs], program.name(op.outputs[0])
    if (
        op.type.startswith(("Conv", "DepthwiseConv", "MaxPool", "AvgPool"))
        and "padding" in node.attr
    ):
        yield from _windowed(layer, op, inputs, output)
    elif op.type in ("MatMul", "BatchMatMulV2", "Einsum") and len(inputs) == 2:
        if inputs[1] not in graph.varying and op.inputs[1].shape.rank == 2:
            transposed = op.type == "MatMul" and op.get_attr("transpose_b")
            yield Dense(layer, inputs[0], output, inputs[1], transposed)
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
