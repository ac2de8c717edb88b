"""What is to be trained, and every way in which a port may depart from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from benchmarks.ports.rules import Rule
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
class Port:
    """A port's switches. `Port()` is a correct one in float32."""

    dtype: type = np.float32
    outputs_first: bool = False
    forward: Forward = Forward()
    rule: Rule | None = None
    """In place of the problem's own."""
    start: Callable[[Tensors], Tensors] | None = None
    order: Literal["file", "reversed", "shuffled", "reshuffled"] = "file"
    rows_read: int | None = None
    inputs: Callable[[Array], Array] | None = None
    loss_after_update: bool = False
    gradients: Callable[[Tensors], Tensors] | None = None
    accumulates: bool = False
    frozen: tuple[str, ...] = ()
    skips_last_element: str | None = None


Network = Callable[[Tensors, Array, Array], tuple[Any, Tensors]]
"""From weights, inputs and targets to the loss and its gradients."""


@dataclass(frozen=True)
class Model:
    layers: tuple[Layer, ...]
    loss: str
    batch_size: int


@dataclass(frozen=True, eq=False)
class Problem:
    """The training that a port is meant to reproduce."""

    model: Model
    rule: Rule
    start: Tensors
    inputs: Array
    targets: Array
    steps: int
    build: Callable[[Model, Forward, type], Network]
