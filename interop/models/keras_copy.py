"""Rebuilds a compiled Keras model in another precision, and refuses what cannot be replayed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from interop.errors import InputError
from interop.models.keras_file import gist, import_keras

_RANDOM_SETTINGS = ("rate", "dropout", "recurrent_dropout", "stddev")


def all_layers(model: Any) -> list[Any]:
    """The layers at every depth, cells included, in order. Keras has no public way to them."""
    return list(model._flatten_layers(include_self=False))


def require_replayable(model: Any) -> None:
    if not model.built or not model.trainable_weights:
        raise InputError("the model has no trainable weights yet; give it an Input, or call it")
    if getattr(model, "loss", None) is None or getattr(model, "optimizer", None) is None:
        raise InputError("the model is not compiled; call model.compile(optimizer=..., loss=...)")
    for side in ("inputs", "outputs"):
        if len(getattr(model, side, None) or []) > 1:
            raise InputError(f"the model has several {side}, and a run records only one")
    for layer in all_layers(model):
        if problem := _problem(layer):
            raise InputError(f"layer {layer.name!r} ({type(layer).__name__}) {problem}")


def _problem(layer: Any) -> str | None:
    kind = type(layer).__name__
    seeded = getattr(layer, "seed_generator", None) is not None or "Dropout" in kind
    for setting in _RANDOM_SETTINGS:
        value = getattr(layer, setting, None)
        if isinstance(value, int | float) and value > 0 and (seeded or "dropout" in setting):
            return (
                "is random, and no two programs draw the same numbers; "
                f"set its {setting} to 0 on both sides for the check"
            )
    if kind.startswith("Random"):
        return "is random; move it into the data pipeline, so that the run records its results"
    if getattr(layer, "stateful", False) or kind == "SpectralNormalization":
        return "carries state between steps, which a run does not record; check without it"
    if "float16" in str(layer.compute_dtype):
        return f"computes in {layer.compute_dtype}; use float32 on both sides for the check"
    return None


@contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Keras takes the type of its constants and losses from global settings."""
    config = import_keras().config
    floatx, policy = config.floatx(), config.dtype_policy()
    config.set_floatx(dtype)
    config.set_dtype_policy(dtype)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        config.set_floatx(floatx)
        config.set_dtype_policy(policy)


def compiled_copy(model: Any, dtype: str) -> Any:
    """A model of our own with the same layers, weights and loss. The user's is never touched."""
    keras = import_keras()
    custom = {type(it).__name__: type(it) for it in (model, *all_layers(model))}
    custom = {name: it for name, it in custom.items() if not it.__module__.startswith("keras.")}
    try:
        config = _retyped(keras.saving.serialize_keras_object(model), dtype)
        config.pop("compile_config", None)
        with precision(dtype):
            copy = keras.saving.deserialize_keras_object(config, custom_objects=custom)
            for own, theirs in zip(copy.weights, model.weights, strict=True):
                own.assign(theirs.numpy())
            weights = model.get_compile_config().get("loss_weights")
            loss = only_loss(model)
            if isinstance(loss, keras.losses.Loss):
                loss = type(loss).from_config(_retyped(loss.get_config(), dtype))
            copy.compile(optimizer=None, loss=loss, loss_weights=weights)
    except Exception as error:  # Custom layers raise what they like.
        raise InputError(f"the model cannot be rebuilt from its config: {gist(error)}") from None
    return copy


def only_loss(model: Any) -> Any:
    """The loss of the one output: a name, a function or a Loss."""
    return import_keras().tree.flatten(model.loss)[0]


def _retyped(config: Any, dtype: str, key: str = "") -> Any:
    if isinstance(config, dict):
        if str(config.get("class_name")).endswith("DTypePolicy"):
            return dtype
        return {name: _retyped(value, dtype, name) for name, value in config.items()}
    if isinstance(config, list | tuple):
        return type(config)(_retyped(item, dtype) for item in config)
    return dtype if key == "dtype" and config in ("float32", "float64") else config
