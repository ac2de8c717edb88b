"""Gives the model's inputs to an ONNX file, in the order, layout and types that it declares."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import onnx

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.onnx_tools import structure
from interop.text.names import by_name, listed, quoted

_CHANNELS_FIRST = ("Conv", "ConvTranspose", "BatchNormalization", "MaxPool", "AveragePool")


@dataclass(frozen=True)
class Feed:
    """How one of the model's inputs becomes one of the file's."""

    source: str
    dtype: np.dtype[Any]
    free_axes: tuple[int, ...]
    """Of the model's input: those that the file takes in any size."""
    batch_size: int | None
    """If the file fixes one."""
    order: tuple[int, ...]
    row_shape: tuple[int, ...] | None = None
    """If each row is reshaped."""
    is_guess: bool = False
    """Whether the file's sizes leave open where it has its channels."""
    size_names: dict[int, str] = field(default_factory=dict)
    """By free axis of the model's input. The file takes axes of one name only in one size."""

    def convert(self, values: Array) -> Array:
        values = values.transpose(self.order)
        if self.row_shape is not None:
            values = values.reshape(len(values), *self.row_shape)
        return np.ascontiguousarray(values, self.dtype)


def pair_inputs(
    model: onnx.ModelProto, given: Tensors, cubes_are_channels_last: bool
) -> dict[str, Feed]:
    """By the file's names. They are paired by name, else in order; optional ones may go without."""
    declared = {value.name: value.type for value in model.graph.input}
    fed = [value.name for value in structure.fed_inputs(model)]
    required = [name for name in fed if not declared[name].HasField("optional_type")]
    # An input with a default looks like a weight in an old file, so it is only fed by name.
    pairs = {name: name for name in declared if name in given} | by_name(given, fed)
    free = [name for name in given if name not in pairs.values()]
    unpaired = [name for name in fed if name not in pairs]
    if len(free) < len(unpaired):
        unpaired.sort(key=lambda name: name not in required)
    pairs |= zip(unpaired, free, strict=False)
    if missing := [name for name in required if name not in pairs]:
        raise InputError(f"it takes {listed(missing)}, which the data lacks")
    # The standard says that these take their channels first.
    convolved = {node.input[0] for node in model.graph.node if node.op_type in _CHANNELS_FIRST}
    feeds = {}
    for name, source in pairs.items():
        move_cube = cubes_are_channels_last and name in convolved
        feeds[name] = _feed(name, declared[name], source, given[source], move_cube=move_cube)
    return feeds


def _feed(name: str, kind: onnx.TypeProto, source: str, values: Array, *, move_cube: bool) -> Feed:
    tensor = structure.tensor_type(kind)
    if tensor.elem_type not in onnx.helper.get_all_tensor_dtypes():
        raise InputError(f"its input {quoted(name)} is not a tensor")
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    as_given = tuple(range(values.ndim))
    if not tensor.HasField("shape"):
        return Feed(source, dtype, free_axes=(0,), batch_size=None, order=as_given)
    sizes = structure.fixed_sizes(tensor)
    orders = [as_given]
    if values.ndim > 2:
        orders += [(0, as_given[-1], *as_given[1:-1]), (0, *as_given[2:], 1)]
    fitting = [order for order in orders if _fits(values.transpose(order).shape, sizes)]
    if move_cube and len(fitting) == 3 and len(set(values.shape[1:])) == 1:
        fitting = [orders[1]]
    if fitting:
        free = tuple(axis for axis, size in zip(fitting[0], sizes, strict=True) if size is None)
        is_guess = len(fitting) > 1 and not any(sizes[1:])
        axes = zip(fitting[0], tensor.shape.dim, strict=True)
        names = {axis: size.dim_param for axis, size in axes if size.dim_param}
        return Feed(source, dtype, free, sizes[0], fitting[0], is_guess=is_guess, size_names=names)
    row_shape = tuple(size or 0 for size in sizes[1:])
    if sizes and prod(row_shape) == values[0].size:
        return Feed(source, dtype, (0,) if sizes[0] is None else (), sizes[0], as_given, row_shape)
    raise InputError(
        f"its input {quoted(name)} is {structure.type_text(kind)}, and each row of the data has "
        f"shape {values.shape[1:]}"
    )


def _fits(shape: tuple[int, ...], sizes: tuple[int | None, ...]) -> bool:
    if len(shape) != len(sizes):
        return False
    return all(size in (None, found) for size, found in zip(sizes[1:], shape[1:], strict=True))
