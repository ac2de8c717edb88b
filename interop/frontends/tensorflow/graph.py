"""A traced forward pass as a `Graph`, whose nodes TensorFlow runs one at a time."""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework.ops import EagerTensor

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.frontends.tensorflow import function as tf_function
from interop.frontends.tensorflow import operators
from interop.frontends.tensorflow.function import (
    callees,
    data_inputs,
    input_types,
    is_added,
    node_of,
    outputs,
)
from interop.frontends.tensorflow.hooks import Hooks
from interop.frontends.tensorflow.operations import describe
from interop.frontends.tensorflow.program import Program
from interop.frontends.tensorflow.retype import DOUBLE, SINGLE
from interop.frontends.users_code import users_code
from interop.graph.graph import Graph, Layer, Node, needed
from interop.numerics.noise import EXTREME_BITS, Compute, Noise
from interop.ops.primitives import rounding_as
from interop.ops.softmax import softmax_rounding

_OPAQUE = {dtype.as_datatype_enum for dtype in (tf.resource, tf.variant, tf.string)}
_MOVES = {"Identity", "Reshape", "ExpandDims", "Squeeze", "Transpose", "ReadVariableOp", "Shape"}
_MOVES |= {"EnsureShape", "StopGradient", "BatchToSpaceND"}
_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")


def graph_of(
    program: Program,
    hooks: Hooks,
    given: Tensors,
    inputs: dict[str, str],
    results: dict[str, str],
    others: Iterable[str] = (),
) -> Graph:
    """`given` holds the arguments that are fed, and any inner tensor that is.

    It computes the `others` too, whether or not the results need them.
    """
    builder, wanted = _Builder(program, hooks, given), [*results.values(), *others]
    nodes = needed(builder.nodes(wanted), wanted)
    graph = Graph(nodes, builder.given, inputs, results, ())
    kinds = {name: type(layer).__name__ for name, layer in hooks.kinds.items()}
    layers = [
        Layer(tensor, hooks.owners[name], kinds[name], name)
        for name, output in hooks.outputs.items()
        if (tensor := program.find(output)) in graph.producers
    ]
    # Outside any Keras layer, as in a tf.Module, each operation counts as one.
    layers += [
        Layer(tensor, node.layer, made.op, node.layer)
        for node in nodes
        for tensor in node.outputs
        if (made := program.function.producer(tensor)) is not None
        and node.layer == made.name
        and not node.only_moves
        and tensor in graph.varying
        and program.function.dtype(tensor) == DOUBLE
    ]
    layers.sort(key=lambda layer: graph.producers[layer.tensor])
    return Graph(nodes, builder.given, inputs, results, layers, describe(program, hooks, graph))


class _Builder:
    def __init__(self, program: Program, hooks: Hooks, given: Tensors) -> None:
        self._program, self._function, self._fed = program, program.function, given
        self.given = dict(given)
        names = [op.name for op in program.graph.get_operations()]
        self._owners = {
            name: call.blamed
            for call in reversed(hooks.calls)
            for name in names[call.first_op : call.last_op]
        }
        self._inside_norms = {
            name
            for call in hooks.calls
            if "Normalization" in type(call.layer).__name__
            for name in names[call.first_op : call.last_op - 1]
        }

    def nodes(self, results: Collection[str]) -> list[Node]:
        """In the order traced. Nodes that were added for float64 go just before their reader."""
        function = self._function
        live = function.upstream(results, lambda node: set(data_inputs(node)) - self._fed.keys())
        ordered: dict[str, tf_function.Node] = {}

        def place(name: str) -> None:
            if name in function.nodes and name not in ordered:
                for tensor in reversed(data_inputs(function.nodes[name])):
                    if tensor not in self._fed:
                        place(node_of(tensor))
                ordered[name] = function.nodes[name]

        for name in function.nodes:
            if name in live:
                place(name)
        return [node for traced in ordered.values() if (node := self._node(traced))]

    def _node(self, node: tf_function.Node) -> Node | None:
        types = outputs(node)
        results = tuple(name for name, dtype in types.items() if dtype not in _OPAQUE)
        if node.op == "Const":
            value = self._function.constant_value(node.name)
            self.given |= dict.fromkeys(results, np.asarray(value))
            return None
        if not results:
            return None
        inputs = tuple(data_inputs(node))
        compute: Compute
        if node.op == "ReadVariableOp" and inputs[0] in self._program.variables:
            compute = rounding_as("exact", lambda weights: [weights])
        elif _OPAQUE.isdisjoint([*types.values(), *input_types(node)]) and not any(callees(node)):
            compute = self._alone(node)
            if node.op in operators.WORK_IN_HALF and DOUBLE in types.values():
                compute = partial(_also_in_half, node, compute)
        else:
            inputs = self._plain_inputs(node)
            compute = self._in_program(inputs, results)
        if node.name in self._inside_norms:
            compute = partial(_inside_a_norm, compute)
        for name in inputs:
            if name not in self.given and node_of(name) not in self._function.nodes:
                self.given[name] = self._program.captured_value(name).numpy()
        added = is_added(node.name)
        origin = node_of(node.input[0]) if added else node.name
        owner = self._owners.get(origin, origin)
        return Node(
            inputs,
            results,
            compute,
            owner,
            only_moves=added or node.op in _MOVES or DOUBLE not in types.values(),
            jumps=any(map(operators.jumps, [node, *self._program.inner_nodes(node)])),
            form=operators.primitive(node.op).form,
        )

    def _alone(self, node: tf_function.Node) -> Compute:
        owner = self._owners.get(node.name, node.name)
        run = _kernel(node, owner)
        if "PyFunc" in node.op:
            return rounding_as("function", _repeatable(run, owner))
        if node.op == "Identity":
            return rounding_as("exact", lambda x: [x])
        if node.op in ("Softmax", "LogSoftmax"):
            return softmax_rounding(run, -1, gives_logarithms=node.op == "LogSoftmax")
        if node.op in ("ResizeBilinear", "ResizeBicubic"):
            return partial(_resized, run)
        if node.op == "Cast" and node.attr["SrcT"].type == SINGLE:  # After a float32 kernel.
            return rounding_as("function", run)
        rounding = "exact" if is_added(node.name) else operators.primitive(node.op).rounding
        return rounding_as(rounding, run, operators.window(node))

    def _plain_inputs(self, node: tf_function.Node) -> tuple[str, ...]:
        """A loop works on lists and variables. These are the arrays that they are made from."""
        function, found, pending = self._function, dict[str, None](), data_inputs(node)
        while pending:
            name = pending.pop()
            if name in self._program.variables or function.dtype(name) not in _OPAQUE:
                found[name] = None
            elif maker := function.producer(name):
                pending += data_inputs(maker)
        return tuple(found)

    def _in_program(self, inputs: tuple[str, ...], results: tuple[str, ...]) -> Compute:
        def compute(arrays: Sequence[Array], noise: Noise | None) -> list[Array]:
            feeds = self._arguments | dict(zip(inputs, arrays, strict=True))
            with users_code():
                found = self._program.run(results, feeds, noise)
            return [found[tensor] for tensor in results]

        return compute

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        """For whatever only has to run before a loop."""
        return self._program.tensors(self._fed)


def _inside_a_norm(
    compute: Compute, inputs: Sequence[Array], noise: Noise | None
) -> Sequence[Array]:
    return compute(inputs, noise and noise.if_not_mixed)


def _also_in_half(
    node: tf_function.Node, compute: Compute, inputs: Sequence[Array], noise: Noise | None
) -> Sequence[Array]:
    """An extreme rerun also has the error of the real kernel for half precision."""
    [noisy] = compute(inputs, noise)
    if not (noise and noise.extreme and noise.precision.is_half):
        return [noisy]
    twin, half = deepcopy(node), tf.as_dtype(noise.precision.name)
    twin.attr["T"].type = half.as_datatype_enum
    [own] = _kernel(twin, node.name)(*inputs)
    error = own.astype(np.float64) - compute(inputs, None)[0]
    if noise.arithmetic.overflows:  # A term or a running sum may, where the whole sum does not.
        noisy = np.where(np.isfinite(own), noisy, own)
    return [noisy + 2**EXTREME_BITS * np.nan_to_num(error, posinf=0, neginf=0)]


def _kernel(node: tf_function.Node, owner: str) -> Callable[..., list[Array]]:
    if node.op in _CONVOLUTIONS and node.attr["data_format"].s.startswith(b"NC"):
        return _with_channels_last(node, owner)
    op, count, attributes = node.op.encode(), len(outputs(node)), _attributes(node)
    types = [tf.as_dtype(dtype).as_numpy_dtype for dtype in input_types(node)]

    def run(*arrays: Array) -> list[Array]:
        try:
            with tf.device("CPU:0"):
                typed = zip(arrays, types, strict=True)
                tensors = [_as_tensor(np.asarray(x, dtype)) for x, dtype in typed]
                found = execute.execute(op, count, tensors, attributes, context.context())
        except Exception:
            with users_code(f"{owner} cannot be computed"):
                raise
        return [np.asarray(result._numpy()) for result in found]  # `numpy` would copy it.

    return run


def _as_tensor(values: Array) -> Any:
    """Without the copy that `convert_to_tensor` makes in case the array is changed later."""
    return EagerTensor(values, context.context().device_name)


def _with_channels_last(node: tf_function.Node, owner: str) -> Callable[..., list[Array]]:
    """On a CPU, a convolution takes its channels first only in float32."""
    twin, rank = deepcopy(node), len(node.attr["strides"].list.i)
    order = [0, *range(2, rank), 1]
    twin.attr["data_format"].s = b"NDHWC" if rank == 5 else b"NHWC"
    for name in ("strides", "dilations", "explicit_paddings"):
        if name in twin.attr and (setting := twin.attr[name].list.i):
            setting[:] = np.reshape(setting, (rank, -1))[order].ravel()
    convolve = _kernel(twin, owner)

    return lambda x, kernel: [np.moveaxis(convolve(x.transpose(order), kernel)[0], -1, 1)]


def _resized(
    resize: Callable[..., list[Array]], inputs: Sequence[Array], noise: Noise | None
) -> Sequence[Array]:
    """TensorFlow has only a float32 kernel for it."""
    image, size = inputs
    if noise is not None:
        image = noise.resampled(image.astype(np.float64), (1, 2)).astype(image.dtype)
    return resize(image, size)


def _repeatable(run: Callable[..., list[Array]], owner: str) -> Callable[..., list[Array]]:
    def twice(*arrays: Array) -> list[Array]:
        one, other = run(*arrays), run(*arrays)
        if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(one, other, strict=True)):
            raise InputError(
                f"layer {owner!r} is random: two evaluations of one batch differ; "
                "make it deterministic for the check"
            )
        return one

    return twice


def _attributes(node: tf_function.Node) -> tuple[Any, ...]:
    """As eager execution takes them: names and values by turns."""
    flat: list[Any] = []
    for declared in tf_function.op_def(node.op).attr:
        if declared.name in node.attr:
            kind = declared.type.removeprefix("list(").removesuffix(")")
            field = {"string": "s", "int": "i", "float": "f", "bool": "b"}.get(kind, kind)
            stored = node.attr[declared.name]
            plain = tf.TensorShape if kind == "shape" else lambda setting: setting
            if kind == declared.type:
                flat += [declared.name, plain(getattr(stored, field))]
            else:
                flat += [declared.name, [plain(setting) for setting in getattr(stored.list, field)]]
    return tuple(flat)
