"""Checks what the recorder is given, and turns it into arrays. Each function raises ValueError."""

from collections.abc import Mapping
from typing import Any

from interop.base.arrays import Array, Arrays, Shapes, Tensors, named
from interop.runs.values import as_arrays, as_floats, as_tensors


def read_arrays(what: str, values: Any, *, may_be_empty: bool = False) -> Arrays:
    """The inputs or outputs of a prediction."""
    arrays = as_arrays(what, values, may_be_empty=may_be_empty)
    if not named(arrays):
        raise ValueError(
            f"{what} must hold at least one array, and this {type(values).__name__} has none"
        )
    return arrays


def read_weights(weights: Mapping[str, Any], known: Shapes) -> Tensors:
    """The weights, which must have the `known` names and shapes, if there are any."""
    if not isinstance(weights, Mapping) or not weights:
        raise ValueError('weights must be a dict by name, such as {"hidden/kernel": w}')
    tensors = {name: as_floats(repr(name), values) for name, values in weights.items()}
    for name, values in tensors.items():
        if not isinstance(name, str) or not name or not values.size:
            raise ValueError(f"{name!r} needs a text name and at least one value")
    if known:
        _require_same(tensors, known)
    return tensors


def read_loss(loss: Any) -> Array:
    values = as_floats("the loss", loss).reshape(-1)
    if values.size != 1:
        raise ValueError(f"the loss must be one number, not {values.size}")
    return values


def read_gradients(gradients: Mapping[str, Any], weights: Tensors) -> Tensors:
    if not isinstance(gradients, Mapping):
        raise ValueError("gradients must be a dict by name, like the weights")
    slopes = {
        name: as_floats(f"the gradient of {name!r}", values)
        for name, values in gradients.items()
        if values is not None
    }
    for name, values in slopes.items():
        if name not in weights:
            raise ValueError(f"there is a gradient for {name!r}, but no such weights")
        if values.shape != weights[name].shape:
            raise ValueError(
                f"the gradient of {name!r} has shape {values.shape}, "
                f"and its weights {weights[name].shape}"
            )
    return slopes


def read_layers(layers: Mapping[str, Any]) -> Tensors:
    if not isinstance(layers, Mapping):
        raise ValueError('layers must be a dict by name, such as {"dropout": dropped}')
    return as_tensors("layers", layers)


def _require_same(weights: Tensors, known: Shapes) -> None:
    problems = [f"{name!r} is missing" for name in known if name not in weights]
    for name, values in weights.items():
        if name not in known:
            problems.append(f"{name!r} is new")
        elif values.shape != known[name]:
            problems.append(f"{name!r} has shape {values.shape}, and had {known[name]}")
    if problems:
        more = [f"and {len(problems) - 3} more"] if len(problems) > 3 else []
        raise ValueError(f"the weights differ from step 0's: {'; '.join(problems[:3] + more)}")
