"""A possible cause: a theory, perhaps with constants to fit, and a sentence for it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from interop.checks.theory import Theory


@dataclass(frozen=True)
class Unknown:
    """A positive constant to fit. The search starts from the best of `guesses`."""

    guesses: Sequence[float]
    below_one: bool = False

    def encode(self, value: float) -> float:
        """To a scale on which every real number is allowed."""
        return float(np.log(value / (1 - value) if self.below_one else value))

    def decode(self, code: float) -> float:
        value = float(np.exp(np.clip(code, -60, 30)))
        return value / (1 + value) if self.below_one else value

    def rounded(self, value: float, digits: int) -> float:
        """0.9991 has one digit that matters and then another, as 0.0009 does."""
        if self.below_one and value > 0.9:
            return round(1 - float(f"{1 - value:.{digits}g}"), 15)
        return float(f"{value:.{digits}g}")


@dataclass(frozen=True)
class Candidate:
    id: str
    theory: Callable[..., Theory]
    """Takes a value for each unknown."""
    summary: str
    """`{0}`, `{1}` stand for the values."""
    unknowns: tuple[Unknown, ...] = ()
    evident_in: str | None = None
    """A tensor whose gradient points to it, so that it gets a full replay without a quick trial."""

    def describe(self, values: Sequence[float]) -> str:
        # Not str.format: the sentence may hold a user's names.
        summary = self.summary
        for index, value in enumerate(values):
            summary = summary.replace(f"{{{index}}}", number(value))
        return summary


def fixed(id: str, theory: Theory, summary: str) -> Candidate:
    return Candidate(id, lambda: theory, summary)


def each_and_all(names: list[str]) -> list[list[str]]:
    return [[name] for name in names] + ([names] if len(names) > 1 else [])


def powers_of_ten(low: float, high: float, step: float = 1.0, scale: float = 1.0) -> Unknown:
    return Unknown([scale * 10.0**power for power in np.arange(low, high + step / 2, step)])


DECAY = Unknown([0.1, 0.5, 0.8, 0.95, 0.99, 0.998, 0.9999], below_one=True)


def number(value: float) -> str:
    """As people write a constant: 0.001, 1e-7."""
    return re.sub(r"e([-+])0", r"e\1", f"{value:.7g}")
