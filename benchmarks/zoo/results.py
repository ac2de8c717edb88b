"""What the benchmark found, as plain values that pass between processes."""

from dataclasses import dataclass, field

UNKNOWN = "unknown"
"""The right cause for a fault that is in no catalogue."""


@dataclass(frozen=True)
class Answer:
    """What one check said."""

    outcome: str
    """The verdict; or `refused`, for a `TfmirrorError`; or `crashed`, for any other error."""
    summary: str = ""
    cause: str | None = None
    alternatives: tuple[str, ...] = ()
    resolution: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def agrees(self) -> bool:
        return self.outcome in ("identical", "equivalent")


@dataclass(frozen=True)
class Case:
    """One run of the part `correct`, `faults` or `elements`, and its check."""

    part: str
    model: str
    variant: str
    answer: Answer
    seconds: float = 0.0
    """For the whole case: training, recording, truth and the check."""
    planted: str | None = None
    movement: float = 0.0
    """How far the fault moves a number, in real float32 errors."""
    hidden_randomness: bool = False
    """The run drew numbers that it could not record, so the right answer is a refusal."""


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
