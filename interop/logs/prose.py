"""Reads lines of running text, such as `Epoch 2, step 40/100: train loss = 0.41, lr 1e-3`."""

import re
from dataclasses import dataclass
from functools import lru_cache

from interop.logs.fields import find_fields, has_other_words
from interop.logs.idioms import with_idioms_rewritten
from interop.logs.labels import UNNAMED, in_phase, phase_of
from interop.logs.outline import OUTLINES_KEPT
from interop.logs.records import Counters, Layout, Record
from interop.logs.screen import TIMESTAMP, Line, blank

_PHASE_HEADING = re.compile(
    r"[\s=*#\[-]*+([a-z]++)(?: (?:set|error|results|metrics|phase))?[\s=*#\]:-]*+", re.I
)


@dataclass(frozen=True)
class _LineLayout:
    """What all the lines of one outline share."""

    records: list[Layout]
    labels_with_digits: list[slice]
    next_phase: str | None
    """The data, such as `val`, that the next line is about unless it has a counter."""


class ProseReader:
    """Remembers headings, such as `Epoch 2/8` or `Validation:`, for the lines under them."""

    def __init__(self) -> None:
        self._heading: Counters = {}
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
        records = [places.record(line, text, self._heading) for places in layout.records]
        record = records[-1]
        # `Epoch 2: saving model` goes on under `Epoch 2/8`; `Epoch 1/1` may come again and again.
        is_heading = not record.values and record.counters and line.bar is None
        if is_heading and (record.counters != self._heading or record.totals):
            self._heading = record.counters
        return records


@lru_cache(maxsize=OUTLINES_KEPT)
def _layout(outline: str, phase: str | None) -> _LineLayout:
    """`phase` is what a heading above says."""
    text = TIMESTAMP.sub(blank, outline)
    fields = list(find_fields(text))
    if any(found.counts for found in fields):
        phase = None
    records = [Layout()]
    for found in fields:
        name, last = in_phase(found.name, phase), records[-1]
        counted = found.counts in dict(last.counters)
        if counted or (name and not found.counts and name in last.values):
            # The second value of `step 5: loss[0]=0.4 loss[1]=0.2` is of step 5 too.
            shared = [counter for counter in last.counters if counter[0] != "count"]
            records.append(last := Layout(counters=shared if found.counts == "count" else []))
        if found.counts:
            last.counters.append((found.counts, found.number))
        else:
            # Two numbers without a label leave it open which one is meant.
            last.values["?" if name in last.values else name] = found.number
            if found.ambiguous:
                last.ambiguous |= {name}
    if UNNAMED in records[-1].values:
        records[-1].among_words = len(records[-1].values) > 1 or has_other_words(text)
    if heading := _PHASE_HEADING.fullmatch(outline):
        phase = phase_of(heading[1])
    elif not outline[0].isspace():  # A heading holds for one line, and on through indented ones.
        phase = None
    return _LineLayout(records, [found.label for found in fields if "1" in found.name], phase)
