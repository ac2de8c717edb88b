"""Numbers written with a decimal point or a decimal comma, with or without digit groups."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]
MARKS: tuple[Mark, ...] = (".", ",")

_SIGNS = str.maketrans(
    {"\u2212": "-", "\u2019": "'", "\u066b": ".", "\u066c": "'"}
    | dict.fromkeys("\u200b\u200e\u200f\u061c")
)


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{group}' ])\d{{3}}(?:\1\d{{3}})*+"
    return re.compile(
        rf"[-+]?(?:(?:{grouped}|\d++)(?:[{mark}]\d*+)?|[{mark}]\d++)(?:[eE][-+]?\d++)?"
    )


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_UNGROUP = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


def plain(text: str) -> str:
    """The text with ordinary digits, signs and spaces in place of wide and typeset ones."""
    if text.isascii():
        return text
    # NFKC would turn the exponent of 10² into a digit, so only wide forms and spaces are mapped.
    forms = {
        ord(character): unicodedata.normalize("NFKC", character)
        for character in set(text)
        if unicodedata.decomposition(character).startswith(("<wide>", "<noBreak>"))
    }
    return text.translate(forms | _SIGNS)


def canonical(text: str, mark: Mark) -> str | None:
    """The number as `float` reads it, with every digit kept, or None if it is not a number."""
    text = plain(text).strip()
    return text.translate(_UNGROUP[mark]) if _NUMBER[mark].fullmatch(text) else None


def possible_marks(text: str) -> list[Mark]:
    """The decimal marks under which the text is a number: both for `1,234`, one for `0,234`."""
    return [mark for mark in MARKS if canonical(text, mark) is not None]


def shown_mark(texts: Iterable[str]) -> Mark | None:
    """The decimal mark of the first number that can be read only one way."""
    for text in texts:
        if not text.isdigit() and len(marks := possible_marks(text)) == 1:
            return marks[0]
    return None
