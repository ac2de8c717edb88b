"""Numbers written with a decimal point or a decimal comma, with or without digit groups."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array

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


class PrintedPrecision(NamedTuple):
    units: Array
    """For each number, the size of a unit in the last digit that the format keeps."""
    digits: int
    """The most significant digits that any number shows."""


def printed_precision(numbers: Iterable[str], finest_unit: float = 0) -> PrintedPrecision:
    """How exact finite `canonical` numbers are, given that one format printed them all.

    A format keeps so many decimals or so many digits, and may drop trailing zeros. So `0.5` beside
    `0.6931` is good to four decimals. Where both kinds of format fit, the coarser is assumed.
    No dropped zeros are assumed beyond `finest_unit`.
    """
    last_places, digit_counts = [], []
    for number in numbers:
        mantissa, _, exponent = number.lower().partition("e")
        whole, _, decimals = mantissa.partition(".")
        last_places.append(int(exponent or 0) - len(decimals))
        digit_counts.append(len((whole + decimals).lstrip("+-0")))
    if not last_places:
        return PrintedPrecision(np.empty(0), 0)
    places, counts = np.array(last_places, float), np.array(digit_counts)
    by_digits = np.where(counts > 0, places - (counts.max() - counts), -np.inf)
    kept = np.maximum(places.min(), by_digits)
    units = np.minimum(_powers_of_ten(places), np.maximum(_powers_of_ten(kept), finest_unit))
    return PrintedPrecision(units, max(int(counts.max()), 1))


def _powers_of_ten(exponents: Array) -> Array:
    """Correctly rounded, and 0 or infinity out of range; `10.0 ** exponents` is neither."""
    distinct, positions = np.unique(exponents, return_inverse=True)
    return np.array([float(f"1e{exponent:.0f}") for exponent in distinct])[positions]
