"""Reads and edits a traced function as TensorFlow stores it, a `FunctionDef`.

A tensor's name is an argument's name, or `node:output:index`. A name that starts with `^` is a
node that only has to run first.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

Node = Any
"""A `NodeDef`."""

_ADDED = "tfmirror_"


@cache
def op_def(op: str) -> Any:
    return op_def_registry.get(op)


def node_of(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def is_added(name: str) -> bool:
    """Whether this node, or this tensor's, is one of ours and not of the user's trace."""
    return name.startswith(_ADDED)


def data_inputs(node: Node) -> list[str]:
    return [name for name in node.input if name[0] != "^"]


def input_types(node: Node) -> list[int]:
    return [dtype for argument in op_def(node.op).input_arg for dtype in _types(node, argument)]


def outputs(node: Node) -> dict[str, int]:
    """The type of each of a node's outputs, by tensor name."""
    return {
        f"{node.name}:{argument.name}:{index}": dtype
        for argument in op_def(node.op).output_arg
        for index, dtype in enumerate(_types(node, argument))
    }


def callees(node: Node) -> Iterator[Any]:
    """The node's references to other functions, such as a loop's body. Each has a `name`."""
    for name in _function_attributes(node.op):
        value = node.attr[name]
        yield from [value.func] if value.HasField("func") else value.list.func


@cache
def _function_attributes(op: str) -> list[str]:
    return [attribute.name for attribute in op_def(op).attr if "func" in attribute.type]


def _types(node: Node, argument: Any) -> list[int]:
    if argument.type_list_attr:
        return list(node.attr[argument.type_list_attr].list.type)
    dtype = node.attr[argument.type_attr].type if argument.type_attr else argument.type
    return [dtype] * (node.attr[argument.number_attr].i if argument.number_attr else 1)


class Function:
    """A private copy of a `FunctionDef`."""

    def __init__(self, proto: Any, only: Collection[str] | None = None) -> None:
        self.proto = type(proto)()
        self.proto.signature.CopyFrom(proto.signature)
        self.proto.node_def.extend(
            node for node in proto.node_def if only is None or node.name in only
        )
        self.proto.ret.update(proto.ret)
        self.proto.control_ret.update(proto.control_ret)
        for key in proto.attr:
            self.proto.attr[key].CopyFrom(proto.attr[key])
        self.nodes: dict[str, Node] = {node.name: node for node in self.proto.node_def}
        self._constants: dict[tuple[str, bytes], str] = {}
        numbers = (int(name.removeprefix(_ADDED)) for name in self.nodes if is_added(name))
        self._added = max(numbers, default=0)

    def producer(self, tensor: str) -> Node | None:
        return self.nodes.get(node_of(tensor))

    def dtype(self, tensor: str) -> int:
        if node := self.producer(tensor):
            return outputs(node)[tensor]
        arguments = self.proto.signature.input_arg
        return next(argument.type for argument in arguments if argument.name == tensor)

    def constant_value(self, tensor: str) -> Any:
        """The tensor's value if a `Const` gives it, else None."""
        node = self.producer(tensor)
        return tf.make_ndarray(node.attr["value"].tensor) if node and node.op == "Const" else None

    def consumers(self) -> dict[str, list[Node]]:
        """By node or argument, the nodes that take its data."""
        found = defaultdict(list)
        for node in self.nodes.values():
            for tensor in data_inputs(node):
                found[node_of(tensor)].append(node)
        return found

    def upstream(
        self, tensors: Iterable[str], inputs: Callable[[Node], Iterable[str]] = data_inputs
    ) -> set[str]:
        """The nodes and arguments that these tensors need, their own nodes included."""

        def before(name: str) -> Iterable[str]:
            return map(node_of, inputs(self.nodes[name])) if name in self.nodes else ()

        return reachable(map(node_of, tensors), before)

    def downstream(self, tensors: Iterable[str]) -> set[str]:
        """The nodes whose values depend on these tensors. A shape is not a value."""
        consumers = self.consumers()

        def after(name: str) -> Iterable[str]:
            return (node.name for node in consumers[name] if node.op not in _SHAPE_ONLY)

        return reachable(map(node_of, tensors), after)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Add a node, and return its first output. Attributes that are types are numbers."""
        self._added += 1
        node = self.proto.node_def.add()
        node.CopyFrom(_template(op, tuple(attributes.items())))
        node.name = name = f"{_ADDED}{self._added}"
        node.input.extend(inputs)
        self.nodes[name] = node
        results = op_def(op).output_arg
        return f"{name}:{results[0].name}:0" if results else f"^{name}"

    def constant(self, value: Any, dtype: Any) -> str:
        array = np.asarray(value, dtype)
        key = f"{array.dtype}{array.shape}", array.tobytes()
        if key not in self._constants:
            tensor = tf.make_tensor_proto(array)
            self._constants[key] = name = self.add("Const", dtype=tensor.dtype)
            self.nodes[node_of(name)].attr["value"].tensor.CopyFrom(tensor)
        return self._constants[key]

    def reroute(self, replacements: Mapping[str, str], nodes: Iterable[Node]) -> None:
        """Make `nodes` and the function's results read each tensor's replacement."""
        for node in nodes:
            for index, tensor in enumerate(node.input):
                if tensor in replacements:
                    node.input[index] = replacements[tensor]
        for name, tensor in list(self.proto.ret.items()):
            self.proto.ret[name] = replacements.get(tensor, tensor)


_SHAPE_ONLY = {"Shape", "ShapeN", "Size", "Rank", "VariableShape", "ZerosLike", "OnesLike"}


def reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = set(neighbours(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found


def called(library: Mapping[str, Function], nodes: Iterable[Node]) -> list[Function]:
    """By these nodes, at any depth."""

    def direct(nodes: Iterable[Node]) -> Iterable[str]:
        return (callee.name for node in nodes for callee in callees(node))

    names = reachable(direct(nodes), lambda name: direct(library[name].nodes.values()))
    return [library[name] for name in sorted(names)]


@cache
def _template(op: str, attributes: tuple[tuple[str, Any], ...]) -> Node:
    node = tf.compat.v1.NodeDef(op=op)
    kinds = {attribute.name: attribute.type for attribute in op_def(op).attr}
    for name, value in attributes:
        node.attr[name].CopyFrom(op_def_library.value_to_attr_value(value, kinds[name], name))
    return node
