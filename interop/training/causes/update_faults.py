"""Candidates in which the port's optimizer is not the reference's."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from interop.base.arrays import Array
from interop.numerics.fitting import Unknown
from interop.numerics.packing import Packing
from interop.optimizers.chain import Optimizer, Transform
from interop.optimizers.own import OwnUpdate
from interop.optimizers.transforms import (
    Count,
    Momentum,
    ScaleByAdam,
    ScaleByRate,
    ScaleByRms,
    ScaleTensors,
    SumRepeatedIds,
    WeightDecay,
    adam,
    rmsprop,
    sgd,
)
from interop.text.amounts import number
from interop.text.names import owner, some_of
from interop.training.causes import rate_faults
from interop.training.causes.candidate import DECAY, Candidate, fixed, powers_of_ten
from interop.training.causes.evidence import Evidence
from interop.training.prediction import StepVariant

_EPSILONS = powers_of_ten(-12, -1)
_EPSILON_PLACES = {
    "before correction": "before the correction, as Keras and TensorFlow do",
    "after correction": "after the correction, as PyTorch does",
    "in root": "inside the square root",
}

# The defaults of Keras, TensorFlow 1, TensorFlow.NET and PyTorch.
_OPTIMIZERS = {
    "plain SGD": sgd(0),
    "SGD with momentum 0.9": sgd(0, 0.9),
    "SGD with Nesterov momentum 0.9": sgd(0, 0.9, nesterov=True),
    "Adam with ε = 1e-7": adam(0, ScaleByAdam()),
    "Adam with ε = 1e-8": adam(0, ScaleByAdam(epsilon=1e-8)),
    "PyTorch's Adam": adam(0, ScaleByAdam(epsilon=1e-8, epsilon_place="after correction")),
    "RMSprop": rmsprop(0, ScaleByRms()),
    "RMSprop with ε = 1e-8": rmsprop(0, ScaleByRms(epsilon=1e-8)),
    "TensorFlow.NET's RMSprop": rmsprop(0, ScaleByRms(epsilon_in_root=False)),
    "PyTorch's RMSprop": rmsprop(0, ScaleByRms(0.99, 1e-8, epsilon_in_root=False)),
}


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    own, packing = evidence.reference.optimizer, evidence.reference.packing
    if evidence.stage != "update":
        return
    if unmoved := [name for name in evidence.symptoms.unmoved if name not in packing.state]:
        yield fixed(
            "weights-not-updated",
            StepVariant(own.then(ScaleTensors(dict.fromkeys(unmoved, 0)))),
            f"the port never moves {some_of(unmoved)}; hand it to the optimizer",
        )
    if slices := evidence.failing_step.evaluation.slices:
        yield fixed(
            "sparse-gradient-form",
            StepVariant(own.after(SumRepeatedIds())),
            f"the port sums the gradients of a repeated id in {some_of(slices[0])} first; Keras "
            "squares and clips each on its own, so do that, or make the gradient dense in Python",
        )
    if (update := own.find(OwnUpdate)) and update.other_form:
        other, summary = update.other_form
        yield fixed("optimizer-differs", _tuned(own, OwnUpdate, update=other), summary)
    yield from rate_faults.candidates(own, evidence.step)
    momentum = own.find(Momentum)
    if scaling := own.find(ScaleByAdam):
        yield from _adam(own, scaling)
    if momentum:
        yield from _momentum(own, momentum)
    if rms := own.find(ScaleByRms):
        yield from _rmsprop(own, rms)
    if own.name != "SGD" or (momentum and momentum.momentum):
        for rate in dict.fromkeys([own.rate, rate_faults.first_rate(own)]):
            yield fixed(
                "optimizer-state-reset",
                StepVariant(replace(own, forgets=True, rate=rate)),
                "the port's optimizer starts afresh at every step; make it once, outside the loop",
            )
    yield from _other_optimizers(own, sparse=bool(slices))


def _tuned(own: Optimizer, kind: type[Transform], **settings: Any) -> StepVariant:
    return StepVariant(own.tuned(kind, **settings))


def _fitting(
    id: str, own: Optimizer, kind: type[Transform], summary: str, **unknowns: Unknown
) -> Candidate:
    """A candidate in which these settings of one transform are fitted."""

    def variant(*values: float) -> StepVariant:
        return _tuned(own, kind, **dict(zip(unknowns, values, strict=True)))

    return Candidate(id, variant, summary, tuple(unknowns.values()))


def _adam(own: Optimizer, scaling: ScaleByAdam) -> Iterator[Candidate]:
    tuned, epsilon = partial(_tuned, own, ScaleByAdam), number(scaling.epsilon)
    differs = f"the port's Adam uses ε = {{0}}, the reference {epsilon}"
    for default in sorted({1e-7, 1e-8} - {scaling.epsilon}):
        yield fixed("adam-epsilon-differs", tuned(epsilon=default), differs.format(number(default)))
    yield _fitting("adam-epsilon-differs", own, ScaleByAdam, differs, epsilon=_EPSILONS)
    when = scaling.epsilon_place.split()[0]
    remedy = f"the reference adds {epsilon} to √v, {when} the bias correction"
    for place, where in _EPSILON_PLACES.items():
        if place == scaling.epsilon_place:
            continue
        form = own.tuned(ScaleByAdam, epsilon_place=place)
        yield fixed(
            "adam-epsilon-form", StepVariant(form), f"the port's Adam adds ε {where}; {remedy}"
        )
        summary = f"the port's Adam adds ε = {{0}} {where}; {remedy}"
        yield _fitting("adam-epsilon-form", form, ScaleByAdam, summary, epsilon=_EPSILONS)
    yield fixed("adam-epsilon-differs", tuned(epsilon=0.0), differs.format(0))
    correction = "divide m by 1 − β1^t, and v by 1 − β2^t"
    if scaling.epsilon_place == "before correction":
        correction = "multiply the rate by √(1 − β2^t) / (1 − β1^t)"
    omissions = {"": (False, False), " of m": (False, True), " of v": (True, False)}
    for which, corrects in omissions.items():
        summary = f"the port's Adam leaves out the bias correction{which}; {correction}"
        yield fixed("adam-bias-correction-missing", tuned(corrects=corrects), summary)
    for how, count in _COUNTS:
        summary = f"the port's Adam {how}; t is 1 at the first step, and grows by one a step"
        yield fixed("adam-step-count", tuned(count=count), summary)
    id, first, second = "adam-beta-differs", number(scaling.beta_1), number(scaling.beta_2)
    with_betas = partial(_fitting, id, own, ScaleByAdam)
    yield fixed(id, tuned(beta_1=0.0), f"the port's Adam uses β1 = 0, the reference {first}")
    yield with_betas(f"the port's Adam uses β1 = {{0}}, the reference {first}", beta_1=DECAY)
    yield with_betas(f"the port's Adam uses β2 = {{0}}, the reference {second}", beta_2=DECAY)
    both = f"the port's Adam uses β1 = {{0}} and β2 = {{1}}, the reference {first} and {second}"
    coarse = Unknown([0.5, 0.95, 0.999], below_one=True)
    yield with_betas(both, beta_1=coarse, beta_2=coarse)


def _in_turn(steps: Array, packing: Packing, *, backwards: bool, by_layer: bool) -> Array:
    """One counter that every tensor, or every layer, advances in turn."""
    owners = {name: owner(name) if by_layer else name for name in packing.trained}
    order = dict.fromkeys(reversed(owners.values()) if backwards else owners.values())
    turns = {holder: turn for turn, holder in enumerate(order, 1)}
    own_turns = [turns[owners[name]] if name in owners else 1 for name in packing.names]
    return steps * len(turns) + packing.spread(np.array(own_turns))


_COUNTS: list[tuple[str, Count]] = [
    ("counts steps from 2", lambda steps, _: steps + 2),
    ("counts steps from 0", lambda steps, _: steps),
    ("counts the first step twice", lambda steps, _: np.maximum(steps, 1)),
    ("never advances its step count", lambda steps, _: np.ones_like(steps)),
    *(
        (
            f"counts a step for each {'layer' if by_layer else 'tensor'}",
            partial(_in_turn, backwards=backwards, by_layer=by_layer),
        )
        for by_layer, backwards in product((False, True), repeat=2)
    ),
]


def _rmsprop(own: Optimizer, scaling: ScaleByRms) -> Iterator[Candidate]:
    id, in_root = "rmsprop-epsilon-form", scaling.epsilon_in_root
    form = own.tuned(ScaleByRms, epsilon_in_root=not in_root)
    theirs, ours = ("√v + {0}", "√(v + {0})")[:: 1 if in_root else -1]
    wanted = f"the reference by {ours.format(number(scaling.epsilon))}"
    summary = f"the port's RMSprop divides by {theirs}, {wanted}"
    yield fixed(id, StepVariant(form), summary.format("ε"))
    yield _fitting(id, form, ScaleByRms, summary, epsilon=_EPSILONS)
    if not in_root and scaling.rho != (keras := ScaleByRms()).rho:
        summary = summary.format(number(keras.epsilon))
        summary += f"; it also has Keras's ρ = {keras.rho}, the reference {number(scaling.rho)}"
        settings = vars(keras) | {"centered": scaling.centered}
        yield fixed(id, _tuned(own, ScaleByRms, **settings), summary)


def _momentum(own: Optimizer, momentum: Momentum) -> Iterator[Candidate]:
    id = "momentum-differs"

    def named(nesterov: bool) -> str:
        return "Nesterov momentum" if nesterov else "momentum"

    wanted = f"the reference {named(momentum.nesterov)} {number(momentum.momentum)}"
    if momentum.momentum:
        yield fixed(id, StepVariant(own.without(Momentum)), f"the port has no momentum, {wanted}")
        other = not momentum.nesterov
        summary = f"the port has {'Nesterov' if other else 'plain'} momentum, {wanted}"
        yield fixed(id, _tuned(own, Momentum, nesterov=other), summary)
        swap: dict[Transform, Transform] = {momentum: ScaleByRate(), ScaleByRate(): momentum}
        swapped = replace(own, chain=tuple(swap.get(link, link) for link in own.chain))
        theirs, ours = "each gradient by the rate, as Keras does", "after the momentum"
        if own.chain.index(ScaleByRate()) < own.chain.index(momentum):
            theirs, ours = "by the rate after the momentum, as PyTorch does", "each gradient"
        summary = f"the port multiplies {theirs}; the reference multiplies {ours}"
        yield fixed(id, StepVariant(swapped), summary)
    for nesterov in (False, True):
        summary = f"the port has {named(nesterov)} {{0}}, {wanted}"
        form = own.tuned(Momentum, nesterov=nesterov)
        yield _fitting(id, form, Momentum, summary, momentum=DECAY)


def _other_optimizers(own: Optimizer, sparse: bool) -> Iterator[Candidate]:
    id = "optimizer-differs"
    decoupled = own.name == "Adam" and type(own.find(WeightDecay)) is WeightDecay
    wanted = f"the reference {'AdamW' if decoupled else own.name}"
    for name, plain in _OPTIMIZERS.items():
        if plain.name == own.name:
            continue
        dense = plain.after(SumRepeatedIds())
        for other in (dense, plain) if sparse else (dense,):
            summary = f"the port uses {name}, {wanted}"
            yield fixed(id, StepVariant(replace(other, rate=own.rate)), summary)
            summary = f"the port uses {name} at a rate of {{0}}, {wanted}"
            yield Candidate(id, partial(rate_faults.at_rate, other), summary, (rate_faults.RATES,))
