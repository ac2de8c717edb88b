"""TensorFlow and Keras, imported quietly."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from interop.frontends.keras_file import import_keras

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
