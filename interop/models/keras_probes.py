"""Probes in a copy of a Keras model: they add noise, cross kinks, and swap activations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from interop.models.activations import Activation
from interop.models.keras_copy import all_layers
from interop.models.keras_file import import_keras
from interop.models.protocol import UNCHANGED, Change
from interop.quiet_tensorflow import import_tensorflow

LOGITS = "_keras_logits"
"""Where Keras keeps the input of a sigmoid or softmax, for its cross-entropies to use."""

_ACTIVATION_LAYERS = ("ReLU", "LeakyReLU", "PReLU", "ELU")


@dataclass
class Disturbance:
    """Tensors that set the probes for one pass. Sizes are relative; zero turns a probe off."""

    seed: Any
    noise: Any
    """On the values at each activation, and on the derivative of one that saturates."""
    gradient_noise: Any
    """On the gradients that flow back through it."""
    shift: Any
    """Derivatives are taken this far to one side of each value, which stays as it is."""


OFF = Disturbance(0, 0.0, 0.0, 0.0)


class Probes:
    def __init__(self, model: Any) -> None:
        self._tf = import_tensorflow()
        self.activations: dict[str, Activation] = {}
        self.positions = 1
        """The most places, such as pixels, at which any one unit has been seen to apply."""
        self._disturbance = OFF
        self._change = UNCHANGED
        self._draws = 0
        layers = all_layers(model)
        owners = {id(it.cell): it.name for it in layers if hasattr(it, "cell")}
        for layer in layers:
            self._attach(layer, owners.get(id(layer), layer.name))

    def set(self, disturbance: Disturbance, change: Change) -> None:
        self._disturbance, self._change, self._draws = disturbance, change, 0

    def random(self, like: Any) -> Any:
        """Between −1 and 1, the same for the same seed and place in the model."""
        tf = self._tf
        self._draws += 1
        seed = tf.stack([self._disturbance.seed, self._draws])
        return tf.cast(tf.random.stateless_uniform(tf.shape(like), seed, -1, 1), like.dtype)

    def nudged(self, z: Any) -> Any:
        """`z` with noise in proportion to its largest value. An exact zero has no rounding."""
        tf, on = self._tf, self._disturbance
        still = tf.stop_gradient(z)
        size = tf.reduce_max(tf.abs(still)) * tf.sign(still)
        return z + self.random(z) * (on.noise * size + on.gradient_noise * (z - still))

    def shifted(self, z: Any, *, uneven: bool = False) -> Any:
        """`z` moved past any kink within rounding of it. Only an uneven move reorders a maximum."""
        tf = self._tf
        move = self._disturbance.shift * tf.stop_gradient(tf.reduce_max(tf.abs(z)))
        return z + move * (2 * self.random(z) if uneven else 1.0)

    def _attach(self, layer: Any, name: str) -> None:
        kind = type(layer).__name__
        if hasattr(layer, "cell"):
            layer.use_cudnn = False
        elif "MaxPooling" in kind:
            layer.call = partial(self._maximum, layer.call)
        elif kind in _ACTIVATION_LAYERS:
            slope = float(getattr(layer, "negative_slope", 0))
            self.activations[name] = (
                Activation("leaky_relu", slope) if slope else Activation(kind.lower())
            )
            layer.call = partial(self._activation, name, layer.call)
        else:
            for attribute, site in (
                ("activation", name),
                ("recurrent_activation", f"{name} gates"),
            ):
                function = vars(layer).get(attribute)
                if callable(function) and not isinstance(function, import_keras().Layer):
                    self.activations[site] = Activation(getattr(function, "__name__", "custom"))
                    setattr(layer, attribute, partial(self._activation, site, function))

    def _activation(self, site: str, function: Callable[[Any], Any], inputs: Any) -> Any:
        tf, change = self._tf, self._change
        if not inputs.dtype.is_floating:
            return function(inputs)
        if site in change.layers and change.activation is not None:
            function = _function(change.activation)
        skips = site in change.layers and change.skips_derivative
        if self._disturbance is OFF and not skips:
            return function(inputs)
        self.positions = max(self.positions, prod(size or 1 for size in inputs.shape[1:-1]))
        z = self.nudged(inputs)
        plain, beside = function(z), function(self.shifted(z))
        if plain.shape[1:] != z.shape[1:]:
            return plain
        carrier = z if skips else beside
        # A derivative that is computed from the rounded output is off by a rounding of 1.
        leak = self._disturbance.noise * self.random(z) * tf.minimum(tf.abs(plain), 1)
        carrier = carrier + tf.stop_gradient(leak) * z
        outputs = tf.stop_gradient(plain) + (carrier - tf.stop_gradient(carrier))
        if hasattr(plain, LOGITS) and not skips:
            setattr(outputs, LOGITS, getattr(plain, LOGITS))
        return outputs

    def _maximum(self, function: Callable[..., Any], inputs: Any, **options: Any) -> Any:
        tf = self._tf
        beside = function(self.shifted(inputs, uneven=True), **options)
        return tf.stop_gradient(function(inputs, **options)) + (beside - tf.stop_gradient(beside))


def _function(activation: Activation) -> Callable[[Any], Any]:
    activations = import_keras().activations
    if activation.name == "leaky_relu":
        return partial(activations.leaky_relu, negative_slope=activation.slope)
    return activations.get(activation.name)
