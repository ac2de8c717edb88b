"""The training loop of every port, with a place for each fault that any loop can have."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

import interop
from benchmarks.models.synthetic import Batch
from interop.base.arrays import Array, Tensors
from interop.system.quiet_tensorflow import import_tensorflow

Gradients = dict[str, Any]
"""By name. In TensorFlow, an embedding's are `tf.IndexedSlices`."""


class Evaluation(NamedTuple):
    loss: Any
    gradients: Gradients
    layers: Tensors = {}  # noqa: RUF012
    """The outputs to record."""
    state: Tensors = {}  # noqa: RUF012
    """The weights that are not trained, as the forward pass left them."""


Network = Callable[[Tensors, Batch], Evaluation]
Update = Callable[[Tensors, Gradients], Tensors]
"""From weights and gradients to the next weights."""


class Parts(NamedTuple):
    start: Tensors
    network: Network
    update: Update
    batches: Iterator[Batch]


class Training(Protocol):
    """What a port is meant to reproduce."""

    steps: int

    def parts(self, port: Any) -> Parts:
        """As this port has them, with a fresh optimizer."""


@dataclass(frozen=True)
class Loop:
    """The switches of a port's loop. Each kind of port adds its own."""

    dtype: type = np.float32
    records_gradients: bool = True
    gradients: Callable[[Gradients], Gradients] = lambda gradients: gradients
    accumulates: bool = False
    frozen: tuple[str, ...] = ()
    updated: Callable[[Tensors, Tensors], Tensors] = lambda before, after: after
    loss_after_update: bool = False


class Step(NamedTuple):
    batch: Batch
    weights: Tensors
    """Before the update, moving averages included."""
    layers: Tensors
    loss: Any
    gradients: Tensors
    updated: Tensors


class Stepper:
    """Holds all of a port's state but its weights, so that any weights can be stepped from."""

    def __init__(self, training: Training, port: Loop) -> None:
        self.start, self._network, self._update, self._batches = training.parts(port)
        self._port = port
        self._sums: Gradients = {}

    @np.errstate(all="ignore")
    def __call__(self, weights: Tensors) -> Step:
        port, batch = self._port, next(self._batches)
        weights = {name: w.astype(port.dtype, copy=False) for name, w in weights.items()}
        loss, gradients, layers, state = self._network(weights, batch)
        gradients = port.gradients(gradients)
        if port.accumulates:
            gradients = self._sums = {n: g + self._sums.get(n, 0) for n, g in gradients.items()}
        updated = port.updated(weights, weights | self._update(weights, gradients) | state)
        updated |= {name: weights[name] for name in port.frozen}
        if port.loss_after_update:
            loss = self._network(updated, batch).loss
        recorded = {name: _dense(g) for name, g in gradients.items() if port.records_gradients}
        return Step(batch, weights, layers, loss, recorded, updated)


def _dense(gradient: Any) -> Array:
    if isinstance(gradient, np.ndarray):
        return gradient
    return import_tensorflow().convert_to_tensor(gradient).numpy()


def train(training: Training, port: Loop) -> Iterator[Step]:
    stepper = Stepper(training, port)
    weights = stepper.start
    for _ in range(training.steps):
        step = stepper(weights)
        weights = step.updated
        yield step


def write_run(steps: Iterable[Step], folder: Path) -> None:
    with interop.Recorder(folder, max_steps=None) as recorder:
        for step in steps:
            inputs, targets, sample_weights, _ = step.batch
            numbers = step.weights, step.loss, step.gradients or None
            recorder.step(
                inputs, targets, *numbers, sample_weights=sample_weights, layers=step.layers or None
            )
        recorder.finish(step.updated)
