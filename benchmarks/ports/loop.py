"""A port's training loop, and the run that it leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.ports.rules import Updater
from benchmarks.ports.switches import Port, Problem
from interop.base.arrays import Array, Tensors
from interop.experiment.spec import Experiment
from interop.runs.reader import Run
from interop.runs.steps import Steps
from interop.runs.writer import RunWriter

CHUNK_NUMBERS = 1 << 22

Update = Callable[[Tensors, Tensors], Tensors]
"""From weights and gradients to the next weights."""


@dataclass(frozen=True, eq=False)
class Step:
    inputs: Array
    targets: Array
    weights: Tensors
    loss: Any
    gradients: Tensors
    updated: Tensors


class Stepper:
    """Holds all of a port's state but its weights, so that any weights can be stepped from."""

    def __init__(self, problem: Problem, port: Port, update: Update | None = None) -> None:
        self.start = port.start(problem.start) if port.start else problem.start
        self._port = port
        self._network = problem.build(problem.model, port.forward, port.dtype)
        self._update = update or Updater(port.rule or problem.rule)
        self._batches = _batches(problem, port)
        self._sums: Tensors = {}

    @np.errstate(all="ignore")
    def __call__(self, weights: Tensors) -> Step:
        port = self._port
        weights = {name: w.astype(port.dtype, copy=False) for name, w in weights.items()}
        x, y = next(self._batches)
        loss, gradients = self._network(weights, x, y)
        if port.gradients:
            gradients = port.gradients(gradients)
        if port.accumulates:
            gradients = self._sums = {n: g + self._sums.get(n, 0) for n, g in gradients.items()}
        updated = self._update(weights, gradients) | {name: weights[name] for name in port.frozen}
        if name := port.skips_last_element:
            updated[name].flat[-1] = weights[name].flat[-1]
        if port.loss_after_update:
            loss, _ = self._network(updated, x, y)
        return Step(x, y, weights, loss, gradients, updated)


def _batches(problem: Problem, port: Port) -> Iterator[tuple[Array, Array]]:
    x, y = problem.inputs[: port.rows_read], problem.targets[: port.rows_read]
    x = port.inputs(x) if port.inputs else x
    x, y = (a.astype(port.dtype) if a.dtype.kind == "f" else a for a in (x, y))
    random, size = np.random.RandomState(1), problem.model.batch_size
    order = np.arange(len(x))[:: -1 if port.order == "reversed" else 1]
    if port.order == "shuffled":
        random.shuffle(order)
    while True:
        if port.order == "reshuffled":
            random.shuffle(order)
        for first in range(0, len(x), size):
            rows = order[first : first + size]
            yield x[rows], y[rows]


def train(problem: Problem, port: Port, update: Update | None = None) -> Iterator[Step]:
    stepper = Stepper(problem, port, update)
    weights = stepper.start
    for _ in range(problem.steps):
        step = stepper(weights)
        weights = step.updated
        yield step


def record(
    folder: Path,
    problem: Problem,
    port: Port,
    *,
    update: Update | None = None,
    experiment: Experiment | None = None,
) -> Run:
    """Train, and write the run. With `experiment`, the run carries it as an engine's does."""

    def laid_out(tensors: Tensors) -> Tensors:
        return {name: w.T if port.outputs_first else w for name, w in tensors.items()}

    def stacked(each: list[Tensors]) -> Tensors:
        each = [laid_out(tensors) for tensors in each]
        return {name: np.stack([tensors[name] for tensors in each]) for name in each[0]}

    writer = RunWriter(folder, "port")
    if experiment is not None:
        writer.store_experiment(experiment, problem.start)
    steps = train(problem, port, update)
    size = max(1, CHUNK_NUMBERS // sum(w.size for w in problem.start.values()))
    while chunk := list(islice(steps, size)):
        writer.append(
            Steps(
                np.array([len(step.inputs) for step in chunk]),
                np.concatenate([step.inputs for step in chunk]),
                np.concatenate([step.targets for step in chunk]),
                stacked([step.weights for step in chunk]),
                np.array([step.loss for step in chunk]),
                stacked([step.gradients for step in chunk]),
            )
        )
        final = chunk[-1].updated
    writer.close(laid_out(final))
    return Run(folder)


def without_gradients(run: Run, folder: Path) -> Run:
    writer = RunWriter(folder, run.manifest.engine)
    for steps in run.blocks(CHUNK_NUMBERS):
        writer.append(replace(steps, gradients={}))
    writer.close(run.final_weights())
    return Run(folder)
