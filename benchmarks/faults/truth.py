"""Where a planted fault shows, found with no help from the verdict or its bounds.

At each step of the faulty run, the faulty and the correct port both take that step in float64,
from the weights that the run recorded. Each keeps its own optimizer moments. The gap of a stage
is the largest over its tensors of max|a - b| / max(|a|, |b|). For `update`, a and b are the
changes of the weights. A gradient that the run does not record has no gap, so without gradients
a gradient fault shows at `update`.

A case counts when some gap exceeds 1e-4. The right step is no earlier than the first at which the
fault changes anything in float64, and no later than the first at which it exceeds 1e-4. The right
stage is one that the fault changes at that step, and none past a stage where it exceeds 1e-4. So
a fault in the loss may be found at `gradient` only if it moves the loss by less than 1e-4.

A case that passes does not count as missed if `benchmarks.harness.rule` finds it too small to see.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.harness import rule
from benchmarks.ports.loop import Stepper
from benchmarks.ports.switches import Forward, Port, Problem
from interop.base.arrays import Array, Tensors
from interop.base.verdict import Stage
from interop.runs.reader import Run

COUNTS = 1e-4
CHANGES = 1e-12
"""A smaller gap is float64's own rounding."""

Place = tuple[int, Stage]


@dataclass(frozen=True)
class Truth:
    places: tuple[Place, ...]
    """Where the fault changes something, in causal order, up to the first gap that counts."""
    gap: float
    """The largest gap among them."""

    @property
    def counts(self) -> bool:
        return self.gap > COUNTS


def find_truth(problem: Problem, port: Port, run: Run) -> Truth:
    places, largest = [], 0.0
    for place, size in _gaps(problem, port, run):
        if size > CHANGES:
            places.append(place)
            largest = max(largest, size)
        if size > COUNTS:
            break
    return Truth(tuple(places), largest)


def _gaps(problem: Problem, port: Port, run: Run) -> Iterator[tuple[Place, float]]:
    faulty = Stepper(problem, replace(port, dtype=np.float64))
    correct = Stepper(problem, Port(np.float64))
    yield (0, "weights"), max(gap(w, correct.start[name]) for name, w in faulty.start.items())
    for step, (weights, recorded) in enumerate(_states(run)):
        a, b = faulty(weights), correct(weights)
        yield (step, "data"), max(gap(a.inputs, b.inputs), gap(a.targets, b.targets))
        yield (step, "loss"), gap(a.loss, b.loss)
        if recorded:
            yield (step, "gradient"), max(gap(a.gradients[n], b.gradients[n]) for n in recorded)
        moves = (gap(a.updated[name] - w, b.updated[name] - w) for name, w in a.weights.items())
        yield (step, "update"), max(moves)


def movement(problem: Problem, port: Port, run: Run) -> float:
    """The most that the fault moves any number of the run, in that number's real float32 errors."""
    singles = (Port(forward=Forward(it)) for it in ("library", "sequential", "reversed"))
    ports = replace(port, dtype=np.float64), Port(np.float64), *singles
    steppers, most = [Stepper(problem, it) for it in ports], 0.0
    for weights, recorded in _states(run):
        numbers = (
            np.hstack(
                [
                    it.loss,
                    *(it.gradients[n].ravel() for n in recorded),
                    *map(np.ravel, it.updated.values()),
                ]
            )
            for it in (stepper(weights) for stepper in steppers)
        )
        faulty, exact, *computed = numbers
        most = max(most, rule.movement(faulty, exact, computed))
    return float(most)


def _states(run: Run) -> Iterator[tuple[Tensors, list[str]]]:
    """Each step's weights, and the names of its recorded gradients."""
    for block in run.blocks():
        for index in range(len(block)):
            yield {name: w[index] for name, w in block.weights.items()}, list(block.gradients)


def gap(a: Array, b: Array) -> float:
    if np.array_equal(a, b, equal_nan=True):
        return 0.0
    if np.shape(a) != np.shape(b) or not np.isfinite([a, b]).all():
        return np.inf
    return float(np.abs(a - b).max() / np.abs([a, b]).max())
