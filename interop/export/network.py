"""A trained chain of dense layers as plain values, with what it takes and gives."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from interop.arrays import Array
from interop.export.activations import Activation


@dataclass(frozen=True, eq=False)
class Dense:
    """`x @ kernel + bias`, and then each activation in turn. The arrays are float32."""

    name: str
    kernel: Array
    """[inputs, units]"""
    bias: Array
    activations: tuple[Activation, ...] = ()

    def __call__(self, x: Array) -> Array:
        z = x @ self.kernel.astype(np.float64) + self.bias
        for activation in self.activations:
            z = activation(z)
        return z


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Dense, ...]
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    link: Literal["sigmoid", "softmax"] | None = None
    """If the outputs are logits, the function that makes probabilities of them."""
    mean: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    """If set, the network takes `(raw - mean) / scale`. It does not compute that itself."""

    def __call__(self, inputs: Array) -> Array:
        return forward(self.layers, inputs)

    def with_kernels(self, change: Callable[[Array], Array]) -> "Network":
        layers = (replace(layer, kernel=change(layer.kernel)) for layer in self.layers)
        return replace(self, layers=tuple(layers))

    def with_probabilities(self) -> "Network":
        """The network that ends in this one's link."""
        *hidden, last = self.layers
        link = () if self.link is None else (Activation(self.link),)
        last = replace(last, activations=last.activations + link)
        return replace(self, layers=(*hidden, last), link=None)

    @property
    def output_kind(self) -> Literal["logits", "probabilities", "values"]:
        if self.link is not None:
            return "logits"
        ends_in_softmax = self.layers[-1].activations[-1:] == (Activation("softmax"),)
        return "probabilities" if ends_in_softmax else "values"

    @property
    def outline(self) -> str:
        """Such as `2 -> 4 relu -> 3`."""
        layers = (" ".join(map(str, (len(it.bias), *it.activations))) for it in self.layers)
        return " -> ".join([str(len(self.input_names)), *layers])

    @property
    def takes(self) -> str:
        if self.mean is None:
            return "raw values, as the model was trained on them"
        return "standardized values: compute (raw - mean) / scale for each feature first"

    @property
    def gives(self) -> str:
        if self.link is not None:
            return f"logits: apply {self.link} to get probabilities"
        if self.output_kind == "probabilities":
            return "probabilities: softmax is part of the model"
        activations = self.layers[-1].activations
        ending = f"after its {activations[-1]}" if activations else "with no activation"
        return f"the last layer's values, {ending}"

    def interface(self) -> dict[str, Any]:
        """What a program must know to use the network, ready for JSON."""
        return {
            "inputs": {"names": self.input_names, "mean": self.mean, "scale": self.scale},
            "outputs": {"names": self.output_names, "kind": self.output_kind, "link": self.link},
        }

    def fingerprint(self) -> str:
        """Equal for two networks only if their files would say the same."""
        digest = hashlib.sha256(ascii(self.interface()).encode())
        for layer in self.layers:
            digest.update(ascii((layer.name, layer.kernel.shape, layer.activations)).encode())
            digest.update(layer.kernel.tobytes() + layer.bias.tobytes())
        return digest.hexdigest()


def forward(layers: Sequence[Dense], inputs: Array) -> Array:
    """The outputs in float64."""
    values = inputs.astype(np.float64)
    with np.errstate(all="ignore"):
        for layer in layers:
            values = layer(values)
    return values


def to_half(values: Array) -> Array:
    """The nearest float16 values, as float32. Beyond 65,504 that is infinity."""
    with np.errstate(over="ignore"):
        return values.astype(np.float16).astype(np.float32)
