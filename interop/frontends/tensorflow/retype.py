"""Turns a function's float32 into float64: its arguments, attributes and constants."""

from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels

from interop.frontends.tensorflow.function import Function, Node, input_types, op_def, outputs

SINGLE, DOUBLE = tf.float32.as_datatype_enum, tf.float64.as_datatype_enum
WIDER = {SINGLE: DOUBLE, tf.complex64.as_datatype_enum: tf.complex128.as_datatype_enum}

# These would run in float64, but mean something else there, or call Python that expects float32.
_KEEP_SINGLE = ("Bitcast", "Decode", "EagerPyFunc", "LookupTable", "NextAfter", "PyFunc")


def retype(function: Function) -> None:
    """An operation that has no float64 kernel stays as it is, between casts."""
    signature = function.proto.signature
    for argument in (*signature.input_arg, *signature.output_arg):
        argument.type = WIDER.get(argument.type, argument.type)
    widened = {}
    for node in list(function.nodes.values()):
        narrow = tuple(
            name
            for name in _type_attributes(node.op)
            if not WIDER.keys().isdisjoint([node.attr[name].type, *node.attr[name].list.type])
        )
        if _runs_in_float64(node.op, narrow):
            _widen(node, narrow)
            continue
        for index, dtype in enumerate(input_types(node)):
            if dtype in WIDER:
                wide = node.input[index]
                node.input[index] = function.add("Cast", wide, SrcT=WIDER[dtype], DstT=dtype)
        for tensor, dtype in outputs(node).items():
            if dtype in WIDER:
                widened[tensor] = dtype
    readers = list(function.nodes.values())
    casts = {
        tensor: function.add("Cast", tensor, SrcT=dtype, DstT=WIDER[dtype])
        for tensor, dtype in widened.items()
    }
    if casts:
        function.reroute(casts, readers)


def _widen(node: Node, attributes: tuple[str, ...]) -> None:
    for name in attributes:
        value = node.attr[name]
        if value.type:
            value.type = WIDER[value.type]
        else:
            value.list.type[:] = [WIDER.get(dtype, dtype) for dtype in value.list.type]
    if node.op == "Const" and attributes:
        tensor = node.attr["value"].tensor
        values = tf.make_ndarray(tensor)
        tensor.CopyFrom(tf.make_tensor_proto(values.astype(np.result_type(values, float))))


@cache
def _type_attributes(op: str) -> list[str]:
    return [attribute.name for attribute in op_def(op).attr if "type" in attribute.type]


@cache
def _runs_in_float64(op: str, attributes: tuple[str, ...]) -> bool:
    definition = op_def(op)
    if any(argument.type in WIDER for argument in (*definition.input_arg, *definition.output_arg)):
        return False
    if not attributes:
        return True

    def allow(constraints: Any) -> bool:
        lists = (
            constraint.allowed_values.list.type
            for constraint in constraints
            if constraint.name in attributes
        )
        return all(not types or not set(WIDER.values()).isdisjoint(types) for types in lists)

    on_cpu = (
        kernel
        for kernel in kernels.get_registered_kernels_for_op(op).kernel
        if kernel.device_type in ("CPU", "DEFAULT") and not kernel.label
    )
    return (
        not op.startswith(_KEEP_SINGLE)
        and allow(definition.attr)
        and any(allow(kernel.constraint) for kernel in on_cpu)
    )
