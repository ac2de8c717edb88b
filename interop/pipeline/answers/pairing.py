"""Puts the port's answers into the reference's rows, under its names and in its shapes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.remarks import Doubt
from interop.pipeline.answers.boxes import BOX, LABEL, SCORE, as_boxes, means_boxes
from interop.pipeline.answers.spelling import (
    Column,
    Columns,
    columns_of,
    has_rows,
    lengths_of,
    meaning,
    rows_of,
    size_of,
)
from interop.pipeline.elements import is_float, is_whole
from interop.runs.answers import is_text

Key = Callable[[str, Array], str]


class Pair(NamedTuple):
    """One row's answer on each side. Both have the same parts."""

    expected: Tensors
    actual: Tensors
    has_boxes: bool = False
    doubt: Doubt | None = None
    """What was left out of them, for want of a partner."""


class OtherRowsError(Exception):
    """The port answers for more rows or fewer. The message gives both counts."""


def pair_rows(expected: Tensors, actual: Tensors, rows: int) -> list[Pair]:
    """Answers that are not given row by row count as one row."""
    reference = columns_of(expected, rows)
    if not all(has_rows(column, rows) for column in reference.values()):
        rows, reference = 1, columns_of(expected, 1)
    is_tuple = len(reference) > 1 and list(reference) == list(
        columns_of(expected, rows, is_tuple=True)
    )
    port = columns_of(actual, rows)
    if is_tuple and all(map(str.isdigit, reference)) and len(port) < len(reference):
        port = columns_of(actual, rows, is_tuple=True)
    if rows > 1 and not all(has_rows(column, rows) for column in port.values()):
        if len(port) != len(reference):  # A list of another length was read as a tuple.
            port = columns_of(actual, 1)
        port = {name: _in_rows(column, rows, reference) for name, column in port.items()}
        if not all(has_rows(column, rows) for column in port.values()):
            return [Pair({}, {}, doubt=Doubt("answers-not-in-rows", rows=rows))]
    return list(map(_pair, rows_of(reference, rows), rows_of(port, rows)))


def _in_rows(column: Column, rows: int, reference: Columns) -> Column:
    """A flat array is cut into rows, if those are of one length."""
    if has_rows(column, 1) and size_of(column) > 1 and has_rows(column[0], rows):
        column = column[0]
    if has_rows(column, rows):
        return column
    if isinstance(column, np.ndarray):
        if any(isinstance(own, list) for own in reference.values()):
            return column
        for own in map(np.asarray, reference.values()):
            if own.size == column.size and column.shape[1:] in ((), own.shape[2:]):
                return column.reshape(own.shape)
        if column.ndim == 1 and column.size > rows and column.size % rows == 0:
            return column.reshape(rows, -1)
    count = len(column) if isinstance(column, list) or column.ndim else 1
    raise OtherRowsError(f"have a length of {count:,}, and Python's have {rows:,} rows")


def _pair(expected: Tensors, actual: Tensors) -> Pair:
    if _is_blank(expected) and _is_blank(actual):
        return Pair({}, {})
    if pair := _pair_of_boxes(expected, actual):
        return pair
    if _is_blank(expected):
        return Pair(_emptied(actual), actual)
    if _is_blank(actual):
        return Pair(expected, _emptied(expected))
    if expected.keys() == {""} and _holds_labelled_scores(expected[""]):
        expected = _split(expected[""], count=2)
    if len(actual) == 1 and len(expected) > 1 and "" in actual:
        if actual[""].size == sum(part.size for part in expected.values()):
            actual = _split(actual[""], count=len(expected))
    elif len(expected) == 1 and "" in expected and all(map(str.isdigit, actual)):
        expected = _split(expected[""], count=len(actual))
    return _by_part(expected, actual, has_boxes=False)


def _pair_of_boxes(expected: Tensors, actual: Tensors) -> Pair | None:
    own = as_boxes(expected, is_expected=any(map(means_boxes, actual)))
    if own and actual.keys() == {""} and actual[""].ndim == 1:
        width = len(own) + 3
        actual = {"": actual[""].reshape(-1, width)} if actual[""].size % width == 0 else actual
    port = as_boxes(actual, is_expected=own is not None)
    if port and _is_blank(expected):
        return Pair(_emptied(port), port, has_boxes=True)
    if own and _is_blank(actual):
        return Pair(own, _emptied(own), has_boxes=True)
    return _by_part(own, port, has_boxes=True) if own and port else None


def _is_blank(parts: Tensors) -> bool:
    return not any(values.size for values in parts.values())


def _emptied(parts: Tensors) -> Tensors:
    return {name: np.atleast_1d(values)[:0] for name, values in parts.items()}


def _holds_labelled_scores(table: Array) -> bool:
    """A list of (class, score) is read as floats throughout."""
    if not is_float(table) or table.ndim != 2 or table.shape[1] != 2:
        return False
    return is_whole(table[:, 0]) != is_whole(table[:, 1])


def _split(table: Array, count: int) -> Tensors:
    """An array that holds several parts side by side, or one after the other."""
    table = table.squeeze()
    if count > 1 and table.shape[-1:] == (count,):
        return {str(index): table[..., index] for index in range(count)}
    if count > 1 and table.shape[:1] == (count,):
        return {str(index): table[index] for index in range(count)}
    return {"": table}


def _by_part(expected: Tensors, actual: Tensors, has_boxes: bool) -> Pair:
    partners = _partners(expected, actual)
    own, port, doubt = {}, {}, None
    for name, partner in partners.items():
        values = actual[partner]
        if values.size and expected[name].size and is_text(values) != is_text(expected[name]):
            doubt = Doubt("answer-kinds-differ", name=name, has_texts=is_text(values))
            continue
        own[name] = expected[name]
        port[name] = values if has_boxes else _shaped(values, expected[name])
        lengths = expected.get(lengths_of(name)), actual.get(lengths_of(partner))
        if lengths[0] is not None or lengths[1] is not None:
            own[lengths_of(name)] = _lengths(expected[name], lengths[0])
            port[lengths_of(name)] = _lengths(values, lengths[1])
    missing = [name for name in _named(expected) if name not in partners]
    extra = [name for name in _named(actual) if name not in partners.values()]
    if missing or extra:
        doubt = Doubt("answers-unpaired", missing=missing, extra=extra)
    return Pair(own, port, has_boxes and BOX in own, doubt)


def _named(parts: Tensors) -> list[str]:
    return [name for name in parts if not name.endswith(lengths_of(""))]


def _lengths(values: Array, recorded: Array | None) -> Array:
    if recorded is not None:
        return recorded
    return np.full(len(values), values[0].size) if values.ndim > 1 else np.array([values.size])


def _partners(expected: Tensors, actual: Tensors) -> dict[str, str]:
    """The port's name for each part: by name, and where a side has no names, by what it holds."""
    partners: dict[str, str] = {}
    by_name: list[Key] = [
        lambda name, values: name,
        lambda name, values: meaning(name),
        lambda name, values: meaning(name.rpartition(".")[2]),
    ]
    by_content: list[Key] = [
        lambda name, values: _kind(values),
        by_name[0],
        lambda name, values: "",
    ]
    # A name may be data, as in {"cat": 0.9}, so two names that differ are never paired.
    has_names = not any(all(map(_is_place, _named(side))) for side in (expected, actual))
    for key in by_name if has_names else by_content:
        own = [name for name in _named(expected) if name not in partners]
        port = [name for name in _named(actual) if name not in partners.values()]
        own_keys = [key(name, expected[name]) for name in own]
        port_keys = [key(name, actual[name]) for name in port]
        for name, wanted in zip(own, own_keys, strict=True):
            if own_keys.count(wanted) == port_keys.count(wanted) == 1:
                partners[name] = port[port_keys.index(wanted)]
    return {name: partners[name] for name in expected if name in partners}


def _is_place(name: str) -> bool:
    return not name or name.isdigit()


def _kind(values: Array) -> str:
    return "text" if is_text(values) else LABEL if is_whole(values) else SCORE


def _shaped(values: Array, like: Array) -> Array:
    shapes = values.squeeze().shape, like.squeeze().shape
    is_same = shapes[0] == shapes[1] or min(map(len, shapes)) <= 1
    return values.reshape(like.shape) if is_same and values.size == like.size else values
