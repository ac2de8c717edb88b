"""The six activations in float64, each with its derivative and the rounding in both."""

from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.numerics.rounding import ROUNDING, Bounded
from interop.ops.activation import Activation, sigmoid

# A library's exp or tanh is good to a few roundings of its result. Formulas such as
# log(1 + exp(z)) add a few roundings of 1.
_RELATIVE = 4 * ROUNDING
_ABSOLUTE = 2 * ROUNDING


class Activated(NamedTuple):
    output: Bounded
    derivative: Bounded
    jump: Array | None = None
    """Where the input is within rounding of a kink: how much the derivative may jump."""


def activate(activation: Activation, z: Bounded, *, right_at_zero: bool = False) -> Activated:
    """At exactly zero, TensorFlow takes a ReLU's left derivative; others take the right one."""
    match activation.name:
        case "linear":
            return Activated(z, Bounded(np.ones(()), np.zeros(())))
        case "relu":
            return _rectified(z, 0.0, right_at_zero)
        case "leaky_relu":
            return _rectified(z, activation.slope, right_at_zero)
        case "tanh":
            value = np.tanh(z.value)
            derivative, sensitivity = 1 - value * value, 2 * np.abs(value)
        case "sigmoid":
            value = sigmoid(z.value)
            derivative, sensitivity = value * (1 - value), np.ones(())
        case "softplus":
            value, derivative = np.logaddexp(0, z.value), sigmoid(z.value)
            sensitivity = 1 - derivative
        case name:
            raise ValueError(f"unknown activation {name!r}")
    error = derivative * z.error + _RELATIVE * np.abs(value) + _ABSOLUTE
    # A port may compute the derivative from the rounded output; `sensitivity` is that slope.
    return Activated(Bounded(value, error), Bounded(derivative, sensitivity * error + _RELATIVE))


def _rectified(z: Bounded, slope: float, right_at_zero: bool) -> Activated:
    positive = z.value >= 0 if right_at_zero else z.value > 0
    near = np.abs(z.value) < 2 * z.error
    derivative = np.where(positive, 1.0, slope)
    value = derivative * z.value
    error = np.where(near, max(slope, 1.0), derivative) * z.error
    rounding = 2 * ROUNDING * slope
    return Activated(
        Bounded(value, error + rounding * np.maximum(-z.value, 0)),
        Bounded(derivative, np.asarray(rounding)),
        near * abs(1 - slope) if near.any() else None,
    )
