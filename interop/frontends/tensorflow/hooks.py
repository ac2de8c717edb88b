"""Watches a Keras model's layers while a step is traced, and builds a `Change` into the trace.

The hooks are attributes that shadow methods, and they are gone when the trace is done.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from interop.base.arrays import Array
from interop.models.protocol import Change
from interop.ops.activation import COMMON_ACTIVATIONS, Activation
from interop.system.keras_versions import KERAS_2, KERAS_3, is_keras, is_layer

LOGITS = "_keras_logits"
"""Where Keras keeps the input of a sigmoid or softmax, for its cross-entropies to use."""
BEFORE_ACTIVATION = " before its activation"

_ACTIVATION_LAYERS = ("ReLU", "LeakyReLU", "PReLU", "ELU")
_KERAS_2_ACTIVATIONS = {"hard_sigmoid": "Keras 2's hard_sigmoid", "swish": "silu"}
_CHOICES = ("own", *COMMON_ACTIVATIONS)
SWITCHES_PER_SITE = len(_CHOICES) + 2
"""A weight for each choice of activation, the leaky slope, and whether to skip the derivative."""


@contextmanager
def shadowed(owner: Any, name: str, value: Any) -> Iterator[None]:
    # Not setattr, by which Keras and tf.Module would start to track the value.
    attributes, missing = vars(owner), object()
    before = attributes.get(name, missing)
    attributes[name] = value
    try:
        yield
    finally:
        if before is missing:
            del attributes[name]
        else:
            attributes[name] = before


def without_mask(tensor: Any) -> Any:
    return _copy(tensor, LOGITS) if isinstance(tensor, tf.Tensor) else tensor


def _copy(tensor: Any, *attributes: str) -> Any:
    copy = tf.identity(tensor)
    for name in attributes:
        if hasattr(tensor, name):
            setattr(copy, name, getattr(tensor, name))
    return copy


def activation_sites(layers: list[Any]) -> dict[str, tuple[Any, str, Activation]]:
    """By name, each layer's attribute that applies an activation, and which one it is."""
    owners = {id(layer.cell): layer.name for layer in layers if hasattr(layer, "cell")}
    sites, seen = {}, Counter[str]()
    for layer in layers:
        kind, name = type(layer).__name__, owners.get(id(layer), layer.name)
        seen[name] += not hasattr(layer, "cell")
        if seen[name] > 1:
            name += f"#{seen[name]}"
        if kind in _ACTIVATION_LAYERS:
            slope = _negative_slope(layer)
            own = Activation("leaky_relu", slope) if slope else Activation(kind.lower())
            capped = getattr(layer, "max_value", None) == 6
            sites[name] = layer, "call", Activation("relu6") if capped else own
        elif not hasattr(layer, "cell"):
            for attribute, site in (
                ("activation", name),
                ("recurrent_activation", f"{name} gates"),
            ):
                function = vars(layer).get(attribute)
                if callable(function) and not is_layer(function):
                    own = Activation(activation_name(function))
                    sites[site] = layer, attribute, own
    return sites


def activation_name(function: Any) -> str:
    """As Keras 3 has it, whose `hard_sigmoid` is another function than Keras 2's."""
    name = getattr(function, "__name__", "custom")
    if getattr(function, "__module__", "").startswith(f"{KERAS_2}."):
        return _KERAS_2_ACTIVATIONS.get(name, name)
    return name


def _negative_slope(layer: Any) -> float:
    leaky = is_keras(layer, "layers.LeakyReLU") and not hasattr(layer, "negative_slope")
    slope = layer.alpha if leaky else getattr(layer, "negative_slope", 0)
    # Keras 2 holds it in float32. The shortest decimal that rounds to that is what was typed.
    return float(str(slope))


def switch_settings(sites: list[str], change: Change) -> Array:
    """What a trace with switches is fed, to give this change of activation."""
    setting = np.zeros((len(sites), SWITCHES_PER_SITE))
    for row, site in zip(setting, sites, strict=True):
        other = change.activation if site in change.layers else None
        row[_CHOICES.index(other.name if other else "own")] = 1
        row[-2:] = other.slope if other else 0, site in change.layers and change.skips_derivative
    return setting


@dataclass(eq=False)
class Call:
    """One call of a layer, or of its activation."""

    layer: Any
    name: str
    """A shared layer's later calls end in `#2`, `#3`."""
    blamed: str
    """Its own name, or that of the built-in layer that it is a part of."""
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    first_op: int
    last_op: int = 0
    outputs: Any = None
    activation: Activation | None = None


class Hooks:
    """With `switches`, each activation is a blend of all, so that one trace can try many changes.

    With `distinct`, a layer or activation that changes nothing still gives a tensor of its own.
    """

    def __init__(
        self, layers: list[Any], change: Change, switches: Any = None, *, distinct: bool = False
    ) -> None:
        self.outputs: dict[str, Any] = {}
        """Each layer's outputs, in the order in which the calls end."""
        self.kinds: dict[str, Any] = {}
        """The layer behind each of them."""
        self.owners: dict[str, str] = {}
        """The name to blame for each of them."""
        self.masked: list[str] = []
        self.calls: list[Call] = []
        """In the order in which they end."""
        self._layers, self._change = layers, change
        self._switches, self._distinct = switches, distinct
        self._graph = tf.compat.v1.get_default_graph()
        self._namesakes = Counter(layer.name for layer in layers)
        self._counts = Counter[str]()
        self._open: list[Call] = []

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as stack:
            sites = activation_sites(self._layers)
            for index, (site, (layer, attribute, own)) in enumerate(sites.items()):
                function = getattr(layer, attribute)
                hook = wraps(function)(partial(self._activate, index, site, own, function))
                stack.enter_context(shadowed(layer, attribute, hook))
            for layer in self._layers:
                hook = wraps(layer.call)(partial(self._call, layer, layer.call))
                stack.enter_context(shadowed(layer, "call", hook))
            yield

    def _call(self, layer: Any, call: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        masks = [
            name
            for name, value in options.items()
            if name.endswith("mask") and any(mask is not None for mask in tf.nest.flatten(value))
        ]
        if masks and not is_keras(layer, "Model") and layer.name not in self.masked:
            self.masked.append(layer.name)
        if layer.name in self._change.unmasked:
            # Attention also reads the masks that Keras hangs on its inputs.
            args, options = tf.nest.map_structure(
                without_mask, (args, options | dict.fromkeys(masks))
            )
        entry = self._begin(layer, args, options)
        self._open.append(entry)
        try:
            outputs = call(*args, **options)
        finally:
            self._open.pop()
        if self._distinct and isinstance(outputs, tf.Tensor) and args and outputs is args[0]:
            outputs = _copy(outputs, LOGITS, "_keras_mask")
        for index, tensor in enumerate(tf.nest.flatten(outputs)):
            self._keep(entry, f":{index}" if index else "", tensor)
        return self._end(entry, outputs)

    def _begin(self, layer: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Call:
        outer = self._open[-1] if self._open else None
        stem = f"{outer.name}/{layer.name}" if outer and self._namesakes[layer.name] > 1 else None
        stem = stem or layer.name
        self._counts[stem] += 1
        name = stem if self._counts[stem] == 1 else f"{stem}#{self._counts[stem]}"
        blamed = outer.blamed if outer and _is_built_in(outer.layer) else name
        return Call(layer, name, blamed, args, options, self._graph.version)

    def _end(self, entry: Call, outputs: Any) -> Any:
        entry.outputs, entry.last_op = outputs, self._graph.version
        self.calls.append(entry)
        return outputs

    def _keep(self, entry: Call, suffix: str, tensor: Any) -> None:
        if isinstance(tensor, tf.Tensor) and tensor.dtype.is_floating:
            name = entry.name + suffix
            self.outputs[name], self.kinds[name] = tensor, entry.layer
            self.owners[name] = entry.blamed

    def _activate(
        self,
        index: int,
        site: str,
        activation: Activation,
        own: Callable[..., Any],
        /,
        z: Any,
        **options: Any,
    ) -> Any:
        change, linear = self._change, activation.name == "linear"
        own = partial(own, **options)
        if not isinstance(z, tf.Tensor) or not z.dtype.is_floating or not self._open:
            return own(z)
        outer, changed = self._open[-1], site in change.layers
        entry = Call(outer.layer, outer.name, outer.blamed, (z,), {}, self._graph.version)
        entry.activation = activation
        y = _function(*change.activation)(z) if changed and change.activation else own(z)
        y = self._end(entry, _copy(y, "_keras_mask") if self._distinct and y is z else y)
        if hasattr(outer.layer, "use_bias") and (self._distinct or not linear):
            self._keep(outer, BEFORE_ACTIVATION, z)
        if self._switches is not None:
            return _blend(tf.unstack(tf.cast(self._switches[index], z.dtype)), y, z)
        return _straight_through(y, z) if changed and change.skips_derivative else y


def _is_built_in(layer: Any) -> bool:
    package = type(layer).__module__.partition(".")[0]
    return package in (KERAS_2, KERAS_3) and not is_keras(layer, "Model")


def _blend(row: list[Any], own: Any, z: Any) -> Any:
    if own.shape[1:] != z.shape[1:]:
        return own
    *weights, slope, skips = row
    # Where no switch is set, the blend is computed for no rows, and costs nothing.
    rows = tf.shape(z)[0] * tf.cast(tf.maximum(1 - weights[0], skips), tf.int32)
    z, kept = z[:rows], own[rows:]
    choices = [own[:rows], *(_function(name, slope)(z) for name in _CHOICES[1:])]
    y = tf.add_n([weight * choice for weight, choice in zip(weights, choices, strict=True)])
    return tf.ensure_shape(
        tf.concat([y + skips * (_straight_through(y, z) - y), kept], 0), own.shape
    )


def _straight_through(y: Any, z: Any) -> Any:
    return tf.stop_gradient(y) + (z - tf.stop_gradient(z))


def _function(name: str, slope: Any) -> Callable[[Any], Any]:
    if name == "leaky_relu":
        return lambda z: tf.where(z > 0, z, slope * z)
    if name == "gelu's tanh form":
        return partial(keras.activations.gelu, approximate=True)
    return keras.activations.get(name)
