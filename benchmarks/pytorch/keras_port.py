"""Runs a Keras model's forward and backward pass, with each layer's output."""

from typing import Any

from benchmarks.models.framework import keras, tf, values_of
from benchmarks.models.synthetic import Batch
from benchmarks.ports.loop import Evaluation
from benchmarks.pytorch.keras_models import Builder
from interop.base.arrays import Array, Tensors


class KerasPort:
    def __init__(self, name: str, reference: Any, mistake: str) -> None:
        self._mistake = mistake
        model = getattr(Builder(reference, mistake), name)()
        layers = [layer for layer in model.layers if not isinstance(layer, keras.layers.InputLayer)]
        self._names = [layer.name for layer in layers]
        outputs = [keras.tree.flatten(layer.output)[0] for layer in layers]
        self._model = keras.Model(model.input, outputs)
        self._variables = {w.path.replace("gru_cell/", ""): w for w in model.weights}
        self.start = values_of(self._variables)

    def predict(self, x: Array) -> Tensors:
        return self._layers(self._model(x, training=self._mistake == "training mode"))

    def evaluate(self, weights: Tensors, batch: Batch) -> Evaluation:
        for name, values in weights.items():
            self._variables[name].assign(values)
        with tf.GradientTape() as tape:
            y, outputs = batch.targets, self._model(batch.inputs, training=True)
            z = outputs[-1] if self._mistake != "softmax first" else tf.nn.softmax(outputs[-1])
            if y.dtype.kind == "f":
                terms = tf.abs(z - y) if self._mistake == "absolute error" else tf.square(z - y)
            else:
                terms = tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)
            loss = tf.reduce_mean(terms)
        trained = {name: w.value for name, w in self._variables.items() if w.trainable}
        state = {name: w for name, w in self._variables.items() if not w.trainable}
        slopes = tape.gradient(loss, trained)
        gradients = {name: tf.convert_to_tensor(slope).numpy() for name, slope in slopes.items()}
        return Evaluation(float(loss), gradients, self._layers(outputs), values_of(state))

    def _layers(self, outputs: list[Any]) -> Tensors:
        pairs = zip(self._names, outputs, strict=True)
        return {name: output.numpy() for name, output in pairs if output.dtype.is_floating}
