"""Brings a port's batch to the shape that the model takes, where the meaning is plain."""

from math import prod
from typing import Any

import numpy as np

from interop.base.arrays import Array, Arrays, named
from interop.base.errors import InputError

RowShape = tuple[int | None, ...]
"""The shape of one example. None is a length that may vary."""


def in_order(what: str, arrays: Arrays, names: list[str]) -> list[Array]:
    """The arrays for these names of the model's: by name, else in the order recorded."""
    given = named(arrays)
    if len(given) != len(names):
        raise InputError(
            f"it has {len(given)} {what}, and the model takes {len(names)}: {', '.join(names)}"
        )
    others = iter([values for name, values in given.items() if name not in names])
    return [given[name] if name in given else next(others) for name in names]


def as_given(tensors: dict[str, Any]) -> Any:
    """None, one tensor, a tuple or a dict, as the run has them."""
    if list(tensors) in ([], [""]):
        return tensors.get("")
    return tuple(tensors.values()) if are_numbered(tensors) else dict(tensors)


def are_numbered(tensors: dict[str, Any]) -> bool:
    return list(tensors) == [str(index) for index in range(len(tensors))]


def reshape_rows(what: str, values: Array, shape: RowShape) -> Array:
    """Accepts rows that are flattened, have spare axes of one, or have their channels first."""
    found = values.shape[1:]
    if fits(found, shape):
        return values
    if len(shape) > 1 and fits(found[1:] + found[:1], shape):
        return np.moveaxis(values, 1, -1)
    sizes = [size for size in shape if size is not None]
    if len(sizes) == len(shape) and prod(found) == prod(sizes):
        long_found, long_wanted = [n for n in found if n > 1], [n for n in sizes if n > 1]
        if long_found == long_wanted or 1 in (len(long_found), len(long_wanted)):
            return values.reshape(len(values), *sizes)
    raise InputError(f"each row of the {what} has shape {found}, and the model takes {shape}")


def one_hot(targets: Array, shape: RowShape) -> Array:
    """One-hot targets of this shape, from class numbers or one-hot rows."""
    classes = shape[-1]
    if classes is None or classes == 1 or fits(targets.shape[1:], shape):
        return reshape_rows("targets", targets, shape)
    if targets.ndim == len(shape) + 1 and targets.shape[-1] == 1:
        targets = targets[..., 0]
    numbers = reshape_rows("targets", targets, shape[:-1])
    wrong = ~np.isin(numbers, np.arange(classes))
    if wrong.any():
        raise InputError(
            f"the targets hold {numbers[wrong][0]:g}, "
            f"and the model's classes are numbered 0 to {classes - 1}"
        )
    return (numbers[..., np.newaxis] == np.arange(classes)).astype(np.float32)


def class_numbers(targets: Array, shape: RowShape) -> Array:
    """Class numbers for outputs of this shape, from numbers or one-hot rows."""
    if shape[-1] != 1 and fits(targets.shape[1:], shape) and targets.shape[-1] > 1:
        numbers = targets.argmax(-1)
        if not np.array_equal(one_hot(numbers, (*shape[:-1], targets.shape[-1])), targets):
            raise InputError(
                "the model's loss takes class numbers, and the targets are not one-hot"
            )
        return numbers
    if targets.ndim == len(shape) + 1 and targets.shape[-1] == 1:
        targets = targets[..., 0]
    return reshape_rows("targets", targets, shape[:-1])


def fits(found: tuple[int, ...], shape: RowShape) -> bool:
    return len(found) == len(shape) and all(
        wanted in (None, size) for size, wanted in zip(found, shape, strict=True)
    )
