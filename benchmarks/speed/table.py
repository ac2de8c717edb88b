"""What a row must reach, whether it did, and the Markdown that says so."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from interop.report import table

Unit = Literal["×", "× faster", " MB"]
HEADINGS = ("row", "what", "against", "result", "must reach", "status", "notes")


@dataclass(frozen=True)
class Goal:
    """`× faster` must be at least `limit`, the other units at most. An aim binds nothing."""

    unit: Unit
    limit: float | None
    aim: float | None = None

    def value(self, ours: float, baseline: float) -> float:
        if self.unit == " MB":
            return ours - baseline
        return baseline / ours if self.unit == "× faster" else ours / baseline

    def reaches(self, value: float, bound: float | None) -> bool:
        return bound is None or (value >= bound if self.unit == "× faster" else value <= bound)

    def __str__(self) -> str:
        side = "at least" if self.unit == "× faster" else "at most"
        text = "no limit" if self.limit is None else f"{side} {self.limit:.3g}{self.unit}"
        return text if self.aim is None else f"{text}; aim {self.aim:.3g}{self.unit}"


@dataclass(frozen=True)
class Row:
    name: str
    what: str
    against: str
    goal: Goal
    figures: tuple[float, float] | None = None
    """Ours and the baseline's: seconds, or megabytes where the goal is in those."""
    note: str = ""
    failed: bool = False
    """A program broke, or gave a wrong result. Its speed then counts for nothing."""

    def status(self, quick: bool = False) -> str:
        if self.failed:
            return "FAILED"
        if self.figures is None:
            return "not run"
        if quick:
            return "ran"
        value = self.goal.value(*self.figures)
        if not self.goal.reaches(value, self.goal.limit):
            return "SHORT"
        return "met" if self.goal.reaches(value, self.goal.aim) else "met; short of the aim"

    def cells(self, quick: bool) -> tuple[str, ...]:
        what, against, result = self.what, self.against, ""
        if self.figures is not None:
            memory = self.goal.unit == " MB"
            ours, theirs = map(("{:,.0f} MB" if memory else "{:.3f} s").format, self.figures)
            what, against = f"{what}: {ours}", f"{against}: {theirs}"
            result = format(self.goal.value(*self.figures), "+.1f" if memory else ".2f")
            result += self.goal.unit
        status = self.status(quick)
        return f"`{self.name}`", what, against, result, str(self.goal), status, self.note


def markdown(rows: Iterable[Row], quick: bool) -> str:
    return table.markdown([HEADINGS, *(row.cells(quick) for row in rows)])


def summary(rows: Sequence[Row], quick: bool) -> str:
    statuses = Counter(row.status(quick).partition(";")[0] for row in rows)
    return ", ".join(f"{count} {status.lower()}" for status, count in statuses.items())


def exit_code(rows: Iterable[Row], quick: bool) -> int:
    return int(any(row.status(quick) in ("SHORT", "FAILED") for row in rows))
