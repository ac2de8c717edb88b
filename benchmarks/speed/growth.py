"""Time at ten times the steps, the rows or the parameters.

Each part of a comparison has its own row, so that a fast part cannot hide one that grows.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from benchmarks.harness.timing import Timing, interleave
from benchmarks.speed import trainers
from benchmarks.speed.bench import FACTOR, Bench, Sizes
from benchmarks.speed.table import Goal, Row
from interop.experiment.spec import Dataset, Experiment, Init, Layer, Optimizer

LINEAR = Goal("×", 12)
FEATURES = 64
PARTS = {"python": "`python`, recording", "capi": "`capi`, recording", "verdict": "the verdict"}
ROWS = {
    quantity: Row(f"time-{quantity}", f"ten times the {quantity}", "the smaller size", LINEAR)
    for quantity in ("steps", "rows", "parameters")
}


def experiment_at(quantity: str, sizes: Sizes, scale: int) -> tuple[Experiment, int]:
    """The experiment with `scale` times the smaller quantity, and how much of it that is."""
    if quantity == "steps":
        steps = scale * sizes.growth_steps
        return Experiment(iterations=steps, loss="sigmoid_cross_entropy"), steps
    if quantity == "rows":
        rows = scale * sizes.growth_rows
        return _regression(rows, 32, sizes.growth_run_steps), rows
    experiment = _regression(32, scale * sizes.growth_units, sizes.growth_run_steps)
    return experiment, sum(map(prod, experiment.shapes.values()))


def measure(quantity: str, bench: Bench) -> Iterator[Row]:
    programs: dict[tuple[str, int], Callable[[], Timing]] = {}
    counts = {}
    with trainers.hosted(bench.capi) as time_capi:
        for scale in (FACTOR, 1):
            experiment, counts[scale] = experiment_at(quantity, bench.sizes, scale)
            job = trainers.job_for(experiment, bench.scratch / "timed.run")
            folder = bench.scratch / f"runs-{scale}"
            programs["python", scale] = partial(trainers.time_python, job)
            programs["capi", scale] = partial(time_capi, job)
            programs["verdict", scale] = trainers.verdict_timer(experiment, bench.capi, folder)
        found = interleave(dict(sorted(programs.items())), bench.sizes.rounds)
    for part, title in PARTS.items():
        large, small = found[part, FACTOR], found[part, 1]
        # `identical` runs are replayed once and `equivalent` ones twice, so the outcome matters.
        outcomes = [large.rounds[0].output, small.rounds[0].output] if part == "verdict" else []
        yield replace(
            ROWS[quantity],
            what=f"{title}, {counts[FACTOR]:,} {quantity}",
            against=f"{counts[1]:,}",
            figures=(large.seconds, small.seconds),
            note=" against ".join(f"`{outcome.decode()}`" for outcome in dict.fromkeys(outcomes)),
        )


def _regression(rows: int, units: int, steps: int) -> Experiment:
    """One hidden layer, with every row in every batch."""
    inputs = np.random.RandomState(0).standard_normal((rows, FEATURES)).astype(np.float32)
    names = tuple(f"x{index}" for index in range(FEATURES))
    return Experiment(
        iterations=steps,
        data=Dataset(inputs, np.sin(inputs[:, :1]), names, ("y",)),
        layers=(Layer(units, "tanh"), Layer(1)),
        init=Init("glorot_uniform"),
        loss="mean_squared_error",
        optimizer=Optimizer(learning_rate=0.001),
    )
