"""Reads tables: CSV files of Keras, Lightning and TensorBoard, and columns lined up by spaces."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from interop.base.errors import InputError
from interop.logs.labels import counter_kind, is_metric, name_of
from interop.logs.outline import OUTLINES_KEPT
from interop.logs.records import Layout, Record, is_value
from interop.logs.rows import Labels, keyed_record, outline_layout
from interop.logs.screen import Line
from interop.text.names import TOTALS
from interop.text.separators import CSV_SEPARATORS, find_separator, split_cells

_SEPARATORS = (*CSV_SEPARATORS, "│", "  ", " ")
_NUMBER = re.compile(r"\d|\b(?:nan|inf)", re.IGNORECASE)
_LABELLED_NUMBER = re.compile(
    r"[:=] *+[-.\d]|\w\(\[*+-?\d++\.|\b(?:step|iter|iteration|epoch|batch) ++\d++\b", re.IGNORECASE
)
_LONGEST_HEADER = 20_000


@dataclass(frozen=True)
class Table:
    source: str
    separator: str
    labels: Labels

    def read(self, line: Line, *, is_last: bool) -> Record | None:
        """None if the line is no row of this table."""
        if layout := _row_layout(line.outline, self.separator, self.labels):
            return layout.record(line, line.text)
        cells = _cells(line.text, self.separator, len(self.labels))
        if len(cells) == len(self.labels) and _is_row(line.outline, self.separator):
            is_total = cells[0].lower() in TOTALS
            return Record(line) if is_total else keyed_record(line, self.labels, cells)
        # Any sentence has cells if spaces part them, so there a row must be all numbers.
        spaced = not self.separator.strip(" ")
        too_long = len(cells) > len(self.labels) and all(map(is_value, cells))
        if (too_long if spaced else len(cells) > 1 and is_value(cells[0])) and not is_last:
            advice = "; with decimal commas, separate cells by semicolons"
            raise InputError(
                f"{self.source}, line {line.number}: {len(cells)} cells, but the header has "
                f"{len(self.labels)}{advice if self.separator == ',' else ''}"
            )
        return None


@lru_cache(maxsize=OUTLINES_KEPT)
def _row_layout(outline: str, separator: str, labels: Labels) -> Layout | None:
    cells = _cells(outline, separator, len(labels))
    if len(cells) == len(labels) and _is_row(outline, separator) and cells[0].lower() not in TOTALS:
        return outline_layout(outline, labels, cells)
    return None


def _cells(text: str, separator: str, columns: int) -> list[str]:
    cells = split_cells([_unframed(text)], separator)
    while len(cells) > columns and not cells[-1]:
        cells.pop()
    return cells


def may_be_header(text: str) -> bool:
    """False for a line that has a number after a label, or as a word of its own."""
    if len(text) > _LONGEST_HEADER or _LABELLED_NUMBER.search(text):
        return False
    text = _unframed(text)
    separator = next((mark for mark in _SEPARATORS if mark in text), "\t")
    return not any(map(is_value, split_cells([text], separator)))


def find_table(
    source: str, line: Line, following: list[Line], is_wanted: Callable[[str], bool]
) -> Table | None:
    """The table that `line` heads: it has only labels, and a row of numbers comes under it."""
    # A rule or a row of units may come between.
    row = next((_unframed(below.text) for below in following if _NUMBER.search(below.text)), None)
    if row is None or not may_be_header(line.text):
        return None

    def is_expected(label: str) -> bool:
        name = name_of(label)
        return bool(label) and bool(is_wanted(name) or is_metric(name) or counter_kind(name))

    header = [_unframed(line.text)]
    found = find_separator(header, row, is_expected, _SEPARATORS)
    for separator in filter(None, (found, "\t")):  # The second finds a single column.
        labels, cells = split_cells(header, separator), split_cells([row], separator)
        if any(map(is_value, labels)):
            return None
        fits = len(cells) == len(labels) or (separator == "," and len(cells) > len(labels))
        has_names = any(map(is_expected, labels))
        if fits and has_names and _is_row(row, separator) and not _is_label(cells[0], is_wanted):
            return Table(source, separator, tuple(label or None for label in labels))
    return None


def _is_label(cell: str, is_wanted: Callable[[str], bool]) -> bool:
    """`loss 0.5` and `Epoch 1` are running text, under whatever two words they stand."""
    return is_wanted(name_of(cell)) or counter_kind(name_of(cell)) is not None


@lru_cache(maxsize=OUTLINES_KEPT)
def _is_row(text: str, separator: str) -> bool:
    cells = split_cells([_unframed(text)], separator)
    return any(map(is_value, cells)) and not any(re.search(r"[a-z][:=]", cell) for cell in cells)


def _unframed(text: str) -> str:
    """Without the lines at both ends of `| 1 | 0.5 |`."""
    inner = text.strip()
    return inner[1:-1] if inner[:1] + inner[-1:] in ("||", "││") else text
