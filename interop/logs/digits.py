"""Turns printed numbers into values, and finds how much their printing can have rounded them."""

import math
import re
from decimal import Decimal

import numpy as np

from interop.arrays import Array
from interop.errors import InputError
from interop.logs.records import INFINITY, NAN
from interop.text.names import quoted
from interop.text.numbers import canonical, possible_marks, shown_mark

_NAN = re.compile(NAN, re.IGNORECASE)
_INFINITY = re.compile(INFINITY, re.IGNORECASE)
_EIGHTS = {"8": math.inf, "-8": -math.inf}
_LONGEST = 400
_EXPONENT = re.compile(r"[eE][-+]?\d{4}")


def non_finite(text: str) -> float | None:
    if _INFINITY.fullmatch(text):
        return -math.inf if text[0] in "-负負" else math.inf
    return math.nan if _NAN.fullmatch(text) else None


def read_numbers(texts: list[str], lines: list[int], source: str) -> tuple[Array, Array]:
    """The values, and for each the size of a unit in its last digit."""
    # Where every number is like 2,302 the mark is decimal: losses are not printed as whole numbers.
    mark = shown_mark(texts) or ("," if any("," in text for text in texts) else ".")
    values, numbers = np.empty(len(texts)), {}
    # A Windows console that lacks ∞ prints 8, which stands out where decimals are fixed.
    decimals = {len(text.partition(mark)[2]) for text in texts if text not in _EIGHTS}
    eights = _EIGHTS if len(decimals) == 1 and min(decimals) >= 3 else {}
    for index, text in enumerate(texts):
        if (special := eights.get(text, non_finite(text))) is not None:
            values[index] = special
            continue
        number = canonical(text, mark)
        if number is None and (marks := possible_marks(text)):  # joined from two machines
            number = canonical(text, marks[0])
        if number is None or len(number) > _LONGEST or _EXPONENT.search(number):
            raise InputError(f"{source}, line {lines[index]}: {quoted(text)} is not a number")
        values[index], numbers[index] = float(number), number
        if math.isinf(values[index]):
            raise InputError(f"{source}, line {lines[index]}: {quoted(text)} is too large")
    units = np.zeros(len(texts))
    # Keras, for one, prints more digits once it turns to exponents, so each form is taken alone.
    for scientific in (False, True):
        form = {index: it for index, it in numbers.items() if ("e" in it.lower()) == scientific}
        units[list(form)] = _units(list(form.values()))
    return values, units


def _units(texts: list[str]) -> list[float]:
    """`0.5` among `0.6931` and `0.4817` has lost its zeros, and is as exact as they are."""
    numbers = [Decimal(text) for text in texts]
    places = [int(number.as_tuple().exponent) for number in numbers]
    if texts and not any(re.search(r"\.\d+0(?:[eE]|$)", text) for text in texts):
        # The format keeps either so many decimals or so many digits: assume the coarser.
        finest = min(places)
        digits = max(len(number.as_tuple().digits) for number in numbers)
        places = [
            min(place, max(finest, number.adjusted() + 1 - digits) if number else finest)
            for place, number in zip(places, numbers, strict=True)
        ]
    return [float(f"1e{place}") for place in places]
