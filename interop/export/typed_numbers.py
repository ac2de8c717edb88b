"""Reads a list of numbers as a person pastes it: `1,2`, `[1 2]`, `0,5; 1,5` or `q0=1, q1=2`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.text.numbers import canonical, plain, printed_precision

_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
# A value, which may have a decimal comma, and then the next name.
_VALUE_AND_NAME = re.compile(
    r"\s*([-+]?\d+,\d+(?:[eE][-+]?\d+)?(?=[,;\s])|[^,;\s]+)[,;\s]+(.+)", re.S
)


@dataclass(frozen=True, eq=False)
class Printed:
    values: Array
    slack: Array
    """How far printing may have moved each value."""
    digits: int
    """The most significant digits that any value shows."""


def read_numbers(text: str, names: Sequence[str] | None, flag: str) -> Printed:
    """One number for each of `names`, if given. Labels that are those or numbered set the order."""
    text = plain(text).strip()
    if text.startswith(("[", "(", "{")):
        text = text.lstrip("[({ ").rstrip("])} ")
    labels, items = _split(text.strip(",; "), flag)
    numbers = [_number(item, flag) for item in items]
    names = labels or items if names is None else names
    if len(numbers) != len(names):
        shown = ", ".join(names) if len(names) <= 8 else f"{names[0]} to {names[-1]}"
        raise InputError(
            f"{flag} has {len(numbers)} number(s), and the model has {len(names)}: {shown}"
        )
    if labels:
        numbers = [numbers[index] for index in _order(labels, names, flag)]
    finite = [index for index, number in enumerate(numbers) if not _NOT_FINITE.fullmatch(number)]
    precision = printed_precision(numbers[index] for index in finite)
    slack = np.zeros(len(numbers))
    slack[finite] = precision.units / 2
    return Printed(np.array([float(number) for number in numbers]), slack, precision.digits)


def _split(text: str, flag: str) -> tuple[list[str], list[str]]:
    if "=" not in text:
        separator = r"\s*;\s*" if ";" in text else r"\s*,\s*|\s+"
        return [], re.split(separator, text) if text else []
    first, *middle, last = text.split("=")
    labels, items = [first.strip()], []
    for piece in middle:
        if (match := _VALUE_AND_NAME.fullmatch(piece)) is None:
            raise InputError(f"{flag}: {piece!r} is not a number and then the next name")
        items.append(match[1])
        labels.append(match[2].strip())
    return labels, [*items, last]


def _number(item: str, flag: str) -> str:
    item = item.strip()
    if _NOT_FINITE.fullmatch(item):
        return item
    number = canonical(item, "," if "," in item else ".")
    if number is None or re.search(r"[eE][-+]?\d{4}", number):
        raise InputError(f"{flag}: {item!r} is not a number")
    return number


def _order(labels: list[str], names: Sequence[str], flag: str) -> list[int]:
    if len(set(labels)) < len(labels):
        raise InputError(f"{flag} gives {max(labels, key=labels.count)!r} twice")
    if set(labels) == set(names):
        return [labels.index(name) for name in names]
    numbered = [match for label in labels if (match := re.fullmatch(r"(\D*)(\d{1,9})\D*", label))]
    if len(numbered) == len(labels) and len({match[1] for match in numbered}) == 1:
        return sorted(range(len(labels)), key=lambda index: int(numbered[index][2]))
    if any(label in names and label != name for label, name in zip(labels, names, strict=True)):
        unknown = next(label for label in labels if label not in names)
        raise InputError(f"{flag}: the model has no {unknown!r}")
    return list(range(len(labels)))
