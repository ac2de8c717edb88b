"""Optimizers in NumPy, in the precision of the weights that they are given."""

from dataclasses import dataclass
from math import cos, pi
from typing import Any, Literal

import numpy as np

from interop.base.arrays import Array, Tensors

SCHEDULES = {
    "constant": lambda step: 1.0,
    "exponential": lambda step: 0.9 ** (step / 10),
    "staircase": lambda step: 0.5 ** (step // 10),
    "inverse_time": lambda step: 1 / (1 + 0.05 * step),
    "cosine": lambda step: (1 + cos(pi * min(step, 100) / 100)) / 2,
    "warm_up": lambda step: min(1.0, (step + 1) / 10),
}


@dataclass(frozen=True)
class Rule:
    kind: Literal["sgd", "adam", "rmsprop"]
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
    # Faults.
    coupled_decay: bool = False
    other_epsilon_form: bool = False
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
        updated = dict(weights)
        for index, (name, g) in enumerate(gradients.items()):
            w = weights[name]
            rate = w.dtype.type(rule.rate * SCHEDULES[rule.schedule](self._step))
            if rule.coupled_decay:
                g = g + rule.weight_decay * w
            elif rule.weight_decay:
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


def _sgd(rule: Rule, rate: Any, count: int, g: Array, m: Array, v: Array) -> tuple[Array, ...]:
    m = rule.momentum * m + rate * g
    return (rule.momentum * m + rate * g if rule.nesterov else m), m, v


def _rmsprop(rule: Rule, rate: Any, count: int, g: Array, m: Array, v: Array) -> tuple[Array, ...]:
    v = rule.rho * v + (1 - rule.rho) * g * g
    root = np.sqrt(v) + rule.epsilon if rule.other_epsilon_form else np.sqrt(v + rule.epsilon)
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
    if rule.other_epsilon_form:
        return rate * (m / left[0]) / (np.sqrt(v / left[1]) + rule.epsilon), m, v
    return m * (rate * np.sqrt(left[1]) / left[0]) / (np.sqrt(v) + rule.epsilon), m, v


_MOVES = {"sgd": _sgd, "rmsprop": _rmsprop, "adam": _adam}
