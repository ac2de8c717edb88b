"""Gives the model's inputs to a file, in the order, layout and types that it declares."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.text.names import by_name, listed, quoted


@dataclass(frozen=True, kw_only=True)
class FileInput:
    name: str
    text: str
    """Its type in a message, such as `float[batch, 3]`."""
    dtype: np.dtype[Any] | None
    """None if it is no tensor."""
    sizes: tuple[int | None, ...] | None
    """With None for a free one. None as a whole if the file states no shape."""
    size_names: tuple[str, ...] = ()
    is_optional: bool = False
    has_default: bool = False
    has_channels_first: bool = False
    """Whether the operator that reads it says so."""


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
    inputs: Sequence[FileInput], given: Tensors, cubes_are_channels_last: bool
) -> dict[str, Feed]:
    """By the file's names. They are paired by name, else in order; optional ones may go without."""
    declared = {one.name: one for one in inputs}
    fed = [one.name for one in inputs if not one.has_default]
    required = [name for name in fed if not declared[name].is_optional]
    # An input with a default looks like a weight in an old file, so it is only fed by name.
    pairs = {name: name for name in declared if name in given} | by_name(given, fed)
    free = [name for name in given if name not in pairs.values()]
    unpaired = [name for name in fed if name not in pairs]
    if len(free) < len(unpaired):
        unpaired.sort(key=lambda name: name not in required)
    pairs |= zip(unpaired, free, strict=False)
    if missing := [name for name in required if name not in pairs]:
        raise InputError(f"it takes {listed(missing)}, which the data lacks")
    feeds = {}
    for name, source in pairs.items():
        move_cube = cubes_are_channels_last and declared[name].has_channels_first
        feeds[name] = _feed(declared[name], source, given[source], move_cube=move_cube)
    return feeds


def _feed(declared: FileInput, source: str, values: Array, *, move_cube: bool) -> Feed:
    name, dtype, sizes = declared.name, declared.dtype, declared.sizes
    if dtype is None:
        raise InputError(f"its input {quoted(name)} is not a tensor")
    as_given = tuple(range(values.ndim))
    if sizes is None:
        return Feed(source, dtype, free_axes=(0,), batch_size=None, order=as_given)
    orders = [as_given]
    if values.ndim > 2:
        orders += [(0, as_given[-1], *as_given[1:-1]), (0, *as_given[2:], 1)]
    fitting = [order for order in orders if _fits(values.transpose(order).shape, sizes)]
    if move_cube and len(fitting) == 3 and len(set(values.shape[1:])) == 1:
        fitting = [orders[1]]
    if fitting:
        free = tuple(axis for axis, size in zip(fitting[0], sizes, strict=True) if size is None)
        is_guess = len(fitting) > 1 and not any(sizes[1:])
        axes = zip(fitting[0], declared.size_names, strict=False)
        names = {axis: size_name for axis, size_name in axes if size_name}
        return Feed(source, dtype, free, sizes[0], fitting[0], is_guess=is_guess, size_names=names)
    row_shape = tuple(size or 0 for size in sizes[1:])
    if sizes and prod(row_shape) == values[0].size:
        return Feed(source, dtype, (0,) if sizes[0] is None else (), sizes[0], as_given, row_shape)
    raise InputError(
        f"its input {quoted(name)} is {declared.text}, and each row of the data has "
        f"shape {values.shape[1:]}"
    )


def _fits(shape: tuple[int, ...], sizes: tuple[int | None, ...]) -> bool:
    if len(shape) != len(sizes):
        return False
    return all(size in (None, found) for size, found in zip(sizes[1:], shape[1:], strict=True))
