"""An optimizer as a chain of transforms, from a gradient to the step that it subtracts.

Gradients and weights are [steps, columns], and each value carries the most that float32 can add
to it. Moments follow from the gradients of every step since the optimizer was fresh, so they are
rebuilt here, with a running bound on their error.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from interop.base.arrays import Array
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT32
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded, square
from interop.optimizers.storing import factor_error, storing_error

Schedule = Callable[[Array], Array]
"""The learning rate at each of these steps."""

_COLUMNS_AT_ONCE = 1 << 17


class Slices(NamedTuple):
    """A sparse gradient: one row for each time that an id was looked up."""

    ids: Array
    rows: Bounded


@dataclass(frozen=True, eq=False)
class Flow:
    """What one transform hands to the next: at first the gradient, at last the step."""

    direction: Bounded
    squares: Bounded | None = None
    """Its squares, where they are not simply those of `direction`. Keras squares the rows of a
    sparse gradient before it sums those of a repeated id."""
    slices: list[dict[str, Slices]] | None = None
    """For each step, the gradients that are sparse."""

    def squared(self) -> Bounded:
        return self.squares or square(self.direction)


@dataclass
class Memory:
    """The last value of each running quantity, carried from one block of steps to the next."""

    last: dict[Any, Any] = field(default_factory=dict)
    skipped: int = 0
    """How many steps the port has left out, on overflow."""

    def copy(self) -> "Memory":
        return Memory(dict(self.last), self.skipped)

    def decayed(self, key: Any, decay: float, added: Array) -> Array:
        """y[t] = decay * y[t − 1] + added[t], by a scan that doubles its reach on each pass."""
        series = added.copy()
        series[0] += decay * self.last.get(key, 0.0)
        reach = 1
        while reach < len(series):
            series[reach:] += decay**reach * series[:-reach]
            reach *= 2
        self.last[key] = series[-1]
        return series

    def peak(self, key: Any, values: Array) -> Array:
        series = np.maximum(np.maximum.accumulate(values), self.last.get(key, 0.0))
        self.last[key] = series[-1]
        return series


@dataclass(frozen=True, eq=False)
class Context:
    """What a transform may read besides its flow."""

    packing: Packing
    steps: Array
    """[steps, 1] Their numbers, from 0."""
    rate: Bounded
    weights: Array
    memory: Memory
    forgets: bool = False
    first_column: int = 0

    def running(self, name: str, decay: float, added: Bounded, *, mean: bool = False) -> Bounded:
        """y = decay * y + x, or the moving mean y = decay * y + (1 − decay) * x."""
        key = name, self.first_column
        gain, slip = (1 - decay if mean else 1.0), float32_gap(decay)
        kept = 0.0 if self.forgets else decay
        before = np.broadcast_to(self.memory.last.get(key, 0.0), added.value[:1].shape)
        value = self.memory.decayed(key, kept, gain * added.value)
        size = np.abs(value)
        # The same mean can be had as y + (x − y)(1 − decay), which rounds (1 − decay) y twice.
        fresh = (slip + ROUNDING * (1 + 2 * gain * mean)) * np.vstack([np.abs(before), size[:-1]])
        fresh += (slip * mean + 3 * ROUNDING * gain) * np.abs(added.value)
        fresh += gain * added.error + ROUNDING * size + FLOAT32.smallest
        return Bounded(value, self.memory.decayed((key, "error"), kept, fresh))

    def peak(self, name: str, values: Bounded) -> Bounded:
        keys = ((name, self.first_column, part) for part in values._fields)
        return Bounded(*map(self.memory.peak, keys, values))


@dataclass(frozen=True, eq=False)
class Transform:
    by_column: ClassVar[bool] = True
    """Whether each column can be done alone. Transforms that cannot come first in a chain."""

    def __call__(self, flow: Flow, context: Context) -> Flow:
        raise NotImplementedError

    def shrinks_by(self, packing: Packing, optimizer: "Optimizer") -> Array | float:
        """The share of each weight that it takes away, for each unit of the learning rate."""
        return 0.0

    def splits_step(self) -> bool:
        """Whether a port may add its step to the weights in two parts."""
        return False


T = TypeVar("T", bound=Transform)


class Group(NamedTuple):
    """Weights with a rate of their own."""

    names: frozenset[str]
    factor: Schedule
    """On the optimizer's rate."""


@dataclass(frozen=True)
class Optimizer:
    name: str
    rate: float | Schedule
    chain: tuple[Transform, ...]
    forgets: bool = False
    """Start each step with fresh moments."""
    groups: tuple[Group, ...] = ()
    by_lookup: tuple[str, ...] = ()
    """The tables to which it adds a sparse gradient's rows one by one."""

    def rates(self, steps: Array) -> Array:
        return self.rate(steps) if callable(self.rate) else np.full(steps.shape, self.rate)

    def find(self, kind: type[T]) -> T | None:
        return next((transform for transform in self.chain if isinstance(transform, kind)), None)

    def tuned(self, kind: type[Transform], **settings: Any) -> "Optimizer":
        """With other settings in the transform of this kind."""
        new = (replace(link, **settings) if isinstance(link, kind) else link for link in self.chain)
        return replace(self, chain=tuple(new))

    def without(self, *kinds: type[Transform]) -> "Optimizer":
        kept = (transform for transform in self.chain if not isinstance(transform, kinds))
        return replace(self, chain=tuple(kept))

    def after(self, transform: Transform) -> "Optimizer":
        """With one more transform: at the start, or as near it as one by column may stand."""
        place = transform.by_column * sum(not link.by_column for link in self.chain)
        return replace(self, chain=(*self.chain[:place], transform, *self.chain[place:]))

    def then(self, transform: Transform) -> "Optimizer":
        return replace(self, chain=(*self.chain, transform))

    def next_weights(
        self,
        packing: Packing,
        first: int,
        weights: Array,
        gradient: Flow,
        memory: Memory,
        recorded: Array,
    ) -> Bounded:
        """The weights after each step, where the steps are numbered from `first`.

        Each bound holds on the side of the `recorded` weight. The last step may have none.
        """
        steps = np.arange(first, first + len(weights))[:, np.newaxis]
        whole = Context(packing, steps, self._rate(steps, memory), weights, memory, self.forgets)
        for transform in self.chain:
            gradient = gradient if transform.by_column else transform(gradient, whole)
        after = Bounded(np.empty(weights.shape), np.empty(weights.shape))
        # In parts, so that a large model's temporary arrays stay small.
        for start in range(0, packing.size, _COLUMNS_AT_ONCE):
            columns = slice(start, start + _COLUMNS_AT_ONCE)
            index = np.s_[:, columns]
            part = packing if packing.size <= _COLUMNS_AT_ONCE else packing.part(columns)
            context = replace(whole, packing=part, weights=weights[index], first_column=start)
            for group in self.groups:
                factor = np.where(part.mask(group.names), group.factor(steps), 1.0)
                context = replace(
                    context, rate=Bounded(*(factor * array for array in context.rate))
                )
            flow = Flow(
                gradient.direction.at(index), gradient.squares and gradient.squares.at(index)
            )
            for transform in self.chain:
                flow = transform(flow, context) if transform.by_column else flow
            step, error = flow.direction
            if part.state:
                is_state = part.mask(part.state)
                step, error = np.where(is_state, 0.0, step), np.where(is_state, 0.0, error)
            after.value[index] = context.weights - step
            after.error[index] = error + FLOOR
            self._allow_for_storing(after.at(index), recorded[index], context)
        return after

    def _allow_for_storing(self, after: Bounded, recorded: Array, context: Context) -> None:
        before, rate = context.weights, context.rate
        factors = sum(transform.shrinks_by(context.packing, self) for transform in self.chain)
        is_split = any(transform.splits_step() for transform in self.chain)
        decay = rate.value * factors if np.any(factors) else None
        after.error[:] += storing_error(before, after, decay, is_split)
        if decay is None:
            return
        gap = recorded - after.value[: len(recorded)]
        over = np.nonzero(np.abs(gap) > after.error[: len(recorded)])
        slack = (rate.error * np.abs(factors))[over] + 3 * ROUNDING * np.abs(decay[over])
        after.error[over] += factor_error(before[over], Bounded(decay[over], slack), gap[over])

    def _rate(self, steps: Array, memory: Memory) -> Bounded:
        rate = self.rates(steps)
        error = 2 * ROUNDING * np.abs(rate)
        if callable(self.rate):
            # A rounded decay factor is raised to the step's power, and a cosine ends by cancelling.
            error = error * (4 + steps / 2) + 4 * ROUNDING * memory.peak("rate", np.abs(rate))
        return Bounded(rate, error)


def float32_gap(constant: float) -> float:
    return abs(float(np.float32(constant)) - constant)
