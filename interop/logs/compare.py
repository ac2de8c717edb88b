"""The verdict on two logs."""

from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause, Curve, Divergence, Finding, Mismatch, Stage, Verdict
from interop.logs.alignment import pairings
from interop.logs.hints import hints, is_flat
from interop.logs.judge import COARSE, SAME_STEPS, Judgement, judge
from interop.logs.pairing import Pairing
from interop.logs.series import Series

_UNKNOWN = Cause("unknown", "logs hold no weights or gradients, so they cannot show the cause")
_TELLING = 10
"""How many tolerances apart two kinds of mean must be expected to lie for a match to tell."""


def compare_logs(reference: Series, port: Series, *, same_start: bool = False) -> Verdict:
    """`same_start` is the user's word that both runs had the same weights and batches."""
    with np.errstate(all="ignore"):  # Logs may hold any number, and non-finite ones are judged.
        pairing, judgement = _best(list(pairings(reference, port)), same_start)
        judgement = _withdrawn_if_unsupported(judgement, pairing, reference, port)
        agreed = judgement.outcome == "equivalent"
        learned = not is_flat(pairing.shared[0]) if agreed else None
        return Verdict(
            outcome=judgement.outcome,
            summary=judgement.summary,
            engines=_names(reference, port),
            reference=Curve(pairing.reference.values, pairing.reference.steps),
            port=Curve(pairing.port.values, pairing.port.steps),
            checked_stages=("loss",),
            checked_steps=len(pairing.errors),
            finding=None if judgement.index is None else _finding(pairing, judgement.index),
            not_checked=tuple(_not_checked(pairing)),
            warnings=tuple(_warnings(pairing, judgement, learned)),
            notes=tuple(_notes(reference, port, pairing, judgement)),
            learned=learned,
            shares=_shares(pairing) if agreed else {},
        )


def _best(candidates: list[Pairing], same_start: bool) -> tuple[Pairing, Judgement]:
    """The pairing that fits best. It diverged only if those that fit as well did too."""

    def fit(pairing: Pairing) -> tuple[bool, bool, int]:
        believed = pairing.is_believed(pairing.matching)
        whole = believed and 1 < pairing.matching == len(pairing.errors)
        return whole, believed, pairing.matching

    best = max(candidates, key=lambda pairing: (fit(pairing), len(pairing.errors) > 0))
    judgement = judge(best, same_start=same_start)
    others = (pairing for pairing in candidates if pairing is not best)
    rivals = [
        pairing
        for pairing in others
        if fit(pairing) == fit(best) or pairing.matching > best.matching
    ]
    disputed = judgement.outcome == "diverged" and any(
        judge(rival, same_start=same_start).outcome != "diverged" for rival in rivals
    )
    if disputed or (len(best.errors) and not all(len(rival.errors) for rival in rivals)):
        summary = "the losses differ, but the counters leave it open which steps belong together"
        judgement = Judgement("inconclusive", summary, SAME_STEPS)
    return best, judgement


def _withdrawn_if_unsupported(
    judgement: Judgement, pairing: Pairing, reference: Series, port: Series
) -> Judgement:
    """A verdict on the pairs may be undone by what else is known of a log."""
    for name, series in (("reference", reference), ("port", port)):
        if judgement.outcome == "equivalent" and series.non_finite_line is not None:
            summary = f"the shared values match, but the {name}'s loss is not finite"
            return Judgement("inconclusive", f"{summary} on line {series.non_finite_line}")
        if judgement.outcome == "diverged" and series.may_lag:
            summary = f"the losses differ, but the {name}'s log does not tie them to whole steps"
            return Judgement("inconclusive", summary, SAME_STEPS)
        index = judgement.index
        if index is not None and series.doubt and not _settles_doubt(series, pairing, index):
            return Judgement(
                "inconclusive", f"the losses differ, but the {name}'s {series.doubt.reason}"
            )
    return judgement


def _settles_doubt(series: Series, pairing: Pairing, apart: int) -> bool:
    """Whether the difference at the pair `apart` stands, whichever mean the bar shows."""
    if np.isinf(pairing.errors[apart]):
        return True
    # Two kinds of mean match only while the loss stands still. So a match on a moving curve shows
    # that both logs hold the same kind. The noise of batches averages out with the root of their
    # number.
    shown = np.append(pairing.shared[0].values[:apart], series.first_drawn or 0)
    tolerance = pairing.limits[:apart].max(initial=0) * np.sqrt(series.steps_per_value)
    return bool(apart and np.ptp(shown) > _TELLING * tolerance)


def _names(reference: Series, port: Series) -> tuple[str, str]:
    ours, theirs = PurePath(reference.source).name, PurePath(port.source).name
    return (reference.source, port.source) if ours == theirs else (ours, theirs)


def _finding(pairing: Pairing, index: int) -> Finding:
    ours, theirs = pairing.shared
    expected, actual = float(ours.values[index]), float(theirs.values[index])
    mismatch = Mismatch(1, 1, (), expected, actual, float(pairing.limits[index]))
    return Finding(Divergence(int(ours.steps[index]), "loss", None, mismatch), _UNKNOWN)


def _shares(pairing: Pairing) -> dict[Stage, Array]:
    """A verdict has a share for every step from 0, which suits only logs of every step."""
    steps = pairing.shared[0].steps
    if not len(steps) or steps[-1] >= len(steps):
        return {}
    return {"loss": np.where(pairing.errors == 0, 0, pairing.errors / pairing.limits)}


def _not_checked(pairing: Pairing) -> Iterator[str]:
    yield "weights, data, gradients and updates, which logs do not hold"
    for name, side in (("reference", pairing.reference), ("port", pairing.port)):
        if alone := len(side.steps) - len(pairing.errors):
            yield f"{alone:,} of the {name}'s {len(side.steps):,} values, which have no partner"


def _warnings(pairing: Pairing, judgement: Judgement, learned: bool | None) -> Iterator[str]:
    if learned is False:
        yield "neither run learned: two flat curves agree whatever the code does"
    if judgement.outcome == "equivalent" and pairing.limits.min() > COARSE * pairing.sizes.max():
        yield "the losses have too few digits to show a difference of 1%; print more"


def _notes(
    reference: Series, port: Series, pairing: Pairing, judgement: Judgement
) -> Iterator[str]:
    for series in (reference, port):
        yield f"read from {series.source}: {series.description}"
    yield f"paired {pairing.how}"
    if judgement.outcome == "equivalent":
        return
    if pairing.matching < len(pairing.errors):
        yield from hints(pairing)
    for name, series, other in (("reference", reference, port), ("port", port, reference)):
        if series.non_finite_line is not None:
            yield f"the {name}'s loss is not finite on line {series.non_finite_line}"
        differ = pairing.matching < len(pairing.errors)
        if series.doubt and differ and judgement.outcome == "inconclusive":
            yield f"the {name}'s {series.doubt.reason}; {series.doubt.advice}"
        elif series.steps_per_value > 1 == other.steps_per_value and not pairing.matching:
            yield f"the {name}'s bar may show a mean over each epoch; the other log must do so too"
    if judgement.advice:
        yield judgement.advice
