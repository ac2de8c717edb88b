"""Sorts labelled cells, of a table's row or of a JSON object, into values and counters."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from interop.logs.labels import (
    PHASE_KEYS,
    SERIES_KEYS,
    UNNAMED,
    counter_kind,
    in_phase,
    name_of,
    phase_of,
)
from interop.logs.records import Layout, Record
from interop.logs.screen import Line

Labels = tuple[str | None, ...]
"""A cell whose label is None is left out."""


def keyed_record(line: Line, labels: Labels, cells: Sequence[str]) -> Record:
    return _layout(labels, cells, range(len(cells))).record(line, cells)


def outline_layout(
    outline: str, labels: Labels, cells: Sequence[str], *, keyed: bool = False
) -> Layout | None:
    """For every line of this outline, which holds these cells, each after its label if `keyed`.

    None if the digits matter to how such a line is read, as in the names `top1` and `top5`.
    """
    if outline.count("1") != "".join(cells).count("1"):
        return None
    spans, end = [], 0
    for label, name, cell in zip(labels, _names(labels), cells, strict=True):
        for text in (label or "", cell) if keyed else (cell,):
            if (start := outline.find(text, end)) < 0:
                return None
            end = start + len(text)
        if name in SERIES_KEYS and "1" in cell:
            return None
        spans.append(slice(start, end))
    return _layout(labels, cells, spans)


def _layout(labels: Labels, cells: Sequence[str], places: Iterable[Any]) -> Layout:
    columns = zip(_names(labels), cells, places, strict=True)
    named = {name: (cell, place) for name, cell, place in columns if name is not None}
    if UNNAMED in named and (keys := SERIES_KEYS & named.keys()):
        named[name_of(named[min(keys)][0])] = named.pop(UNNAMED)
    phase = None
    if not PHASE_KEYS.isdisjoint(named):
        phase = phase_of(" ".join(cell for name, (cell, _) in named.items() if name in PHASE_KEYS))
    layout = Layout()
    for name, (cell, place) in named.items():
        if kind := counter_kind(name):
            layout.counters.append((kind, place))
        elif cell in ("", "NA"):
            layout.blanks |= {in_phase(name, phase)}
        else:
            layout.values[in_phase(name, phase)] = place
    return layout


@lru_cache(maxsize=256)
def _names(labels: Labels) -> list[str | None]:
    return [None if label is None else name_of(label) for label in labels]
