"""Activations: functions of each element alone."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from math import erf as scalar_erf
from math import pi, sqrt
from typing import NamedTuple, get_args

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.experiment import spec
from interop.graph.faults import Fault, FaultContext, Faults, Overrides
from interop.graph.graph import Node
from interop.graph.operation import Sample, Unary
from interop.numerics.fitting import Unknown
from interop.numerics.noise import NEAR_ONE, Noise
from interop.ops.dataflow import POINTWISE, Dataflow
from interop.ops.softmax import log_softmax, softmax

_CLASSIC = get_args(spec.Activation)
_MODERN = ("gelu", "gelu's tanh form", "silu", "relu6")
COMMON_ACTIVATIONS = (*_CLASSIC, *_MODERN)
"""Those that a whole training step can be rerun with, backward pass and all."""

_SLOPES = Unknown([0.01, 0.1, 0.2, 0.3])
_PROBE = np.linspace(-8, 8, 33) + 0.1


class Activation(NamedTuple):
    name: str
    slope: float = spec.LEAKY_SLOPE
    """Below zero, for `leaky_relu`."""

    def __str__(self) -> str:
        if self.name == "leaky_relu":
            return f"leaky_relu with slope {self.slope:g}"
        return "no activation" if self.name == "linear" else self.name


def sigmoid(z: Array) -> Array:
    return np.exp(-np.logaddexp(0, -z))


def erf(z: Array) -> Array:
    return np.fromiter(map(scalar_erf, z.ravel().tolist()), np.float64, z.size).reshape(z.shape)


def leaky_relu(slope: float, z: Array) -> Array:
    return np.where(z > 0, z, slope * z)


def _elu(z: Array, alpha: float = 1.0) -> Array:
    return np.where(z > 0, z, alpha * np.expm1(np.minimum(z, 0)))


def _gelu_by_tanh(z: Array) -> Array:
    return z * (1 + np.tanh(sqrt(2 / pi) * (z + 0.044715 * z * z * z))) / 2


CURVES: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: np.maximum(z, 0),
    "relu6": lambda z: np.clip(z, 0, 6),
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "hard_sigmoid": lambda z: np.clip(z / 6 + 0.5, 0, 1),
    "Keras 2's hard_sigmoid": lambda z: np.clip(z / 5 + 0.5, 0, 1),
    "gelu": lambda z: z * (1 + erf(z / sqrt(2))) / 2,
    "gelu's tanh form": _gelu_by_tanh,
    "gelu's sigmoid form": lambda z: z * sigmoid(1.702 * z),
    "silu": lambda z: z * sigmoid(z),
    "hard_silu": lambda z: z * np.clip(z / 6 + 0.5, 0, 1),
    "elu": _elu,
    "selu": lambda z: 1.0507009873554805 * _elu(z, 1.6732632423543772),
    "softplus": lambda z: np.logaddexp(0, z),
    "mish": lambda z: z * np.tanh(np.logaddexp(0, z)),
}
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda z: z,
    **CURVES,
    "softmax": softmax,
    "log_softmax": log_softmax,
}
"""All that a layer may end in."""


@dataclass(frozen=True, eq=False)
class Nonlinearity(Unary):
    activation: Activation

    def faults(self, context: FaultContext) -> Faults:
        own = self.activation
        # Between a convolution and its normalization, say, only a ReLU is ever added by mistake.
        is_inner = own.name == "linear" and self.output != context.tensor
        for name in ["relu"] if is_inner else ACTIVATIONS:
            if name != own.name or name == "gelu":  # Keras calls both of its forms so.
                summary = f"has {Activation(name)}, where the reference has {own}"
                other = self._replaced(ACTIVATIONS[name])
                rarity = 0 if {name, own.name}.issubset(("relu", *_MODERN)) else 15
                yield Fault("activation-differs", f"{own} {name}", summary, other, rarity=rarity)
        if not is_inner:
            summary = f"has leaky_relu with slope {{0}}, where the reference has {own}"
            leaky = self._replaced(leaky_relu)
            yield Fault("activation-differs", str(own), summary, leaky, _SLOPES, rarity=15)

    def _replaced(self, function: Callable[..., Array]) -> Overrides:
        """A port's formula may cancel, as x · (1 + tanh) does."""

        def overrides(*constants: float) -> list[Node]:
            def compute(inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
                x = noise.stored(inputs[0]) if noise else inputs[0]
                y = function(*constants, x)
                if noise is None:
                    return [y]
                size = np.abs(x) + NEAR_ONE
                return [noise.stored(y, 4) + noise.in_float32.stored(size, 2) - size]

            return [Node((self.x,), (self.output,), compute)]

        return overrides


def common_substitutes(own: Collection[Activation]) -> Iterator[Activation | Unknown]:
    """The likeliest of a `Nonlinearity`'s faults, for layers that have these activations.

    An `Unknown` is the slope of a leaky ReLU, where that is worth fitting.
    """
    names = {activation.name for activation in own}
    for name in _CLASSIC if names.isdisjoint(_MODERN) else COMMON_ACTIVATIONS:
        if name != "leaky_relu":
            if names != {name}:
                yield Activation(name)
        elif any("relu" in own_name for own_name in names):
            yield _SLOPES
        else:
            yield from (Activation(name, slope) for slope in _SLOPES.guesses)


def spelled_out(flow: Dataflow) -> Iterator[Nonlinearity]:
    """Those that share an input come longest first, as a SiLU before the sigmoid in it."""
    claimed = set[tuple[str, str]]()
    for x in flow.operands:
        for node, activation in reversed(list(_curves_from(flow, x))):
            if (node.layer, node.outputs[0]) not in claimed:
                between = flow.between(x, node.outputs[0])
                claimed.update((node.layer, inner.outputs[0]) for inner in between)
                yield Nonlinearity(node.layer, x, node.outputs[0], activation)


def _curves_from(flow: Dataflow, x: str) -> Iterator[tuple[Node, Activation]]:
    known, seen = {x: _PROBE}, set[Activation]()
    for node in flow.following(x, POINTWISE):
        has_operands = flow.varying.intersection(node.inputs).issubset(known)
        if not has_operands or any(flow.value(name).size != 1 for name in flow.constants(node)):
            continue
        try:
            activation = _known_curve(flow.probe(node, known).ravel())
        except InputError:  # It takes no floats.
            continue
        # A later one is the same curve only if it adds nothing, as a second ReLU does.
        if activation and activation not in seen and flow.value(x).dtype.kind == "f":
            seen.add(activation)
            yield node, activation


def _known_curve(y: Array) -> Activation | None:
    if y.shape != _PROBE.shape:
        return None
    for name, curve in CURVES.items():
        if np.allclose(y, curve(_PROBE), rtol=1e-6, atol=1e-6):
            return Activation(name)
    slope = float(y[0] / _PROBE[0])
    if 0 < slope < 1 and np.allclose(y, leaky_relu(slope, _PROBE), rtol=1e-9, atol=0):
        return Activation("leaky_relu", slope)
    return None


SAMPLES = {
    name: Sample(Nonlinearity("", "x", "y", Activation(name, 0.25)), x=(6, 8))
    for name in (*CURVES, "leaky_relu")
}
