"""Reads tables: CSV files of Keras, Lightning and TensorBoard, and columns lined up by spaces."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass

from interop.errors import InputError
from interop.logs.labels import counter_kind, is_metric, name_of
from interop.logs.records import Record, is_value, keyed_record
from interop.logs.screen import Line

_SEPARATORS = ("\t", ";", "|", "│", ",", "  ", " ")
_RULE = re.compile(r"[-=+|:_\s\u2500-\u257f]*+")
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
            return self._record(line, cells)
        if self.separator.strip(" ") and len(cells) > 1 and is_value(cells[0]) and not is_last:
            advice = "; with decimal commas, separate cells by semicolons"
            raise InputError(
                f"{self.source}, line {line.number}: {len(cells)} cells, but the header has "
                f"{len(self.labels)}{advice if self.separator == ',' else ''}"
            )
        return None

    def _record(self, line: Line, cells: list[str]) -> Record:
        pairs = [pair for pair in zip(self.labels, cells, strict=True) if pair[0]]
        record = keyed_record(line, pairs)
        if record.counters and not record.values:  # pandas writes NaN as an empty cell.
            record = keyed_record(line, [(label, cell or "nan") for label, cell in pairs])
        return record


def find_table(
    source: str, line: Line, following: list[Line], is_wanted: Callable[[str], bool]
) -> Table | None:
    """The table that `line` heads: it has only labels, and a row of numbers comes under it."""
    rows = [row.text for row in following if not _RULE.fullmatch(row.text)]
    if not rows or len(line.text) > _LONGEST_HEADER or re.search(r"[:=] *+[-.\d]", line.text):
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
            if fits and _is_row(cells) and not any(is_wanted(name_of(it)) for it in cells[:1]):
                return Table(source, separator, labels)
    return None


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
