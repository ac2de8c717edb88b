"""Runs a Keras model's forward and backward pass, with each layer's output."""

from typing import Any

import numpy as np

from benchmarks.pytorch.keras_models import Builder
from benchmarks.pytorch.port import Result
from benchmarks.zoo.framework import keras, tf
from interop.base.arrays import Array, Tensors


class KerasPort:
    def __init__(self, name: str, reference: Any, mistake: str) -> None:
        self._mistake = mistake
        model = getattr(Builder(reference, mistake), name)()
        self._names = [
            it.name for it in model.layers if not isinstance(it, keras.layers.InputLayer)
        ]
        outputs = [keras.tree.flatten(model.get_layer(it).output)[0] for it in self._names]
        self._model = keras.Model(model.input, outputs)
        self._variables = {it.path.replace("gru_cell/", ""): it for it in model.weights}

    def weights(self) -> Tensors:
        return {name: it.numpy() for name, it in self._variables.items()}

    def assign(self, weights: Tensors) -> None:
        for name, values in weights.items():
            self._variables[name].assign(values)

    def arranged(self, values: Array) -> Array:
        return np.moveaxis(values, 1, -1) if values.ndim == 4 else values

    def predict(self, x: Array) -> tuple[Array, Tensors]:
        outputs = self._model(x, training=self._mistake == "training mode")
        return outputs[-1].numpy(), self._layers(outputs)

    def step(self, x: Array, y: Array) -> Result:
        with tf.GradientTape() as tape:
            outputs = self._model(x, training=True)
            z = outputs[-1] if self._mistake != "softmax first" else tf.nn.softmax(outputs[-1])
            if y.dtype.kind == "f":
                terms = tf.abs(z - y) if self._mistake == "absolute error" else tf.square(z - y)
            else:
                terms = tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)
            loss = (tf.reduce_sum if self._mistake == "summed" else tf.reduce_mean)(terms)
        trained = {name: it for name, it in self._variables.items() if it.trainable}
        slopes = tape.gradient(loss, {name: it.value for name, it in trained.items()})
        gradients = {name: tf.convert_to_tensor(it).numpy() for name, it in slopes.items()}
        return Result(float(loss), gradients, self._layers(outputs))

    def _layers(self, outputs: list[Any]) -> Tensors:
        pairs = zip(self._names, outputs, strict=True)
        return {name: it.numpy() for name, it in pairs if it.dtype.is_floating}
