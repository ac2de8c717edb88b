"""A small network to be trained, and every way in which a port may depart from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from benchmarks.models.synthetic import Batch
from benchmarks.ports.loop import Loop, Network, Parts, Update
from benchmarks.ports.rules import Rule, Updater
from interop.base.arrays import Array, Tensors
from interop.experiment.spec import LEAKY_SLOPE


@dataclass(frozen=True)
class Layer:
    name: str
    kind: Literal["dense", "conv", "pool", "flatten", "norm", "embedding", "lstm"] = "dense"
    units: int = 0
    activation: str = "linear"
    l1: float = 0.0
    l2: float = 0.0


@dataclass(frozen=True)
class Forward:
    """How a port computes the loss and its gradients. The switches name the layer they affect."""

    # Not faults.
    summation: Literal["library", "sequential", "reversed", "fused", "blocks"] = "library"
    formula: Literal["usual", "by_hand", "softplus", "probabilities"] = "usual"
    right_derivative: bool = False
    # Faults.
    transposed: str | None = None
    activation: tuple[str, str] | None = None
    leaky_slope: float = LEAKY_SLOPE
    no_bias: str | None = None
    trains_unused_bias: bool = False
    no_derivative: str | None = None
    no_penalty: tuple[str, ...] = ()
    loss: str | None = None
    reduction: Literal["mean", "sum", "sum_outputs", "half", "full_batch"] = "mean"
    broadcast: bool = False
    squashed: bool = False
    clip: float | None = None
    overflows: bool = False

    def activation_of(self, layer: Layer) -> str:
        if self.activation and self.activation[0] == layer.name:
            return self.activation[1]
        return layer.activation

    def divisor(self, rows: Any, columns: Any, full_batch: int) -> Any:
        """What the sum of a (rows, columns) table of losses is divided by."""
        return {
            "mean": rows * columns,
            "sum": 1,
            "sum_outputs": rows,
            "half": 2 * rows * columns,
            "full_batch": full_batch * columns,
        }[self.reduction]


@dataclass(frozen=True)
class Port(Loop):
    """A port's switches. `Port()` is a correct one in float32."""

    outputs_first: bool = False
    forward: Forward = Forward()
    rule: Rule | None = None
    """In place of the problem's own."""
    optimizer: Callable[[Rule], Update] = Updater
    start: Callable[[Tensors], Tensors] = lambda start: start
    order: Literal["file", "reversed", "shuffled", "reshuffled"] = "file"
    rows_read: int | None = None
    inputs: Callable[[Array], Array] = lambda inputs: inputs


ROUNDINGS = Port(), Port(forward=Forward("sequential")), Port(forward=Forward("reversed"))


@dataclass(frozen=True)
class Model:
    layers: tuple[Layer, ...]
    loss: str
    batch_size: int


@dataclass(eq=False)
class Problem:
    """The training that a port is meant to reproduce."""

    model: Model
    rule: Rule
    start: Tensors
    inputs: Array
    targets: Array
    steps: int
    build: Callable[[Model, Forward, type], Network]

    def parts(self, port: Port) -> Parts:
        network = self.build(self.model, port.forward, port.dtype)
        update = port.optimizer(port.rule or self.rule)
        return Parts(port.start(self.start), network, update, self._batches(port))

    def _batches(self, port: Port) -> Iterator[Batch]:
        x, y = port.inputs(self.inputs[: port.rows_read]), self.targets[: port.rows_read]
        x, y = (a.astype(port.dtype) if a.dtype.kind == "f" else a for a in (x, y))
        random, size = np.random.RandomState(1), self.model.batch_size
        order = np.arange(len(x))[:: -1 if port.order == "reversed" else 1]
        if port.order == "shuffled":
            random.shuffle(order)
        while True:
            if port.order == "reshuffled":
                random.shuffle(order)
            for first in range(0, len(x), size):
                rows = order[first : first + size]
                yield Batch(x[rows], y[rows])
