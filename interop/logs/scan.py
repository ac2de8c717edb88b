"""Sends each line of a log to the reader for its shape."""

import re
from collections.abc import Callable, Iterator

from interop.logs.digits import non_finite
from interop.logs.labels import UNNAMED
from interop.logs.objects import read_object
from interop.logs.prose import ProseReader
from interop.logs.records import Record, is_value
from interop.logs.screen import Line
from interop.logs.tables import Table, find_table
from interop.text.numbers import possible_marks

_STEP_AND_VALUE = re.compile(r"\s*+(\d++)(?:\s*+[,;:]|\s)\s*+(\S++)\s*+")


def scan(lines: list[Line], source: str, is_wanted: Callable[[str], bool]) -> Iterator[Record]:
    """`is_wanted` says which names the caller is looking for."""
    if not lines:
        return
    whole = read_object("\n".join(line.text for line in lines), lines[0])
    if whole and any(name == UNNAMED or is_wanted(name) for it in whole for name in it.values):
        yield from whole
        return
    prose = ProseReader()
    table: Table | None = None
    for index, line in enumerate(lines):
        if table and (row := table.read(line, is_last=line is lines[-1])):
            yield row
        elif records := _object_records(line, is_wanted) or _bare_records(line):
            yield from records
        elif found := find_table(source, line, lines[index + 1 : index + 3], is_wanted):
            table = found
        else:
            yield from prose.read(line)


def _object_records(line: Line, is_wanted: Callable[[str], bool]) -> list[Record]:
    records = read_object(line.text, line) or []
    # An object without the series may be a logger's wrapping of a line of text.
    found = any(is_wanted(name) for record in records for name in record.values)
    return records if found else []


def _bare_records(line: Line) -> list[Record]:
    """A number alone, or after its step."""
    text = line.text.strip().strip('",;')
    if is_value(text) and (possible_marks(text) or non_finite(text) is not None):
        return [Record(line, {UNNAMED: text})]
    if (pair := _STEP_AND_VALUE.fullmatch(line.text)) and is_value(pair[2]):
        record = Record(line, {UNNAMED: pair[2]})
        record.count("step", pair[1])
        return [record]
    return []
