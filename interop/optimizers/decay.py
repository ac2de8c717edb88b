"""An L2 penalty λ/2 · Σw² in the loss adds λ · w to the gradient, as coupled weight decay does."""

from collections import defaultdict

from interop.numerics.packing import Packing
from interop.optimizers.chain import Optimizer
from interop.optimizers.own import OwnUpdate
from interop.optimizers.transforms import CoupledWeightDecay, WeightDecay, is_plain_sgd

Factors = dict[str, float]
"""λ, by tensor."""


def decays_of(optimizer: Optimizer) -> list[WeightDecay]:
    """One for each group of weights that is decayed alike."""
    if update := optimizer.find(OwnUpdate):
        return list(update.decays)
    return [transform for transform in optimizer.chain if isinstance(transform, WeightDecay)]


def with_decay(optimizer: Optimizer, decay: WeightDecay) -> Optimizer:
    is_coupled = isinstance(decay, CoupledWeightDecay)
    return optimizer.after(decay) if is_coupled else optimizer.then(decay)


def factors_of(decays: list[WeightDecay], packing: Packing) -> Factors:
    return {
        name: decay.factor
        for decay in decays
        for name in packing.trained
        if name not in decay.excluded
    }


def acts_as_penalty(optimizer: Optimizer) -> bool:
    """Whether its decay does."""
    is_coupled = all(isinstance(decay, CoupledWeightDecay) for decay in decays_of(optimizer))
    return is_coupled or is_plain_sgd(optimizer)


def for_penalized_gradients(optimizer: Optimizer, factors: Factors) -> Optimizer:
    """The same update, from gradients that already hold its decay."""
    if optimizer.find(OwnUpdate):
        return optimizer.tuned(OwnUpdate, added={name: -factor for name, factor in factors.items()})
    return optimizer.without(WeightDecay)


def for_unpenalized_gradients(
    optimizer: Optimizer, factors: Factors, packing: Packing
) -> Optimizer:
    """The same update, from gradients that lack this penalty."""
    if optimizer.find(OwnUpdate):
        return optimizer.tuned(OwnUpdate, added=factors)
    groups = defaultdict[float, set[str]](set)
    for name, factor in factors.items():
        groups[factor].add(name)
    for factor, names in groups.items():
        excluded = frozenset(packing.trained) - names
        optimizer = optimizer.after(CoupledWeightDecay(factor, excluded))
    return optimizer
