"""Reads a Keras model as a chain of dense layers, and refuses any other layer by name."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from interop.arrays import Array
from interop.errors import InputError
from interop.export.activations import KINDS, Activation
from interop.export.network import Dense, Network
from interop.models.keras_file import gist, import_keras, load_model

_TRAINING_ONLY = (
    "Dropout",
    "AlphaDropout",
    "GaussianDropout",
    "GaussianNoise",
    "ActivityRegularization",
)
_DEFAULT_ALPHA = {"leaky_relu": 0.2, "elu": 1.0}
_SUPPORTED = (
    "Export takes one chain of Dense, Activation, ReLU, LeakyReLU, ELU, Softmax, Flatten and "
    f"Dropout layers, with the activations linear, {', '.join(KINDS)}."
)


class _UnsupportedError(Exception):
    """Says what is wrong with one layer."""


def read_keras(path: Path) -> tuple[Network, Callable[[Array], Array]]:
    """The network, and a function that has Keras itself compute its outputs."""
    model = load_model(path, compiled=False)
    if not _is_model(model) or not getattr(model, "inputs", None):
        raise InputError(
            f"{path} does not hold a built Sequential or functional model; "
            "start the model with keras.Input(shape), and save it again"
        )
    layers: list[Dense] = []
    refusals: list[str] = []
    for layer, misuse in _operations(model):
        try:
            _add(layers, layer, first=not layers and not refusals)
            if misuse:
                raise _UnsupportedError(misuse)
        except _UnsupportedError as error:
            refusals.append(f"layer {layer.name!r} ({type(layer).__name__}) {error}")
    if not refusals and not layers:
        refusals.append("it has no Dense layer")
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        refusals.append(f"it has {len(model.inputs)} input(s) and {len(model.outputs)} output(s)")
    elif (dtype := model.inputs[0].dtype) != "float32":
        refusals.append(f"its input is {dtype}, not float32")
    if refusals:
        raise InputError("\n  ".join([f"{path} cannot be exported:", *refusals, _SUPPORTED]))
    shape = tuple(model.inputs[0].shape[1:])
    if None in shape or prod(shape) != len(layers[0].kernel):
        raise InputError(
            f"{path} cannot be exported: layer {layers[0].name!r} (Dense) is applied along the "
            f"last axis of an input of shape {shape}, and export takes flat rows"
        )

    def predict(inputs: Array) -> Array:
        # A model that was built for a fixed batch size accepts no other.
        size = model.inputs[0].shape[0] or len(inputs)
        rows = np.resize(inputs, (-(-len(inputs) // size), size, *shape))
        try:
            batches = [_call(model, batch) for batch in rows]
        except Exception as error:  # Keras raises whatever its layers do.
            raise InputError(f"Keras cannot run {path}: {gist(error)}") from None
        return np.concatenate(batches)[: len(inputs)].astype(np.float64)

    inputs = tuple(f"x{n}" for n in range(len(layers[0].kernel)))
    outputs = tuple(f"y{n}" for n in range(len(layers[-1].bias)))
    return Network(tuple(layers), inputs, outputs), predict


def _call(model: Any, batch: Array) -> Array:
    """The model's one output as rows, even if it takes or gives a list or a dict of one."""
    tree = import_keras().tree
    sequential = type(model).__name__ == "Sequential"
    inputs = batch if sequential else tree.map_structure(lambda _: batch, model.input)
    return np.asarray(tree.flatten(model(inputs, training=False))[0]).reshape(len(batch), -1)


def _is_model(layer: Any) -> bool:
    return type(layer).__name__ in ("Sequential", "Functional")


def _operations(model: Any) -> Iterator[tuple[Any, str]]:
    """Each layer or bare operation in order, with what is wrong in how it is called, if anything.

    Every supported layer has one input, so with one output and no reuse they form a chain.
    """
    calls = {
        entry["config"].get("name"): entry.get("inbound_nodes", [])
        for entry in model.get_config()["layers"]
    }
    operations = model.layers if type(model).__name__ == "Sequential" else model.operations
    for operation in operations:
        nodes = calls.get(operation.name, [])
        if len(nodes) > 1:
            yield operation, "is used more than once"
        elif any(node["kwargs"].get("training") for node in nodes):
            yield operation, "is called with training=True"
        elif any(node["kwargs"].get("mask") for node in nodes):
            yield operation, "is called with a mask"
        elif _is_model(operation):
            yield from _operations(operation)
        else:
            yield operation, ""


def _add(layers: list[Dense], layer: Any, *, first: bool) -> None:
    kind = type(layer).__name__
    if kind in ("InputLayer", "Identity", *_TRAINING_ONLY):
        return
    activations = _activations(layer)
    if (policy := layer.dtype_policy.name) != "float32":
        raise _UnsupportedError(f"computes in {policy}, not float32")
    if kind == "Dense":
        kernel = np.asarray(layer.kernel, np.float32)
        bias = np.asarray(layer.bias if layer.use_bias else np.zeros(layer.units), np.float32)
        name = layer.name
        while name in (it.name for it in layers):  # Nested models may repeat a name.
            name += "_"
        layers.append(Dense(name, kernel, bias, activations))
    elif activations and layers:
        layers[-1] = replace(layers[-1], activations=layers[-1].activations + activations)
    elif activations and first:
        raise _UnsupportedError("comes before the first Dense layer")


def _activations(layer: Any) -> tuple[Activation, ...]:
    match type(layer).__name__:
        case "Dense" | "Activation":
            name = getattr(layer.activation, "__name__", type(layer.activation).__name__)
            if name not in ("linear", *KINDS):
                raise _UnsupportedError(f"has the activation {name}")
            return () if name == "linear" else (Activation(name, _DEFAULT_ALPHA.get(name, 0)),)
        case "ReLU" if layer.max_value is not None or layer.threshold:
            raise _UnsupportedError("has a max_value or a threshold")
        case "ReLU" | "LeakyReLU":
            slope = float(layer.negative_slope)
            return (Activation("leaky_relu", slope) if slope else Activation("relu"),)
        case "ELU":
            return (Activation("elu", float(layer.alpha)),)
        case "Softmax" if layer.axis not in (-1, 1, [-1], [1], (-1,), (1,)):
            raise _UnsupportedError(f"works along axis {layer.axis}, not the last")
        case "Softmax":
            return (Activation("softmax"),)
        case "Flatten" if layer.data_format != "channels_last":
            raise _UnsupportedError("reorders its input (channels_first)")
        case "Flatten":
            return ()
    raise _UnsupportedError("is not supported")
