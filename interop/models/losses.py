"""Losses in float64: the experiments' own, and those that a port may use by mistake.

Outputs `z` and targets `y` are [steps, rows, outputs].
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.numerics.measured import MARGIN
from interop.numerics.noise import Noise
from interop.numerics.rounding import ROUNDING, Bounded, batch_roundings
from interop.ops.activation import sigmoid
from interop.ops.softmax import log_softmax

Squash = Literal["sigmoid", "softmax"]
ClipForm = Literal["flat", "loss only", "added"]
"""Clipped with no gradient beyond the limit; clipped in the loss alone; or log(p + limit)."""

_ROUNDS_TO_ONE = 16.6, 17.4
"""The logits between which a float32 sigmoid first gives exactly 1, by one formula or another."""
_NO_SHARE = -800.0
"""Below this logarithm a probability is zero even in float64, so its logit adds no rounding."""
EXP_RANGE = 85.0
"""Beyond this, a float32 exp, or a sum or quotient of a few, may overflow or underflow."""


@dataclass(frozen=True)
class Loss:
    kind: str
    """A key of `KINDS`."""
    squash: Squash | None = None
    """Applied to the outputs first."""
    clip: float = 0.0
    clip_form: ClipForm = "flat"
    broadcast: bool = False
    """Pair every output with every target."""


class Terms(NamedTuple):
    """The terms that a loss averages, and their derivatives by each output."""

    value: Bounded
    slope: Bounded
    curvature: Array
    """How fast the slope can change with the outputs."""


def evaluate_loss(
    loss: Loss, z: Bounded, y: Array, weights: Array | None = None
) -> tuple[Bounded, Bounded]:
    """The loss of each step, and its derivative by each output. `weights` are [steps, rows, 1]."""
    if loss.broadcast:
        y = np.swapaxes(y, 1, 2)
    terms = _squashed(loss, z.value, y) if loss.squash else KINDS[loss.kind](z.value, y, loss)
    if weights is not None:
        value, slope_terms = (Bounded(*(weights * array for array in part)) for part in terms[:2])
        terms = Terms(value, slope_terms, weights * terms.curvature)
    count = terms.value.value[0].size
    inherited = z.error.max(-1, keepdims=True) if "softmax" in (loss.kind, loss.squash) else z.error
    error = (
        terms.value.error.sum((1, 2))
        + (np.abs(terms.slope.value) * z.error + terms.curvature * inherited**2).sum((1, 2))
        + ROUNDING * (2 + batch_roundings(count)) * np.abs(terms.value.value).sum((1, 2))
    )
    slope = terms.slope.value
    slope_error = terms.slope.error + terms.curvature * inherited + 3 * ROUNDING * np.abs(slope)
    if loss.broadcast:
        slope_error = slope_error + ROUNDING * batch_roundings(y.shape[2]) * np.abs(slope)
        slope, slope_error = slope.sum(2, keepdims=True), slope_error.sum(2, keepdims=True)
    return (
        Bounded(terms.value.value.sum((1, 2)) / count, error / count),
        Bounded(slope / count, slope_error / count),
    )


def loss_of_rows(
    loss: Loss, z: Array, targets: Array, mask: Array | None = None, *sample_weights: Array
) -> tuple[Bounded, Bounded]:
    """Of one step's exact outputs. The targets hold a number for each, or a class for each row.

    Rows that are masked, or whose class is none of the outputs, are left out of the mean.
    """
    rows, outputs = z.shape[1:]

    def by_row(values: Array) -> Array:
        return np.repeat(values.ravel(), rows // values.size).reshape(1, rows, 1)

    weights = np.ones((1, rows, 1)) * (1 if mask is None else by_row(mask))
    if targets.size != z.size:
        targets = targets.reshape(1, rows, 1) == np.arange(outputs)
        weights = weights * targets.any(2, keepdims=True)
    weights = weights / (weights.mean() or 1.0) * prod(map(by_row, sample_weights))
    exact = Bounded(z.astype(float), np.zeros(z.shape))
    return evaluate_loss(loss, exact, targets.reshape(z.shape).astype(float), weights)


def noisy_slope(slope: Bounded, noise: Noise | None) -> Array:
    """For a rerun. A port rounds it too, above all where an output nearly equals its target."""
    if noise is None:
        return slope.value
    sides = np.random.default_rng(noise.seed).choice([-2.0, 2.0], slope.value.shape)
    return slope.value + sides * slope.error / MARGIN


def may_overflow(loss: Loss, z: Array) -> Array:
    """For each step, whether a textbook formula for this loss can give infinity or NaN."""
    high, low = z.max(-1), z.min(-1)
    if loss.kind == "sigmoid":
        return ((high > _ROUNDS_TO_ONE[0]) | (low < -EXP_RANGE)).any(-1)
    spread = np.maximum(np.abs(high), high - low)
    return (spread > EXP_RANGE).any(-1) & (loss.kind == "softmax")


def _sigmoid_cross_entropy(z: Array, y: Array, loss: Loss) -> Terms:
    """−y log p − (1 − y) log(1 − p), with p = sigmoid(z)."""
    p, q = sigmoid(z), sigmoid(-z)
    log_p, weight_p = _clipped_log(-np.logaddexp(0, -z), loss)
    log_q, weight_q = _clipped_log(-np.logaddexp(0, z), loss)
    value = -y * log_p - (1 - y) * log_q
    # A port that takes 1 − p from a rounded p loses digits, until p is 1 and it overflows.
    lost = np.minimum(2 * ROUNDING * np.exp(-log_q), 0.55) * (-log_q < _ROUNDS_TO_ONE[1])
    error = ROUNDING * (2 + 2 * np.abs(z) + 4 * np.abs(value)) + np.abs(1 - y) * lost
    slope = (1 - y) * p * weight_q - y * q * weight_p
    slope_error = 4 * ROUNDING + (np.abs(1 - y) * lost if loss.clip else 0 * z)
    return Terms(Bounded(value, error), Bounded(slope, slope_error), p * q)


def _softmax_cross_entropy(z: Array, y: Array, loss: Loss) -> Terms:
    """−Σ y log p, with p = softmax(z). There is one term for each row."""
    exact = log_softmax(z)
    is_masked = (exact < _NO_SHARE) & (y == 0)
    exact, z = np.where(is_masked, _NO_SHARE, exact), np.where(is_masked, 0, z)
    p = np.exp(exact)
    log_p, weight = _clipped_log(exact, loss)
    value = -(y * log_p).sum(-1, keepdims=True)
    roundings = 4 + batch_roundings(z.shape[-1]) + 2 * np.abs(z).max(-1, keepdims=True)
    slope = p * (y * weight).sum(-1, keepdims=True) - y * weight
    return Terms(
        Bounded(value, ROUNDING * (roundings + 4 * np.abs(value))),
        Bounded(slope, ROUNDING * (2 + p * (roundings - exact))),
        2 * p * (1 - p),
    )


def _squared_error(z: Array, y: Array, loss: Loss) -> Terms:
    return _of_difference(z, y, (z - y) ** 2, 2 * (z - y), 2.0)


def _absolute_error(z: Array, y: Array, loss: Loss) -> Terms:
    return _of_difference(z, y, np.abs(z - y), np.sign(z - y), 0.0)


def _huber(z: Array, y: Array, loss: Loss) -> Terms:
    slope = np.clip(z - y, -1, 1)
    return _of_difference(z, y, slope * (z - y - slope / 2), slope, 1.0)


def _of_difference(z: Array, y: Array, value: Array, slope: Array, curvature: float) -> Terms:
    # Enough for z² − 2zy + y² as well as (z − y)².
    size = np.abs(z) + np.abs(y)
    return Terms(
        Bounded(value, ROUNDING * (2 * value + curvature / 2 * size * size)),
        Bounded(slope, ROUNDING * curvature * size),
        np.asarray(curvature),
    )


KINDS: dict[str, Callable[[Array, Array, Loss], Terms]] = {
    "sigmoid": _sigmoid_cross_entropy,
    "softmax": _softmax_cross_entropy,
    "mean squared error": _squared_error,
    "mean absolute error": _absolute_error,
    "Huber loss": _huber,
}
ENTROPIES = ("sigmoid", "softmax")


def _clipped_log(log_p: Array, loss: Loss) -> tuple[Array, Array | float]:
    """log p as the loss takes it, and its derivative by the exact log p."""
    if not loss.clip:
        return log_p, 1.0
    if loss.clip_form == "added":
        added = np.logaddexp(log_p, np.log(loss.clip))
        return added, np.exp(log_p - added)
    clipped = np.clip(log_p, np.log(loss.clip), np.log1p(-loss.clip))
    return clipped, (clipped == log_p) * 1.0 if loss.clip_form == "flat" else 1.0


def _squashed(loss: Loss, z: Array, y: Array) -> Terms:
    p = sigmoid(z) if loss.squash == "sigmoid" else np.exp(log_softmax(z))
    inner = KINDS[loss.kind](p, y, loss)
    outer = inner.slope.value
    mixed = outer * p if loss.squash == "sigmoid" else (outer * p).sum(-1, keepdims=True)
    size = np.abs(outer).max(-1, keepdims=True)
    return Terms(
        Bounded(inner.value.value, inner.value.error + 8 * ROUNDING * size),
        Bounded(p * (outer - mixed), inner.slope.error + 8 * ROUNDING * (1 + size) + 0 * p),
        inner.curvature / 4 + size,
    )
