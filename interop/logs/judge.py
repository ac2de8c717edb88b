"""What one pairing of two logs shows. Logs hold no state, so doubt gives `inconclusive`."""

from dataclasses import dataclass

import numpy as np

from interop.base.remarks import Agreement, Difference, Doubt, Note, Reason
from interop.logs import drift
from interop.logs.hints import is_flat
from interop.logs.pairing import SUM_ERROR, Pairing, Side
from interop.logs.untrained import untrained_value

RECORD, ONE_START, SAME_STEPS = Note("record"), Note("one-start"), Note("same-steps")

COARSE = 0.01
"""Values whose last digit is above this part of their size match by chance too often."""
_COARSE_ALONE = 5e-4
"""The same where only the first values match. Own seeds often start within a few percent."""
_VISIBLE = 5
"""A curve must move by this many units of the last digit for a match to show anything."""
_LEFT_START = 0.05
"""Runs with their own seeds part before their loss has moved by this part of its first value."""
_FLIPS = 0.25
"""Up to this part of the values may round to neighbouring last digits."""


@dataclass(frozen=True)
class Judgement:
    reason: Reason
    advice: Note | None = None
    index: int | None = None
    """The first pair that differs, where the logs diverged."""

    @property
    def agrees(self) -> bool:
        return isinstance(self.reason, Agreement)

    @property
    def diverged(self) -> bool:
        return self.index is not None


def judge(pairing: Pairing, *, same_start: bool) -> Judgement:
    pairs = len(pairing.errors)
    if not pairs:
        return Judgement(Doubt("no-common-step"), SAME_STEPS)
    apart = drift.first_apart(pairing)
    if not any(np.isfinite(side.values[0]) for side in pairing.shared):
        return Judgement(Doubt("no-finite-start"))
    if not pairing.is_believed(apart) and (apart or same_start or pairing.evidence > 1):
        both = Note("both", first=SAME_STEPS, second=ONE_START)
        return Judgement(Doubt("counts-differ"), SAME_STEPS if apart or same_start else both)
    if pairing.matching == pairs:
        return _judge_agreement(pairing)
    if apart == pairs:
        return Judgement(Doubt("small-difference", gap=pairing.errors.max()), RECORD)
    if not same_start and (doubt := _why_starts_may_differ(pairing, apart)):
        return Judgement(doubt, ONE_START)
    return _judge_difference(pairing, apart)


def _why_starts_may_differ(pairing: Pairing, apart: int) -> Doubt | None:
    """None if the pairs before `apart`, which match, show that the runs had one start."""
    if not apart:
        return Doubt("starts-differ", losses=_printed(pairing, 0))
    start, limits = pairing.shared[0].values[:apart], pairing.limits[:apart]
    if limits.min() > (COARSE if apart > 1 else _COARSE_ALONE) * pairing.sizes[0]:
        return Doubt("start-coarse")
    stayed = np.ptp(start) <= _LEFT_START * abs(start[0])
    if stayed and (value := untrained_value(float(start[0]), float(limits[0]))):
        return Doubt("start-untrained", value=value)
    return None


def _judge_difference(pairing: Pairing, apart: int) -> Judgement:
    """For runs from one start."""
    step, losses = pairing.shared[0].steps[apart], _printed(pairing, apart)
    if step >= pairing.sure_before:
        return Judgement(Doubt("epochs-unknown", step=step, losses=losses), SAME_STEPS)
    if np.isinf(pairing.errors[apart]):
        # An overflow that rounding delays by a step is the same overflow.
        if not any(np.isfinite(side.values[apart : apart + 2]).all() for side in pairing.shared):
            return Judgement(Doubt("both-overflow", step=step))
        return Judgement(Difference("one-stays-finite", step=step, losses=losses), RECORD, apart)
    if kind := drift.beyond_rounding(pairing):
        parting = Difference("losses-part", step=step, losses=losses, is_early=kind == "early")
        return Judgement(parting, RECORD, apart)
    finite = pairing.errors[np.isfinite(pairing.errors)]
    return Judgement(Doubt("drift", step=step, gap=finite.max()), RECORD)


def _judge_agreement(pairing: Pairing) -> Judgement:
    ours, theirs = pairing.shared
    pairs = len(ours.steps)
    sides = (
        ("reference", pairing.reference, pairing.port),
        ("port", pairing.port, pairing.reference),
    )
    for name, side, other in sides:
        if (end := _short_end(side, other)) is not None:
            step, further = side.steps[end], other.steps[end]
            return Judgement(Doubt("log-short", pairs=pairs, side=name, step=step, other=further))
    if pairs == 1:
        return Judgement(Doubt("one-value"), SAME_STEPS)
    if _hides_movement(pairing):
        return Judgement(Doubt("too-few-digits"), Note("more-digits"))
    equal = np.maximum(ours.units, theirs.units) / 2 + SUM_ERROR * pairing.sizes
    flips = np.count_nonzero(pairing.errors > equal)
    if flips > max(1, _FLIPS * pairs):
        return Judgement(Doubt("last-digits", flips=flips, pairs=pairs), RECORD)
    return Judgement(Agreement("equal-digits", pairs=pairs, flips=flips))


def _hides_movement(pairing: Pairing) -> bool:
    """Whether a port that learns otherwise, or not at all, could have printed the same digits."""
    ours, theirs = pairing.shared
    units = np.maximum(ours.units, theirs.units)
    is_coarse = units.min() > COARSE * pairing.sizes.max()
    if is_flat(ours) and is_flat(theirs):
        return bool(is_coarse)
    values = ours.values if ours.units.max() <= theirs.units.max() else theirs.values
    if is_coarse:  # One high first value does not make up for a tail that is all zeros.
        usual = values <= np.quantile(values, 0.9)
        values, units = values[usual], units[usual]
    margins = _VISIBLE * units / 2
    return bool((values - margins).max() < (values + margins).min())


def _short_end(side: Side, other: Side) -> int | None:
    """The index of an end at which `side` lacks a value that it would have printed, had it run as
    long as `other`."""
    if side.steps[-1] + side.stride <= other.steps[-1]:
        return -1
    if side.steps[0] - other.steps[0] > (side.stride if side.stride > 1 else 0):
        return 0
    return None


def _printed(pairing: Pairing, index: int) -> list[tuple[float, int]]:
    return [(side.values[index], side.lines[index]) for side in pairing.shared]
