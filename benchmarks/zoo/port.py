"""A hand-written training loop, with a place for each kind of fault."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.zoo.anatomy import values_of
from benchmarks.zoo.framework import float_type, keras, tf
from benchmarks.zoo.models.entry import Optimizer
from benchmarks.zoo.network import Edits, Gradients, Network
from benchmarks.zoo.steps import STEPS, Batch, Step, Tensors


@dataclass(frozen=True)
class Port:
    """How a port departs from the model's own training. `Port()` is correct."""

    start: Callable[[Network], Tensors] = lambda network: network.start
    edits: Edits | None = None
    unused: str | None = None
    """An added tensor that the forward pass leaves out."""
    gradients: Callable[[Gradients], Gradients] = lambda gradients: gradients
    accumulates: bool = False
    optimizer: Callable[[Optimizer], Optimizer] = lambda optimizer: optimizer
    resets_optimizer: bool = False
    updated: Callable[[Tensors, Tensors], Tensors] = lambda before, after: after


CORRECT = Port()


class Stepper:
    """Takes a port's steps, each from the weights that it is given. It keeps the moments.

    A `variation` other than 0 computes the same step with other rounding: it puts the batch's rows
    in another order, and scales the loss while it differentiates.
    """

    def __init__(self, network: Network, port: Port = CORRECT, variation: int = 0) -> None:
        self._network, self._port, self._variation = network, port, variation
        self._optimizer: Any = None
        self._variables: dict[str, Any] = {}
        self._previous: Gradients = {}

    def __call__(self, weights: Tensors, batch: Batch, draws: Tensors) -> Step:
        port, order, scale = self._port, np.arange(batch.rows), 1.0
        if self._variation:
            rng = np.random.default_rng(self._variation)
            order, scale = rng.permutation(order), rng.uniform(1, 2)
        left_out = {port.unused: np.zeros_like(weights[port.unused])} if port.unused else {}
        loss, gradients, layers, state = self._network.evaluate(
            weights | left_out,
            batch.map(lambda values: values[order]),
            {name: draw[order] for name, draw in draws.items()},
            port.edits,
            scale,
        )
        gradients |= {name: tf.zeros_like(gradients[name]) for name in left_out}
        gradients = port.gradients(gradients)
        if port.accumulates:
            gradients = {name: it + self._previous.get(name, 0) for name, it in gradients.items()}
            self._previous = gradients
        updated = state | self._update(weights, gradients)
        return Step(
            batch,
            weights,
            {name: output[np.argsort(order)] for name, output in layers.items()},
            np.asarray(loss),
            {name: tf.convert_to_tensor(it).numpy() for name, it in gradients.items()},
            port.updated(weights, {name: updated[name] for name in weights}),
        )

    def _update(self, weights: Tensors, gradients: Gradients) -> Tensors:
        dtype = self._network.dtype
        for name in gradients:
            if name in self._variables:
                self._variables[name].assign(weights[name].astype(dtype))
            else:
                self._variables[name] = keras.Variable(weights[name].astype(dtype), dtype=dtype)
        with float_type(dtype):
            if self._optimizer is None or self._port.resets_optimizer:
                self._optimizer = self._port.optimizer(self._network.entry.optimizer).build()
            self._optimizer.apply(list(gradients.values()), [*map(self._variables.get, gradients)])
        return values_of(self._variables)


def train(network: Network, port: Port = CORRECT, steps: int = STEPS) -> Iterator[Step]:
    stepper, weights = Stepper(network, port), port.start(network)
    for batch, draws in network.feeds(steps):
        step = stepper(weights, batch, draws)
        yield step
        weights = step.updated
