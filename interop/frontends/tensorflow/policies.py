"""A Keras model in mixed precision is the reference as it would compute in float32."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow as tf

from interop.base.errors import InputError
from interop.frontends.tensorflow.hooks import shadowed
from interop.system.keras_versions import keras_of


def require_full_weights(layers: list[Any]) -> None:
    if half := next((layer for layer in layers if "float16" in str(layer.variable_dtype)), None):
        raise InputError(
            f"layer {half.name!r} ({type(half).__name__}) holds its weights in "
            f"{half.variable_dtype}; build the reference in float32 or mixed precision, and state "
            "the port's precision"
        )


@contextmanager
def in_float32(layers: list[Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for layer in layers:
            if "float16" in str(getattr(layer, "compute_dtype", "")):
                policy = keras_of(layer).mixed_precision.Policy("float32")
                stack.enter_context(shadowed(layer, "_dtype_policy", policy))
                # Keras 2 also keeps the type apart from the policy.
                stack.enter_context(shadowed(layer, "_compute_dtype_object", tf.float32))
        yield
