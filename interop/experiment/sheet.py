"""Finds the table in a CSV file: its separator, its header and its rows of text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, zip_longest

from interop.base.errors import InputError
from interop.experiment import limits
from interop.text.names import fold, listed, nearest, quoted
from interop.text.numbers import possible_marks
from interop.text.separators import CSV_SEPARATORS, find_separator, split_cells

_HEADER_WITHIN = 100  # lines that are not empty
_LINE = re.compile(r"[^\r\n]++(?:\r\n?|\n)?|\r\n?|\n")
_FILLED_LINE = re.compile(r"[^\r\n]++(?:\r\n?|\n)?")


@dataclass(frozen=True)
class Sheet:
    source: str
    text: str
    separator: str
    start: int
    """Where the header begins in `text`."""
    header: tuple[str, ...]
    encoding_guess: str
    """Ends the message about a name that is not found."""

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row of data with its line in the file, and as many cells as the header has."""
        lines = (match[0] for match in _LINE.finditer(self.text, self.start))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        above = len(_LINE.findall(self.text, 0, self.start))
        width, line = len(self.header), above + 1
        try:
            next(reader)
            line = above + reader.line_num + 1
            for cells in reader:
                if any(map(str.strip, cells)) and not (
                    self._is_comment(cells) or self._repeats_header(cells)
                ):
                    yield line, cells if len(cells) == width else self._fitted(line, cells)
                line = above + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.source}, row {line}: a quote is not closed, or a cell is too long ({error})"
            ) from None

    def column(self, name: str) -> int:
        """The column with exactly that name, or else with that name in another case or spacing."""
        found = [n for n, title in enumerate(self.header) if title == name] or [
            n for n, title in enumerate(self.header) if fold(title) == fold(name)
        ]
        if len(found) > 1:
            raise self._named_twice(name, found[0], found[1])
        if not found:
            close = nearest(name, self.header)
            advice = f"did you mean {quoted(close)}?" if close else f"it has {listed(self.header)}"
            if all(possible_marks(title) for title in self.header[:-1]):
                advice = "the file needs a header row that names its columns"
            advice += self.encoding_guess.removeprefix(".") if close else self.encoding_guess
            raise InputError(f"{self.source}: no column is named {quoted(name)}; {advice}")
        return found[0]

    def require_distinct_names(self, columns: Sequence[int]) -> None:
        first: dict[str, int] = {}
        for column in columns:
            name = self.header[column]
            if first.setdefault(name, column) != column:
                raise self._named_twice(name, first[name], column)

    def place(self, line: int, column: int) -> str:
        name = f" ({quoted(self.header[column])})" if self.header[column] else ""
        return f"{self.source}, row {line}, column {column + 1}{name}"

    def _named_twice(self, name: str, first: int, second: int) -> InputError:
        return InputError(
            f"{self.source}: columns {first + 1} and {second + 1} are both named "
            f"{quoted(name)}; rename or remove one"
        )

    def _repeats_header(self, cells: list[str]) -> bool:
        """True in files that were joined. A header of numbers cannot be told from data."""
        pairs = zip_longest(cells, self.header, fillvalue="")
        same = all(fold(cell) == fold(title) for cell, title in pairs)
        return same and not all(map(possible_marks, filter(None, self.header)))

    def _is_comment(self, cells: list[str]) -> bool:
        # A full row that starts with # is data: a spreadsheet's #N/A, or a class named #1.
        marked = cells[0] == "#" or cells[0].startswith(("# ", "##"))
        return marked and (len(cells) != len(self.header) or not any(cells[1:]))

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.header)
        if any(map(str.strip, cells[width:])):
            advice = "; with decimal commas, separate cells by semicolons"
            raise InputError(
                f"{self.source}, row {line}: {len(cells)} cells, but the header has {width}"
                + (advice if self.separator == "," else "")
            )
        if any(self.header[len(cells) :]):
            raise InputError(
                f"{self.place(line, len(cells))}: the row ends before this column, "
                f"with {len(cells)} of {width} cells"
            )
        return [*cells, *[""] * width][:width]


def find_sheet(text: str, source: str, names: Sequence[str], encoding_guess: str) -> Sheet:
    """The header is the early line that has most of `names`; what is above it is a title."""
    if not text.strip():
        raise InputError(f"{source}: the file is empty")
    limits.require(max(text.count("\n"), text.count("\r")) - 1, limits.ROWS, "rows", source)
    found = list(islice(_FILLED_LINE.finditer(text), _HEADER_WITHIN))
    lines = [line[0] for line in found]
    widest = max(line.count(mark) for line in lines for mark in CSV_SEPARATORS)
    limits.require(widest, limits.COLUMNS, "columns", source)
    lines = [line.removeprefix("# ") for line in lines]  # as numpy.savetxt writes a header
    wanted = {fold(name) for name in names}

    @cache
    def usual_width(separator: str) -> int:
        widths = Counter(sum(map(bool, split_cells([line], separator))) for line in lines)
        return max(widths, key=lambda width: (widths[width], width))

    candidates = []
    for index, below in enumerate([*lines[1:], ""]):
        separator = find_separator(lines[index:], below, lambda name: fold(name) in wanted)
        if separator is None:
            continue
        header = tuple(split_cells(lines[index:], separator))
        if (width := sum(map(bool, header))) < 2:
            continue
        # A title may name a column too, but is seldom as wide as the data and right above them.
        above_data = _has_number(split_cells([below], separator)) and not _has_number(header)
        named = len(wanted.intersection(map(fold, header)))
        rank = (named, width == usual_width(separator), above_data)
        sheet = Sheet(source, text, separator, found[index].start(), header, encoding_guess)
        candidates.append((rank, sheet))
        if rank == (len(wanted), True, True):
            break
    if not candidates:
        raise InputError(
            f"{source}: no header with two or more columns was found; "
            "separate cells by commas, semicolons or tabs"
        )
    sheet = max(candidates, key=lambda candidate: candidate[0])[1]
    limits.require(len(sheet.header), limits.COLUMNS, "columns", source)
    limits.require(text.count(sheet.separator), limits.ELEMENTS, "cells", source)
    return sheet


def _has_number(cells: Sequence[str]) -> bool:
    return any(map(possible_marks, cells))
