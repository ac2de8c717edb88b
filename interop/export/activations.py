"""The activations that every target can compute, in one table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from interop.arrays import Array


@dataclass(frozen=True)
class Kind:
    function: Callable[[Array, float], Array]
    """Of the input and `alpha`."""
    operator: str
    """ONNX's name for it."""
    neuron: str | None = None
    """Its `MPSCNNNeuronType`, as Swift spells it. Softmax is a kernel of its own there."""
    neuron_scales: bool = False
    """Whether that neuron is `a * f(b * x)`, so that both must be 1. Otherwise `a` is `alpha`."""
    approximated: bool = True
    """Whether runtimes compute it by a polynomial, good to a few roundings of 1."""


def _sigmoid(z: Array, _: float) -> Array:
    return np.exp(-np.logaddexp(0, -z))


def _elu(z: Array, alpha: float) -> Array:
    return np.where(z < 0, alpha * np.expm1(np.minimum(z, 0)), z)


def _leaky_relu(z: Array, alpha: float) -> Array:
    return np.where(z < 0, alpha * z, z)


def _softmax(z: Array, _: float) -> Array:
    powers = np.exp(z - z.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


KINDS = {
    "relu": Kind(lambda z, _: np.maximum(z, 0), "Relu", "reLU", approximated=False),
    "leaky_relu": Kind(_leaky_relu, "LeakyRelu", "reLU", approximated=False),
    "elu": Kind(_elu, "Elu", "ELU"),
    "tanh": Kind(lambda z, _: np.tanh(z), "Tanh", "tanH", neuron_scales=True),
    "sigmoid": Kind(_sigmoid, "Sigmoid", "sigmoid"),
    "softplus": Kind(lambda z, _: np.logaddexp(0, z), "Softplus", "softPlus", neuron_scales=True),
    "softsign": Kind(lambda z, _: z / (1 + np.abs(z)), "Softsign", "softSign"),
    "softmax": Kind(_softmax, "Softmax"),
}


@dataclass(frozen=True)
class Activation:
    name: str
    alpha: float = 0.0
    """The factor below zero, for `leaky_relu` and `elu`."""

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def takes_alpha(self) -> bool:
        return self.name in ("leaky_relu", "elu")

    def __call__(self, z: Array) -> Array:
        return self.kind.function(z, self.alpha)

    def __str__(self) -> str:
        return f"{self.name}({self.alpha:g})" if self.takes_alpha else self.name
