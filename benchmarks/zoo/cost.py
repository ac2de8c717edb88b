"""The time and the memory that a check takes, each in a fresh process."""

import time
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness.answers import Answer, ask
from benchmarks.harness.command import scratch
from benchmarks.harness.cost import Cost, peak_bytes
from benchmarks.harness.processes import alone
from benchmarks.harness.report import show
from benchmarks.models.entry import Entry
from benchmarks.models.tabular import wide_perceptron
from benchmarks.models.zoo import MODELS
from benchmarks.ports.loop import write_run
from benchmarks.zoo import keras_training

TIMED_STEPS = 3
SPEED_LIMIT = 5
"""A check's time, as a multiple of Keras's own first steps."""
MEMORY_RUNS = ((1000, 10), (1000, 100), (5000, 3))
"""Widths and steps. At 1,000 wide, the 90 further steps are 0.7 GB; 5,000 is 25 million weights."""
MEMORY_GROWTH = 1.1
"""Memory is flat if a longer run of the same model needs no more than this multiple."""
MEMORY_GIGABYTES = 8


class Peak(NamedTuple):
    parameters: int
    steps: int
    gigabytes: float
    answer: Answer


def measured(measure: Callable[..., Any], model: str | int, steps: int, keep: Path | None) -> Any:
    """`model` is a name in the zoo, or the width of a perceptron."""
    with scratch(keep, f"{model} {steps} steps") as run:
        alone(_record, model, steps, run)
        return alone(measure, model, steps, run)


def _entry(model: str | int) -> Entry:
    return MODELS[model] if isinstance(model, str) else wide_perceptron(model)


def _record(model: str | int, steps: int, run: Path) -> None:
    write_run(keras_training.train(_entry(model), 0, steps), run)


def speed(model: str, steps: int, run: Path) -> Cost:
    """The check goes first, so whatever the two share is cached in favour of Keras."""
    with scratch() as tiny:  # So that neither side pays for imports.
        _record(4, steps, tiny)
        ask(tiny, _entry(4).reference())
    entry = _entry(model)
    answer = ask(run, entry.reference())
    _, train_on_batch = keras_training.trainer(entry, entry.build())
    batches = list(entry.batches(0, steps))
    started = time.perf_counter()
    for batch in batches:
        train_on_batch(batch)
    return Cost(model, time.perf_counter() - started, answer.seconds, answer)


def memory(width: int, steps: int, run: Path) -> Peak:
    reference = _entry(width).reference()
    answer = ask(run, reference)
    return Peak(reference["model"].count_params(), steps, peak_bytes() / 1e9, answer)


def judge_memory(peaks: list[Peak]) -> Iterator[str]:
    """Shows the peaks, and gives the ways in which they fall short."""
    rows = [["parameters", "steps", "GB", "seconds"]]
    for parameters, steps, gigabytes, answer in peaks:
        rows.append([f"{parameters:,}", str(steps), f"{gigabytes:.2f}", f"{answer.seconds:.0f}"])
        name = f"{steps} steps of {parameters:,} parameters"
        if not answer.agrees:  # A check that gave up early would look small.
            yield f"{name} are {answer.outcome}: {answer.summary}"
        elif gigabytes >= MEMORY_GIGABYTES:
            yield f"{name} need {gigabytes:.1f} GB"
    for short, long in combinations(sorted(peaks, key=lambda peak: peak.steps), 2):
        growth = long.gigabytes / short.gigabytes
        if short.parameters == long.parameters and growth > MEMORY_GROWTH:
            yield f"{long.steps} steps need {growth:.2f} times the memory of {short.steps}"
    show("Peak memory of a check", rows)
