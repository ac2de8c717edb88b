"""What each weight's regularizer adds to the loss, so that a cause can leave it out."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from interop.base.arrays import Array
from interop.frontends.tensorflow.program import Program
from interop.models.protocol import Evaluation
from interop.numerics.packing import Packing
from interop.system.keras_versions import is_keras_2, is_layer


class Penalties:
    def __init__(self, trained: dict[str, Any], layers: list[Any], packing: Packing) -> None:
        self._packing = packing
        self._tensors: dict[str, list[Any]] = {}
        regularizers = _regularizers(layers)
        penalized = {
            name: variable for name, variable in trained.items() if regularizers.get(id(variable))
        }

        def penalties(weights: list[Any]) -> None:
            for (name, variable), w in zip(penalized.items(), weights, strict=True):
                value = tf.convert_to_tensor(regularizers[id(variable)](w), w.dtype)
                slope = tf.gradients(value, w, unconnected_gradients="zero")[0]
                self._tensors[name] = [w, value, tf.convert_to_tensor(slope)]

        if penalized:
            specs = [
                tf.TensorSpec(variable.shape, variable.dtype) for variable in penalized.values()
            ]
            self._program = Program(tf.function(penalties).get_concrete_function(specs))
            for tensors in self._tensors.values():
                tensors[:] = map(self._program.name, tensors)

    def add(self, evaluation: Evaluation, weights: Array) -> Evaluation:
        if not self._tensors:
            return evaluation
        tensors = self._packing.unpack(weights)
        feeds = {w: tensors[name][0] for name, (w, _, _) in self._tensors.items()}
        found = self._program.run(
            [tensor for _, *results in self._tensors.values() for tensor in results], feeds
        )
        values = {name: found[value].sum() for name, (_, value, _) in self._tensors.items()}
        slopes = {name: found[slope] for name, (_, _, slope) in self._tensors.items()}
        return replace(
            evaluation,
            penalties=np.array([[values.get(name, 0.0) for name in self._packing.names]]),
            penalty_gradient=self._packing.pack(slopes, 1),
        )


def _regularizers(layers: list[Any]) -> dict[int, Any]:
    """By the id of the weight. Keras 3 keeps it there, and Keras 2 beside it, in the layer."""
    found: dict[int, Any] = {}
    for layer in filter(is_layer, layers):
        if not is_keras_2(layer):
            found |= {id(weight): weight.regularizer for weight in layer.weights}
            continue
        for attribute, weight in vars(layer).items():
            if isinstance(weight, tf.Variable):
                # Such as `recurrent_regularizer` for `recurrent_kernel`.
                stem = attribute.removesuffix("_kernel")
                found[id(weight)] = getattr(layer, f"{stem}_regularizer", None)
    return found
