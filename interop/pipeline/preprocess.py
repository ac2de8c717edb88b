"""Calls the reference's `preprocess`, and splits what it gives into a row for each source."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors, named
from interop.base.errors import InputError
from interop.frontends.users_code import users_code
from interop.pipeline.sources import Source, unpack
from interop.runs.nested import is_record, is_tensor, parts
from interop.runs.sources import StoredSource
from interop.runs.values import as_array, as_arrays


@dataclass(frozen=True)
class Preprocess:
    """A black box, which may be called on any input. Its failures become an InputError."""

    function: Callable[[list[Source]], Any]

    def rows(self, sources: Sequence[Source]) -> list[Tensors]:
        """For each source, the model's inputs without the batch axis. A lone one is named ""."""
        # Standard output is the verdict's.
        with users_code("preprocess fails"), redirect_stdout(sys.stderr):
            result = self.function(list(sources))
        try:
            return _rows(result, len(sources))
        except ValueError as error:
            raise InputError(f"preprocess must give the model's inputs, but {error}") from None

    def alone(self, source: Source) -> Tensors:
        """The row of a batch that holds nothing else."""
        return self.rows([source])[0]

    def of_recorded(self, sources: Sequence[StoredSource]) -> list[Tensors]:
        """Their rows. If it fails there are none, and the stage `preprocess` says why."""
        with TemporaryDirectory(prefix="tfmirror-") as folder, suppress(InputError):
            return self.rows(unpack(sources, Path(folder)))
        return []


def _rows(result: Any, count: int) -> list[Tensors]:
    if isinstance(result, list) and result and all(map(_is_encoding, result)):
        result = {
            "input_ids": [row.ids for row in result],
            "token_type_ids": [row.type_ids for row in result],
            "attention_mask": [row.attention_mask for row in result],
        }
    if isinstance(result, list) and len(result) == count and all(map(is_record, result)):
        return [named(as_arrays("its rows", row, may_be_empty=True)) for row in result]
    columns = _columns(result, count, path="")
    if not columns:
        raise ValueError(f"its {type(result).__name__} holds no array")
    return [{name: column[row] for name, column in columns.items()} for row in range(count)]


def _is_encoding(row: Any) -> bool:
    """What `encode_batch` of the `tokenizers` package gives for each text."""
    return all(hasattr(row, name) for name in ("ids", "type_ids", "attention_mask"))


def _columns(value: Any, count: int, path: str) -> dict[str, Sequence[Array]]:
    """The rows of each input, by its dotted name. They may differ in length."""
    what = repr(path) if path else "its result"
    if is_tensor(value):
        values = as_array(what, value)
        if values.shape[:1] != (count,):
            raise ValueError(f"{what} has shape {values.shape}, and there are {count} sources")
        return {path: list(values)}
    if isinstance(value, list) and len(value) == count and not _are_batches(value, count):
        if all(isinstance(row, str) for row in value):
            return {}
        return {path: [_row(what, row) for row in value]}
    columns: dict[str, Sequence[Array]] = {}
    for name, part in parts(value):
        columns |= _columns(part, count, f"{path}.{name}" if path else str(name))
    return columns


def _are_batches(items: list[Any], count: int) -> bool:
    """Whether a list holds several inputs, and not the rows of one: `[ids, mask]` for two texts."""
    return count == 2 and all(is_tensor(item) and np.shape(item)[:-1] == (2,) for item in items)


def _row(what: str, values: Any) -> Array:
    row = as_array(what, values)
    return row if row.size or is_tensor(values) else row.astype(np.int64)  # Of no tokens.
