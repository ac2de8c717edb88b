"""A hand-written port of a zoo model's training, in either float type."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.models.autoencoders import Sampling, random_layers
from benchmarks.models.entry import Entry, Optimizer
from benchmarks.models.framework import float_type, layers_of, tf, values_of, variables_of
from benchmarks.models.synthetic import Batch
from benchmarks.ports.loop import Evaluation, Loop, Parts
from benchmarks.ports.rules import KerasUpdater
from benchmarks.zoo.float64 import replace_float32_layers
from interop.base.arrays import Tensors

STEPS = 6

Edits = Callable[["Network"], Iterable[tuple[Any, str, Any]]]
"""Changes to the forward pass, each an object, one of its attributes, and a value for that."""


@dataclass(frozen=True)
class Port(Loop):
    """How a port departs from the model's own training. `Port()` is correct."""

    variation: int = 0
    """Any but 0 changes only the rounding: it reorders the rows, and scales the loss and back."""
    start_seed: int | None = None
    edits: Edits | None = None
    unused: str | None = None
    """An added tensor that the forward pass leaves out."""
    optimizer: Callable[[Optimizer], Optimizer] = lambda optimizer: optimizer
    resets_optimizer: bool = False


ROUNDINGS = [Port(variation=number) for number in range(5)]


class Training:
    def __init__(self, entry: Entry, steps: int = STEPS) -> None:
        self.entry, self.steps = entry, steps
        self._network = cache(partial(Network, entry))

    def parts(self, port: Port) -> Parts:
        dtype, single = np.dtype(port.dtype).name, self._network("float32")
        start = single.start
        if port.start_seed is not None:
            start = values_of(variables_of(self.entry.build(port.start_seed)))
        build = port.optimizer(self.entry.optimizer).build
        update = float_type(dtype)(KerasUpdater(build, forgets=port.resets_optimizer))
        network = partial(self._network(dtype).evaluate, port)
        return Parts(start, network, update, single.batches(self.steps))


class Network:
    """The model as a function of its weights, a batch and its random draws."""

    def __init__(self, entry: Entry, dtype: str) -> None:
        self.entry, self.dtype = entry, dtype
        with float_type(dtype):
            self.model = entry.build(cell_dropout=False)
        if dtype == "float64":
            replace_float32_layers(self.model)
        self._variables = variables_of(self.model)
        self._trained = {name: w for name, w in self._variables.items() if w.trainable}
        self._state = {name: w for name, w in self._variables.items() if not w.trainable}
        self.start = values_of(self._variables)
        self.loss: Callable[[Batch], Any] = self.own_loss
        self.rescales_dropout = True
        self._draws: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        for layer in random_layers(self.model):
            layer.call = partial(self._call_random_layer, layer)
        self._traced = tf.function(self._differentiate, autograph=False)

    def layer(self, name: str) -> Any:
        (found,) = (layer for layer in layers_of(self.model) if layer.name == name)
        return found

    def batches(self, steps: int) -> Iterator[Batch]:
        """Each with a draw for every random layer."""
        rng = np.random.default_rng([0, 1])
        for batch in self.entry.batches(0, steps):
            if random_layers(self.model) and not self._shapes:
                # Without draws, a pass only notes the shapes that they need.
                self._draws = {}
                self.loss(batch.map(tf.constant))
            draws = {}
            for name, shape in self._shapes.items():
                draw = rng.standard_normal if isinstance(self.layer(name), Sampling) else rng.random
                draws[name] = draw(shape, np.float32)
            yield batch._replace(draws=draws)

    def evaluate(self, port: Port, weights: Tensors, batch: Batch) -> Evaluation:
        order, scale = np.arange(batch.rows), 1.0
        if port.variation:
            rng = np.random.default_rng(port.variation)
            order, scale = rng.permutation(order), rng.uniform(1, 2)
        batch = batch.map(lambda values: values[order])
        batch = batch.map(lambda a: tf.constant(a, self.dtype if a.dtype.kind == "f" else None))
        for name, variable in self._variables.items():
            variable.assign(np.zeros_like(weights[name]) if name == port.unused else weights[name])
        # A trace costs more than a few eager steps, so only the much used form is traced.
        traced = port.edits is None and self.dtype == "float32"
        differentiate = self._traced if traced else self._differentiate
        with float_type(self.dtype), ExitStack() as undo:
            for owner, attribute, value in port.edits(self) if port.edits else ():
                undo.callback(setattr, owner, attribute, getattr(owner, attribute))
                setattr(owner, attribute, value)
            loss, slopes, outputs = differentiate(batch, tf.constant(scale, self.dtype))
        gradients = dict(zip(self._trained, slopes, strict=True))
        if port.unused:
            gradients[port.unused] = tf.zeros_like(gradients[port.unused])
        layers = {name: outputs[name].numpy()[np.argsort(order)] for name in batch.draws}
        return Evaluation(loss.numpy(), gradients, layers, values_of(self._state))

    def _differentiate(self, batch: Batch, scale: Any) -> tuple[Any, ...]:
        self._draws, self._outputs = batch.draws, {}
        with tf.GradientTape() as tape:
            loss = self.loss(batch)
            scaled = loss * scale
        gradients = tape.gradient(scaled, list(self._trained.values()))
        return loss, [times(gradient, 1 / scale) for gradient in gradients], self._outputs

    def own_loss(self, batch: Batch) -> Any:
        if self.entry.loss:
            return self.entry.loss(self.model, batch.inputs, batch.targets)
        outputs = self.model(batch.inputs, training=True)
        return self.model.compute_loss(batch.inputs, batch.targets, outputs, batch.sample_weights)

    def _call_random_layer(self, layer: Any, inputs: Any, training: bool = True) -> Any:
        like = inputs[0] if isinstance(layer, Sampling) else inputs
        if not self._draws:
            self._shapes[layer.name] = tuple(like.shape)
            return like
        draw = self._draws[layer.name]
        if isinstance(layer, Sampling):
            output = layer.shift(draw, inputs)
        else:
            output = inputs * tf.cast(draw >= layer.rate, self.dtype)
            output /= 1 - layer.rate if self.rescales_dropout else 1
        self._outputs[layer.name] = output
        return output


def times(gradient: Any, factor: Any) -> Any:
    """Multiply by a number, or element by element. A sparse gradient stays sparse."""
    factor = tf.cast(factor, gradient.dtype)
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient * factor
    if factor.shape.rank:
        factor = tf.gather(factor, gradient.indices)
    return tf.IndexedSlices(gradient.values * factor, gradient.indices, gradient.dense_shape)
