"""The transforms that SGD, Adam, AdamW and RMSprop are made of. The defaults are Keras's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from interop.base.arrays import Array
from interop.numerics.packing import Packing
from interop.numerics.rounding import ROUNDING, Bounded, dot_roundings, product, square
from interop.optimizers.chain import (
    Context,
    Flow,
    Memory,
    Optimizer,
    Schedule,
    Slices,
    Transform,
    float32_gap,
)

Count = Callable[[Array, Packing], Array]
"""Adam's t, from a column of step numbers."""

_RESOLVED = 0.01


@dataclass(frozen=True)
class Clip(Transform):
    """Limits each element, each tensor's norm, or the norm of all together."""

    kind: Literal["value", "norm", "global norm"]
    limit: float
    epsilon: float = 0.0
    """What may or may not be added to a norm. PyTorch adds 1e-6."""
    by_column = False

    def __call__(self, flow: Flow, context: Context) -> Flow:
        return self.clipped(flow, context.packing)

    def clipped(self, flow: Flow, packing: Packing) -> Flow:
        (value, error), limit = flow.direction, self.limit
        if self.kind == "value":
            reaches = np.abs(value) + error >= limit
            error = error * (np.abs(value) - error <= limit) + reaches * ROUNDING * limit
            return Flow(Bounded(np.clip(value, -limit, limit), error))
        if flow.squares is None:
            norms, slack = packing.norms(value), packing.norms(error)
        else:
            norms = packing.norms(np.sqrt(flow.squares.value))
            slack = packing.norms(np.sqrt(flow.squares.value + flow.squares.error)) - norms
        if self.kind == "global norm":
            norms, slack = (
                np.linalg.norm(array, axis=1, keepdims=True) + 0 * array for array in (norms, slack)
            )
        slack = slack + self.epsilon + ROUNDING * (8 + dot_roundings(packing.size)) * norms
        divisor = np.maximum(norms, limit)
        factor = packing.spread(limit / divisor)
        relative = packing.spread(slack / divisor * (norms + slack > limit) + 2 * ROUNDING)
        return Flow(
            Bounded(factor * value, factor * (error + relative * np.abs(value))),
            flow.squares and product(square(Bounded(factor, factor * relative)), flow.squares),
        )


@dataclass(frozen=True)
class SumRepeatedIds(Transform):
    """Makes sparse gradients dense, as a port without them has it."""

    by_column = False

    def __call__(self, flow: Flow, context: Context) -> Flow:
        return Flow(flow.direction, slices=summed_by_id(flow, context.packing))


def summed_by_id(flow: Flow, packing: Packing) -> list[dict[str, Slices]]:
    """Each step's sparse gradients, with one row for each id."""
    values, errors = map(packing.unpack, flow.direction)

    def summed(step: int, name: str, ids: Array) -> Slices:
        return Slices(ids, Bounded(values[name][step, ids], errors[name][step, ids]))

    return [
        {name: summed(step, name, np.unique(ids)) for name, (ids, _) in sparse.items()}
        for step, sparse in enumerate(flow.slices or ())
    ]


@dataclass(frozen=True)
class _Normalizing(Transform):
    """Divides by the root of the gradient's own squares.

    A gradient's error then mostly cancels, which separate bounds on top and bottom do not show.
    The first step grows with its one gradient, so the ends of that one's bound give a tight one.
    """

    def __call__(self, flow: Flow, context: Context) -> Flow:
        step = self._scaled(flow, context)
        gradient, error = flow.direction.at(np.s_[:1])
        if context.steps[0, 0] or flow.squares or (error <= 2 * ROUNDING * np.abs(gradient)).all():
            return Flow(step)
        reach = np.zeros(gradient.shape)
        for end in (gradient - error, gradient + error):
            fresh = replace(context, steps=context.steps[:1], memory=Memory())
            other = self._scaled(Flow(Bounded(end, ROUNDING * np.abs(end))), fresh)
            reach = np.maximum(reach, np.abs(other.value - step.value[:1]) + other.error)
        # A step that shows no more than a coarse gradient's sign must not count as resolved.
        resolved = step.error[:1] < _RESOLVED * np.abs(step.value[:1])
        step.error[:1] = np.where(resolved, np.fmin(reach, step.error[:1]), step.error[:1])
        return Flow(step)

    def _scaled(self, flow: Flow, context: Context) -> Bounded:
        raise NotImplementedError


@dataclass(frozen=True)
class ScaleByAdam(_Normalizing):
    """m = mean(g);  v = mean(g²);  √(1 − β₂ᵗ) / (1 − β₁ᵗ) · m / (√v + ε).

    Kingma and Ba, "Adam: A Method for Stochastic Optimization", 2015. AMSGrad keeps the largest v.
    """

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7
    amsgrad: bool = False
    epsilon_place: Literal["before correction", "after correction", "in root"] = "before correction"
    corrects: tuple[bool, bool] = (True, True)
    """Whether the bias of m, and of v, is corrected."""
    count: Count = lambda steps, _: steps + 1

    def _scaled(self, flow: Flow, context: Context) -> Bounded:
        mean = context.running("mean", self.beta_1, flow.direction, mean=True)
        mean_square = context.running("square", self.beta_2, flow.squared(), mean=True)
        if self.amsgrad:
            mean_square = context.peak("peak", mean_square)
        t = self.count(context.steps, context.packing)
        if context.forgets:
            t = np.ones_like(t)
        none = Bounded(np.ones(()), np.zeros(()))
        first, first_slack = _correction(self.beta_1, t) if self.corrects[0] else none
        second, second_slack = _correction(self.beta_2, t) if self.corrects[1] else none
        inside = self.epsilon * second * (self.epsilon_place == "in root")
        scale = {"before correction": 1.0, "after correction": np.sqrt(second), "in root": 0.0}
        outside = self.epsilon * np.asarray(scale[self.epsilon_place])
        factor = np.sqrt(second) / first
        value, error = _over_root(mean, mean_square, inside, outside)
        error = error + (first_slack + second_slack / 2) * (np.abs(value) + error)
        return Bounded(factor * value, factor * error)


@dataclass(frozen=True)
class ScaleByRms(_Normalizing):
    """v = mean(g²), less mean(g)² if centered;  g / √(v + ε)."""

    rho: float = 0.9
    epsilon: float = 1e-7
    centered: bool = False
    epsilon_in_root: bool = True

    def _scaled(self, flow: Flow, context: Context) -> Bounded:
        mean_square = context.running("square", self.rho, flow.squared(), mean=True)
        if self.centered:
            centre = square(context.running("mean", self.rho, flow.direction, mean=True))
            mean_square = Bounded(
                mean_square.value - centre.value, mean_square.error + centre.error
            )
        inside, outside = (self.epsilon, 0.0) if self.epsilon_in_root else (0.0, self.epsilon)
        return _over_root(flow.direction, mean_square, inside, outside)


@dataclass(frozen=True)
class ScaleByRate(Transform):
    def __call__(self, flow: Flow, context: Context) -> Flow:
        return Flow(product(context.rate, flow.direction))


@dataclass(frozen=True)
class Momentum(Transform):
    """m = μ m + g;  m, or μ m + g with Nesterov."""

    momentum: float = 0.0
    nesterov: bool = False

    def __call__(self, flow: Flow, context: Context) -> Flow:
        if not self.momentum:
            return flow
        push = flow.direction
        step = context.running("velocity", self.momentum, push)
        if self.nesterov:
            error = step.error + push.error + 3 * ROUNDING * (abs(step.value) + abs(push.value))
            step = Bounded(self.momentum * step.value + push.value, error)
        return Flow(step)

    def splits_step(self) -> bool:
        return self.nesterov


@dataclass(frozen=True)
class WeightDecay(Transform):
    """Adds rate · λ · w to the step, as in AdamW."""

    factor: float
    excluded: frozenset[str] = frozenset()

    def __call__(self, flow: Flow, context: Context) -> Flow:
        (step, error), decay = flow.direction, self._decay(context)
        # A port may sum the step and the decay first, and then multiply by the rate.
        rate, slack = context.rate
        slack = slack + 5 * ROUNDING * np.abs(rate)
        error = error + slack * np.abs(decay) + ROUNDING * np.abs(step)
        return Flow(Bounded(step + rate * decay, error))

    def shrinks_by(self, packing: Packing, optimizer: Optimizer) -> Array | float:
        return self._factors(packing)

    def _factors(self, packing: Packing) -> Array:
        return self.factor * ~packing.mask(self.excluded | packing.state)

    def _decay(self, context: Context) -> Array:
        return self._factors(context.packing) * context.weights


@dataclass(frozen=True)
class CoupledWeightDecay(WeightDecay):
    """Adds λ · w to the gradient, as PyTorch's Adam and SGD do."""

    def __call__(self, flow: Flow, context: Context) -> Flow:
        (gradient, error), decay = flow.direction, self._decay(context)
        error = error + 3 * ROUNDING * (np.abs(decay) + np.abs(gradient))
        return Flow(Bounded(gradient + decay, error))

    def shrinks_by(self, packing: Packing, optimizer: Optimizer) -> Array | float:
        return self._factors(packing) if is_plain_sgd(optimizer) else 0.0


@dataclass(frozen=True)
class ScaleTensors(Transform):
    """Multiplies these tensors' steps. A factor of 0 leaves one as it is, whatever its step."""

    factors: dict[str, float]

    def __call__(self, flow: Flow, context: Context) -> Flow:
        packing = context.packing
        factor = packing.spread(np.array([self.factors.get(name, 1) for name in packing.names]))
        return Flow(Bounded(*(np.where(factor, factor * array, 0.0) for array in flow.direction)))


def sgd(rate: float | Schedule, momentum: float = 0.0, nesterov: bool = False) -> Optimizer:
    return Optimizer("SGD", rate, (ScaleByRate(), Momentum(momentum, nesterov)))


def adam(rate: float | Schedule, scaling: ScaleByAdam) -> Optimizer:
    return Optimizer("Adam", rate, (scaling, ScaleByRate()))


def rmsprop(rate: float | Schedule, scaling: ScaleByRms, momentum: float = 0.0) -> Optimizer:
    return Optimizer("RMSprop", rate, (scaling, ScaleByRate(), Momentum(momentum)))


def is_plain_sgd(optimizer: Optimizer) -> bool:
    """Only then is decay through the gradient the same as decay apart from it."""
    momentum = optimizer.find(Momentum)
    return optimizer.name == "SGD" and not (momentum and momentum.momentum)


def _correction(beta: float, t: Array) -> tuple[Array, Array]:
    """1 − βᵗ, and its relative error whether βᵗ is a power or a product of rounded factors."""
    power = beta**t
    slip = t * (float32_gap(beta) * beta ** (t - 1.0) + ROUNDING * power)
    return 1 - power, slip / (1 - power) + 2 * ROUNDING


def _over_root(
    top: Bounded, squares: Bounded, inside: Array | float, outside: Array | float
) -> Bounded:
    """top / (√(squares + inside) + outside)"""
    value = top.value / (np.sqrt(squares.value + inside) + outside)
    least = np.sqrt(np.maximum(squares.value - squares.error + inside, 0)) + outside
    most = (np.abs(top.value) + top.error) / least
    return Bounded(value, most * (1 + 6 * ROUNDING) - np.abs(value))
