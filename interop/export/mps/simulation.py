"""Computes the layers of a manifest as Apple's headers say that MPS does. MPS itself is not run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from interop.base.arrays import Array
from interop.ops.activation import ACTIVATIONS, sigmoid

Entry = dict[str, Any]

NEURONS: dict[str, tuple[str | None, Callable[[Array, float, float], Array]]] = {
    "relu": ("reLU", lambda x, a, b: np.where(x < 0, a * x, x)),
    "leaky_relu": ("reLU", lambda x, a, b: np.where(x < 0, a * x, x)),
    "capped_relu": ("reLUN", lambda x, a, b: np.minimum(np.where(x < 0, a * x, x), b)),
    "elu": ("ELU", lambda x, a, b: np.where(x < 0, a * np.expm1(np.minimum(x, 0)), x)),
    "tanh": ("tanH", lambda x, a, b: a * np.tanh(b * x)),
    "sigmoid": ("sigmoid", lambda x, a, b: sigmoid(x)),
    "softplus": ("softPlus", lambda x, a, b: a * np.logaddexp(0, b * x)),
    "softsign": ("softSign", lambda x, a, b: x / (1 + np.abs(x))),
    "gelu": ("geLU", lambda x, a, b: ACTIVATIONS["gelu"](x)),
    "softmax": (None, lambda x, a, b: np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True))),
}
"""Each one's `MPSCNNNeuronType` as Swift spells it, and its formula. Softmax is a kernel there."""


def run_layer(entry: Entry, image: Array, weights: Array | None, bias: Array | None) -> Array:
    """Images are [batch][height][width][channel], and weights [output][height][width][input]."""
    descriptor, kind = entry["descriptor"], entry["kind"]
    size = descriptor["kernelHeight"], descriptor["kernelWidth"]
    places, inside = [], []
    for axis, letter in enumerate("YX"):
        steps = descriptor[f"strideInPixels{letter}"] * np.arange(entry["destination"][axis])
        # The offset is the centre of the first window, which reaches further up and to the left.
        first = 0 if kind == "fullyConnected" else entry["offset"][letter.lower()] - size[axis] // 2
        wanted = first + steps[:, None] + np.arange(size[axis])
        places.append(wanted.clip(0, image.shape[1 + axis] - 1))
        inside.append(places[-1] == wanted)
    windows = image[:, places[0][:, None, :, None], places[1][None, :, None, :]]
    counted = (inside[0][:, None, :, None] & inside[1][None, :, None, :])[..., None]
    clamps = entry["edgeMode"] == "clamp"
    if not clamps or kind == "averagePooling":
        windows = np.where(counted, windows, 0)
    if kind == "maxPooling":
        y = windows.max((3, 4))
    elif weights is None:  # Clamping shrinks an average's window.
        y = windows.sum((3, 4), float) / (counted.sum((2, 3)) if clamps else np.prod(size))
    elif kind == "depthwise":
        y = np.einsum("nyxhwc,chw->nyxc", windows, weights.reshape(-1, *size)) + bias
    else:
        y = windows.reshape(*windows.shape[:3], -1) @ weights.reshape(entry["outputs"], -1).T + bias
    for activation in entry["activations"]:
        neuron, formula = NEURONS[activation["name"]]
        if neuron != activation["neuron"]:
            raise ValueError(f"an activation contradicts itself: {activation}")
        y = formula(y.astype(float), activation["a"], activation["b"])
    return y.astype(np.float32)
