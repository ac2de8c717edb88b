"""Sends each line of a log to the reader for its shape."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from interop.logs.digits import non_finite
from interop.logs.labels import UNNAMED
from interop.logs.objects import flat_object, is_bracketed, read_object
from interop.logs.outline import OUTLINES_KEPT
from interop.logs.prose import ProseReader
from interop.logs.records import Layout, Record, is_value
from interop.logs.screen import Line
from interop.logs.tables import Table, find_table, may_be_header
from interop.text.numbers import possible_marks

_STEP_AND_VALUE = re.compile(r"\s*+(\d++)(?:\s*+[,;:]|\s)\s*+(\S++(?: \S++)*+)\s*+")
_ZERO_AND_VALUE = re.compile(r"0\d*+(?: |,\d++\.)")


def scan(lines: list[Line], source: str, is_wanted: Callable[[str], bool]) -> Iterator[Record]:
    """`is_wanted` says which names the caller is looking for."""
    if not lines:
        return
    is_one_a_line = len(lines) > 1 and flat_object(lines[0].outline)
    if not is_one_a_line and is_bracketed(lines[0].text + lines[-1].text):
        whole = read_object("\n".join(line.text for line in lines), lines[0]) or []
        if any(name == UNNAMED or is_wanted(name) for record in whole for name in record.values):
            yield from whole
            return

    @lru_cache(maxsize=OUTLINES_KEPT)
    def wanted_object(outline: str) -> Layout | None:
        layout = flat_object(outline)
        return layout if layout and any(map(is_wanted, layout.values)) else None

    prose = ProseReader()
    table: Table | None = None
    for index, line in enumerate(lines):
        if table and (row := table.read(line, is_last=line is lines[-1])):
            yield row
        elif _is_only_prose(line.outline):
            yield from prose.read(line)
        elif layout := wanted_object(line.outline):
            yield layout.record(line, line.text)
        elif records := (
            _object_records(line, is_wanted) if is_bracketed(line.text) else _bare_records(line)
        ):
            yield from records
        elif found := find_table(source, line, lines[index + 1 : index + 3], is_wanted):
            table = found
        else:
            yield from prose.read(line)


@lru_cache(maxsize=OUTLINES_KEPT)
def _is_only_prose(outline: str) -> bool:
    """Whether the other readers need not look at the line."""
    may_be_bare = is_value(_unquoted(outline)) or _step_and_value(outline)
    return not (may_be_bare or is_bracketed(outline) or may_be_header(outline))


def _object_records(line: Line, is_wanted: Callable[[str], bool]) -> list[Record]:
    records = read_object(line.text, line) or []
    # An object without the series may be a logger's wrapping of a line of text.
    found = any(is_wanted(name) for record in records for name in record.values)
    return records if found else []


def _bare_records(line: Line) -> list[Record]:
    """A number alone, or after its step."""
    text = _unquoted(line.text)
    # No digit group begins with 0, so `0,123.5` and `0 123.5` are a step and a value.
    is_number = _is_number(_unquoted(line.outline)) and not _ZERO_AND_VALUE.match(text)
    if is_number and " " not in text:
        return [Record(line, {UNNAMED: text})]
    if spans := _step_and_value(line.outline):
        step, value = spans
        record = Record(line, {UNNAMED: line.text[value]})
        record.count("step", line.text[step])
        if is_number:  # `2 100.5`
            record.ambiguous = frozenset([UNNAMED])
        return [record]
    return [Record(line, {UNNAMED: text})] if is_number else []


def _unquoted(text: str) -> str:
    return text.strip().strip('",;')


@lru_cache(maxsize=OUTLINES_KEPT)
def _is_number(outline: str) -> bool:
    return is_value(outline) and bool(possible_marks(outline) or non_finite(outline) is not None)


@lru_cache(maxsize=OUTLINES_KEPT)
def _step_and_value(outline: str) -> tuple[slice, slice] | None:
    pair = _STEP_AND_VALUE.fullmatch(outline)
    return (slice(*pair.span(1)), slice(*pair.span(2))) if pair and is_value(pair[2]) else None
