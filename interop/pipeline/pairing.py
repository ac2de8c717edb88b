"""Pairs the inputs that a port recorded with those that the reference's `preprocess` gives."""

from collections.abc import Sequence

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.text.names import by_name, fold


def pair_inputs(recorded: Tensors, expected: Tensors, order: Sequence[str]) -> dict[str, str]:
    """The port's name for each of the reference's inputs that it has.

    `order` lists the model's inputs, as far as they are known. A list is in that order.
    """
    pairs = by_name(recorded, expected)
    for name in recorded:
        if name and not name.isdigit() and name not in pairs.values():
            alike = (own for own in expected if own and own not in pairs and _alike(name, own))
            if own := next(alike, None):
                pairs[own] = name
    free = [name for name in recorded if name not in pairs.values()]
    wanted = [name for name in expected if name not in pairs]
    own_ids = [name for name in wanted if _are_ids(expected[name])]
    port_ids = [name for name in free if name not in order and _are_ids(recorded[name])]
    has_lone_ids = len(own_ids) == len(port_ids) == 1
    if pairs and not all(name.isdigit() for name in wanted):
        # The others are inputs that only one side has, but for ids under a name such as "tokens".
        are_tokens = has_lone_ids and not any("ids" in name.lower() for name in pairs)
        return pairs | ({own_ids[0]: port_ids[0]} if are_tokens else {})
    kinds = [_kind(expected[name]) for name in wanted]
    is_in_own_order = kinds == [_kind(recorded[name]) for name in free]
    if set(wanted) <= set(order):
        wanted.sort(key=order.index)
    elif order or not is_in_own_order:
        # A tokenizer gives token types before the mask, and its model takes them after.
        wanted.sort(key=lambda name: name == "token_type_ids")
    if has_lone_ids and not order:  # Without a model, a list has no order to keep to.
        wanted.sort(key=lambda name: name not in own_ids)
        free.sort(key=lambda name: name not in port_ids)
    return pairs | dict(zip(wanted, free, strict=False))


def is_assumed(name: str) -> bool:
    """Whether it is an input that a model makes up when it is given none."""
    return any(word in fold(name) for word in ("position", "tokentype", "segment"))


def split_rows(name: str, values: Array, expected: Sequence[Array]) -> list[Array]:
    """A recorded input as a row for each source. A port may record it flat, or as its one row."""
    count, row_shape = len(expected), expected[0].shape
    is_flat = values.ndim == 1 or (values.ndim == 2 and len(values) == count)
    if is_flat and len(row_shape) > 1 and values.size == count * expected[0].size:
        return list(values.reshape(count, *row_shape))
    if count == 1 and values.ndim <= len(row_shape) and not _is_batch_of_one(values, row_shape):
        return [values]
    if values.shape[:1] == (count,):
        return list(values)
    if values.ndim == 1 and values.size == sum(row.size for row in expected):
        return np.split(values, np.cumsum([row.size for row in expected])[:-1])
    if count == 1:
        return [values]
    called = f"input {name!r}" if name else "input"
    raise InputError(
        f"it has {count} sources, and its {called} has shape {values.shape}; "
        "record one source for each row"
    )


def extra_rows(values: Array, beside: Sequence[Array]) -> list[Array]:
    """The same for an input that only the port has. If flat, it has the rows of another input.

    One that is not given row by row belongs to each row.
    """
    if values.shape[:1] == (len(beside),):
        return list(values)
    if values.shape == (sum(row.size for row in beside),):
        return split_rows("", values, beside)
    return [values] * len(beside)


def _is_batch_of_one(values: Array, row_shape: tuple[int, ...]) -> bool:
    """As (1, 28, 28) is, for rows of (28, 28, 1)."""
    return values.ndim > 1 and len(values) == 1 and row_shape[0] != 1


def _kind(values: Array) -> str:
    if values.dtype.kind == "f":
        return "floats"
    return ("zeros", "flags", "ids")[int(np.clip(values.max(initial=0), 0, 2))]


def _are_ids(values: Array) -> bool:
    return _kind(values) == "ids"


def _alike(one: str, other: str) -> bool:
    """As "ids" and "input_ids" are."""
    shorter, longer = sorted((fold(one), fold(other)), key=len)
    return len(shorter) > 2 and shorter in longer
