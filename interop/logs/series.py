"""A series read from a log, and how the log's counters place each of its values."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.logs.labels import CounterKind
from interop.logs.records import Record

Unit = Literal["step", "count", "epoch", "line"]
"""What the log counts. A `count` may be of steps or of rows; `line` is for no counter at all."""
_UNITS: dict[CounterKind, Unit] = {
    "step": "step",
    "batch": "step",
    "count": "count",
    "epoch": "epoch",
}


@dataclass(frozen=True, eq=False)
class Clock:
    unit: Unit
    counts: Array
    """The counter of each value, as printed."""
    restarts: Array
    """For each value, how often the counter has started again."""
    period: int | None = None
    """How far the counter runs before it starts again, where the log shows that."""
    epochs: Array | None = None

    @property
    def stride(self) -> int:
        """The usual distance between values, or the widest in a log of irregular ones."""
        gaps = np.diff(self.counts)[np.diff(self.restarts) == 0]
        if not len(gaps):
            return 1
        usual = int(np.sort(gaps)[len(gaps) // 2])
        return usual if 2 * np.count_nonzero(gaps == usual) > len(gaps) else int(gaps.max())

    @property
    def origins(self) -> tuple[int, ...]:
        """What the first step may be called, the likelier first. `100, 200, ...` does not say."""
        lowest = int(self.counts.min())
        if lowest <= 1:
            return (lowest,)
        return (0, 1) if (lowest + 1) % self.stride == 0 else (1, 0)

    def steps(self, origin: int, period: int | None = None) -> Array:
        """Positions from 0, through all restarts."""
        shortest = int(self.counts.max()) - origin + 1
        return self.restarts * max(period or self.period or 0, shortest) + self.counts - origin


class Doubt(NamedTuple):
    """Why the values of a series may be another quantity than they are in the other log."""

    reason: str
    """Follows "the port's"."""
    advice: str


@dataclass(frozen=True, eq=False)
class Series:
    source: str
    values: Array
    units: Array
    """The size of a unit in each value's last printed digit."""
    lines: list[int]
    clock: Clock
    description: str
    steps_per_value: int = 1
    may_lag: bool = False
    """Whether a value may belong to another step than its counter says."""
    non_finite_line: int | None = None
    """The first line on which a value of this name is not finite, in the series or not."""
    doubt: Doubt | None = None
    first_drawn: float | None = None
    """Where there is a doubt, the first value that the progress bar showed."""

    def __len__(self) -> int:
        return len(self.values)


def read_clock(records: list[Record], source: str) -> Clock:
    """Use the finest counter that moves on with every value."""
    epochs = _column(records, "epoch")
    for kind, unit in _UNITS.items():
        counts = _column(records, kind)
        if counts is None or (len(counts) > 1 and np.ptp(counts) == 0):
            continue
        turned = np.zeros(len(counts) - 1, bool)
        if epochs is not None and kind != "epoch":
            turned = np.diff(epochs) != 0
        gaps = np.diff(counts)
        if ((gaps == 0) & ~turned).any():
            continue
        for index in np.flatnonzero((gaps < 0) & ~turned & (counts[1:] > max(counts[0], 1))):
            raise InputError(
                f"{source}, line {records[index + 1].line.number}: the {unit} goes back from "
                f"{counts[index]} to {counts[index + 1]}, as in a run that was resumed; "
                "remove the lines that it repeats"
            )
        restarts = np.concatenate([[0], np.cumsum(gaps <= 0)])
        if epochs is not None and np.array_equal(np.sign(np.diff(epochs)), gaps <= 0):
            restarts = epochs - epochs[0]  # Some epochs may not have been printed.
        period = _period(records, kind, counts, restarts) if restarts[-1] else None
        return Clock(unit, counts, restarts, period, epochs)
    order = np.arange(len(records))
    return Clock("line", order, np.zeros_like(order), None, epochs)


def _column(records: list[Record], kind: CounterKind) -> Array | None:
    if records[0].counter(kind) is None:
        return None
    counts = [record.counters.get(kind, record.heading.get(kind)) for record in records]
    return None if None in counts else np.array(counts, np.int64)


def _period(records: list[Record], kind: CounterKind, counts: Array, restarts: Array) -> int | None:
    totals = {record.totals.get(kind) for record in records}
    if len(totals) == 1 and None not in totals:
        return totals.pop()
    dense = (np.diff(counts)[np.diff(restarts) == 0] == 1).all() and counts.min() <= 1
    ends = counts[:-1][np.diff(restarts) > 0]
    even = (ends == ends[0]).all() and counts[-1] <= ends[0]
    return int(np.ptp(counts)) + 1 if dense and even else None
