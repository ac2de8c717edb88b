"""Cuts what a program wrote to a terminal into lines: one for each state of a progress bar."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from interop.logs.outline import OUTLINES_KEPT, outline_of
from interop.text.numbers import plain

Bar = Literal["keras", "tqdm", "rich"]
"""TensorFlow.NET's bar counts as `keras`. Lightning draws one of the other two."""

_REDRAW = re.compile(r"\x1b\[[012]?[GK]")
_BACKSPACES = re.compile(r"\x08\x08*+")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+\x07?|[()][0-9A-Z]|[=>\\])")
_MARKUP = re.compile(r"</?(?:b|i|em|strong|span)\b[^<>]*+>|\*\*")
# Narrow spaces, apostrophes and underscores. A console that lacks such a space prints ? or ÿ.
_GROUP_MARK = r"[\u00a0\u2007\u2009\u202f'\u2019_?ÿ]"
_DIGIT_GROUP = re.compile(rf"{_GROUP_MARK}(?<=\d.)(?=\d{{3}}(?!\d))")
TIMESTAMP = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d++)?(?:Z|[-+]\d\d:\d\d)?"
    r"|(?<![\d.,])(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d/\d\d/\d\d"
    r"|\d\d?:\d\d:\d\d(?:[.,]\d++)?)(?!\d)"
)

_BAR_STARTS_WITHIN = 200
_KERAS = re.compile(
    r"[\s|\[\]]*+\d++/(?:Unknown|\d++ (?:\[[=>.]++\]|- \d++s |[^\s\[]{20,}+ ++\d++[s:]))"
)
_TQDM = re.compile(r"(?:%\|[^|]*+\| *+\d++/\d++|\| *+\d++/\?|\dit) \[\d\d?:[^\[\]]*+\]")
_RICH = re.compile(r"\s*+Epoch \d++/-?\d++ ++[━╸╺][━╸╺ ]*+\d++/(?:\d++|--) ++\d++:\d\d:\d\d")
_RICH_WRAPPED = " " * 20

# TensorFlow.NET puts nothing between its states: `loss: 0.7673590002/0003 [==`. It prints six
# decimals. After a value that has none, such as NaN, the counter is as wide as its total.
_TFNET = re.compile(r"\d{4}/\d{4,}+ (?:\[[=>.]++\] )?- \d++ms/step")
_TFNET_VALUE_RUN_ON = re.compile(r": -?\d++[.,]\d{6}(?=\d{4}|[^\s\d]|\d{1,3}+$)")
_COUNTER_AND_BAR = re.compile(r"(?<!\d)(\d++)/(\d++) (?:\[[=>.]|━|- \d++ms/step)")
_HEADING_RUN_ON = re.compile(r"(?:[\d∞]|NaN|nan|inf|Infinity)(?=Epoch:? ?\d)")


class Line(NamedTuple):
    number: int
    text: str
    outline: str
    bar: Bar | None
    redrawn: bool
    """Whether more was written over it, or after it, before the line ended."""


def screen_lines(text: str) -> list[Line]:
    """Every line that is not blank, without colour codes."""
    text = _ESCAPE.sub("", _BACKSPACES.sub("\r", _REDRAW.sub("\r", text)))
    text = _MARKUP.sub("", plain(_DIGIT_GROUP.sub("", text)))
    lines: list[Line] = []
    line_end = "\n" if "\n" in text else "\r"
    rows = zip(text.split(line_end), outline_of(text).split(line_end), strict=True)
    bar_above = None
    for number, (row, row_outline) in enumerate(rows, 1):
        for span, outline, bar, redrawn in _parts(row_outline):
            if bar_above == "rich" and outline.startswith(_RICH_WRAPPED):
                bar = "rich"
            lines.append(Line(number, row[span], outline, bar, redrawn))
            bar_above = bar
    return lines


def blank(timestamp: re.Match[str]) -> str:
    """A divider as long as the timestamp, so that the rest of its line keeps its place."""
    return " |".ljust(len(timestamp[0]))


@lru_cache(maxsize=OUTLINES_KEPT)
def _parts(row_outline: str) -> list[tuple[slice, str, Bar | None, bool]]:
    """For each line in a row of the file: its place, outline and bar, and whether it is redrawn."""
    parts, offset = [], 0
    for frame in row_outline.split("\r"):
        for start, outline, bar in _split_frame(frame):
            parts.append((slice(offset + start, offset + start + len(outline)), outline, bar))
        offset += len(frame) + 1
    return [(*part, part is not parts[-1]) for part in parts]


@lru_cache(maxsize=OUTLINES_KEPT)
def _split_frame(outline: str) -> list[tuple[int, str, Bar | None]]:
    """Parts bars that ran together, and a bar from what was printed straight after it."""
    cuts = {
        match.end() for pattern in (_TQDM, _HEADING_RUN_ON) for match in pattern.finditer(outline)
    }
    if _TFNET.search(outline):
        cuts.update(value.end() for value in _TFNET_VALUE_RUN_ON.finditer(outline))
    for bar in list(_COUNTER_AND_BAR.finditer(outline))[1:]:
        if cuts.isdisjoint(range(*bar.span(1))):
            cuts.add(max(bar.start(1), bar.end(1) - len(bar[2])))
    edges = [0, *sorted(cuts), len(outline)]
    pieces = ((start, outline[start:end]) for start, end in pairwise(edges))
    return [(start, piece, _bar(piece)) for start, piece in pieces if piece.strip()]


def _bar(text: str) -> Bar | None:
    if "/" not in text:  # Every bar has one, in its counter or its rate.
        return None
    if _TQDM.search(text):
        return "tqdm"
    if _RICH.match(text):
        return "rich"
    return "keras" if _KERAS.match(TIMESTAMP.sub(blank, text[:_BAR_STARTS_WITHIN])) else None
