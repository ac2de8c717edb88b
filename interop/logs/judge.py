"""What one pairing of two logs shows. Logs hold no state, so doubt gives `inconclusive`."""

from dataclasses import dataclass

import numpy as np

from interop.base.verdict import Outcome
from interop.logs import drift
from interop.logs.hints import is_flat
from interop.logs.pairing import SUM_ERROR, Pairing, Side
from interop.logs.untrained import untrained_value

RECORD = (
    "to tell rounding from a bug, record the port (`tfmirror init-recorder DIR`) "
    "and judge each step with `tfmirror check`"
)
ONE_START = (
    "two correct programs with their own seeds differ from the first value. Give them one start: "
    "save the weights with `tfmirror weights MODEL.keras --to FILE`, load them in the port, "
    "feed both the same batches, and pass --same-start"
)
SAME_STEPS = "make both programs print the same quantity at the same steps, each with its step"
MORE_DIGITS = "print the losses with more digits"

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
    outcome: Outcome
    summary: str
    advice: str | None = None
    index: int | None = None
    """The first pair that differs, where the logs diverged."""


def judge(pairing: Pairing, *, same_start: bool) -> Judgement:
    pairs = len(pairing.errors)
    if not pairs:
        return Judgement("inconclusive", "the logs have no step in common", SAME_STEPS)
    apart = drift.first_apart(pairing)
    if not any(np.isfinite(side.values[0]) for side in pairing.shared):
        return Judgement("inconclusive", "neither log starts with a finite loss")
    if not pairing.is_believed(apart) and (apart or same_start or pairing.evidence > 1):
        return Judgement(
            "inconclusive",
            "the logs count in different ways, and too few values match to pair them",
            SAME_STEPS if apart or same_start else f"{SAME_STEPS}; also, {ONE_START}",
        )
    if pairing.matching == pairs:
        return _judge_agreement(pairing)
    if apart == pairs:
        summary = f"the losses differ by at most {pairing.errors.max():.1e}, which may be rounding"
        return Judgement("inconclusive", summary, RECORD)
    if not (same_start or apart):
        summary = f"the losses differ from the first value: {_values(pairing, 0)}"
        return Judgement("inconclusive", summary, ONE_START)
    if not same_start and (doubt := _why_starts_may_differ(pairing, apart)):
        return Judgement("inconclusive", doubt, ONE_START)
    return _judge_difference(pairing, apart)


def _why_starts_may_differ(pairing: Pairing, apart: int) -> str | None:
    """None if the pairs before `apart`, which match, show that the runs had one start."""
    start, limits = pairing.shared[0].values[:apart], pairing.limits[:apart]
    if limits.min() > (COARSE if apart > 1 else _COARSE_ALONE) * pairing.sizes[0]:
        return "the losses differ, and have too few digits to show that they began alike"
    stayed = np.ptp(start) <= _LEFT_START * abs(start[0])
    if stayed and (value := untrained_value(float(start[0]), float(limits[0]))):
        return f"the losses match only near {value}, where an untrained model starts with any seed"
    return None


def _judge_difference(pairing: Pairing, apart: int) -> Judgement:
    """For runs from one start."""
    step = pairing.shared[0].steps[apart]
    where = f"at step {step}: {_values(pairing, apart)}"
    if step >= pairing.sure_before:
        summary = f"the losses part {where}, but a log does not show how long its epochs are"
        return Judgement("inconclusive", summary, SAME_STEPS)
    if np.isinf(pairing.errors[apart]):
        # An overflow that rounding delays by a step is the same overflow.
        if not any(np.isfinite(side.values[apart : apart + 2]).all() for side in pairing.shared):
            return Judgement("inconclusive", f"both losses stop being finite near step {step}")
        return Judgement("diverged", f"only one loss stays finite {where}", RECORD, apart)
    if kind := drift.beyond_rounding(pairing):
        how = "early" if kind == "early" else "suddenly"
        return Judgement("diverged", f"the losses part {how}, {where}", RECORD, apart)
    finite = pairing.errors[np.isfinite(pairing.errors)]
    summary = f"the losses drift apart from step {step}, by up to {finite.max():.1e}"
    return Judgement("inconclusive", f"{summary}; rounding can do that, and so can a bug", RECORD)


def _judge_agreement(pairing: Pairing) -> Judgement:
    ours, theirs = pairing.shared
    pairs = len(ours.steps)
    sides = (
        ("reference", pairing.reference, pairing.port),
        ("port", pairing.port, pairing.reference),
    )
    for name, side, other in sides:
        if shortfall := _shortfall(side, other):
            summary = f"the {pairs:,} shared values match, but the {name} {shortfall}"
            return Judgement("inconclusive", summary)
    if pairs == 1:
        summary = "the logs share one value only, which matches but shows no update"
        return Judgement("inconclusive", summary, SAME_STEPS)
    if _hides_movement(pairing):
        summary = "the losses match, but have too few digits to show how the curve moves"
        return Judgement("inconclusive", summary, MORE_DIGITS)
    equal = np.maximum(ours.units, theirs.units) / 2 + SUM_ERROR * pairing.sizes
    flips = np.count_nonzero(pairing.errors > equal)
    if flips > max(1, _FLIPS * pairs):
        summary = f"{flips:,} of {pairs:,} losses differ in their last digit, which may be rounding"
        return Judgement("inconclusive", summary, RECORD)
    but = f", but for {flips:,} that rounded the other way" if flips else ""
    return Judgement("equivalent", f"{pairs:,} losses are equal to the printed digits{but}")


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


def _shortfall(side: Side, other: Side) -> str | None:
    """Whether `side` lacks a value that it would have printed, had it run as long as `other`."""
    if side.steps[-1] + side.stride <= other.steps[-1]:
        return f"stops at step {side.steps[-1]} and the other log at step {other.steps[-1]}"
    if side.steps[0] - other.steps[0] > (side.stride if side.stride > 1 else 0):
        return f"begins at step {side.steps[0]} and the other log at step {other.steps[0]}"
    return None


def _values(pairing: Pairing, index: int) -> str:
    ours, theirs = (
        f"{series.values[index]:.9g} (line {series.lines[index]})" for series in pairing.shared
    )
    return f"{ours} against {theirs}"
