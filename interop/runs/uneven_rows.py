"""Finds a tokenizer's rows that were never padded into one batch."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from interop.runs.nested import is_tensor


def uneven_rows(inputs: Any, count: int) -> list[Any] | None:
    """The inputs for each of so many sources. None if they are a batch as they stand."""
    if isinstance(inputs, Mapping):
        columns = {name: rows for name, rows in inputs.items() if rows is not None}
        if all(_are_rows(rows, count) for rows in columns.values()) and any(
            map(_differ_in_length, columns.values())
        ):
            return [
                {name: _row(rows[row]) for name, rows in columns.items()} for row in range(count)
            ]
        return None
    if not isinstance(inputs, list) or len(inputs) != count or count < 2:
        return None
    if _are_rows(inputs, count) and _differ_in_length(inputs):
        return list(map(_row, inputs))
    return inputs if all(isinstance(row, Mapping) for row in inputs) else None


def _row(ids: Any) -> Any:
    """With a batch axis. An empty text may have no tokens."""
    return ids[None] if is_tensor(ids) else np.array([ids], np.int64)


def _are_rows(rows: Any, count: int) -> bool:
    return isinstance(rows, list | tuple) and len(rows) == count and all(map(_is_ids, rows))


def _is_ids(row: Any) -> bool:
    if is_tensor(row):
        return len(getattr(row, "shape", ())) == 1 and "int" in str(getattr(row, "dtype", ""))
    return isinstance(row, list | tuple) and all(isinstance(one, Integral) for one in row)


def _differ_in_length(rows: Any) -> bool:
    return len(set(map(len, rows))) > 1
