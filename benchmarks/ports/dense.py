"""A stack of dense layers in NumPy, with its backward pass written by hand."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, softmax

from benchmarks.models.synthetic import Batch
from benchmarks.ports.loop import Evaluation, Network
from benchmarks.ports.switches import Forward, Model
from interop.base.arrays import Array, Tensors

LARGEST_EXPONENT = float(np.log(np.finfo(np.float32).max))


def build(model: Model, forward: Forward, dtype: type) -> Network:
    return partial(_evaluate, model, forward)


def _evaluate(model: Model, forward: Forward, weights: Tensors, batch: Batch) -> Evaluation:
    dot = partial(product, forward.summation)
    x, tape = batch.inputs, []
    for layer in model.layers:
        kernel = weights[f"{layer.name}/kernel"]
        kernel = kernel.T if forward.transposed == layer.name else kernel
        z = dot(x, kernel)
        if forward.no_bias != layer.name:
            z = z + weights[f"{layer.name}/bias"]
        output, slope = _activate(forward.activation_of(layer), z, forward)
        tape.append((layer.name, x, kernel, 1 if forward.no_derivative == layer.name else slope))
        x = output
    loss, delta = _loss(model, forward, x, batch.targets)
    gradients = {}
    for name, x, kernel, slope in reversed(tape):
        delta = delta * slope
        of_kernel, of_bias = dot(x.T, delta), dot(np.ones_like(delta[:, :1].T), delta)[0]
        unused = forward.no_bias == name and not forward.trains_unused_bias
        gradients[f"{name}/kernel"] = of_kernel.T if forward.transposed == name else of_kernel
        gradients[f"{name}/bias"] = np.zeros_like(of_bias) if unused else of_bias
        delta = dot(delta, kernel.T)
    return Evaluation(loss, {name: gradients[name] for name in weights})


def product(summation: str, a: Array, b: Array) -> Array:
    """`a @ b`, with its terms added in the given order."""
    if summation == "library":
        return a @ b
    if summation == "blocks":
        return a[:, 2::3] @ b[2::3] + a[:, 1::3] @ b[1::3] + a[:, ::3] @ b[::3]
    if summation == "fused":
        # The product of two float32 numbers is exact in float64, so only the sum is rounded.
        total = np.zeros((len(a), b.shape[1]), a.dtype)
        for term in a.T[:, :, None].astype(np.float64) * b[:, None, :]:
            total = (total + term).astype(a.dtype)
        return total
    terms = a.T[:, :, None] * b[:, None, :]
    return np.cumsum(terms[::-1] if summation == "reversed" else terms, axis=0)[-1]


def _activate(kind: str, z: Array, forward: Forward) -> tuple[Array, Any]:
    if kind in ("relu", "leaky_relu"):
        rising = z >= 0 if forward.right_derivative else z > 0
        slope = np.where(rising, 1, 0 if kind == "relu" else forward.leaky_slope).astype(z.dtype)
        return z * slope, slope
    if kind == "tanh":
        return np.tanh(z), 1 - np.tanh(z) ** 2
    if kind == "sigmoid":
        return expit(z), expit(z) * (1 - expit(z))
    if kind == "softplus":
        return np.logaddexp(0, z), expit(z)
    return z, 1


def _loss(model: Model, forward: Forward, z: Array, y: Array) -> tuple[Any, Array]:
    kind = forward.loss or model.loss
    classes = kind == "softmax_cross_entropy"
    if forward.squashed:
        z = softmax(z, axis=1) if classes else expit(z)
    terms, delta = _terms(kind, forward, z, y.T if forward.broadcast else y)
    rows, columns = terms.shape
    divisor = forward.divisor(rows, columns, model.batch_size)
    if forward.broadcast:
        delta = delta.sum(axis=1, keepdims=True)
    if forward.squashed:
        delta = z * (delta - (delta * z).sum(1, keepdims=True)) if classes else delta * z * (1 - z)
    terms = terms.reshape(1, -1)
    total = product(forward.summation, terms, np.ones_like(terms.T))[0, 0]
    return total / divisor, delta / divisor


def _terms(kind: str, forward: Forward, z: Array, y: Array) -> tuple[Array, Array]:
    """Each term of the loss, and the derivative of their sum by `z`."""
    if kind == "mean_squared_error":
        return (z - y) ** 2, 2 * (z - y)
    if kind == "mean_absolute_error":
        return np.abs(z - y), np.sign(z - y)
    if kind == "softmax_cross_entropy":
        terms, delta = _softmax_terms(forward, z, y)
        return terms.sum(axis=1, keepdims=True), delta
    p = expit(z)
    if forward.clip:
        q = np.clip(p, forward.clip, 1 - forward.clip)
        return -y * np.log(q) - (1 - y) * np.log(1 - q), (p - y) * (p == q)
    if forward.formula == "probabilities":
        return -np.log(y * p + (1 - y) * (1 - p)), p - y
    if forward.formula == "softplus":
        return np.logaddexp(0, z) - z * y, p - y
    if forward.overflows or (forward.formula == "by_hand") != (kind == "sample_cross_entropy"):
        e = _exp(-z)
        return z - z * y + np.log1p(e), 1 - y - e / (1 + e)
    return np.maximum(z, 0) - z * y + np.log1p(np.exp(-np.abs(z))), p - y


def _softmax_terms(forward: Forward, z: Array, y: Array) -> tuple[Array, Array]:
    if forward.overflows or forward.formula == "by_hand":
        total = _exp(z).sum(axis=1, keepdims=True)
        return y * (np.log(total) - z), _exp(z) / total - y
    p = softmax(z, axis=1)
    if forward.clip:
        q = np.clip(p, forward.clip, 1 - forward.clip)
        live = y * (p == q)
        return -y * np.log(q), p * live.sum(axis=1, keepdims=True) - live
    if forward.formula == "probabilities":
        return -np.log((y * p).sum(axis=1, keepdims=True)), p - y
    return -y * log_softmax(z, axis=1), p - y


def _exp(z: Array) -> Array:
    """Overflows where float32 does, so that the fault is the same one in float64."""
    return np.exp(np.where(z > LARGEST_EXPONENT, np.inf, z))
