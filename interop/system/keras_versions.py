"""Says which Keras an object belongs to: Keras 3 (`keras`), or Keras 2 (`tf_keras`).

The two give the same names to things that compute differently, so a model is only ever run by its
own. Nothing here imports either: an object of one has done so.
"""

import sys
from operator import attrgetter
from typing import Any

KERAS_3, KERAS_2 = "keras", "tf_keras"


def is_keras(thing: Any, class_name: str) -> bool:
    """Whether it is of a class that both have, such as `layers.Dense`."""
    return _is_of(KERAS_3, thing, class_name) or _is_of(KERAS_2, thing, class_name)


def is_layer(thing: Any) -> bool:
    """A model is one. A metric is not, though Keras 2 derives it from `Layer`."""
    return is_keras(thing, "layers.Layer") and not is_keras(thing, "metrics.Metric")


def is_optimizer(thing: Any) -> bool:
    return is_keras(thing, "optimizers.Optimizer") or is_legacy_optimizer(thing)


def is_legacy_optimizer(thing: Any) -> bool:
    """Those that Keras 2 had up to 2.10, and keeps beside its newer ones."""
    return _is_of(KERAS_2, thing, "optimizers.legacy.Optimizer")


def is_keras_2(thing: Any) -> bool:
    """Whether Keras 2 defines its class, or one that its class derives from."""
    return any(base.__module__.startswith(f"{KERAS_2}.") for base in type(thing).__mro__)


def keras_of(thing: Any) -> Any:
    """Its own package. What belongs to neither, such as a `tf.Module`, gets Keras 3."""
    return sys.modules[KERAS_2 if is_keras_2(thing) else KERAS_3]


def _is_of(package: str, thing: Any, class_name: str) -> bool:
    return package in sys.modules and isinstance(
        thing, attrgetter(class_name)(sys.modules[package])
    )
