"""Reads lines of running text, such as `Epoch 2, step 40/100: train loss = 0.41, lr 1e-3`."""

import re
from collections.abc import Iterator
from functools import lru_cache

from interop.logs.idioms import tidied
from interop.logs.labels import (
    PHASE_KEYS,
    UNNAMED,
    CounterKind,
    counter_kind,
    in_phase,
    loss_rank,
    name_of,
    phase_of,
)
from interop.logs.records import VALUE, Record
from interop.logs.screen import Line

Field = tuple[str, CounterKind | None, str]
"""A number's name, what it counts if it is a counter, and its text."""

_FIELD = re.compile(
    rf"(?<![\w.])(?:(?P<fraction>\d++ ?/ ?\d++)(?![.,]\d)|(?P<value>{VALUE}))"
    r"(?P<unit> ?%|[a-zµμ]++(?:/[a-z]++)?| (?:[mµμun]?s|sec|secs|seconds|min|[KMG]i?B)\b(?![:=]))?",
    re.IGNORECASE,
)
_LABEL_LENGTH = 60
_TRAILER = re.compile(r"[\s:=\"'\[\]#>-]*+")
_PHRASE = re.compile(r"(?:[\w/()]|(?<=\w)[-.](?=\w)| (?! ))*+")
_LONE_WORD = re.compile(r"(?<![\w/\\.-])[A-Za-z]++(?![\w/\\-]|\.\w)")
_PHASE_HEADING = re.compile(
    r"[\s=*#\[-]*+([a-z]++)(?: (?:set|error|results|metrics|phase))?[\s=*#\]:-]*+", re.I
)
_STATED_PHASE = re.compile(rf"\b(?:{'|'.join(sorted(PHASE_KEYS))})[\"']?[:=] *+[\"']?(\w++)")


class ProseReader:
    """Remembers headings, such as `Epoch 2/8`, for the lines under them."""

    def __init__(self) -> None:
        self._heading: dict[CounterKind, int] = {}
        self._phase: str | None = None

    def read(self, line: Line) -> Iterator[Record]:
        """One record, or several where a label repeats because lines ran together."""
        record = Record(line, heading=self._heading)
        for name, kind, text in self._under_phase(line, list(_fields(line))):
            if kind in record.counters or (name and not kind and name in record.values):
                yield record
                record = Record(line, heading=self._heading)
            if kind:
                record.count(kind, text)
            else:
                # Two numbers without a label leave it open which one is meant.
                record.values["?" if name in record.values else name] = text
        if UNNAMED in record.values:
            words = _LONE_WORD.findall(_FIELD.sub("", tidied(line.text)))
            record.wordy = len(record.values) > 1 or not all(map(counter_kind, map(name_of, words)))
        # `Epoch 2: saving model` goes on under `Epoch 2/8`; `Epoch 1/1` may come again and again.
        is_new = record.counters != self._heading or record.totals
        if line.bar is None and record.counters and not record.values and is_new:
            self._heading = record.counters
        yield record

    def _under_phase(self, line: Line, fields: list[Field]) -> list[Field]:
        """A heading such as `Validation:` holds for the next line, and on through indented ones."""
        phase = None if any(kind for _, kind, _ in fields) else self._phase
        if heading := _PHASE_HEADING.fullmatch(line.text):
            self._phase = phase_of(heading[1])
        else:
            self._phase = phase if line.text[0].isspace() else None
        return [(in_phase(name, phase), kind, text) for name, kind, text in fields]


def _fields(line: Line) -> Iterator[Field]:
    text = tidied(line.text)
    stated = _STATED_PHASE.search(text.lower())
    phase, end = phase_of(stated[1]) if stated else None, 0
    for field in _FIELD.finditer(text):
        before, end = text[end : field.start()], field.end()
        phase = _phase_among(before) or phase
        name, kind = _label(before[-_LABEL_LENGTH:])
        if field["fraction"] and not kind:
            if name == UNNAMED or phase_of(name) == name:
                yield name, "count", field["fraction"]
        elif field["unit"]:
            # A time, a size or a percentage is never the loss, but `--key` may ask for one.
            if name and not kind and field["value"] and loss_rank(name) is None:
                yield in_phase(name, phase), None, field["value"]
        else:
            yield in_phase(name, phase), kind, field["fraction"] or field["value"]


@lru_cache(maxsize=4096)
def _phase_among(before: str) -> str | None:
    """A word counts only if it stands alone: the `val` of `val_acc` says nothing of the line."""
    return phase_of(" ".join(_LONE_WORD.findall(before)))


@lru_cache(maxsize=4096)
def _label(before: str) -> tuple[str, CounterKind | None]:
    """The name that ends the text before a number: up to three words, back to any punctuation."""
    # Matching backwards keeps this linear.
    backwards = re.sub(r" (?:is|was|of)(?=[\s:=]*+$)", "", before)[::-1]
    trailer = _TRAILER.match(backwards)
    phrase = _PHRASE.match(backwards, trailer.end() if trailer else 0)
    words = phrase[0][::-1].split()[-3:] if phrase else []
    kind = counter_kind(name_of(" ".join(words[-2:]))) or counter_kind(name_of("".join(words[-1:])))
    return name_of(" ".join(words)), kind
