"""An experiment as plain values. The defaults are the sample."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from interop.base.arrays import Array, Shapes

Activation = Literal["linear", "relu", "leaky_relu", "tanh", "sigmoid", "softplus"]
Loss = Literal[
    "sample_cross_entropy", "sigmoid_cross_entropy", "softmax_cross_entropy", "mean_squared_error"
]
"""Each is a mean: over rows for softmax, over every output of every row for the others."""
InitKind = Literal["truncated_normal", "glorot_uniform"]
OptimizerKind = Literal["adam", "sgd"]

LEAKY_SLOPE = 0.2


@dataclass(frozen=True)
class Layer:
    """A dense layer: `activation(x @ kernel + bias)`."""

    units: int
    activation: Activation = "linear"


@dataclass(frozen=True)
class Init:
    """How kernels start. Biases start at zero."""

    kind: InitKind = "truncated_normal"
    stddev: float = 0.01


@dataclass(frozen=True)
class Optimizer:
    """TensorFlow 1's Adam, or plain gradient descent."""

    kind: OptimizerKind = "adam"
    learning_rate: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8


@dataclass(frozen=True, eq=False)
class Dataset:
    """All the rows, ready to feed: float32 matrices, standardized and one-hot where asked."""

    inputs: Array
    targets: Array
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    """One for each column of `targets`: the classes for softmax, else the target columns."""
    mean: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    """When standardized, `inputs = (raw - mean) / scale`. A constant column has scale 1."""


def sample_data() -> Dataset:
    return Dataset(
        inputs=np.array([[0.1], [0.2], [0.8], [0.9]], np.float32),
        targets=np.array([[1], [1], [0], [0]], np.float32),
        feature_names=("x",),
        output_names=("y",),
    )


@dataclass(frozen=True, eq=False)
class Experiment:
    """What to train. `Experiment()` is the sample."""

    seed: int = 0
    iterations: int = 100
    data: Dataset = field(default_factory=sample_data)
    batch_size: int | None = None
    layers: tuple[Layer, ...] = (Layer(3, "relu"), Layer(1))
    init: Init = Init()
    loss: Loss = "sample_cross_entropy"
    optimizer: Optimizer = Optimizer()

    @property
    def layer_names(self) -> list[str]:
        """`hidden`, `hidden_2`, ... and last `output`."""
        hidden = [f"hidden_{n}" if n > 1 else "hidden" for n in range(1, len(self.layers))]
        return [*hidden, "output"]

    @property
    def shapes(self) -> Shapes:
        """Each layer's kernel, as (inputs, units), and then its bias."""
        shapes: Shapes = {}
        width = self.data.inputs.shape[1]
        for name, layer in zip(self.layer_names, self.layers, strict=True):
            shapes[f"{name}/kernel"] = (width, layer.units)
            shapes[f"{name}/bias"] = (layer.units,)
            width = layer.units
        return shapes

    @property
    def batch_rows(self) -> int:
        """The rows in a full batch."""
        rows = len(self.data.inputs)
        return min(self.batch_size or rows, rows)
