"""Tries every candidate on a failing run, and names the simplest that explains it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from interop.arrays import Array
from interop.causes import gradient_faults, model_faults, update_faults
from interop.causes.candidate import Candidate
from interop.causes.evidence import PLAIN_FAILURE, Evidence, Symptoms
from interop.causes.fitting import fit
from interop.checks.theory import (
    REPLAYED,
    Comparison,
    Model,
    Prediction,
    Theory,
    predict,
    predict_fairly,
)
from interop.models.protocol import Effort
from interop.numerics.rounding import Bounded
from interop.optimizers.rules import Memory
from interop.verdict import Cause, Stage

UNKNOWN = "unknown"

_NEAR = 4.0
"""A quick trial has only rough bounds. Within this many of them, a theory gets a full replay."""
_FAR = 30.0
"""So does a changed model that comes this many times nearer than the reference."""


@dataclass(frozen=True)
class _Explanation:
    candidate: Candidate
    values: tuple[float, ...]
    unexplained: int
    """How many of the stages after the failing one still fail, counted from the first that does."""


def name_cause(evidence: Evidence) -> Cause:
    if overflow := _overflow(evidence):
        return overflow
    found = [it for candidate in _candidates(evidence) if (it := _explain(evidence, candidate))]
    if not found:
        return Cause(UNKNOWN, "no known fault explains the run; start from this step and stage")
    fewest = min(it.unexplained for it in found)
    best, *others = sorted(
        (it for it in found if it.unexplained == fewest), key=lambda it: len(it.values)
    )
    ids = tuple(dict.fromkeys(it.candidate.id for it in (best, *others)))
    if len(ids) > 2 and evidence.symptoms.worst_share < PLAIN_FAILURE:
        return Cause(UNKNOWN, "the difference is too slight to tell its causes apart", ids)
    summary = best.candidate.describe(best.values)
    if fewest:
        summary += " (a later stage is wrong too, so check again after mending this)"
    return Cause(best.candidate.id, summary, ids[1:])


def _overflow(evidence: Evidence) -> Cause | None:
    loss, evaluation = evidence.probes[0].block.loss, evidence.probes[0].evaluation
    if loss is None or np.isfinite(loss[0]) or not evaluation.may_overflow[0]:
        return None
    return Cause(
        "loss-overflow",
        f"the port's loss is {loss[0]} where large logits give the reference "
        f"{evaluation.loss.value[0]:.4g}; use a stable formula, such as "
        "max(z, 0) − z·y + log1p(exp(−|z|)), or subtract the largest logit before a softmax",
    )


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    """A fault shows at the first recorded stage from its own on."""
    yield from update_faults.candidates(evidence)
    yield from gradient_faults.candidates(evidence)
    block = evidence.probes[0].block
    if evidence.stage != "update" or len(block.with_gradient) < len(block.packing.names):
        yield from model_faults.candidates(evidence)


def _explain(evidence: Evidence, candidate: Candidate) -> _Explanation | None:
    symptoms = evidence.symptoms
    for values in _values(evidence, candidate):
        theory = candidate.theory(*values)
        if not (
            _is_credible(symptoms, candidate, values) and _is_near(evidence, theory, not values)
        ):
            continue
        unexplained = _confirm(evidence, theory, not values)
        # A port may have a second fault. Only plain evidence names the first in spite of it.
        plain = symptoms.worst_share > PLAIN_FAILURE and symptoms.distinct_gaps >= 5
        if unexplained == 0 or (unexplained and plain):
            return _Explanation(candidate, values, unexplained)
    return None


def _is_credible(symptoms: Symptoms, candidate: Candidate, values: Sequence[float]) -> bool:
    """A constant can be fitted to any one number. Few numbers must give a round one, sharply."""
    if not values or symptoms.distinct_gaps > 2 * len(values):
        return True
    return symptoms.worst_share > 10 * PLAIN_FAILURE and all(
        np.isclose(unknown.rounded(value, 1), value, rtol=1e-9, atol=0)
        for unknown, value in zip(candidate.unknowns, values, strict=True)
    )


def _values(evidence: Evidence, candidate: Candidate) -> Iterator[tuple[float, ...]]:
    if not candidate.unknowns:
        yield ()
        return
    guess = [unknown.guesses[0] for unknown in candidate.unknowns]
    if candidate.theory(*guess).model is not None:
        # One step is all that a changed model is fitted on, so the usual values come first.
        yield from ((value,) for value in candidate.unknowns[0].guesses)
        if evidence.stage == "update":
            return
    elif not evidence.excerpt.block.records(evidence.stage):
        return

    def residual(values: Sequence[float]) -> Bounded:
        theory = candidate.theory(*values)
        trial = _on_one_step(evidence.probes[0], theory.model) if theory.model else None
        comparison = (trial or _on_excerpt(evidence, theory))[evidence.stage]
        gap = comparison.actual - comparison.expected.value
        columns = slice(None) if comparison.checked is None else comparison.checked
        return Bounded(gap[:, columns], comparison.expected.error[:, columns])

    yield from fit(candidate.unknowns, residual)


def _is_near(evidence: Evidence, theory: Theory, fixed: bool) -> bool:
    required = _required(evidence)
    if theory.model is None:
        trial = _on_excerpt(evidence, theory)
        return all(_worst(trial[stage], fixed) <= _NEAR for stage in required if stage in trial)
    for own in evidence.probes:
        trial = _on_one_step(own, theory.model)
        for stage in trial.keys() & own.stages.keys() & set(required):
            if trial[stage].by_step[0] > max(_NEAR, own.stages[stage].by_step[0] / _FAR):
                return False
        if own is evidence.probes[0] and not _changes_anything(trial, own):
            return False
    return True


def _changes_anything(trial: dict[Stage, Comparison], own: Prediction) -> bool:
    before = (own.evaluation.loss, own.evaluation.gradient)
    return any(
        (np.abs(new.expected.value.ravel() - old.value.ravel()) > 1e-3 * old.error.ravel()).any()
        for new, old in zip(trial.values(), before, strict=True)
    )


def _on_excerpt(evidence: Evidence, theory: Theory) -> dict[Stage, Comparison]:
    excerpt, unchecked = evidence.excerpt, evidence.reference.unchecked_updates
    block = excerpt.block
    if evidence.stage != "update":  # Later stages have no say in a quick trial.
        block = replace(block, after=block.after[:0])
    stages = predict(theory, block, excerpt.evaluation, Memory(), unchecked).stages
    for stage, it in stages.items():
        if stage != "loss":
            checked = excerpt.real if it.checked is None else excerpt.real & it.checked
            stages[stage] = Comparison(it.expected, it.actual, checked)
    return stages


def _on_one_step(own: Prediction, model: Model) -> dict[Stage, Comparison]:
    """A changed model's loss and gradient, with the reference's bounds."""
    changed = model(own.block, Effort.VALUES)
    pairs: dict[Stage, tuple[Bounded, Bounded]] = {
        "loss": (changed.loss, own.evaluation.loss),
        "gradient": (changed.gradient, own.evaluation.gradient),
    }
    trial = {}
    for stage, (new, old) in pairs.items():
        expected = Bounded(new.value.reshape(1, -1), old.error.reshape(1, -1))
        recorded = own.stages.get(stage, Comparison(expected, expected.value))
        trial[stage] = Comparison(expected, recorded.actual, recorded.checked)
    return trial


def _confirm(evidence: Evidence, theory: Theory, fixed: bool) -> int | None:
    """Replay in full. None if the theory fails; else how many later stages it leaves failing."""
    required, failed = _required(evidence), set[Stage]()
    model, memory = theory.model or evidence.model, Memory()
    unchecked = evidence.reference.unchecked_updates
    hopeless = PLAIN_FAILURE if evidence.effort is Effort.USUAL else np.inf
    for block in evidence.blocks():
        if failed:
            prediction = predict(theory, block, model(block, evidence.effort), memory, unchecked)
        else:
            prediction = predict_fairly(theory, model, block, memory, unchecked, hopeless)
        memory = prediction.memory
        failed |= {stage for stage, it in prediction.stages.items() if _worst(it, fixed) > 1}
        if failed & set(required):
            return None
    return len(REPLAYED) - min(map(REPLAYED.index, failed), default=len(REPLAYED))


def _required(evidence: Evidence) -> tuple[Stage, ...]:
    return REPLAYED[: REPLAYED.index(evidence.stage) + 1]


def _worst(comparison: Comparison, fixed: bool) -> float:
    """The largest share. A theory with nothing fitted may predict a NaN, as from 0 / 0."""
    share: Array = comparison.share
    if fixed:
        foreseen = ~np.isfinite(comparison.expected.value) & ~np.isfinite(comparison.actual)
        share = np.where(foreseen, 0.0, share)
    return float(share.max())
