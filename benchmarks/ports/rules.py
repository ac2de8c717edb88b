"""Optimizers in NumPy and Keras's own, in the precision of the weights that they are given."""

from collections.abc import Callable
from dataclasses import dataclass
from math import cos, pi
from typing import Any, Literal

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.system.quiet_tensorflow import import_tensorflow

SCHEDULES = {
    "constant": lambda step: 1.0,
    "exponential": lambda step: 0.9 ** (step / 10),
    "staircase": lambda step: 0.5 ** (step // 10),
    "inverse_time": lambda step: 1 / (1 + 0.05 * step),
    "cosine": lambda step: (1 + cos(pi * min(step, 100) / 100)) / 2,
    "warm_up": lambda step: min(1.0, (step + 1) / 10),
    "halving": lambda step: 0.5 ** (step // 2),
    "warm_cosine": lambda step: min((step + 1) / 3, (1 + cos(pi * step / 20)) / 2),
}


@dataclass(frozen=True)
class Rule:
    kind: Literal["sgd", "adam", "rmsprop", "adagrad"]
    rate: float
    schedule: str = "constant"
    momentum: float = 0.0
    nesterov: bool = False
    beta_1: float = 0.9
    beta_2: float = 0.999
    rho: float = 0.9
    epsilon: float = 1e-7
    weight_decay: float = 0.0
    adam: Literal["tf1", "keras", "textbook"] = "tf1"
    """Three ways to round the same Adam."""
    as_pytorch: bool = False
    """PyTorch's place for ε, or for the rate in SGD."""
    coupled_decay: bool = False
    decays_vectors: bool = True
    clip: float = 0.0
    """The largest global norm of the gradients, if there is one."""
    # Faults.
    bias_correction: bool = True
    count: Literal["steps", "one_ahead", "tensors"] = "steps"
    forgets: bool = False


class Updater:
    """A fresh optimizer. A tensor without a gradient is left alone."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._step = 0
        self._moments: dict[str, tuple[Any, Any]] = {}

    def __call__(self, weights: Tensors, gradients: Tensors) -> Tensors:
        rule = self._rule
        if rule.forgets:
            self._step, self._moments = 0, {}
        if rule.clip:
            gradients = clip_global_norm(gradients, rule.clip)
        updated = {}
        for index, (name, g) in enumerate(gradients.items()):
            w = weights[name]
            rate = w.dtype.type(rule.rate * SCHEDULES[rule.schedule](self._step))
            # By name, since Keras gives attention's biases an axis for the heads.
            decays = rule.decays_vectors or not name.endswith(("bias", "beta", "gamma"))
            if rule.coupled_decay:
                g = g + rule.weight_decay * w
            elif rule.weight_decay and decays:
                w = w - w * rule.weight_decay * rate
            count = {
                "steps": self._step + 1,
                "one_ahead": self._step + 2,
                "tensors": self._step * len(gradients) + index + 1,
            }[rule.count]
            m, v = self._moments.get(name) or (np.zeros_like(w), np.zeros_like(w))
            move, m, v = _MOVES[rule.kind](rule, rate, count, g, m, v)
            self._moments[name] = m, v
            updated[name] = w - move
        self._step += 1
        return updated


def clip_global_norm(gradients: Tensors, limit: float) -> Tensors:
    norm = np.sqrt(sum((g * g).sum() for g in gradients.values()))
    return {name: g * (limit / max(norm, limit)) for name, g in gradients.items()}


def _sgd(rule: Rule, rate: Any, count: int, g: Array, m: Array, v: Array) -> tuple[Array, ...]:
    inside, outside = (1, rate) if rule.as_pytorch else (rate, 1)
    m = rule.momentum * m + inside * g
    return outside * (rule.momentum * m + inside * g if rule.nesterov else m), m, v


def _rmsprop(rule: Rule, rate: Any, count: int, g: Array, m: Array, v: Array) -> tuple[Array, ...]:
    v = v + g * g if rule.kind == "adagrad" else rule.rho * v + (1 - rule.rho) * g * g
    root = np.sqrt(v) + rule.epsilon if rule.as_pytorch else np.sqrt(v + rule.epsilon)
    return rate * g / root, m, v


def _adam(rule: Rule, rate: Any, count: int, g: Array, m: Array, v: Array) -> tuple[Array, ...]:
    real = g.dtype.type
    betas = np.array([rule.beta_1, rule.beta_2])
    if rule.adam == "tf1":  # 1 - β from a rounded β, and powers as running products
        rest = 1 - betas.astype(real)
        left = 1 - np.cumprod(np.tile(betas.astype(real), (count, 1)), axis=0)[-1]
    else:
        rest = (1 - betas).astype(real)
        powers = betas.astype(real) ** real(count) if rule.adam == "keras" else betas**count
        left = (1 - powers).astype(real)
    if rule.adam == "textbook":
        m, v = rule.beta_1 * m + rest[0] * g, rule.beta_2 * v + rest[1] * g * g
    else:
        m, v = m + (g - m) * rest[0], v + (g * g - v) * rest[1]
    if not rule.bias_correction:
        left = np.ones_like(left)
    if rule.as_pytorch:
        return rate * (m / left[0]) / (np.sqrt(v / left[1]) + rule.epsilon), m, v
    return m * (rate * np.sqrt(left[1]) / left[0]) / (np.sqrt(v) + rule.epsilon), m, v


_MOVES = {"sgd": _sgd, "rmsprop": _rmsprop, "adagrad": _rmsprop, "adam": _adam}


class KerasUpdater:
    """The optimizer that `build` makes. If it `forgets`, there is a new one at each step."""

    def __init__(self, build: Callable[[], Any], *, forgets: bool = False, traced: bool = False):
        self._build, self._forgets, self._traced = build, forgets, traced
        self._variables: list[Any] = []

    def __call__(self, weights: Tensors, gradients: dict[str, Any]) -> Tensors:
        trained = [weights[name] for name in gradients]
        if self._forgets or not self._variables:
            tf, optimizer = import_tensorflow(), self._build()
            self._variables = [tf.keras.Variable(w, dtype=w.dtype.name) for w in trained]
            optimizer.build(self._variables)
            apply = optimizer.apply
            self._apply = tf.function(apply, autograph=False) if self._traced else apply
        for variable, values in zip(self._variables, trained, strict=True):
            variable.assign(values)
        self._apply(list(gradients.values()))
        return {name: w.numpy() for name, w in zip(gradients, self._variables, strict=True)}
