"""Refuses a series that may not be what it seems, rather than give a verdict on it."""

import re

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.logs.labels import UNNAMED, loss_rank
from interop.logs.records import VALUE_PATTERN, Record
from interop.logs.screen import Line
from interop.logs.series import Clock
from interop.text.names import quoted

_DIGITS = re.compile(r"\d+")
_HOW_TO_PRINT = "print lines like `step 10: loss=2100.5`"


def refuse_rich_bar(first: Record, source: str) -> None:
    if first.line.bar == "rich":
        raise InputError(
            f"{source}, line {first.line.number}: Lightning's Rich progress bar leaves only its "
            "last state in a file; compare the `metrics.csv` that Lightning's CSVLogger writes"
        )


def refuse_unreadable(
    lines: list[Line], named: list[Record], first: Record, name: str, source: str
) -> None:
    """A line that begins like the others must have a value: it may be a NaN in another language."""
    start = _skeleton(first.line.text.partition(first.values[name])[0])
    if name == UNNAMED or not start.endswith((":", "=")) or first.line.bar:
        return
    skeletons = {outline: _skeleton(outline) for outline in {line.outline for line in lines}}
    unreadable = {
        outline
        for outline, skeleton in skeletons.items()
        if skeleton.startswith(start) and not VALUE_PATTERN.match(skeleton, len(start))
    } - {record.line.outline for record in named}
    for line in lines if unreadable else ():
        if line.number > first.line.number and line.outline in unreadable:
            raise InputError(
                f"{source}, line {line.number}: the {name} is not a number in "
                f"{quoted(line.text.strip())}"
            )


def refuse_ambiguous(
    named: list[Record], chosen: list[Record], clock: Clock, name: str, source: str
) -> None:
    """`2 100,5` is one number, or a counter and a number."""
    # Where a column of steps moves on from line to line, it is no column of thousands.
    if name == UNNAMED and clock.unit == "step" and 2 * clock.restarts[-1] < len(chosen) - 1:
        return
    for record in named:
        if name in record.ambiguous:
            raise InputError(
                f"{source}, line {record.line.number}: {quoted(record.line.text.strip())} is "
                f"ambiguous: a space may part two numbers, or the digits of one; {_HOW_TO_PRINT}"
            )


def refuse_counter(values: Array, texts: list[str], line: int, name: str, source: str) -> None:
    """A series that only counts is an index that was taken for the value beside it."""
    if len(values) < 2 or not np.isfinite(values).all() or (values != np.rint(values)).any():
        return
    gaps = np.diff(values)
    stride = np.sort(gaps)[len(gaps) // 2]
    regular = len(gaps) > 1 and stride != 0 and bool((gaps == stride).all())
    if all(text.isdecimal() for text in texts):
        # It may start again in each epoch, or be printed at uneven steps.
        rises = bool(((gaps > 0) | ((gaps < 0) & (values[1:] <= max(values[0], 1)))).all())
        is_loss = name == UNNAMED or loss_rank(name) is not None
        counts = regular or (is_loss and rises and stride > 0)
    else:
        counts = regular and stride > 0 and values[0] in (0, 1, stride)
    if counts:
        what = "numbers" if name == UNNAMED else f"values of {quoted(name)}"
        raise InputError(
            f"{source}, line {line}: the {what} only count ({', '.join(texts[:3])}, ...), so they "
            f"are an index and not a loss; {_HOW_TO_PRINT}"
        )


def _skeleton(text: str) -> str:
    """Without spaces, and with one digit for each run of digits."""
    return _DIGITS.sub("1", "".join(text.split()))
