"""Turns a column of class names or numbers into one-hot targets."""

import unicodedata
from collections import Counter
from collections.abc import Set

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.experiment import limits
from interop.experiment.sheet import Sheet
from interop.text.names import TOTALS, listed, quoted
from interop.text.numbers import canonical, shown_mark

_MISSING = {"n/a", "#n/a", "nan", "null", "#value!", "#ref!", "#div/0!", "#name?"}


def one_hot(
    sheet: Sheet, column: int, labels: list[str], lines: list[int]
) -> tuple[Array, tuple[str, ...]]:
    """The targets and their classes, sorted by value if all are numbers, else by code point."""
    where = f"{sheet.source}, column {quoted(sheet.header[column])}"
    counts = Counter(labels)
    limits.require(len(counts), limits.CLASSES, "classes", where)
    names = {label: " ".join(unicodedata.normalize("NFKC", label).split()) for label in counts}
    mark = shown_mark(names.values()) or "."
    numbers = {label: text for label in names if (text := canonical(label, mark))}

    if typo := _find_typo(names, counts, numbers.keys(), labels[-1]):
        label, problem = typo
        raise InputError(f"{sheet.place(lines[labels.index(label)], column)}: {problem}")
    if len(numbers) == len(names):
        # 1, 01 and 1.0 are one class, and so are 0 and -0.
        names = {label: repr(float(text) + 0).removesuffix(".0") for label, text in numbers.items()}
        classes = sorted(set(names.values()), key=float)
    else:
        classes = sorted(set(names.values()))
    if len(classes) < 2:
        raise InputError(f"{where}: softmax needs two classes, and all rows have {listed(classes)}")
    limits.require(len(labels) * len(classes), limits.ELEMENTS, "one-hot targets", where)

    positions = {name: position for position, name in enumerate(classes)}
    targets = np.zeros((len(labels), len(classes)), np.float32)
    targets[np.arange(len(labels)), [positions[names[label]] for label in labels]] = 1
    return targets, tuple(classes)


def _find_typo(
    names: dict[str, str], counts: Counter[str], numeric: Set[str], last: str
) -> tuple[str, str] | None:
    """A label that would silently become a class of its own, and what is wrong with it."""
    spellings: dict[str, str] = {}
    for label, name in names.items():
        folded = name.casefold()
        if not name:
            return label, "the cell is empty"
        if folded in _MISSING:
            return label, f"{quoted(name)} marks a missing value, not a class"
        if label == last and counts[label] == 1 and folded in TOTALS:
            return label, "this is a row of totals; remove it"
        if label not in numeric and counts[label] == 1 and len(numeric) == len(names) - 1 > 1:
            return label, f"{quoted(name)} is not a number, as every other class is"
        # Single letters are spared: `a` and `A` are two classes of handwriting.
        word = folded if label in numeric else folded.rstrip(".,;。") or folded
        if len(name) > 1 and (first := spellings.setdefault(word, name)) != name:
            what = "case" if folded == first.casefold() else "case or final punctuation"
            return label, f"{quoted(name)} and {quoted(first)} differ only in {what}; use one"
    return None
