"""The verdict on two logs."""

from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from interop.base.arrays import Array
from interop.base.remarks import Caution, Doubt, Note, Remark, Unchecked
from interop.base.verdict import Cause, Curve, Divergence, Finding, Mismatch, Stage, Verdict
from interop.logs.alignment import pairings
from interop.logs.hints import hint, is_flat
from interop.logs.judge import COARSE, SAME_STEPS, Judgement, judge
from interop.logs.pairing import Pairing
from interop.logs.series import Series

_UNKNOWN = Cause("unknown", "logs hold no weights or gradients, so they cannot show the cause")
_TELLING = 10
"""How many tolerances apart two kinds of mean must be expected to lie for a match to tell."""


@np.errstate(all="ignore")  # Logs may hold any number, and non-finite ones are judged.
def compare_logs(reference: Series, port: Series, *, same_start: bool = False) -> Verdict:
    """`same_start` is the user's word that both runs had the same weights and batches."""
    pairing, judgement = _best(list(pairings(reference, port)), same_start)
    judgement = _withdrawn_if_unsupported(judgement, pairing, reference, port)
    learned = not is_flat(pairing.shared[0]) if judgement.agrees else None
    remarks = [*_on_reading(reference, port, pairing)]
    if not judgement.agrees:
        remarks += filter(None, _explanations(reference, port, pairing, judgement))
    if learned is False:
        remarks.append(Caution("both-flat"))
    if judgement.agrees and pairing.limits.min() > COARSE * pairing.sizes.max():
        remarks.append(Caution("few-digits"))
    return Verdict(
        reason=judgement.reason,
        engines=_names(reference, port),
        reference=Curve(pairing.reference.values, pairing.reference.steps),
        port=Curve(pairing.port.values, pairing.port.steps),
        checked_stages=("loss",),
        checked_steps=len(pairing.errors),
        finding=None if judgement.index is None else _finding(pairing, judgement.index),
        remarks=tuple(remarks),
        learned=learned,
        shares=_shares(pairing) if judgement.agrees else {},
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
    disputed = judgement.diverged and not all(
        judge(rival, same_start=same_start).diverged for rival in rivals
    )
    if disputed or (len(best.errors) and not all(len(rival.errors) for rival in rivals)):
        judgement = Judgement(Doubt("pairing-open"), SAME_STEPS)
    return best, judgement


def _withdrawn_if_unsupported(
    judgement: Judgement, pairing: Pairing, reference: Series, port: Series
) -> Judgement:
    """A verdict on the pairs may be undone by what else is known of a log."""
    for name, series in (("reference", reference), ("port", port)):
        if judgement.agrees and series.non_finite_line is not None:
            return Judgement(Doubt("log-not-finite", side=name, line=series.non_finite_line))
        if judgement.diverged and series.may_lag:
            return Judgement(Doubt("log-lags", side=name), SAME_STEPS)
        index = judgement.index
        if index is not None and series.doubt and not _settles_doubt(series, pairing, index):
            return Judgement(Doubt("bar-unclear", side=name, bar=series.doubt))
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


def _on_reading(reference: Series, port: Series, pairing: Pairing) -> Iterator[Remark]:
    yield Note("read", series=reference)
    yield Note("read", series=port)
    yield Note("paired", how=pairing.how)
    yield Unchecked("all-but-losses")
    for name, side in (("reference", pairing.reference), ("port", pairing.port)):
        if alone := len(side.steps) - len(pairing.errors):
            yield Unchecked("unpaired", side=name, count=alone, total=len(side.steps))


def _explanations(
    reference: Series, port: Series, pairing: Pairing, judgement: Judgement
) -> Iterator[Note | None]:
    """For logs that do not agree."""
    differ = pairing.matching < len(pairing.errors)
    if differ:
        yield hint(pairing)
    for name, series, other in (("reference", reference, port), ("port", port, reference)):
        if series.non_finite_line is not None:
            yield Note("not-finite", side=name, line=series.non_finite_line)
        if series.doubt and differ and not judgement.diverged:
            yield Note("bar-unclear", side=name, bar=series.doubt)
        elif series.steps_per_value > 1 == other.steps_per_value and not pairing.matching:
            yield Note("epoch-means", side=name)
    yield judgement.advice
