"""A zoo model as a function of its weights, a batch and its random draws, in either float type."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.zoo.anatomy import layers_of, random_layers, values_of, variables_of
from benchmarks.zoo.float64 import replace_float32_layers
from benchmarks.zoo.framework import float_type, tf
from benchmarks.zoo.models.autoencoders import Sampling
from benchmarks.zoo.models.entry import Entry
from benchmarks.zoo.steps import Batch, Tensors

Gradients = dict[str, Any]
"""Tensors by name; an embedding's are `tf.IndexedSlices`."""
Edits = Callable[["Network"], Iterable[tuple[Any, str, Any]]]
"""Changes to the forward pass, each an object, one of its attributes, and a value for that."""


class Evaluation(NamedTuple):
    loss: Any
    gradients: Gradients
    layers: Tensors
    state: Tensors
    """The weights that are not trained, as the forward pass left them."""


class Network:
    def __init__(self, entry: Entry, seed: int, dtype: str = "float32") -> None:
        self.entry, self.seed, self.dtype = entry, seed, dtype
        with float_type(dtype):
            self.model = entry.build(seed, cell_dropout=False)
        if dtype == "float64":
            replace_float32_layers(self.model)
        self._variables = variables_of(self.model)
        self._trained = {name: it for name, it in self._variables.items() if it.trainable}
        self._state = {name: it for name, it in self._variables.items() if not it.trainable}
        self.start = values_of(self._variables)
        self.loss: Callable[[Batch], Any] = self._own_loss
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

    def feeds(self, steps: int) -> Iterator[tuple[Batch, Tensors]]:
        """The seed's batches, each with a draw for every random layer."""
        rng = np.random.default_rng([self.seed, 1])
        for batch in self.entry.batches(self.seed, steps):
            if random_layers(self.model) and not self._shapes:
                # Without draws, a pass only notes the shapes that they need.
                self._draws = {}
                self.loss(batch.map(tf.constant))
            draws = {}
            for name, shape in self._shapes.items():
                draw = rng.standard_normal if isinstance(self.layer(name), Sampling) else rng.random
                draws[name] = draw(shape, np.float32)
            yield batch, draws

    def evaluate(
        self,
        weights: Tensors,
        batch: Batch,
        draws: Tensors,
        edits: Edits | None = None,
        loss_scale: float = 1.0,
    ) -> Evaluation:
        """`loss_scale` multiplies the loss and divides the gradients, so only rounding changes."""
        for name, variable in self._variables.items():
            variable.assign(weights[name].astype(self.dtype))
        batch = batch.map(lambda it: tf.constant(it, self.dtype if it.dtype.kind == "f" else None))
        # A trace costs more than a few eager steps, so only the much used form is traced.
        traced = edits is None and self.dtype == "float32"
        with float_type(self.dtype), ExitStack() as undo:
            for owner, attribute, value in edits(self) if edits else ():
                undo.callback(setattr, owner, attribute, getattr(owner, attribute))
                setattr(owner, attribute, value)
            loss, gradients, outputs = (self._traced if traced else self._differentiate)(
                batch,
                tf.nest.map_structure(tf.constant, draws),
                tf.constant(loss_scale, self.dtype),
            )
        return Evaluation(
            loss.numpy(),
            dict(zip(self._trained, gradients, strict=True)),
            {name: outputs[name].numpy() for name in draws},
            values_of(self._state),
        )

    def _differentiate(self, batch: Batch, draws: dict[str, Any], scale: Any) -> tuple[Any, ...]:
        self._draws, self._outputs = draws, {}
        with tf.GradientTape() as tape:
            loss = self.loss(batch)
            scaled = loss * scale
        gradients = tape.gradient(scaled, list(self._trained.values()))
        return loss, [times(gradient, 1 / scale) for gradient in gradients], self._outputs

    def _own_loss(self, batch: Batch) -> Any:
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
            output = layer.shift(tf.cast(draw, self.dtype), inputs)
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
