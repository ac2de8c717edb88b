"""Candidates in which the port has another learning rate, or another schedule."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from interop.base.arrays import Array
from interop.numerics.fitting import Unknown
from interop.optimizers import own as own_update
from interop.optimizers.chain import Group, Optimizer, Schedule
from interop.text.amounts import number
from interop.text.names import some_of
from interop.training.causes.candidate import DECAY, Candidate, fixed, powers_of_ten
from interop.training.prediction import StepVariant

RATES = powers_of_ten(-5, 0)

_ID = "learning-rate-differs"
_LENGTHS = powers_of_ten(0.5, 5, 0.25)
_Shape = Callable[[float, Array], Array]
_SCHEDULES: list[tuple[str, Unknown, _Shape]] = [
    ("a rate that is multiplied by {0} at every step", DECAY, lambda c, t: c**t),
    ("a rate that is divided by 1 + {0} × step", RATES, lambda c, t: 1 / (1 + c * t)),
    (
        "a cosine decay over {0} steps",
        _LENGTHS,
        lambda c, t: (1 + np.cos(np.pi * np.minimum(t / c, 1))) / 2,
    ),
    ("a linear decay over {0} steps", _LENGTHS, lambda c, t: np.maximum(1 - t / c, 0)),
    ("a warm-up over {0} steps", _LENGTHS, lambda c, t: np.minimum(t / c, 1)),
]


def first_rate(own: Optimizer) -> float:
    return float(own.rates(np.zeros(1, int))[0])


def at_rate(own: Optimizer, rate: float | Schedule) -> StepVariant:
    return StepVariant(own_update.at_rate(own, rate))


def candidates(own: Optimizer, step: int) -> Iterator[Candidate]:
    start, stepping = first_rate(own), partial(at_rate, own)
    schedule = "a schedule from " if callable(own.rate) else ""
    wanted = f", the reference with {schedule}{number(start)}"
    near_own = Unknown([*RATES.guesses, start] if start > 0 else RATES.guesses)
    yield Candidate(_ID, stepping, "the port steps with {0}" + wanted, (near_own,))

    yield from _of_groups(own)

    def scheduled(shape: _Shape, offset: int, constant: float) -> StepVariant:
        return stepping(lambda steps: start * shape(constant, steps + offset))

    # A schedule that counts from 1 shows at step 0; of those from 0, only a warm-up does.
    for (name, unknown, shape), offset in product(_SCHEDULES, (0,) if step else (0, 1)):
        variant = partial(scheduled, shape, offset)
        yield Candidate(_ID, variant, f"the port steps with {name}{wanted}", (unknown,))
    if step:
        for how, shape in [
            (f"every {step} steps", lambda c, t: c ** (t // step)),
            (f"from step {step}", lambda c, t: c ** (t >= step)),
        ]:
            summary = f"the port steps with a rate that is multiplied by {{0}} {how}{wanted}"
            yield Candidate(_ID, partial(scheduled, shape, 0), summary, (Unknown([0.1, 0.5]),))
    if callable(own.rate):
        yield Candidate(
            _ID,
            lambda factor: stepping(lambda steps: factor * own.rates(steps)),
            "the port steps with {0} times the rate of the reference's schedule",
            (powers_of_ten(-2, 2),),
        )
        yield fixed(
            _ID,
            stepping(lambda steps: own.rates(steps + 1)),
            "the port's schedule is one step ahead; the reference's counts from 0",
        )


def _of_groups(own: Optimizer) -> Iterator[Candidate]:
    def scaled(group: Group, factor: float) -> StepVariant:
        other = group._replace(factor=lambda steps: factor * group.factor(steps))
        groups = tuple(other if existing is group else existing for existing in own.groups)
        return StepVariant(replace(own, groups=groups))

    for group in own.groups:
        names = some_of(sorted(group.names), 4)
        summary = f"the port steps {names} with {{0}} times the rate of their parameter group"
        yield Candidate(_ID, partial(scaled, group), summary, (powers_of_ten(-2, 2),))
    if own.groups:
        summary = "the port steps every weight with {0}; give each parameter group its own rate"
        plain = replace(own, groups=())
        yield Candidate(_ID, partial(at_rate, plain), summary, (RATES,))
        if callable(own.rate):
            yield fixed(_ID, StepVariant(plain), summary.replace("{0}", "one schedule"))
