"""The inputs that an ONNX file declares, and how a port's arrays are fitted to them."""

from typing import Any, NamedTuple

import numpy as np
import onnx

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.frontends.batches import RowShape, fits, in_order, reshape_rows
from interop.frontends.onnx.call import NOTHING, is_float
from interop.onnx_tools.structure import FIRST_IR_WITH_PLAIN_INITIALIZERS, tensor_type


class Declared(NamedTuple):
    dtype: np.dtype[Any]
    shape: RowShape | None
    default: Array | None
    """What it is if the port leaves it out. None if it must be given."""


class Inputs:
    def __init__(self, model: onnx.ModelProto, stored: Tensors) -> None:
        lists_weights = model.ir_version < FIRST_IR_WITH_PLAIN_INITIALIZERS
        self.declared = {
            value.name: _declared(value, stored.get(value.name))
            for value in model.graph.input
            if not (lists_weights and value.name in stored)
        }
        self.defaults = {
            name: own.default for name, own in self.declared.items() if own.default is not None
        }
        self.required = [name for name in self.declared if name not in self.defaults]
        self.empty = {
            name: default
            for name, default in self.defaults.items()
            if name not in stored and default.dtype != object
        }
        """The inputs without elements, which a runtime must still be given."""

    def shaped(self, inputs: Arrays) -> Arrays:
        """The number of rows is left as it is."""
        given = named(inputs)
        optional = [name for name in self.defaults if name in given]
        unnamed = [name for name in self.defaults if name not in given]
        optional += unnamed[: max(len(given) - len(self.required) - len(optional), 0)]
        names = [name for name in self.declared if name in self.required or name in optional]
        shaped = {}
        for name, values in zip(names, in_order("inputs", inputs, names), strict=True):
            what = "inputs" if len(names) == 1 else f"input {name!r}"
            shaped[name] = _fitted(what, self.declared[name], values)
        return shaped[names[0]] if len(names) == 1 and not optional else shaped

    def fed(self, shaped: Arrays) -> Tensors:
        """By their names in the file. Those that it takes as float32 are rounded to that."""
        fed = dict(shaped) if isinstance(shaped, dict) else {self.required[0]: shaped}
        for name, values in fed.items():
            if self.declared[name].dtype == np.float32:
                with np.errstate(over="ignore"):
                    fed[name] = values.astype(np.float32, copy=False)
        return fed


def has_no_elements(value: onnx.ValueInfoProto) -> bool:
    """Whether the file gives it a size of 0. A run cannot hold such an array."""
    sizes = tensor_type(value.type).shape.dim
    return any(size.HasField("dim_value") and size.dim_value == 0 for size in sizes)


def _declared(value: onnx.ValueInfoProto, default: Array | None) -> Declared:
    tensor = tensor_type(value.type)
    if tensor.elem_type not in onnx.helper.get_all_tensor_dtypes():
        raise InputError(f"its input {value.name!r} is not a tensor")
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    sizes = [max(size.dim_value, 0) for size in tensor.shape.dim]
    if default is None and value.type.HasField("optional_type"):
        default = NOTHING
    elif default is None and has_no_elements(value):
        default = np.zeros(sizes, np.float32 if is_float(dtype) else dtype)
    # Some converters write a free size as -1 or 0.
    shape = tuple(size or None for size in sizes) if tensor.HasField("shape") else None
    return Declared(dtype, shape, default)


def _fitted(what: str, declared: Declared, values: Array) -> Array:
    if declared.dtype.kind == "O":
        raise InputError(f"the model takes its {what} as text, which a run cannot hold")
    if declared.shape is not None:
        values = _in_shape(what, values, declared.shape)
    if is_float(declared.dtype) or declared.dtype.kind == "c":
        return values if values.dtype.kind == "f" else values.astype(np.float64)
    with np.errstate(invalid="ignore"):
        whole = values.astype(declared.dtype)
    if (wrong := values[whole != values]).size:
        raise InputError(f"the model takes its {what} as {declared.dtype}, and got {wrong[0]:g}")
    return whole


def _in_shape(what: str, values: Array, sizes: RowShape) -> Array:
    if not sizes or not values.ndim:
        if values.size != 1 or any(size not in (1, None) for size in sizes):
            raise InputError(f"the {what} has shape {values.shape}, and the model takes {sizes}")
        return values.reshape([1] * len(sizes))
    try:
        return reshape_rows(what, values, sizes[1:])
    except InputError:
        moved = np.moveaxis(values, -1, 1) if values.ndim > 2 else values
        if not fits(moved.shape[1:], sizes[1:]):
            raise
        return moved
