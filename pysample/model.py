"""A stack of dense layers."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "linear": lambda z: z,
    "relu": tf.nn.relu,
    "leaky_relu": lambda z: tf.nn.leaky_relu(z, alpha=0.2),
    "tanh": tf.tanh,
    "sigmoid": tf.sigmoid,
    "softplus": tf.nn.softplus,
}


class Model:
    """`start` holds each layer's kernel, as (inputs, units), and then its bias."""

    def __init__(self, start: Mapping[str, NDArray[np.float32]], activations: Sequence[str]):
        self.variables = [tf.Variable(values, name=name) for name, values in start.items()]
        self.activations = activations
        self.inputs: int = self.variables[0].shape[0]
        self.outputs: int = self.variables[-1].shape[0]

    def forward(self, x: tf.Tensor) -> tf.Tensor:
        kernels, biases = self.variables[0::2], self.variables[1::2]
        for kernel, bias, activation in zip(kernels, biases, self.activations, strict=True):
            x = ACTIVATIONS[activation](tf.nn.bias_add(tf.matmul(x, kernel), bias))
        return x
