"""Runs a traced function in float64, as named arrays in and named arrays out.

Any tensor can be read, and any can be fed: what uses it then gets the fed value, while reading it
still gives what was computed. Each variable is a private one that lives for one run, so the user's
own are never touched.
"""

import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from interop.base.arrays import Tensors
from interop.frontends.tensorflow.function import (
    Function,
    Node,
    called,
    callees,
    is_added,
    outputs,
)
from interop.frontends.tensorflow.noise import absorb, add_noise, mark_compiled
from interop.frontends.tensorflow.retype import DOUBLE, WIDER, retype
from interop.frontends.tensorflow.step import held
from interop.frontends.tensorflow.sums import INT32, INT64
from interop.numerics.noise import Noise

RESOURCE = tf.resource.as_datatype_enum

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""TensorFlow's name for a variable that is shared with nothing."""
_KEY = "noise_key"
_numbers = itertools.count()
_Noisy = Noise | None
"""With the seed 0, since one compiled function serves all seeds."""

# The optimizer's rewrites take longer than the passes that they would speed up.
_CONFIG = tf.compat.v1.ConfigProto(allow_soft_placement=True)
_CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True


class Program:
    def __init__(self, concrete: Any, *, double: bool = True) -> None:
        """`concrete` is a `ConcreteFunction`. Without `double`, it keeps its own types."""
        self.graph = graph = concrete.graph
        self._wider = WIDER if double else {}
        self.function = Function(concrete.function_def)
        names = [argument.name for argument in self.function.proto.signature.input_arg]
        self._arguments = {
            tensor.op.name: name for tensor, name in zip(graph.inputs, names, strict=True)
        }
        self._captured = {self.name(inner): outer for outer, inner in graph.captures}
        variables = {id(variable.handle): variable for variable in graph.variables}
        self.variables = {
            name: variables[id(handle)]
            for name, handle in self._captured.items()
            if id(handle) in variables
        }
        """The variables that it uses, by the name under which each is fed."""
        self._handles = {id(variable.handle): name for name, variable in self.variables.items()}
        self.library = {
            name: Function(graph._get_function(name).cached_definition) for name in graph._functions
        }
        mark_compiled(self.library)
        for function in (self.function, *self.library.values()):
            for node in function.nodes.values():
                _strip(node)
            if double:
                retype(function)
                absorb(function)
        self._registered: list[str] = []
        weakref.finalize(self, _unregister, self._registered)
        self._compiled: dict[Any, Callable[[Mapping[str, Any]], list[Any]]] = {}
        self._callees: dict[tuple[str, _Noisy], str] = {}
        self._types: dict[str, Any] = {}

    def find(self, tensor: Any) -> str | None:
        """The name of a tensor or variable, or None for one from elsewhere, such as a loop."""
        if isinstance(variable := held(tensor), tf.Variable):
            return self._handles.get(id(variable.handle))
        own = tf.is_symbolic_tensor(tensor) and tensor.graph is self.graph
        return self.name(tensor) if own else None

    def names(self, tensors: Mapping[str, Any]) -> dict[str, str]:
        """Of those that it has."""
        return {key: name for key, tensor in tensors.items() if (name := self.find(tensor))}

    def name(self, tensor: Any) -> str:
        if tensor.op.name in self._arguments:
            return self._arguments[tensor.op.name]
        name = list(outputs(self.function.nodes[tensor.op.name]))[tensor.value_index]
        return self._widened.get(name, name)

    @cached_property
    def _widened(self) -> dict[str, str]:
        """For each tensor that was left in float32, its cast to float64."""
        return {
            node.input[0]: next(iter(outputs(node)))
            for name, node in self.function.nodes.items()
            if is_added(name) and node.op == "Cast" and node.attr["SrcT"].type in WIDER
        }

    def inner_nodes(self, node: Node) -> list[Node]:
        """Those of the functions that it calls, such as a loop's body."""
        return [inner for body in called(self.library, [node]) for inner in body.nodes.values()]

    def tensors(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Feeds in TensorFlow's own form, so that several runs can share one copy."""
        return {name: self._tensor(name, values) for name, values in feeds.items()}

    def run(
        self, fetches: Iterable[str], feeds: Mapping[str, Any], noise: Noise | None = None
    ) -> Tensors:
        """With `noise`, every operation rounds as a port might. An int32 comes as an int64."""
        wanted = tuple(dict.fromkeys(fetches))
        variant = wanted, frozenset(feeds), noise and replace(noise, seed=0)
        if variant not in self._compiled:
            self._compiled[variant] = self._compile(*variant)
        given = self.tensors(feeds)
        if noise is not None:
            given[_KEY] = tf.constant(noise.key, tf.int64)
        return dict(zip(wanted, map(np.asarray, self._compiled[variant](given)), strict=True))

    def _tensor(self, name: str, values: Any) -> Any:
        if isinstance(values, tf.Tensor):
            return values
        if name not in self._types:
            self._types[name] = tf.as_dtype(self._dtype(name)).as_numpy_dtype
        return tf.constant(np.asarray(values, self._types[name]))

    def _dtype(self, name: str) -> int:
        if name not in self.variables:
            return self.function.dtype(name)
        dtype = self.variables[name].dtype.as_datatype_enum
        return self._wider.get(dtype, dtype)

    def _compile(
        self, fetches: tuple[str, ...], fed: frozenset[str], noisy: _Noisy
    ) -> Callable[[Mapping[str, Any]], list[Any]]:
        source = self.function
        arguments = [argument.name for argument in source.proto.signature.input_arg]
        inner = sorted(fed.difference(arguments))
        needed = source.upstream(fetches, lambda node: set(node.input) - set(inner))
        function = Function(source.proto, only=needed)
        proto, nodes = function.proto, list(function.nodes.values())
        for field in ("input_arg", "output_arg", "control_output"):
            proto.signature.ClearField(field)
        proto.ret.clear()
        proto.control_ret.clear()
        inputs = {name: name for name in arguments if name in needed}
        inputs |= {name: f"fed_{index}" for index, name in enumerate(inner)}
        function.reroute({name: inputs[name] for name in inner}, nodes)
        for name, argument in inputs.items():
            proto.signature.input_arg.add(name=argument, type=self._dtype(name))
        for index, fetch in enumerate(fetches):
            name, dtype = fetch, source.dtype(fetch)
            if dtype == INT32:  # TensorFlow refuses to give a shape as it is.
                name, dtype = function.add("Cast", name, SrcT=INT32, DstT=INT64), INT64
            proto.signature.output_arg.add(name=f"result_{index}", type=dtype)
            proto.ret[f"result_{index}"] = name
        values = {name: name for name in inputs if name in self.variables}
        if noisy:
            proto.signature.input_arg.add(name=_KEY, type=INT64)
            inputs[_KEY] = _KEY
        # A variable's handle takes the argument's place, and the argument becomes its value.
        assignments, handles = [], {}
        for name in values:
            dtype = self._dtype(name)
            handle = function.add("VarHandleOp", dtype=dtype, shape=None, shared_name=_ANONYMOUS)
            assignments.append(function.add("AssignVariableOp", handle, name, dtype=dtype))
            handles[name] = function.add("Identity", handle, assignments[-1], T=RESOURCE)
        function.reroute(handles, nodes)
        if noisy:
            # A recorded layer is rounded too. What decides a kink, which is ours, must stay put.
            stored = [*values, *(name for name in inner if not is_added(name))]
            if noisy.precision.is_half:
                stored += [
                    name for name in arguments if name in fed & needed and name not in values
                ]
            doubles = [inputs[name] for name in stored if self._dtype(name) == DOUBLE]
            add_noise(function, _KEY, noisy, doubles)
        call = _caller(self._register(function, noisy), proto)
        constants = {name: self.captured_value(name) for name in inputs if name not in {*fed, _KEY}}
        return lambda given: call(
            [constants[name] if name in constants else given[name] for name in inputs]
        )

    def captured_value(self, name: str) -> Any:
        value = self.variables.get(name, self._captured[name])
        if value.dtype == tf.resource:  # A lookup table, which is only read.
            return value
        return self._tensor(name, value.numpy())

    def _register(self, function: Function, noisy: _Noisy) -> str:
        for callee in (callee for node in function.nodes.values() for callee in callees(node)):
            if (callee.name, noisy) not in self._callees:
                body = Function(self.library[callee.name].proto)
                if noisy:
                    key = Noise(len(self._callees)).key
                    add_noise(body, body.constant(key, np.int64), noisy)
                self._callees[callee.name, noisy] = self._register(body, noisy)
            callee.name = self._callees[callee.name, noisy]
        function.proto.signature.name = name = f"tfmirror_function_{next(_numbers)}"
        function.proto.signature.is_stateful = True
        context.context().add_function_def(function.proto)
        self._registered.append(name)
        return name


def _strip(node: Any) -> None:
    """Drop what ties a node to a device, or to types and shapes that are about to change."""
    node.ClearField("device")
    node.ClearField("experimental_type")
    for name in ("_class", "_output_shapes"):
        if name in node.attr:
            del node.attr[name]


def _caller(name: str, proto: Any) -> Callable[[list[Any]], list[Any]]:
    types = [result.type for result in proto.signature.output_arg]
    config = _CONFIG.SerializeToString()

    def call(arguments: list[Any]) -> list[Any]:
        with tf.device("CPU:0"):
            return tf.raw_ops.StatefulPartitionedCall(
                args=arguments, Tout=types, f=name, config_proto=config
            )

    return call


def _unregister(names: list[str]) -> None:
    for name in reversed(names):
        with suppress(Exception):  # At exit, TensorFlow may have gone first.
            context.remove_function(name)
