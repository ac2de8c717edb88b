"""One training step, and the plain loop that repeats it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pysample.loss import LOSSES
from pysample.model import Model

Floats = NDArray[np.float32]
Optimizer: TypeAlias = tf.compat.v1.train.Optimizer


class Step(NamedTuple):
    loss: tf.Tensor
    gradients: list[tf.Tensor]
    update: tf.Operation


def build_step(model: Model, loss: str, optimizer: Optimizer, x: tf.Tensor, y: tf.Tensor) -> Step:
    value = LOSSES[loss](model.forward(x), y)
    gradients = tf.gradients(value, model.variables)
    update = optimizer.apply_gradients(zip(gradients, model.variables, strict=True))
    return Step(value, gradients, update)


def session_config() -> tf.compat.v1.ConfigProto:
    """The CPU, and no fused layers: they round differently, and are slower when small."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    rewrites = config.graph_options.rewrite_options
    rewrites.remapping = rewrites.OFF
    return config


def train(
    start: Mapping[str, Floats],
    activations: Sequence[str],
    loss: str,
    optimizer: Optimizer,
    batches: Iterable[tuple[Floats, Floats]],
) -> Iterator[np.float32]:
    """Do one step on each batch, and yield its loss from before the update."""
    with tf.Graph().as_default() as graph:
        model = Model(start, activations)
        x = tf.compat.v1.placeholder(tf.float32, [None, model.inputs])
        y = tf.compat.v1.placeholder(tf.float32, [None, model.outputs])
        step = build_step(model, loss, optimizer, x, y)
        initialize = tf.compat.v1.global_variables_initializer()

    session = tf.compat.v1.Session(graph=graph, config=session_config())
    try:
        session.run(initialize)
        for inputs, targets in batches:
            value, _ = session.run([step.loss, step.update], {x: inputs, y: targets})
            yield value
    finally:
        session.close()
