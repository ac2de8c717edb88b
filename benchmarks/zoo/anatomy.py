"""Finds the variables and layers of a Keras model or a `tf.Module`."""

from typing import Any

from benchmarks.zoo.framework import keras, layers
from benchmarks.zoo.models.autoencoders import Sampling
from benchmarks.zoo.steps import Tensors
from interop.frontends.keras_file import named_weights


def variables_of(model: Any) -> dict[str, Any]:
    if isinstance(model, keras.Model):
        return named_weights(model)
    return {variable.name.removesuffix(":0"): variable for variable in model.variables}


def values_of(variables: dict[str, Any]) -> Tensors:
    return {name: variable.numpy() for name, variable in variables.items()}


def layers_of(model: Any) -> list[Any]:
    """Every layer, however deeply nested. Keras has no public way into a custom layer."""
    return list(model._flatten_layers() if isinstance(model, keras.Model) else model.submodules)


def random_layers(model: Any) -> list[Any]:
    return [
        layer
        for layer in layers_of(model)
        if isinstance(layer, Sampling) or (isinstance(layer, layers.Dropout) and layer.rate > 0)
    ]
