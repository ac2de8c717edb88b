"""Tries every candidate on a failing run, and names the simplest that explains it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause, Stage
from interop.models.protocol import Effort, Evaluation
from interop.numerics.comparison import SCALAR, Comparison
from interop.numerics.fitting import fit
from interop.numerics.measured import is_isolated
from interop.numerics.rounding import FLOOR, Bounded
from interop.optimizers.chain import Memory
from interop.optimizers.own import OwnUpdate
from interop.system.progress import Progress
from interop.training.causes import (
    accumulation,
    bias_faults,
    decay_faults,
    gradient_faults,
    model_faults,
    state_faults,
    update_faults,
)
from interop.training.causes.candidate import Candidate
from interop.training.causes.evidence import PLAIN_FAILURE, Evidence, Symptoms
from interop.training.prediction import (
    REPLAYED,
    Evaluate,
    Prediction,
    StepVariant,
    predict,
    predict_with_second_look,
)

UNKNOWN = "unknown"

_NEAR = 4.0
"""A quick trial has only rough bounds. Within this many of them, a variant gets a full replay."""
_NEAR_IN_STATE = 100.0
"""A batch's statistics are long sums, which a plain loop puts this much further off."""
_FAR = 30.0
"""A changed model that comes this many times nearer than the reference gets a full replay too."""
_WIDER = 5.0
_SMALL_MODEL = 2000
"""In weights. On a larger model, the first full explanation ends the search."""
_SPARE_THE_LOSS = ("activation-gradient-missing", "loss-clipped")


@dataclass(frozen=True)
class _Explanation:
    candidate: Candidate
    values: tuple[float, ...]
    unexplained: int
    """How many of the stages after the failing one still fail, counted from the first that does."""
    width: float
    """Its median bound at the failing step and stage."""


def name_cause(evidence: Evidence, progress: Progress) -> Cause:
    if plain := _overflow(evidence) or _skipped_update(evidence):
        return plain
    found = _explanations(evidence, progress)
    if not found:
        return Cause(UNKNOWN, "no known fault explains the run; start from this step and stage")
    fewest = min(explanation.unexplained for explanation in found)
    found = [explanation for explanation in found if explanation.unexplained == fewest]
    # Some constants, such as a β near 1, fit only because they widen the bound.
    widest = _WIDER * min(explanation.width for explanation in found)
    best, *others = sorted(
        (explanation for explanation in found if explanation.width <= widest),
        key=lambda explanation: len(explanation.values),
    )
    ids = tuple(dict.fromkeys(explanation.candidate.id for explanation in (best, *others)))
    if len(ids) > 2 and evidence.symptoms.worst_share < PLAIN_FAILURE:
        return Cause(UNKNOWN, "the difference is too slight to tell its causes apart", ids)
    if best.candidate.evident_in:
        evidence.blame(best.candidate.evident_in)
    summary = best.candidate.describe(best.values)
    if fewest:
        summary += " (a later stage is wrong too, so check again after mending this)"
    return Cause(best.candidate.id, summary, ids[1:])


def _overflow(evidence: Evidence) -> Cause | None:
    loss, evaluation = evidence.failing_step.block.loss, evidence.failing_step.evaluation
    if loss is None or np.isfinite(loss[0]) or not evaluation.may_overflow[0]:
        return None
    return Cause(
        "loss-overflow",
        f"the port's loss is {loss[0]} where large logits give the reference "
        f"{evaluation.loss.value[0]:.4g}; use a stable formula, such as "
        "max(z, 0) − z·y + log1p(exp(−|z|)), or subtract the largest logit before a softmax",
    )


def _skipped_update(evidence: Evidence) -> Cause | None:
    block = evidence.failing_step.block
    if evidence.stage != "update" or not evidence.step or evidence.tensor in block.packing.state:
        return None
    if (block.after != block.weights)[:, block.packing.mask(block.packing.trained)].any():
        return None
    summary = f"the port leaves every weight as it was at step {evidence.step}; apply that update"
    return Cause("weights-not-updated", summary)


def _explanations(evidence: Evidence, progress: Progress) -> list[_Explanation]:
    """A fault shows at the first recorded stage from its own on."""
    block, measured = evidence.failing_step.block, evidence.reference.measured
    found: list[_Explanation] = []

    def attempt(candidate: Candidate) -> None:
        if explanation := _explain(evidence, candidate):
            found.append(explanation)

    def is_explained() -> bool:
        return any(not explanation.unexplained for explanation in found)

    for module in (bias_faults, update_faults, decay_faults, state_faults, gradient_faults):
        for candidate in module.candidates(evidence):
            if not (measured and _is_outdone(candidate, found)):
                attempt(candidate)
    for candidate in gradient_faults.evident(evidence):
        if not found:
            attempt(candidate)
    if evidence.stage == "update" and block.has_every_gradient:
        return found
    if measured and is_isolated(evidence.failing_step.stages[evidence.stage].share[0]):
        return found  # Another model moves far more.
    candidates = sorted(model_faults.candidates(evidence), key=lambda each: len(each.unknowns))
    if evidence.is_huge and evidence.stage == "gradient" and block.loss is not None:
        # There are hundreds, each a pass of the model, and the loss has ruled out nearly all.
        candidates = [candidate for candidate in candidates if candidate.id in _SPARE_THE_LOSS]
    for tried, candidate in enumerate(candidates):
        progress(tried, len(candidates), "trying causes")
        if measured and block.packing.size > _SMALL_MODEL and is_explained():
            break
        attempt(candidate)
    # Parts have other shapes, which cost another trace.
    for candidate in () if is_explained() else accumulation.candidates(evidence):
        attempt(candidate)
        if is_explained():
            break
    return found


def _is_outdone(candidate: Candidate, found: list[_Explanation]) -> bool:
    """Whether its cause already explains everything, with no more constants."""
    rivals = (
        other for other in found if other.candidate.id == candidate.id and not other.unexplained
    )
    return any(len(rival.values) <= len(candidate.unknowns) for rival in rivals)


def _explain(evidence: Evidence, candidate: Candidate) -> _Explanation | None:
    symptoms = evidence.symptoms
    for values in _values(evidence, candidate):
        variant = candidate.variant(*values)
        if not _is_credible(symptoms, candidate, values):
            continue
        if not (candidate.evident_in or _is_near(evidence, variant, not values)):
            continue
        unexplained, width = _confirm(evidence, variant, not values)
        # A port may have a second fault. Only plain evidence names the first in spite of it.
        plain = symptoms.worst_share > PLAIN_FAILURE and symptoms.distinct_gaps >= 5
        if unexplained == 0 or (unexplained and plain):
            return _Explanation(candidate, values, unexplained, width)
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
    if candidate.variant(*guess).model is not None:
        # One step is all that a changed model is fitted on, so the usual values come first.
        yield from ((value,) for value in candidate.unknowns[0].guesses)
        if evidence.stage == "update" or not _any_guess_helps(evidence, candidate):
            return
    elif not evidence.sample.block.records(evidence.stage):
        return

    def residual(values: Sequence[float]) -> Bounded:
        variant = candidate.variant(*values)
        trial = variant.model and _on_one_step(evidence, evidence.failing_step, variant.model)
        comparison = (trial or _on_sample(evidence, variant))[evidence.stage]
        gap = comparison.actual - comparison.expected.value
        columns = slice(None) if comparison.checked is None else comparison.checked
        return Bounded(gap[:, columns], comparison.expected.error[:, columns])

    yield from fit(candidate.unknowns, residual)


def _any_guess_helps(evidence: Evidence, candidate: Candidate) -> bool:
    """A fit takes dozens of passes, so a measured model gets one only if it is promising."""
    own, stage = evidence.failing_step, evidence.stage
    models = (candidate.variant(guess).model for guess in candidate.unknowns[0].guesses)
    return not evidence.reference.measured or any(
        _on_one_step(evidence, own, model)[stage].by_step[0] < 0.99 * own.stages[stage].by_step[0]
        for model in filter(None, models)
        if not _spoils_the_loss(evidence, model)
    )


def _is_near(evidence: Evidence, variant: StepVariant, fixed: bool) -> bool:
    required, near = _required(evidence, variant), _NEAR
    if variant.postprocessing and variant.postprocessing.drift:
        near = _NEAR_IN_STATE
    if evidence.reference.measured:  # A slight failure would leave every variant near.
        near = min(near, max(1.0, 0.8 * evidence.failing_step.stages[evidence.stage].by_step[0]))
    if variant.model is None:
        if variant.optimizer.find(OwnUpdate) and _changes_own_update(evidence, variant):
            return fixed
        trial = _on_sample(evidence, variant)
        return all(_worst(trial[stage], fixed) <= near for stage in required if stage in trial)
    if _spoils_the_loss(evidence, variant.model):
        return False
    for own in evidence.single_steps:
        trial = _on_one_step(evidence, own, variant.model)
        for stage in trial.keys() & own.stages.keys() & set(required):
            if trial[stage].by_step[0] > max(near, own.stages[stage].by_step[0] / _FAR):
                return False
        if own is evidence.failing_step and not _changes_anything(trial, own):
            return False
    return True


def _spoils_the_loss(evidence: Evidence, model: Evaluate) -> bool:
    """Whether a changed model fails on a loss that the reference gets right: a quick test."""
    own = evidence.failing_step
    has_right_loss = "loss" in own.stages and "gradient" in _required(evidence)
    if not (evidence.reference.measured and has_right_loss):
        return False
    changed = model(own.block, Effort.FORWARD, None).loss.value
    return bool(abs(changed - own.stages["loss"].actual) > _NEAR * own.evaluation.loss.error)


def _changes_own_update(evidence: Evidence, variant: StepVariant) -> bool:
    """Whether the user's own optimizer would get other gradients or state than it did."""
    own = evidence.reference.optimizer.chain
    return variant.optimizer.forgets or variant.optimizer.chain[: len(own)] != own


def _changes_anything(trial: dict[Stage, Comparison], own: Prediction) -> bool:
    before = _values_of(own.evaluation)
    return any(
        (np.abs(comparison.expected.value - before[stage].value) > 1e-3 * before[stage].error).any()
        for stage, comparison in trial.items()
    )


def _values_of(evaluation: Evaluation) -> dict[Stage, Bounded]:
    found: dict[Stage, Bounded] = {"layer": evaluation.layers.expected} if evaluation.layers else {}
    return found | {"loss": evaluation.loss.at(np.s_[:, None]), "gradient": evaluation.gradient}


def _on_sample(evidence: Evidence, variant: StepVariant) -> dict[Stage, Comparison]:
    sample, optimizer = evidence.sample, variant.optimizer
    chain = (
        sample.own_update if isinstance(transform, OwnUpdate) else transform
        for transform in optimizer.chain
    )
    variant = replace(variant, optimizer=replace(optimizer, chain=tuple(chain)))
    updates = evidence.stage == "update"  # Later stages have no say in a quick trial.
    stages = predict(variant, sample.block, sample.evaluation, Memory(), updates=updates).stages
    packing = sample.block.packing
    for stage in stages.keys() - {"loss"}:
        comparison, checked = stages[stage], sample.real
        if comparison.checked is not None:
            checked = checked & comparison.checked
        if stage == "update" and evidence.tensor in packing.trained:
            checked = checked & packing.mask(packing.trained)
        stages[stage] = replace(comparison, checked=checked)
    return stages


def _on_one_step(evidence: Evidence, own: Prediction, model: Evaluate) -> dict[Stage, Comparison]:
    """A changed model's layers, loss and gradient, with the reference's bounds."""
    forward = evidence.reference.measured and evidence.stage in ("layer", "loss")
    changed = _values_of(model(own.block, Effort.FORWARD if forward else Effort.VALUES, None))
    trial = {}
    for stage, old in _values_of(own.evaluation).items():
        if stage != "gradient" or not forward:
            expected = Bounded(changed[stage].value, old.error)
            recorded = own.stages.get(stage, Comparison(SCALAR, expected, expected.value))
            trial[stage] = replace(recorded, expected=expected)
    return trial


def _confirm(evidence: Evidence, variant: StepVariant, fixed: bool) -> tuple[int | None, float]:
    """Replay in full. Gives the fields of an `_Explanation`, where None says that it fails."""
    width = np.inf
    required, failed = _required(evidence, variant), set[Stage]()
    model, memory, effort = variant.model or evidence.model, Memory(), evidence.effort
    # Crossed kinks can put a measured gradient any number of bounds off.
    give_up_at = np.inf if evidence.reference.measured else PLAIN_FAILURE
    settled = _only_changes_update(evidence, variant)
    for block in evidence.blocks():
        if failed or settled or effort is Effort.SECOND_LOOK:
            prediction = predict(variant, block, model(block, effort, None), memory)
            if settled and variant.postprocessing and _fails_in_state(prediction):
                # The first bounds on a batch's statistics are rough, for a right port too.
                prediction = predict(variant, block, model(block, Effort.SECOND_LOOK, None), memory)
        else:
            prediction = predict_with_second_look(variant, model, block, memory, effort, give_up_at)
        memory, stages = prediction.memory, dict(prediction.stages)
        packing = block.packing
        if settled and "update" in stages and evidence.tensor in packing.trained:
            # Moving averages have had no second look, and are not the optimizer's doing.
            stages["update"] = replace(stages["update"], checked=packing.mask(packing.trained))
        failed |= {stage for stage, comparison in stages.items() if _worst(comparison, fixed) > 1}
        if failed & set(required):
            return None, width
        if block.first == evidence.step:
            if evidence.stage == "gradient" and _only_widens(evidence, prediction):
                return None, width
            error = prediction.stages[evidence.stage].expected.error
            above_floor = error[error > 10 * FLOOR]
            width = float(np.median(above_floor)) if above_floor.size else FLOOR
    later = failed.difference(_required(evidence))
    return len(REPLAYED) - min(map(REPLAYED.index, later), default=len(REPLAYED)), width


def _only_widens(evidence: Evidence, prediction: Prediction) -> bool:
    """A factor on a gradient that is only noise multiplies its bound, which then holds any gap."""
    own, changed = evidence.failing_step.stages["gradient"], prediction.stages["gradient"]
    failing = own.share[0] > 1
    wide = np.maximum(np.abs(own.gap[0]), _WIDER * own.expected.error[0])
    return bool(failing.any() and (changed.expected.error[0] > wide)[failing].all())


def _fails_in_state(prediction: Prediction) -> bool:
    update, packing = prediction.stages.get("update"), prediction.block.packing
    return update is not None and bool((update.share[:, packing.mask(packing.state)] > 1).any())


def _only_changes_update(evidence: Evidence, variant: StepVariant) -> bool:
    """Such a variant of a measured model need not pay for a second look at the earlier stages."""
    plain = variant.model is None and (
        variant.postprocessing is None or variant.postprocessing.drift
    )
    return bool(plain and evidence.reference.measured and evidence.stage == "update")


def _required(evidence: Evidence, variant: StepVariant | None = None) -> tuple[Stage, ...]:
    if variant and _only_changes_update(evidence, variant):
        return ("update",)
    return REPLAYED[: REPLAYED.index(evidence.stage) + 1]


def _worst(comparison: Comparison, fixed: bool) -> float:
    """The largest share. A variant with nothing fitted may predict a NaN, as from 0 / 0."""
    share: Array = comparison.share
    if fixed:
        foreseen = ~np.isfinite(comparison.expected.value) & ~np.isfinite(comparison.actual)
        share = np.where(foreseen, 0.0, share)
    return float(share.max())
