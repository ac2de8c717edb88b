"""Candidates in which the port's optimizer is not the reference's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from interop.arrays import Array
from interop.causes.candidate import (
    DECAY,
    Candidate,
    Unknown,
    fixed,
    listed,
    number,
    powers_of_ten,
)
from interop.causes.evidence import Evidence
from interop.checks.theory import Theory
from interop.numerics.packing import Packing
from interop.optimizers.rules import Rule

_RATES = powers_of_ten(-5, 0)
_EPSILONS = powers_of_ten(-12, -1)

# The defaults of Keras, TensorFlow 1, TensorFlow.NET and PyTorch.
_OPTIMIZERS = {
    "plain SGD": Rule("SGD", 0),
    "SGD with momentum 0.9": Rule("SGD", 0, momentum=0.9),
    "SGD with Nesterov momentum 0.9": Rule("SGD", 0, momentum=0.9, nesterov=True),
    "Adam with ε = 1e-7": Rule("Adam", 0),
    "Adam with ε = 1e-8": Rule("Adam", 0, epsilon=1e-8),
    "PyTorch's Adam": Rule("Adam", 0, epsilon=1e-8, epsilon_place="after correction"),
    "RMSprop": Rule("RMSprop", 0, beta_2=0.9),
    "RMSprop with ε = 1e-8": Rule("RMSprop", 0, beta_2=0.9, epsilon=1e-8),
    "TensorFlow.NET's RMSprop": Rule("RMSprop", 0, beta_2=0.9, epsilon_place="other side of root"),
    "PyTorch's RMSprop": Rule(
        "RMSprop", 0, beta_2=0.99, epsilon=1e-8, epsilon_place="other side of root"
    ),
}


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    rule = evidence.reference.rule
    if rule is None or evidence.stage != "update":
        return
    if unmoved := evidence.symptoms.unmoved:
        yield fixed(
            "weights-not-updated",
            _with(rule, frozen=frozenset(unmoved)),
            f"the port never moves {listed(unmoved)}; hand it to the optimizer",
        )
    yield from _rates(rule, evidence.step)
    yield from _adam(rule) if rule.kind == "Adam" else _momentum(rule)
    if rule.kind == "RMSprop":
        yield from _rmsprop(rule)
    if rule.kind != "SGD" or rule.momentum:
        for rate in dict.fromkeys([rule.rate, _first_rate(rule)]):
            yield fixed(
                "optimizer-state-reset",
                _with(rule, forgets=True, rate=rate),
                "the port's optimizer starts afresh at every step; make it once, outside the loop",
            )
    yield from _weight_decay(rule, evidence.reference.packing)
    yield from _other_optimizers(rule)


def _with(rule: Rule, **settings: Any) -> Theory:
    return Theory(replace(rule, **settings))


def _fitting(id: str, rule: Rule, summary: str, **unknowns: Unknown) -> Candidate:
    """A candidate that is `rule` with these settings fitted."""

    def theory(*values: float) -> Theory:
        return _with(rule, **dict(zip(unknowns, values, strict=True)))

    return Candidate(id, theory, summary, tuple(unknowns.values()))


def _first_rate(rule: Rule) -> float:
    return float(rule.rates(np.zeros(1, int))[0])


def _rates(rule: Rule, step: int) -> Iterator[Candidate]:
    id, start = "learning-rate-differs", _first_rate(rule)
    own = f"a schedule from {number(start)}" if callable(rule.rate) else number(start)
    wanted = f", the reference with {own}"
    yield _fitting(id, rule, "the port steps with {0}" + wanted, rate=_RATES)
    length = powers_of_ten(0.5, 5, 0.25)
    schedules: list[tuple[str, Unknown, Callable[[float, Array], Array]]] = [
        ("a rate that is multiplied by {0} at every step", DECAY, lambda c, t: c**t),
        ("a rate that is divided by 1 + {0} × step", _RATES, lambda c, t: 1 / (1 + c * t)),
        (
            "a cosine decay over {0} steps",
            length,
            lambda c, t: (1 + np.cos(np.pi * np.minimum(t / c, 1))) / 2,
        ),
        ("a linear decay over {0} steps", length, lambda c, t: np.maximum(1 - t / c, 0)),
        ("a warm-up over {0} steps", length, lambda c, t: np.minimum(t / c, 1)),
    ]

    def scheduled(shape: Callable[[float, Array], Array], offset: int, constant: float) -> Theory:
        return _with(rule, rate=lambda steps: start * shape(constant, steps + offset))

    # A schedule that counts from 1 shows at step 0; of those from 0, only a warm-up does.
    for (name, unknown, shape), offset in product(schedules, (0,) if step else (0, 1)):
        theory = partial(scheduled, shape, offset)
        yield Candidate(id, theory, f"the port steps with {name}{wanted}", (unknown,))
    if step:
        for how, shape in [
            (f"every {step} steps", lambda c, t: c ** (t // step)),
            (f"from step {step}", lambda c, t: c ** (t >= step)),
        ]:
            summary = f"the port steps with a rate that is multiplied by {{0}} {how}{wanted}"
            yield Candidate(id, partial(scheduled, shape, 0), summary, (Unknown([0.1, 0.5]),))
    if callable(rule.rate):
        yield Candidate(
            id,
            lambda factor: _with(rule, rate=lambda steps: factor * rule.rates(steps)),
            "the port steps with {0} times the rate of the reference's schedule",
            (powers_of_ten(-2, 2),),
        )
        yield fixed(
            id,
            _with(rule, rate=lambda steps: rule.rates(steps + 1)),
            "the port's schedule is one step ahead; the reference's counts from 0",
        )


def _adam(rule: Rule) -> Iterator[Candidate]:
    epsilon = number(rule.epsilon)
    differs = f"the port's Adam uses ε = {{0}}, the reference {epsilon}"
    yield _fitting("adam-epsilon-differs", rule, differs, epsilon=_EPSILONS)
    remedy = f"the reference adds {epsilon} to √v, before the bias correction"
    for form, where in [
        (replace(rule, epsilon_place="after correction"), "after the correction, as PyTorch does"),
        (replace(rule, epsilon_place="other side of root"), "inside the square root"),
    ]:
        yield fixed("adam-epsilon-form", Theory(form), f"the port's Adam adds ε {where}; {remedy}")
        summary = f"the port's Adam adds ε = {{0}} {where}; {remedy}"
        yield _fitting("adam-epsilon-form", form, summary, epsilon=_EPSILONS)
    yield fixed("adam-epsilon-differs", _with(rule, epsilon=0.0), differs.format(0))
    for corrects, which in [
        ((False, False), ""),
        ((False, True), " of m"),
        ((True, False), " of v"),
    ]:
        yield fixed(
            "adam-bias-correction-missing",
            _with(rule, corrects=corrects),
            f"the port's Adam leaves out the bias correction{which}; "
            "multiply the rate by √(1 − β2^t) / (1 − β1^t)",
        )
    for how, count in _COUNTS:
        yield fixed(
            "adam-step-count",
            _with(rule, count=count),
            f"the port's Adam {how}; t is 1 at the first step, and grows by one a step",
        )
    id, first, second = "adam-beta-differs", number(rule.beta_1), number(rule.beta_2)
    yield fixed(id, _with(rule, beta_1=0.0), f"the port's Adam uses β1 = 0, the reference {first}")
    yield _fitting(
        id, rule, f"the port's Adam uses β1 = {{0}}, the reference {first}", beta_1=DECAY
    )
    yield _fitting(
        id, rule, f"the port's Adam uses β2 = {{0}}, the reference {second}", beta_2=DECAY
    )
    both = f"the port's Adam uses β1 = {{0}} and β2 = {{1}}, the reference {first} and {second}"
    coarse = Unknown([0.5, 0.95, 0.999], below_one=True)
    yield _fitting(id, rule, both, beta_1=coarse, beta_2=coarse)


def _in_turn(steps: Array, packing: Packing, *, backwards: bool, by_layer: bool) -> Array:
    """One counter that every tensor, or every layer, advances in turn."""
    owners = [name.rpartition("/")[0] if by_layer else name for name in packing.names]
    turns = list(dict.fromkeys(reversed(owners) if backwards else owners))
    return steps * len(turns) + packing.spread(np.array([turns.index(it) + 1 for it in owners]))


_COUNTS: list[tuple[str, Callable[[Array, Packing], Array]]] = [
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


def _rmsprop(rule: Rule) -> Iterator[Candidate]:
    id, form = "rmsprop-epsilon-form", replace(rule, epsilon_place="other side of root")
    wanted = f"the reference by √(v + {number(rule.epsilon)})"
    yield fixed(id, Theory(form), f"the port's RMSprop divides by √v + ε, {wanted}")
    summary = f"the port's RMSprop divides by √v + {{0}}, {wanted}"
    yield _fitting(id, form, summary, epsilon=_EPSILONS)


def _momentum(rule: Rule) -> Iterator[Candidate]:
    id = "momentum-differs"

    def named(nesterov: bool) -> str:
        return "Nesterov momentum" if nesterov else "momentum"

    wanted = f"the reference {named(rule.nesterov)} {number(rule.momentum)}"
    if rule.momentum:
        yield fixed(id, _with(rule, momentum=0.0), f"the port has no momentum, {wanted}")
        other = not rule.nesterov
        summary = f"the port has {'Nesterov' if other else 'plain'} momentum, {wanted}"
        yield fixed(id, _with(rule, nesterov=other), summary)
        yield fixed(
            id,
            _with(rule, rate_outside_momentum=True),
            "the port multiplies by the rate after the momentum, as PyTorch does; "
            "the reference multiplies each gradient",
        )
    for nesterov in (False, True):
        summary = f"the port has {named(nesterov)} {{0}}, {wanted}"
        yield _fitting(id, replace(rule, nesterov=nesterov), summary, momentum=DECAY)


def _weight_decay(rule: Rule, packing: Packing) -> Iterator[Candidate]:
    id = "weight-decay-differs"
    own = f"by {number(rule.weight_decay)}, apart from the gradient"
    wanted = f"the reference decays {own}" if rule.weight_decay else "the reference has no decay"
    if rule.weight_decay:
        yield fixed(id, _with(rule, weight_decay=0.0), f"the port has no weight decay; {wanted}")
    vectors = frozenset(name for name, shape in packing.shapes.items() if len(shape) < 2)
    for (undecayed, which), (coupled, how) in product(
        [(frozenset[str](), "weights"), (vectors, "kernels only")],
        [(False, ""), (True, ", through the gradient")],
    ):
        form = replace(rule, undecayed=undecayed, coupled_decay=coupled)
        summary = f"the port decays {which} by {{0}}{how}; {wanted}"
        yield _fitting(id, form, summary, weight_decay=powers_of_ten(-6, 0))


def _other_optimizers(rule: Rule) -> Iterator[Candidate]:
    id = "optimizer-differs"
    wanted = f"the reference {'AdamW' if rule.kind == 'Adam' and rule.weight_decay else rule.kind}"
    for name, other in _OPTIMIZERS.items():
        if other.kind != rule.kind:
            yield fixed(id, _with(other, rate=rule.rate), f"the port uses {name}, {wanted}")
            summary = f"the port uses {name} at a rate of {{0}}, {wanted}"
            yield _fitting(id, other, summary, rate=_RATES)
