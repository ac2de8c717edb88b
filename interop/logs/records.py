"""What one line or row of a log holds, whatever the log's shape."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from interop.logs.labels import CounterKind
from interop.logs.screen import Line

# As C, Python and JSON spell them, and .NET in its cultures. A console that lacks ∞ prints `?`.
NAN = (
    r"[-+]?(?:nan(?:\(ind\))?|1\.#(?:qnan|ind)\d*+|null|n\. def\.|neun|non numérique|epäluku|¤¤¤"
    r"|non un numero reale|nie jest liczbą|není číslo|не\sчисло|非数字|非數值|ليس\sرقم\S*+)"
)
INFINITY = (
    r"[-+]?(?:inf(?:inity|inito|ini)?|1\.#inf\d*+|∞|\?|unendlich|oneindig|nieskończoność"
    r"|nekonečno|бесконечность|[正负]无穷大|[正負]無窮大)"
)
NUMBER = r"[-+]?(?:\d++(?:[.,]\d++)*+(?:\.(?=e[-+]?\d))?|\.\d++)(?:e[-+]?\d++)?"
VALUE = rf"(?:(?:{NAN}|{INFINITY})(?![^\W\d])|{NUMBER})"

SPACED_NUMBER = r"[-+]?\d{1,3}+(?: \d{3}(?!\d))++(?:[.,]\d++)?"

VALUE_PATTERN = re.compile(VALUE, re.IGNORECASE)
_CELL = re.compile(f"{SPACED_NUMBER}|{VALUE}", re.IGNORECASE)
_WHOLE = re.compile(r"(\d{1,9}|[1-9]\d{0,2}(?:,\d{3}){1,2})(?:[.,]0)?(?: ?/ ?(\d{1,9}))?")

Counters = dict[CounterKind, int]
_NO_COUNTERS: Counters = {}
"""Long logs share it, as `totals` and `heading`. Neither is ever changed in place."""


@dataclass(slots=True)
class Record:
    line: Line
    values: dict[str, str] = field(default_factory=dict)
    """Each number as it was printed, by name."""
    counters: Counters = field(default_factory=dict)
    totals: Counters = field(default_factory=dict)
    heading: Counters = field(default_factory=dict)
    """Counters that stood on earlier lines, such as `Epoch 2/8`."""
    ambiguous: frozenset[str] = frozenset()
    """The names of values that may be an index, or only the thousands of a number."""
    among_words: bool = False
    """Whether other text stands beside a number that has no label, so that it may be anything."""
    blanks: frozenset[str] = frozenset()
    """The names of empty cells."""
    fractional_epoch: bool = False

    def count(self, kind: CounterKind, text: str) -> None:
        """Take `3` or `3/8` as a counter. Anything else, such as epoch 0.25, counts nothing."""
        if text.isdecimal() and len(text) < 10:
            self.counters[kind] = int(text)
        elif counter := _counter_and_total(text):
            self.counters[kind], total = counter
            if total is not None:
                self.totals = self.totals | {kind: total}
        elif kind == "epoch" and is_value(text):
            self.fractional_epoch = True

    def counter(self, kind: CounterKind) -> int | None:
        return self.counters.get(kind, self.heading.get(kind))


@dataclass(slots=True)
class Layout:
    """Where a record's numbers are: at indices of a list of cells, or in slices of a line."""

    values: dict[str, Any] = field(default_factory=dict)
    counters: list[tuple[CounterKind, Any]] = field(default_factory=list)
    ambiguous: frozenset[str] = frozenset()
    among_words: bool = False
    blanks: frozenset[str] = frozenset()

    def record(self, line: Line, cells: Sequence[str], heading: Counters = _NO_COUNTERS) -> Record:
        record = Record(line, {}, {}, _NO_COUNTERS, heading, self.ambiguous, self.among_words)
        record.blanks = self.blanks
        for name, place in self.values.items():
            record.values[name] = cells[place]
        for kind, place in self.counters:
            record.count(kind, cells[place])
        return record


@lru_cache(maxsize=4096)
def _counter_and_total(text: str) -> tuple[int, int | None] | None:
    whole = _WHOLE.fullmatch(text)
    if whole is None:
        return None
    return int(whole[1].replace(",", "")), int(whole[2]) if whole[2] else None


def is_value(text: str) -> bool:
    return _CELL.fullmatch(text) is not None
