"""What a fault changes, found with no help from the verdict or its bounds.

The faulty port and correct ones take each step from the weights that the faulty run had. Each
keeps its own optimizer moments. `roundings` are correct ports that round in different ways.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.harness import rule
from benchmarks.ports.loop import Loop, Step, Stepper, Training, train
from interop.base.arrays import Array, Tensors
from interop.base.verdict import Stage

PLAIN_GAP = 1e-4
_ROUNDING_GAP = 1e-12
"""A smaller gap is float64's own rounding."""

Place = tuple[int, Stage]


def counts(training: Training, port: Loop, roundings: Sequence[Loop]) -> bool:
    """Whether the port's fault counts, by the rule, in a number that the port records."""
    # Starting weights are given, not computed, so they have no float32 error.
    if _start_gap(training, port):
        return True
    for faulty, *correct in _steps(training, port, roundings):
        exact, *rounded = map(numbers, correct)
        for name, values in numbers(faulty).items():
            if rule.counts(rule.movement(values, exact[name], (own[name] for own in rounded))):
                return True
    return False


def gradient_sizes(training: Training, roundings: Sequence[Loop]) -> Tensors:
    """Each element of the first step's gradients, as a multiple of its real float32 error."""
    ports = type(roundings[0])(np.float64), *roundings
    exact, *rounded = (next(train(training, port)).gradients for port in ports)
    return {
        name: rule.in_errors(values, rule.real_error(values, (own[name] for own in rounded)))
        for name, values in exact.items()
    }


def locate(training: Training, port: Loop) -> tuple[list[Place], bool]:
    """The places where the fault may be caught, and whether it ever opens a plain gap.

    They are those that it changes in float64, up to the first with a plain gap. So a fault in the
    loss may be found at `gradient` only if it moves the loss by less. A gradient that is not
    recorded has no gap, so without gradients a gradient's fault shows at `update`.
    """
    places = []
    for place, gap in _gaps(training, port):
        if gap > _ROUNDING_GAP:
            places.append(place)
        if gap > PLAIN_GAP:
            return places, True
    return places, False


def _steps(training: Training, port: Loop, others: Sequence[Loop] = ()) -> Iterator[list[Step]]:
    """Each step by the faulty port and a correct one, both in float64, and by the others."""
    ports = replace(port, dtype=np.float64), type(port)(np.float64), *others
    steppers = [Stepper(training, each) for each in ports]
    for step in train(training, port):
        yield [stepper(step.weights) for stepper in steppers]


def numbers(step: Step) -> Tensors:
    """Everything that the step computed and recorded."""
    groups = {"layer": step.layers, "gradient": step.gradients, "update": step.updated}
    tensors = {f"{kind} {name}": groups[kind][name] for kind in groups for name in groups[kind]}
    return tensors | {"loss": step.loss}


def _start_gap(training: Training, port: Loop) -> float:
    faulty, correct = (training.parts(each).start for each in (port, type(port)()))
    return max(_gap(faulty[name], correct[name]) for name in faulty)


def _gaps(training: Training, port: Loop) -> Iterator[tuple[Place, float]]:
    """The largest of each stage's tensors. At `update`, they are the changes of the weights."""
    yield (0, "weights"), _start_gap(training, port)
    for step, (a, b) in enumerate(_steps(training, port)):
        yield (step, "data"), max(map(_gap, a.batch[:2], b.batch[:2]))
        yield (step, "loss"), _gap(a.loss, b.loss)
        if a.gradients:
            yield (step, "gradient"), max(_gap(g, b.gradients[n]) for n, g in a.gradients.items())
        moves = (_gap(a.updated[name] - w, b.updated[name] - w) for name, w in a.weights.items())
        yield (step, "update"), max(moves)


def _gap(a: Array, b: Array) -> float:
    """max|a - b| / max(|a|, |b|)"""
    if np.array_equal(a, b, equal_nan=True):
        return 0.0
    if np.shape(a) != np.shape(b) or not np.isfinite([a, b]).all():
        return np.inf
    return float(np.abs(a - b).max() / np.abs([a, b]).max())
