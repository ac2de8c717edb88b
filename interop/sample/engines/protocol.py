"""What every engine does, and the one loop that drives them all."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Protocol

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.experiment.seeded import batch_spans
from interop.experiment.spec import Experiment
from interop.runs.steps import Steps
from interop.runs.writer import RunWriter

CHUNK_BYTES = 8 << 20
MAX_CHUNK_STEPS = 2000

OnLosses = Callable[[int, Array], None]
"""Called after each chunk of steps, with its first step and its losses."""


class Trainer(Protocol):
    """One engine, holding one experiment's data, weights and optimizer state.

    `spans` is int32 [n, 2]: for each of the next n steps, its first row and number of rows.
    """

    name: str
    versions: dict[str, str]

    def train(self, spans: Array) -> Array:
        """Do the steps, and return each one's float32 loss from before its update."""

    def record(self, spans: Array) -> Steps:
        """Do the steps, and return each one's batch, weights, loss and gradients."""

    def weights(self) -> Tensors:
        """The weights as they are now."""

    def close(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Job:
    experiment: Experiment
    start: Tensors
    folder: Path | None = None
    """Where the run goes. Without it, only the losses are wanted."""
    record_steps: int | None = None
    """Record only this many first steps in full, and the loss alone after them."""

    @property
    def recorded_steps(self) -> int:
        if self.folder is None:
            return 0
        return min(self.record_steps or self.experiment.iterations, self.experiment.iterations)


def step_bytes(experiment: Experiment) -> int:
    """The size of one recorded step: batch, weights, gradients, loss and row count."""
    columns = experiment.data.inputs.shape[1] + experiment.data.targets.shape[1]
    parameters = sum(prod(shape) for shape in experiment.shapes.values())
    return 4 * (experiment.batch_rows * columns + 2 * parameters + 1) + 8


def drive(trainer: Trainer, job: Job, on_losses: OnLosses | None = None) -> Array:
    """Train in chunks, streaming the run to disk, and return every loss."""
    experiment = job.experiment
    writer = None
    if job.folder is not None:
        writer = RunWriter(job.folder, trainer.name, versions=trainer.versions)
        writer.store_experiment(experiment, job.start)
    chunk = min(max(CHUNK_BYTES // step_bytes(experiment), 1), MAX_CHUNK_STEPS)
    losses = np.empty(experiment.iterations, np.float32)
    done = 0
    while done < experiment.iterations:
        recording = done < job.recorded_steps
        count = min(chunk, (job.recorded_steps if recording else experiment.iterations) - done)
        spans = batch_spans(experiment, done, count)
        if writer is not None and recording:
            steps = trainer.record(spans)
            writer.append(steps)
            losses[done : done + count] = steps.loss
        else:
            losses[done : done + count] = trainer.train(spans)
        if on_losses is not None:
            on_losses(done, losses[done : done + count])
        done += count
    if writer is not None:
        curve = losses if job.recorded_steps < done else None
        writer.close(trainer.weights(), trained_steps=done, curve=curve)
    return losses
