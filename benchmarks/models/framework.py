"""TensorFlow and Keras, imported quietly, and the variables and layers of their models."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from interop.base.arrays import Tensors
from interop.frontends.keras_file import import_keras, named_weights

keras: Any = import_keras()
tf: Any = import_module("tensorflow")
layers: Any = keras.layers
ops: Any = keras.ops

# Keras says this of a recurrent layer that uses its mask, and returns no sequence to put it on.
warnings.filterwarnings("ignore", r"Layer .* \(of type (LSTM|GRU|Bidirectional)\) was passed an")


@contextmanager
def float_type(dtype: str) -> Iterator[None]:
    """Make `dtype` the type of new layers, losses and optimizers."""
    floatx, policy = keras.config.floatx(), keras.config.dtype_policy()
    keras.config.set_floatx(dtype)
    keras.config.set_dtype_policy(dtype)
    try:
        yield
    finally:
        keras.config.set_floatx(floatx)
        keras.config.set_dtype_policy(policy)


def variables_of(model: Any) -> dict[str, Any]:
    if isinstance(model, keras.Model):
        return named_weights(model)
    return {variable.name.removesuffix(":0"): variable for variable in model.variables}


def values_of(variables: dict[str, Any]) -> Tensors:
    return {name: variable.numpy() for name, variable in variables.items()}


def layers_of(model: Any, kind: Any = object) -> list[Any]:
    """Those of a kind, however deeply nested. Keras has no public way into a custom layer."""
    every = model._flatten_layers() if isinstance(model, keras.Model) else model.submodules
    return [layer for layer in every if isinstance(layer, kind)]
