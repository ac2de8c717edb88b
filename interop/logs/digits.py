"""Turns printed numbers into values, and finds how much their printing can have rounded them."""

import math
import re

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.logs.outline import outline_of
from interop.logs.records import INFINITY, NAN
from interop.text.names import quoted
from interop.text.numbers import Mark, canonical, possible_marks, printed_precision, shown_mark

_NAN = re.compile(NAN, re.IGNORECASE)
_INFINITY = re.compile(INFINITY, re.IGNORECASE)
_LONGEST = 400
_LONG_EXPONENT = re.compile(r"[eE][-+]?\d{4}")
_ORDINARY = {
    mark: re.compile(rf"-?1{{1,99}}(?:[{mark}]1{{1,99}})?(?:[eE][-+]?1{{1,3}})?") for mark in ".,"
}
"""The outlines of numbers that `float` reads once their mark is a point."""
_KEPT_ZERO = re.compile(r"\.\d+0(?:[eE]|$)")


def non_finite(text: str) -> float | None:
    if _INFINITY.fullmatch(text):
        return -math.inf if text[0] in "-负負" else math.inf
    return math.nan if _NAN.fullmatch(text) else None


def read_numbers(texts: list[str], lines: list[int], source: str) -> tuple[Array, Array]:
    """The values, and for each the size of a unit in its last digit."""
    numbers = _canonical_numbers(texts, lines, source)
    values = np.fromiter(map(float, numbers), float, len(numbers))
    for index in np.flatnonzero(np.isinf(values)):
        if "inf" not in numbers[index]:
            raise InputError(f"{source}, line {lines[index]}: {quoted(texts[index])} is too large")
    units = np.zeros(len(texts))
    # Keras, for one, prints more digits once it turns to exponents, so each form is taken alone.
    scientific = np.array(["e" in number or "E" in number for number in numbers])
    for form in (scientific, ~scientific & np.isfinite(values)):
        units[form] = _units([numbers[index] for index in np.flatnonzero(form).tolist()])
    return values, units


def _canonical_numbers(texts: list[str], lines: list[int], source: str) -> list[str]:
    """Each text as `float` reads it."""
    joined = "\0".join(texts)
    outlines = set(outline_of(joined).split("\0"))
    # Where every number is like 2,302 the mark is decimal: losses are not printed as whole numbers.
    mark: Mark = shown_mark(texts) or ("," if "," in joined else ".")
    infinities = _eights_that_are_infinite(texts, mark) if "1" in outlines else {}
    if not infinities and all(map(_ORDINARY[mark].fullmatch, outlines)):
        return texts if mark == "." else [text.replace(",", ".") for text in texts]
    numbers = []
    for text, line in zip(texts, lines, strict=True):
        if (special := infinities.get(text, non_finite(text))) is not None:
            numbers.append(str(special))
            continue
        number = canonical(text, mark)
        if number is None and (marks := possible_marks(text)):  # joined from two machines
            number = canonical(text, marks[0])
        if number is None or len(number) > _LONGEST or _LONG_EXPONENT.search(number):
            raise InputError(f"{source}, line {line}: {quoted(text)} is not a number")
        numbers.append(number)
    return numbers


def _eights_that_are_infinite(texts: list[str], mark: Mark) -> dict[str, float]:
    """A Windows console that lacks ∞ prints 8, which stands out where decimals are fixed."""
    eights = {"8": math.inf, "-8": -math.inf}
    decimals = {len(text.partition(mark)[2]) for text in texts if text not in eights}
    return eights if len(decimals) == 1 and min(decimals) >= 3 else {}


def _units(numbers: list[str]) -> Array:
    outlines = outline_of("\0".join(numbers)).split("\0")
    decimals = {outline.partition(".")[2] for outline in set(outlines)}
    if len(decimals) == 1 and all(map(str.isdigit, decimals)):  # The usual case, found quickly.
        return printed_precision(numbers[:1]).units
    # A `0.50` shows that zeros are kept, so a `0.43` in its log has not lost any.
    pairs = zip(outlines, numbers, strict=False)
    with_zero = {outline: number for outline, number in pairs if _KEPT_ZERO.search(number)}
    coarsest = max(
        (printed_precision([number]).units[0] for number in with_zero.values()), default=0
    )
    return printed_precision(numbers, finest_unit=coarsest).units
