"""Turns the cells of a sheet into numbers, or says which cell is not one."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.experiment.sheet import Sheet
from interop.text.names import quoted
from interop.text.numbers import Mark, canonical, plain, possible_marks, shown_mark

_LARGEST = float(np.finfo(np.float32).max)
_SAMPLE = 2000
_MARK_NAMES = {".": "point", ",": "comma"}


def _floats(cells: list[str]) -> Array:
    """Pixels and counts repeat, and looking a cell up is faster than parsing it."""
    convert: Callable[[str], float] = float
    if len(set(cells[:_SAMPLE])) < _SAMPLE / 2:
        convert = {cell: float(cell) for cell in set(cells)}.__getitem__
    return np.fromiter(map(convert, cells), np.float64, len(cells))


class CellReader:
    """Reads the same columns of many rows. One decimal mark holds for the whole file."""

    def __init__(self, sheet: Sheet, columns: Sequence[int]) -> None:
        self._sheet = sheet
        self._columns = columns

    def numbers(self, lines: list[int], cells: list[str]) -> Array:
        """The float64 values of `cells`, which are those columns of the rows on `lines`."""
        # `float` is many times faster than the exact reader, and is right wherever it succeeds
        # on text that has no underscore and no mark but the decimal one.
        joined = "\0".join(cells)
        marks = {mark for mark in ".,_" if mark in joined}
        if not marks or marks == {self.mark}:
            ready = joined.replace(",", ".").split("\0") if "," in marks else cells
            with contextlib.suppress(ValueError):
                values = _floats(ready)
                if (np.abs(values) <= _LARGEST).all():
                    return values
        places = ((line, column) for line in lines for column in self._columns)
        return np.array(
            [self._number(cell, *place) for cell, place in zip(cells, places, strict=True)]
        )

    @cached_property
    def mark(self) -> Mark:
        if shown := shown_mark(cell for cell, _, _ in self._marked_cells()):
            return shown
        # Every number with a mark is like 1,234. Only these separators vouch for a reading.
        usual: Mark = "," if self._sheet.separator == ";" else "."
        for cell, line, column in self._marked_cells():
            if usual not in plain(cell) and possible_marks(cell):
                raise InputError(
                    f"{self._sheet.place(line, column)}: {quoted(cell)} may have decimals or "
                    "thousands, and no other cell shows which; write thousands without a "
                    f"separator, and decimals with a {_MARK_NAMES[usual]}"
                )
        return usual

    def _marked_cells(self) -> Iterator[tuple[str, int, int]]:
        for line, cells in self._sheet.rows():
            for column in self._columns:
                if "." in (cell := plain(cells[column])) or "," in cell:
                    yield cells[column], line, column

    def _number(self, cell: str, line: int, column: int) -> float:
        text = canonical(cell, self.mark)
        if text is not None and abs(value := float(text)) <= _LARGEST:
            return value
        if text is not None:
            problem = f"{quoted(cell)} is too large for float32"
        elif not cell.strip():
            problem = "the cell is empty"
        elif marks := possible_marks(cell):
            problem = (
                f"{quoted(cell)} has a decimal {_MARK_NAMES[marks[0]]}, "
                f"but earlier cells have a decimal {_MARK_NAMES[self.mark]}"
            )
        else:
            problem = f"{quoted(cell)} is not a number"
        if text is None and self._has_no_number(column):
            problem += (
                "; leave such a column out with `features`, or use softmax if it is the class"
            )
        raise InputError(f"{self._sheet.place(line, column)}: {problem}")

    def _has_no_number(self, column: int) -> bool:
        rows = islice(self._sheet.rows(), 20)
        return not any(possible_marks(cells[column]) for _, cells in rows)
