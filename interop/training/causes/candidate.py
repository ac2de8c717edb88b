"""A possible cause: a variant of the step, perhaps with constants to fit, and a sentence for it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from interop.numerics.fitting import Unknown
from interop.text.amounts import number
from interop.training.prediction import StepVariant


@dataclass(frozen=True)
class Candidate:
    id: str
    variant: Callable[..., StepVariant]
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


def fixed(id: str, variant: StepVariant, summary: str) -> Candidate:
    return Candidate(id, lambda: variant, summary)


def each_and_all(names: Collection[str]) -> list[list[str]]:
    return [[name] for name in names] + ([list(names)] if len(names) > 1 else [])


def powers_of_ten(low: float, high: float, step: float = 1.0, scale: float = 1.0) -> Unknown:
    return Unknown([scale * 10.0**power for power in np.arange(low, high + step / 2, step)])


DECAY = Unknown([0.1, 0.5, 0.8, 0.95, 0.99, 0.998, 0.9999], below_one=True)
