"""The user's own optimizer as a transform, for those that have no derived rule.

It runs in float64 several times over, each run with moments of its own: exactly, with every
gradient at the top and at the bottom of its bound, and with rounding noise.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.measured import MARGIN, Spread
from interop.numerics.noise import Noise
from interop.numerics.packing import Packing
from interop.numerics.rounding import ROUNDING, Bounded, product
from interop.optimizers.chain import Context, Flow, Optimizer, Schedule, Transform
from interop.optimizers.transforms import WeightDecay

Update = Callable[[Tensors, Tensors, Tensors, Tensors, Noise | None], tuple[Tensors, Tensors]]
"""From state, weights, gradients and the ids of sparse ones, to the next state and weights.
A fresh optimizer's state is empty."""

_NOISY_RUNS = 2


@dataclass(frozen=True)
class OwnUpdate(Transform):
    update: Update
    names: frozenset[str]
    slowest_decay: float = 0.0
    """The largest β. Float32 loses digits in 1 − βᵗ."""
    decays: tuple[WeightDecay, ...] = ()
    """What it does to the weights besides its own rule, for each group that it decays."""
    added: dict[str, float] = field(default_factory=dict)
    """By tensor, a multiple of the weights that is first added to the gradient."""
    additions: int | None = None
    """For a rule that is known not to read the weights, but for decay apart from the gradient: how
    often it adds to them. Their roundings are then counted, which is far tighter than measuring."""
    other_form: tuple[Update, str] | None = None
    """What the same optimizer does elsewhere, and what to tell a port that does that."""
    by_column = False

    def __call__(self, flow: Flow, context: Context) -> Flow:
        if self.added:
            packing, (gradient, error) = context.packing, flow.direction
            factors = np.array([self.added.get(name, 0.0) for name in packing.names])
            slope = packing.spread(factors) * context.weights
            error = error + 3 * ROUNDING * (np.abs(slope) + np.abs(gradient))
            flow = replace(flow, direction=Bounded(gradient + slope, error))
        steps = [self._step(flow, context, index) for index in range(len(context.steps))]
        return Flow(Bounded(*map(np.vstack, zip(*steps, strict=True))))

    def _step(self, flow: Flow, context: Context, index: int) -> Bounded:
        packing, memory = context.packing, context.memory.last

        def tensors(packed: Array) -> Tensors:
            unpacked = packing.unpack(packed[index : index + 1])
            return {name: tensor[0] for name, tensor in unpacked.items() if name in self.names}

        weights, (values, errors) = tensors(context.weights), map(tensors, flow.direction)
        slices = flow.slices[index] if flow.slices else {}
        for name, (_, rows) in slices.items():
            values[name], errors[name] = rows
        ids = {name: sparse.ids for name, sparse in slices.items()}

        def run(key: str, start: Tensors, side: int = 0, seed: int | None = None) -> Tensors:
            # Far enough to cross whatever rounding could, such as the zero of Lion's sign.
            gradients = {
                name: gradient + side * (errors[name] + 64 * ROUNDING * np.abs(gradient))
                for name, gradient in values.items()
            }
            state = {} if context.forgets else memory.get(key, {})
            noise = None if seed is None else Noise(seed, Arithmetic(summation="in blocks"))
            memory[key], after = self.update(state, start, gradients, ids, noise)
            return after

        exact, number = run("exact", weights), int(context.steps[index, 0])
        sides = [run(f"side {side}", weights, side) for side in (1, -1)]
        origin, quiet = weights, exact
        if self.additions:  # From zero, only the step's own arithmetic rounds.
            origin = {name: np.zeros_like(values) for name, values in weights.items()}
            if self._decayed():
                quiet = run("from zero", origin)
            else:
                quiet = {name: exact[name] - weights[name] for name in exact}
        seeds = range(_NOISY_RUNS * number, _NOISY_RUNS * (number + 1))
        noisy = [run(f"noisy {n}", origin, seed=seed) for n, seed in enumerate(seeds)]

        def deviation(name: str, centre: Tensors, reruns: list[Tensors]) -> Array:
            return Spread(centre[name], (rerun[name] for rerun in reruns)).deviation()

        step = packing.pack({name: weights[name] - updated for name, updated in exact.items()}, 1)
        bounds = {
            name: MARGIN * deviation(name, quiet, noisy) + 3 * deviation(name, exact, sides)
            for name in exact
        }
        error = ROUNDING * (64 + 4 / (1 - self.slowest_decay)) * np.abs(step)
        error += self._roundings_of_weights(packing) * ROUNDING * np.abs(context.weights[index])
        return Bounded(step, error + packing.pack(bounds, 1))

    def _roundings_of_weights(self, packing: Packing) -> Array:
        """Beyond those of storing them. A factor just under 1 is good to half a rounding."""
        if not self.additions:
            return np.array(2.0)
        return packing.mask(self._decayed()) * (self.additions - 0.5)

    def _decayed(self) -> set[str]:
        return {name for decay in self.decays for name in self.names - decay.excluded}


@dataclass(frozen=True)
class AtAnotherRate(Transform):
    """Rescales an own update from the rate that it has built in to the chain's."""

    built_in: Schedule

    def __call__(self, flow: Flow, context: Context) -> Flow:
        own = self.built_in(context.steps)
        factor = Bounded(*(array / np.where(own == 0, 1, own) for array in context.rate))
        return Flow(product(factor, flow.direction))


def at_rate(own: Optimizer, rate: float | Schedule) -> Optimizer:
    other = replace(own, rate=rate)
    return other.then(AtAnotherRate(own.rates)) if own.find(OwnUpdate) else other
