"""What one line or row of a log holds, whatever the log's shape."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from interop.logs.labels import (
    PHASE_KEYS,
    SERIES_KEYS,
    UNNAMED,
    CounterKind,
    counter_kind,
    in_phase,
    name_of,
    phase_of,
)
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

VALUE_PATTERN = re.compile(VALUE, re.IGNORECASE)
_WHOLE = re.compile(r"(\d{1,9}|[1-9]\d{0,2}(?:,\d{3}){1,2})(?:[.,]0)?(?: ?/ ?(\d{1,9}))?")


@dataclass
class Record:
    line: Line
    values: dict[str, str] = field(default_factory=dict)
    """Each number as it was printed, by name."""
    counters: dict[CounterKind, int] = field(default_factory=dict)
    totals: dict[CounterKind, int] = field(default_factory=dict)
    heading: dict[CounterKind, int] = field(default_factory=dict)
    """Counters that stood on earlier lines, such as `Epoch 2/8`."""
    blanks: set[str] = field(default_factory=set)
    """The names of empty cells."""
    fractional_epoch: bool = False
    wordy: bool = False
    """Whether other text stands beside a number that has no label, so that it may be anything."""

    def count(self, kind: CounterKind, text: str) -> None:
        """Take `3` or `3/8` as a counter. Anything else, such as epoch 0.25, counts nothing."""
        if whole := _WHOLE.fullmatch(text):
            self.counters[kind] = int(whole[1].replace(",", "").replace(".", ""))
            if whole[2]:
                self.totals[kind] = int(whole[2])
        elif kind == "epoch" and is_value(text):
            self.fractional_epoch = True

    def counter(self, kind: CounterKind) -> int | None:
        return self.counters.get(kind, self.heading.get(kind))


def is_value(text: str) -> bool:
    return VALUE_PATTERN.fullmatch(text) is not None


def keyed_record(line: Line, cells: Iterable[tuple[str, str]]) -> Record:
    """A record from a row of a table or a JSON object, as (label, text) pairs."""
    named = {name_of(label): text for label, text in cells}
    for key in SERIES_KEYS & named.keys():
        if UNNAMED in named:
            named[name_of(named[key])] = named.pop(UNNAMED)
    phase = phase_of(" ".join(text for name, text in named.items() if name in PHASE_KEYS))
    record = Record(line)
    for name, text in named.items():
        if kind := counter_kind(name):
            record.count(kind, text)
        elif text in ("", "NA"):
            record.blanks.add(in_phase(name, phase))
        else:
            record.values[in_phase(name, phase)] = text
    return record
