"""What the zoo found, and the criteria that the checker must meet."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

from benchmarks.harness.answers import Answer
from benchmarks.harness.marks import Case, failures, tally, too_few_named

NAMED_SHARE = 0.9
SPEED_LIMIT = 5
"""A check's time, as a multiple of Keras's own first steps."""
MEMORY_GROWTH = 1.1
"""Memory is flat if a longer run of the same model needs no more than this multiple."""
MEMORY_GIGABYTES = 8


@dataclass(frozen=True)
class Coverage:
    model: str
    elements: int
    nonzero: int
    covered: int


@dataclass(frozen=True)
class Timing:
    model: str
    training_seconds: float
    answer: Answer

    @property
    def ratio(self) -> float:
        return self.answer.seconds / self.training_seconds


@dataclass(frozen=True)
class Peak:
    parameters: int
    steps: int
    gigabytes: float
    answer: Answer


@dataclass
class Results:
    cases: list[Case] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    peaks: list[Peak] = field(default_factory=list)

    def add(self, other: "Results") -> None:
        self.cases += other.cases
        self.coverage += other.coverage
        self.timings += other.timings
        self.peaks += other.peaks

    def of_part(self, part: str) -> list[Case]:
        return [case for case in self.cases if case.part == part]

    def failures(self) -> Iterator[str]:
        yield from failures(self.cases)
        yield from failures(self.of_part("elements"), ["inconclusive"])
        for model in dict.fromkeys(case.model for case in self.cases):
            own = [case for case in self.of_part("faults") if case.model == model]
            yield from too_few_named(own, NAMED_SHARE, model)
            if own and not tally(own)["counted"]:
                yield f"{model}: no fault counts"
        for coverage in self.coverage:
            if not coverage.covered:
                yield f"{coverage.model}: no element is covered"
        yield from self._cost_failures()

    def _cost_failures(self) -> Iterator[str]:
        # A check that gave up early would look fast and small.
        for timing in self.timings:
            if not (answer := timing.answer).agrees:
                yield f"{timing.model}: the timed run is {answer.outcome}: {answer.summary}"
            elif timing.ratio > SPEED_LIMIT:
                yield f"{timing.model}: a check takes {timing.ratio:.1f} times Keras's own steps"
        for peak in self.peaks:
            name = f"{peak.steps} steps of {peak.parameters:,} parameters"
            if not peak.answer.agrees:
                yield f"{name} are {peak.answer.outcome}: {peak.answer.summary}"
            elif peak.gigabytes >= MEMORY_GIGABYTES:
                yield f"{name} need {peak.gigabytes:.1f} GB"
        for short, long in combinations(sorted(self.peaks, key=lambda peak: peak.steps), 2):
            growth = long.gigabytes / short.gigabytes
            if short.parameters == long.parameters and growth > MEMORY_GROWTH:
                yield f"{long.steps} steps need {growth:.2f} times the memory of {short.steps}"
