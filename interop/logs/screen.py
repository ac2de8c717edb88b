"""Cuts what a program wrote to a terminal into lines: one for each state of a progress bar."""

import re
from itertools import pairwise
from typing import Literal, NamedTuple

from interop.text.numbers import plain

Bar = Literal["keras", "tqdm"]

_REDRAW = re.compile(r"\x1b\[[012]?[GK]|\x08+")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+\x07?|[()][0-9A-Z]|[=>\\])")
_DIGIT_GROUP = re.compile(r"(?<=\d)[\u00a0\u202f'\u2019](?=\d{3}(?!\d))")
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d++)?(?:Z|[-+]\d\d:\d\d)?"
    r"|(?<![\d.,])(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d/\d\d/\d\d"
    r"|\d\d?:\d\d:\d\d(?:[.,]\d++)?)(?!\d)"
)
_COUNTER_AND_BAR = re.compile(r"(?<!\d)(\d++)/(\d++) (?:\[[=>.]|━)")
_KERAS = re.compile(
    r"[\s|\[\]]*+\d++/(?:Unknown|\d++ (?:\[[=>.]++\]|- \d++s |[^\s\[]{20,}+ ++\d++[s:]))"
)
_BAR_START = 200
_TQDM = re.compile(r"(?:%\|[^|]*+\| *+\d++/\d++|\dit) \[\d\d?:[^\[\]]*+\]")
_MARKUP = re.compile(r"</?(?:b|i|em|strong|span)\b[^<>]*+>|\*\*")


class Line(NamedTuple):
    number: int
    text: str
    bar: Bar | None
    redrawn: bool
    """Whether more was written over it, or after it, before the line ended."""


def screen_lines(text: str) -> list[Line]:
    """Every line that is not blank, without colour codes."""
    text = _ESCAPE.sub("", _REDRAW.sub("\r", text))
    text = _MARKUP.sub("", plain(_DIGIT_GROUP.sub("", text)))
    lines = []
    for number, row in enumerate(text.split("\n" if "\n" in text else "\r"), 1):
        parts = [part for frame in row.split("\r") for part in _split_bars(frame) if part.strip()]
        for index, part in enumerate(parts, 1):
            lines.append(Line(number, part, _bar(part), redrawn=index < len(parts)))
    return lines


def without_times(text: str) -> str:
    return _TIME.sub(" | ", text)


def _bar(text: str) -> Bar | None:
    if "/" not in text:  # Every bar has one, in its counter or its rate.
        return None
    if _TQDM.search(text):
        return "tqdm"
    return "keras" if _KERAS.match(without_times(text[:_BAR_START])) else None


def _split_bars(text: str) -> list[str]:
    """Parts bars that ran together, and a bar from what was printed straight after it."""
    if "[" not in text and "━" not in text:
        return [text]
    cuts = [bar.end() for bar in _TQDM.finditer(text)]
    # TensorFlow.NET writes `loss: 0.7673590002/0003 [==`. Its counter is as wide as the total.
    for bar in list(_COUNTER_AND_BAR.finditer(text))[1:]:
        cuts.append(max(bar.start(1), bar.end(1) - len(bar[2])))
    edges = [0, *sorted(cuts), len(text)]
    return [text[start:end] for start, end in pairwise(edges)]
