"""Update rules in float64, each with the most that float32 can add to it.

Gradients and weights are [steps, columns]. An optimizer's moments follow from the gradients of
every step since it was fresh, so they are rebuilt here, with a running bound on their error.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from interop.arrays import Array
from interop.numerics.packing import Packing
from interop.numerics.rounding import FLOOR, ROUNDING, UNDERFLOW, Bounded, dot_roundings

Schedule = Callable[[Array], Array]
"""The learning rate at each of these steps."""


@dataclass(frozen=True)
class Clip:
    kind: Literal["value", "norm", "global norm"]
    limit: float


@dataclass(frozen=True)
class Rule:
    """An optimizer's settings. The defaults of the last group are what Keras does."""

    kind: Literal["SGD", "Adam", "RMSprop"]
    rate: float | Schedule
    momentum: float = 0.0
    nesterov: bool = False
    beta_1: float = 0.9
    beta_2: float = 0.999
    """Also RMSprop's ρ."""
    epsilon: float = 1e-7
    amsgrad: bool = False
    centered: bool = False
    clip: Clip | None = None
    weight_decay: float = 0.0
    undecayed: frozenset[str] = frozenset()

    coupled_decay: bool = False
    epsilon_place: Literal["usual", "after correction", "other side of root"] = "usual"
    corrects: tuple[bool, bool] = (True, True)
    """Whether Adam corrects the bias of its first and second moment."""
    count: Callable[[Array, Packing], Array] | None = None
    """Adam's t, from a column of step numbers. It is `step + 1` unless given."""
    forgets: bool = False
    """Start each step with fresh moments."""
    rate_outside_momentum: bool = False
    frozen: frozenset[str] = frozenset()

    def rates(self, steps: Array) -> Array:
        return self.rate(steps) if callable(self.rate) else np.full(steps.shape, self.rate)


@dataclass
class Memory:
    """The last value of each running quantity, carried from one block of steps to the next."""

    last: dict[str, Array] = field(default_factory=dict)

    def copy(self) -> "Memory":
        return Memory(dict(self.last))

    def decayed(self, name: str, decay: float, added: Array) -> Array:
        """y[t] = decay * y[t − 1] + added[t], by a scan that doubles its reach on each pass."""
        series = added.copy()
        series[0] += decay * self.last.get(name, 0.0)
        reach = 1
        while reach < len(series):
            series[reach:] += decay**reach * series[:-reach]
            reach *= 2
        self.last[name] = series[-1]
        return series

    def peak(self, name: str, values: Array) -> Array:
        series = np.maximum(np.maximum.accumulate(values), self.last.get(name, 0.0))
        self.last[name] = series[-1]
        return series


def next_weights(
    rule: Rule, packing: Packing, first: int, weights: Array, gradient: Bounded, memory: Memory
) -> Bounded:
    """The weights after each step, where the steps are numbered from `first`."""
    steps = np.arange(first, first + len(weights))[:, np.newaxis]
    rate = _rate(rule, steps, memory)
    gradient = clipped(rule.clip, packing, gradient)
    decay = rule.weight_decay * ~packing.mask(rule.undecayed) * weights if rule.weight_decay else 0
    if rule.coupled_decay:
        error = gradient.error + 3 * ROUNDING * (np.abs(decay) + np.abs(gradient.value))
        gradient = Bounded(gradient.value + decay, error)
    step, error = _RULES[rule.kind](_Inputs(rule, packing, steps, rate, gradient, memory))
    if rule.weight_decay and not rule.coupled_decay:
        step = step + rate.value * decay
        error = error + rate.error * np.abs(decay) + 2 * ROUNDING * np.abs(weights)
    if rule.frozen:
        step, error = (np.where(packing.mask(rule.frozen), 0.0, it) for it in (step, error))
    after = weights - step
    # Both ends may be rounded: a float64 port may record in float32.
    return Bounded(after, error + ROUNDING * (np.abs(weights) + np.abs(after)) + FLOOR)


def clipped(clip: Clip | None, packing: Packing, gradient: Bounded) -> Bounded:
    if clip is None:
        return gradient
    value, error = gradient
    if clip.kind == "value":
        reaches = np.abs(value) + error >= clip.limit
        error = error * (np.abs(value) - error <= clip.limit) + reaches * ROUNDING * clip.limit
        return Bounded(np.clip(value, -clip.limit, clip.limit), error)
    norms, slack = packing.norms(value), packing.norms(error)
    if clip.kind == "global norm":
        norms, slack = (np.linalg.norm(it, axis=1, keepdims=True) + 0 * it for it in (norms, slack))
    slack = slack + ROUNDING * (8 + dot_roundings(packing.size)) * norms
    divisor = np.maximum(norms, clip.limit)
    factor = packing.spread(clip.limit / divisor)
    relative = packing.spread(slack / divisor * (norms + slack > clip.limit) + 2 * ROUNDING)
    return Bounded(factor * value, factor * (error + relative * np.abs(value)))


@dataclass(frozen=True)
class _Inputs:
    rule: Rule
    packing: Packing
    steps: Array
    rate: Bounded
    gradient: Bounded
    memory: Memory

    def running(self, name: str, decay: float, added: Bounded, *, mean: bool = False) -> Bounded:
        """y = decay * y + x, or the moving mean y = decay * y + (1 − decay) * x."""
        gain, slip = (1 - decay if mean else 1.0), _float32_gap(decay)
        kept = 0.0 if self.rule.forgets else decay
        before = np.broadcast_to(self.memory.last.get(name, 0.0), added.value[:1].shape)
        value = self.memory.decayed(name, kept, gain * added.value)
        size = np.abs(value)
        # The same mean can be had as y + (x − y)(1 − decay), which rounds (1 − decay) y twice.
        fresh = (slip + ROUNDING * (1 + 2 * gain * mean)) * np.vstack([np.abs(before), size[:-1]])
        fresh += (slip * mean + 3 * ROUNDING * gain) * np.abs(added.value)
        fresh += gain * added.error + ROUNDING * size + UNDERFLOW
        return Bounded(value, self.memory.decayed(name + " error", kept, fresh))

    def mean_square(self) -> Bounded:
        return self.running("square", self.rule.beta_2, _square(self.gradient), mean=True)


def _sgd(inputs: _Inputs) -> Bounded:
    """m = μ m + rate g;  step = m, or μ m + rate g with Nesterov."""
    return _with_momentum(inputs, inputs.gradient)


def _rmsprop(inputs: _Inputs) -> Bounded:
    """v = mean(g²), less mean(g)² if centered;  then SGD on g / √(v + ε)."""
    rule, square = inputs.rule, inputs.mean_square()
    if rule.centered:
        centre = _square(inputs.running("mean", rule.beta_2, inputs.gradient, mean=True))
        square = Bounded(square.value - centre.value, square.error + centre.error)
    inside, outside = (rule.epsilon, 0.0) if rule.epsilon_place == "usual" else (0.0, rule.epsilon)
    return _with_momentum(inputs, _over_root(inputs.gradient, square, inside, outside))


def _adam(inputs: _Inputs) -> Bounded:
    """m = mean(g);  v = mean(g²);  step = rate √(1 − β₂ᵗ) / (1 − β₁ᵗ) · m / (√v + ε)."""
    rule = inputs.rule
    mean = inputs.running("mean", rule.beta_1, inputs.gradient, mean=True)
    square = inputs.mean_square()
    if rule.amsgrad:
        peak = inputs.memory.peak
        square = Bounded(peak("peak", square.value), peak("peak error", square.error))
    t = inputs.steps + 1 if rule.count is None else rule.count(inputs.steps, inputs.packing)
    if rule.forgets:
        t = np.ones_like(t)
    first, first_slack = _correction(rule.beta_1, t) if rule.corrects[0] else (1.0, 0.0)
    second, second_slack = _correction(rule.beta_2, t) if rule.corrects[1] else (1.0, 0.0)
    inside = rule.epsilon * second * (rule.epsilon_place == "other side of root")
    scale = {"usual": 1.0, "after correction": np.sqrt(second), "other side of root": 0.0}
    outside = rule.epsilon * np.asarray(scale[rule.epsilon_place])
    factor = np.sqrt(second) / first
    slack = inputs.rate.error + np.abs(inputs.rate.value) * (first_slack + second_slack / 2)
    size = Bounded(inputs.rate.value * factor, slack * factor)
    return _product(size, _over_root(mean, square, inside, outside))


_RULES = {"SGD": _sgd, "Adam": _adam, "RMSprop": _rmsprop}


def _with_momentum(inputs: _Inputs, direction: Bounded) -> Bounded:
    rule = inputs.rule
    push = direction if rule.rate_outside_momentum else _product(inputs.rate, direction)
    step = inputs.running("velocity", rule.momentum, push) if rule.momentum else push
    if rule.nesterov and rule.momentum:
        rounding = 3 * ROUNDING * (np.abs(step.value) + np.abs(push.value))
        step = Bounded(rule.momentum * step.value + push.value, step.error + push.error + rounding)
    return _product(inputs.rate, step) if rule.rate_outside_momentum else step


def _rate(rule: Rule, steps: Array, memory: Memory) -> Bounded:
    rate = rule.rates(steps)
    error = 2 * ROUNDING * np.abs(rate)
    if callable(rule.rate):
        # A rounded decay factor is raised to the step's power, and a cosine ends by cancelling.
        error = error * (4 + steps / 2) + 4 * ROUNDING * memory.peak("rate", np.abs(rate))
    return Bounded(rate, error)


def _correction(beta: float, t: Array) -> tuple[Array | float, Array | float]:
    """1 − βᵗ, and its relative error whether βᵗ is a power or a product of rounded factors."""
    power = beta**t
    slip = t * (_float32_gap(beta) * beta ** (t - 1.0) + ROUNDING * power)
    return 1 - power, slip / (1 - power) + 2 * ROUNDING


def _over_root(
    top: Bounded, square: Bounded, inside: Array | float, outside: Array | float
) -> Bounded:
    """top / (√(square + inside) + outside)"""
    value = top.value / (np.sqrt(square.value + inside) + outside)
    least = np.sqrt(np.maximum(square.value - square.error + inside, 0)) + outside
    most = (np.abs(top.value) + top.error) / least
    return Bounded(value, most * (1 + 6 * ROUNDING) - np.abs(value))


def _product(factor: Bounded, values: Bounded) -> Bounded:
    size = np.abs(factor.value)
    error = (size + factor.error) * values.error
    error += (factor.error + 2 * ROUNDING * size) * np.abs(values.value)
    return Bounded(factor.value * values.value, error)


def _square(x: Bounded) -> Bounded:
    return Bounded(x.value * x.value, x.error * (2 * np.abs(x.value) + x.error))


def _float32_gap(constant: float) -> float:
    return abs(float(np.float32(constant)) - constant)
