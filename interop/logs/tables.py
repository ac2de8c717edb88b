"""Reads tables: CSV files of Keras, Lightning and TensorBoard, and columns lined up by spaces."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass

from interop.errors import InputError
from interop.logs.labels import counter_kind, is_metric, name_of
from interop.logs.records import Record, is_value, keyed_record
from interop.logs.screen import Line
from interop.text.names import TOTALS

_SEPARATORS = ("\t", ";", "|", "│", ",", "  ", " ")
_NUMBER = re.compile(r"\d|\b(?:nan|inf)", re.IGNORECASE)
_LABELLED_NUMBER = re.compile(r"[:=] *+[-.\d]")
_LONGEST_HEADER = 20_000


@dataclass(frozen=True)
class Table:
    source: str
    separator: str
    labels: list[str]

    def read(self, line: Line, *, is_last: bool) -> Record | None:
        """None if the line is no row of this table."""
        cells = _cells(line.text, self.separator)
        while len(cells) > len(self.labels) and not cells[-1]:
            cells.pop()
        if len(cells) == len(self.labels) and _is_row(cells):
            if cells[0].lower() in TOTALS:
                return Record(line)
            return keyed_record(line, [it for it in zip(self.labels, cells, strict=True) if it[0]])
        if self.separator.strip(" ") and len(cells) > 1 and is_value(cells[0]) and not is_last:
            advice = "; with decimal commas, separate cells by semicolons"
            raise InputError(
                f"{self.source}, line {line.number}: {len(cells)} cells, but the header has "
                f"{len(self.labels)}{advice if self.separator == ',' else ''}"
            )
        return None


def find_table(
    source: str, line: Line, following: list[Line], is_wanted: Callable[[str], bool]
) -> Table | None:
    """The table that `line` heads: it has only labels, and a row of numbers comes under it."""
    if len(line.text) > _LONGEST_HEADER or _LABELLED_NUMBER.search(line.text):
        return None
    # A rule or a row of units may come between.
    rows = [row.text for row in following if _NUMBER.search(row.text)]
    if not rows:
        return None
    separators = [separator for separator in _SEPARATORS if separator in line.text]
    for separator in [*separators, "\t"]:  # The last one finds a single column.
        labels = _cells(line.text, separator)
        if any(map(is_value, labels)):
            return None
        names = [name_of(label) for label in labels if label]
        if any(is_wanted(name) or is_metric(name) or counter_kind(name) for name in names):
            cells = _cells(rows[0], separator)
            fits = len(cells) == len(labels) or (separator == "," and len(cells) > len(labels))
            if fits and _is_row(cells) and not _is_label(cells[0], is_wanted):
                return Table(source, separator, labels)
    return None


def _is_label(cell: str, is_wanted: Callable[[str], bool]) -> bool:
    """`loss 0.5` and `Epoch 1` are running text, under whatever two words they stand."""
    return is_wanted(name_of(cell)) or counter_kind(name_of(cell)) is not None


def _is_row(cells: list[str]) -> bool:
    return any(map(is_value, cells)) and not any(re.search(r"[a-z][:=]", cell) for cell in cells)


def _cells(text: str, separator: str) -> list[str]:
    if separator.strip(" ") == "":
        return re.split(rf"{separator} *+", text.strip())
    if separator in "|│":
        text = text.strip().removeprefix(separator).removesuffix(separator)
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
