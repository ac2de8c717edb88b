"""Reads lines of running text, such as `Epoch 2, step 40/100: train loss = 0.41, lr 1e-3`."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from interop.logs.fields import find_fields, has_other_words
from interop.logs.idioms import with_idioms_rewritten
from interop.logs.labels import UNNAMED, CounterKind, in_phase, phase_of
from interop.logs.outline import OUTLINES_KEPT
from interop.logs.records import NO_COUNTERS, Record
from interop.logs.screen import TIMESTAMP, Line, blank

_PHASE_HEADING = re.compile(
    r"[\s=*#\[-]*+([a-z]++)(?: (?:set|error|results|metrics|phase))?[\s=*#\]:-]*+", re.I
)


@dataclass
class _Places:
    """Where in a line the numbers of one record are."""

    values: dict[str, slice] = field(default_factory=dict)
    counters: dict[CounterKind, slice] = field(default_factory=dict)
    ambiguous: frozenset[str] = frozenset()
    among_words: bool = False


@dataclass(frozen=True)
class _Layout:
    """What all the lines of one outline share."""

    records: list[_Places]
    labels_with_digits: list[slice]
    next_phase: str | None
    """The data, such as `val`, that the next line is about unless it has a counter."""


class ProseReader:
    """Remembers headings, such as `Epoch 2/8` or `Validation:`, for the lines under them."""

    def __init__(self) -> None:
        self._heading: dict[CounterKind, int] = {}
        self._phase: str | None = None

    def read(self, line: Line) -> list[Record]:
        """One record, or several where a label repeats because lines ran together."""
        text, outline = with_idioms_rewritten(line)
        layout = _layout(outline, self._phase)
        if layout.labels_with_digits:  # `top1` and `top5` have one outline, but are two names.
            for label in layout.labels_with_digits:
                outline = outline[: label.start] + text[label] + outline[label.stop :]
            layout = _layout(outline, self._phase)
        self._phase = layout.next_phase
        records = []
        for places in layout.records:
            record = Record(line, {}, {}, NO_COUNTERS, self._heading, places.ambiguous)
            record.among_words = places.among_words
            for name, span in places.values.items():
                record.values[name] = text[span]
            for kind, span in places.counters.items():
                record.count(kind, text[span])
            records.append(record)
        # `Epoch 2: saving model` goes on under `Epoch 2/8`; `Epoch 1/1` may come again and again.
        is_heading = not record.values and record.counters and line.bar is None
        if is_heading and (record.counters != self._heading or record.totals):
            self._heading = record.counters
        return records


@lru_cache(maxsize=OUTLINES_KEPT)
def _layout(outline: str, phase: str | None) -> _Layout:
    """`phase` is what a heading above says."""
    text = TIMESTAMP.sub(blank, outline)
    fields = list(find_fields(text))
    if any(found.counts for found in fields):
        phase = None
    records = [_Places()]
    for found in fields:
        name, last = in_phase(found.name, phase), records[-1]
        if found.counts in last.counters or (name and not found.counts and name in last.values):
            # The second value of `step 5: loss[0]=0.4 loss[1]=0.2` is of step 5 too.
            shared = last.counters if found.counts == "count" else {}
            records.append(last := _Places(counters=dict(shared)))
        if found.counts:
            last.counters[found.counts] = found.number
        else:
            # Two numbers without a label leave it open which one is meant.
            last.values["?" if name in last.values else name] = found.number
            last.ambiguous |= {name} if found.ambiguous else set()
    if UNNAMED in records[-1].values:
        records[-1].among_words = len(records[-1].values) > 1 or has_other_words(text)
    if heading := _PHASE_HEADING.fullmatch(outline):
        phase = phase_of(heading[1])
    elif not outline[0].isspace():  # A heading holds for one line, and on through indented ones.
        phase = None
    return _Layout(records, [found.label for found in fields if "1" in found.name], phase)
