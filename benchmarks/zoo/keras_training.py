"""A model's own training, in graph mode, with what each step computed copied out on the way."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.models.autoencoders import random_layers
from benchmarks.models.entry import Entry
from benchmarks.models.framework import keras, tf, values_of, variables_of
from benchmarks.models.synthetic import Batch
from benchmarks.ports.loop import Step


def train(entry: Entry, seed: int, steps: int, *, cell_dropout: bool = False) -> Iterator[Step]:
    """With `cell_dropout`, recurrent cells keep their dropout, and the run cannot be checked."""
    model = entry.build(seed, cell_dropout=cell_dropout)
    optimizer, train_on_batch = trainer(entry, model)
    variables = variables_of(model)
    gradients, outputs = _tap_gradients(optimizer, variables), _tap_random_layers(model)
    weights = values_of(variables)
    for batch in entry.batches(seed, steps):
        loss = np.asarray(train_on_batch(batch), np.float32)
        updated = values_of(variables)
        yield Step(batch, weights, values_of(outputs), loss, values_of(gradients), updated)
        weights = updated


def trainer(entry: Entry, model: Any) -> tuple[Any, Callable[[Batch], float]]:
    """The optimizer, and a function that trains on one batch and returns its loss."""
    if isinstance(model, keras.Model):

        def train_on_batch(batch: Batch) -> float:
            model.reset_metrics()  # Before 3.15, Keras returns the mean of all calls so far.
            logs = model.train_on_batch(*batch[:2], None, entry.class_weight, return_dict=True)
            return logs["loss"]

        return model.optimizer, train_on_batch

    optimizer = entry.optimizer.build()

    def step(inputs: Any, targets: Any) -> Any:
        assert entry.loss is not None
        with tf.GradientTape() as tape:
            loss = entry.loss(model, inputs, targets)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    traced = tf.function(step)
    return optimizer, lambda batch: float(traced(batch.inputs, batch.targets))


def _holder() -> Any:
    return tf.Variable(np.nan, dtype="float32", shape=tf.TensorShape(None), trainable=False)


def _tap_gradients(optimizer: Any, variables: dict[str, Any]) -> dict[str, Any]:
    """Variables that hold the latest gradients. The optimizer still gets sparse ones as such."""
    holders = {name: _holder() for name, variable in variables.items() if variable.trainable}
    names = {id(variable): name for name, variable in variables.items()}
    apply = optimizer.apply

    def tapped(gradients: Any, trained: Any) -> Any:
        for gradient, variable in zip(gradients, trained, strict=True):
            holders[names[id(variable)]].assign(tf.convert_to_tensor(gradient))
        return apply(gradients, trained)

    optimizer.apply = tapped
    return holders


def _tap_random_layers(model: Any) -> dict[str, Any]:
    """Variables that hold those layers' latest outputs. It fills in the order computed."""
    holders: dict[str, Any] = {}

    def tapped(name: str, call: Any, holder: Any, /, *args: Any, **kwargs: Any) -> Any:
        output = call(*args, **kwargs)
        holders.setdefault(name, holder).assign(output)
        return output

    for layer in random_layers(model):
        layer.call = partial(tapped, layer.name, layer.call, _holder())
    return holders
