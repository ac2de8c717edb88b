"""Lets the user's own model run eagerly with other weights, and hands it back as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from interop.base.arrays import Tensors
from interop.frontends.keras_file import metric_variables, named_weights
from interop.frontends.tensorflow.policies import in_float32
from interop.frontends.tensorflow.step import held, keras_layers


@contextmanager
def holding(model: Any, weights: Tensors) -> Iterator[None]:
    """All is put back, since a call may assign to a weight, a recurrent state or a metric."""
    own, layers = named_weights(model), keras_layers(model)
    states = tf.nest.flatten([getattr(layer, "states", None) for layer in layers])
    variables = [*own.values(), *(state for state in states if hasattr(state, "assign"))]
    variables += metric_variables(model)
    before = [held(variable).read_value() for variable in variables]
    try:
        for name, values in weights.items():
            variable = held(own[name])
            variable.assign(values.astype(variable.dtype.as_numpy_dtype))
        with in_float32([model, *layers]):
            yield
    finally:
        for variable, values in zip(variables, before, strict=True):
            held(variable).assign(values)
