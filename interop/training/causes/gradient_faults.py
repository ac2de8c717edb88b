"""Candidates in which the port scales, drops, sums or clips a loss or gradient that is right."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from interop.optimizers.own import OwnUpdate
from interop.optimizers.transforms import Clip, ScaleTensors, WeightDecay
from interop.text.amounts import number
from interop.text.names import some_of
from interop.training.causes.candidate import Candidate, fixed, powers_of_ten
from interop.training.causes.evidence import Evidence
from interop.training.postprocessing import Postprocessing
from interop.training.prediction import StepVariant

_FACTORS = powers_of_ten(-3.25, 3.25, 0.5)
_GLOBAL_NORM = "the norm of all together"
_MOSTLY, _ALIKE = 0.5, 0.1
"""The share of a tensor's gap that a factor may leave, and how far apart two factors may be."""


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    if evidence.stage == "layer":
        return
    if evidence.stage != "loss":
        yield from _missing(evidence)
        yield from _scaled(evidence)
        yield from _clipped(evidence)
        yield fixed(
            "gradient-accumulated",
            _postprocessed(evidence, accumulates=True),
            "the port adds each step's gradients to those of the steps before; "
            "reset them to zero at every step",
        )
    if evidence.stage == "gradient":
        trained = frozenset(evidence.reference.packing.trained)
        yield Candidate(
            "weight-decay-differs",
            lambda decay: _postprocessed(evidence, added_decay=decay, decayed=trained),
            "the port adds {0} times the weights to their gradients, and the reference does not",
            (powers_of_ten(-6, -1),),
        )
    yield from _unpenalized(evidence)
    if evidence.stage == "loss" or evidence.sample.block.loss is None:
        yield from _loss_scaled(evidence)


def _postprocessed(evidence: Evidence, **settings: Any) -> StepVariant:
    return StepVariant(evidence.reference.optimizer, Postprocessing(**settings))


def _times(evidence: Evidence, base: Postprocessing, factor: float) -> StepVariant:
    return StepVariant(evidence.reference.optimizer, replace(base, factor=base.factor * factor))


def _loss_scaled(evidence: Evidence) -> Iterator[Candidate]:
    reference = evidence.reference
    full, outputs = int(evidence.sample.block.batches.rows.max()), reference.anatomy.outputs or 1
    known = [
        (1, 1, "sums the loss over the batch, where the reference averages; divide by the rows"),
        (1 / full, 1, f"divides a short batch's loss by {full}; divide by the rows that it has"),
    ]
    if outputs > 1:
        known += [
            (outputs, 1, "sums the loss over rows and outputs, where the reference averages"),
            (outputs, 0, f"sums the loss over the {outputs} outputs, where the reference averages"),
            (1 / outputs, 0, f"averages the loss over the {outputs} outputs; sum over them"),
        ]
    everything = frozenset(reference.packing.trained)
    penalized = evidence.sample.evaluation.penalties is not None
    for scaled in (everything, frozenset[str]()):
        for spares in (True, False) if penalized else (False,):
            base = Postprocessing(scales_loss=True, scaled=scaled, spares_penalties=spares)
            for factor, power, does in known:
                variant = _times(evidence, replace(base, row_power=power), factor)
                yield fixed("loss-scaled", variant, f"the port {does}")
            yield Candidate(
                "loss-scaled",
                partial(_times, evidence, base),
                "the port's loss is {0} times the reference's; remove that factor",
                (_FACTORS,),
            )


def _unpenalized(evidence: Evidence) -> Iterator[Candidate]:
    penalties = evidence.sample.evaluation.penalties
    if penalties is None:
        return
    names = evidence.reference.packing.names
    penalized = tuple(compress(names, penalties.sum(0)))
    vectors = tuple(name for name in penalized if len(evidence.reference.packing.shapes[name]) < 2)
    for group in dict.fromkeys([penalized, vectors, *((name,) for name in penalized)]):
        if group:
            yield fixed(
                "regularizer-missing",
                _postprocessed(evidence, unpenalized=frozenset(group)),
                f"the port ignores the regularizer of {some_of(group)}; "
                "add its penalty to the loss",
            )


def _missing(evidence: Evidence) -> Iterator[Candidate]:
    symptoms, own = evidence.symptoms, evidence.reference.optimizer
    for group in dict.fromkeys([symptoms.without_gradient, symptoms.unmoved]):
        if not group or evidence.reference.packing.state.intersection(group):
            continue
        summary = f"the port gives {some_of(group)} no gradient; check that the loss depends on it"
        variant = _postprocessed(evidence, factor=0.0, scaled=frozenset(group))
        yield fixed("gradient-missing", variant, summary)
        if own.find(WeightDecay) or own.find(OwnUpdate):
            skipping = replace(variant, optimizer=own.then(ScaleTensors(dict.fromkeys(group, 0))))
            yield fixed("gradient-missing", skipping, summary)


def _scaled(evidence: Evidence) -> Iterator[Candidate]:
    names, failing = tuple(evidence.reference.packing.trained), evidence.symptoms.failing
    groups = [names, failing or names]
    if evidence.stage == "gradient":
        groups.append(
            tuple(evidence.failing_step.stages["gradient"].failing(0, most=True)) or names
        )
    for group in dict.fromkeys(groups):
        whose = "gradients are" if group == names else f"gradient of {some_of(group)} is"
        base = Postprocessing(scaled=frozenset(group))
        for factor, power, how in [
            (-1, 0, "of the wrong sign"),
            (1, 1, "summed over the batch, where the reference averages; divide by the rows"),
            (1, -1, "divided by the rows of the batch twice; divide once"),
        ]:
            variant = _times(evidence, replace(base, row_power=power), factor)
            yield fixed("gradient-scaled", variant, f"the port's {whose} {how}")
        for sign, minus in ((1, ""), (-1, "-")):
            yield Candidate(
                "gradient-scaled",
                partial(_times, evidence, replace(base, factor=sign)),
                f"the port's {whose} {minus}{{0}} times the reference's",
                (_FACTORS,),
            )


def evident(evidence: Evidence) -> Iterator[Candidate]:
    """What the gradients plainly show. A gross fault keeps the port's kinks from being found, and
    in a deep model those leave every other gradient too far off for a quick trial or a fit."""
    if evidence.stage == "gradient" and evidence.reference.measured:
        yield from _evident_clipping(evidence)
        yield from _evident_factor(evidence)


def _evident_clipping(evidence: Evidence) -> Iterator[Candidate]:
    """The norm of all the port's gradients together is a round number."""
    comparison = evidence.failing_step.stages["gradient"]
    norm = np.linalg.norm(comparison.actual[0])
    limit = float(f"{norm:.2g}")
    is_round = np.isclose(norm, limit, rtol=1e-5, atol=0)
    if is_round and 0 < limit < np.linalg.norm(comparison.expected.value[0]):
        clipping = Postprocessing(clip=Clip("global norm", limit))
        variant = StepVariant(evidence.reference.optimizer.without(Clip), clipping)
        summary = _clipping(evidence, _GLOBAL_NORM, number(limit))
        yield replace(fixed("gradient-clipped", variant, summary), evident_in=evidence.tensor)


def _evident_factor(evidence: Evidence) -> Iterator[Candidate]:
    comparison = evidence.failing_step.stages["gradient"]
    packing, gap, own = comparison.packing, comparison.gap[0], comparison.expected.value[0]
    slopes = {}
    for name in comparison.failing(0):
        part = packing.columns[name]
        slope = gap[part] @ own[part] / (own[part] @ own[part])
        if np.linalg.norm(gap[part] - slope * own[part]) < _MOSTLY * np.linalg.norm(gap[part]):
            slopes[name] = float(slope)
    largest = max(slopes.values(), key=abs, default=0.0)
    group = [name for name, slope in slopes.items() if abs(slope - largest) < _ALIKE * abs(largest)]
    if not group:
        return
    found = 1 + float(np.median([slopes[name] for name in group]))
    for factor in dict.fromkeys(float(f"{round(found, 9):.{digits}g}") for digits in (2, 3)):
        id, does = "gradient-scaled", f"is {number(factor)} times the reference's"
        if factor == 0:
            id, does = "gradient-missing", "is zero; check that the loss depends on it"
        variant = _postprocessed(evidence, factor=factor, scaled=frozenset(group))
        if factor != 1:
            summary = f"the port's gradient of {some_of(group)} {does}"
            yield replace(fixed(id, variant, summary), evident_in=group[-1])


def _clipped(evidence: Evidence) -> Iterator[Candidate]:
    sample, optimizer = evidence.sample, evidence.reference.optimizer
    gradient = sample.evaluation.gradient.value[: evidence.step + 1]
    sizes = {
        Clip("value", np.abs(gradient[:, sample.real]).max()): "each element",
        Clip("norm", sample.block.packing.norms(gradient).max()): "each tensor's norm",
        Clip("global norm", np.linalg.norm(gradient, axis=1).max()): _GLOBAL_NORM,
    }
    plain = optimizer.without(Clip)

    def variant(clip: Clip, limit: float) -> StepVariant:
        other = replace(clip, limit=limit)
        if evidence.stage == "update":
            return StepVariant(plain.after(other))
        return StepVariant(plain, Postprocessing(clip=other))

    for clip, what in sizes.items():
        if 0 < clip.limit < np.inf:
            yield Candidate(
                "gradient-clipped",
                partial(variant, clip),
                _clipping(evidence, what, "{0}"),
                (powers_of_ten(-4, 0, 0.25, scale=0.99 * clip.limit),),
            )
    if optimizer.find(Clip) is not None:
        summary = f"the port does not clip, and {_own_clipping(evidence)}"
        yield fixed("gradient-clipped", StepVariant(plain), summary)


def _clipping(evidence: Evidence, what: str, limit: str) -> str:
    return f"the port clips gradients, {what} to {limit}, and {_own_clipping(evidence)}"


def _own_clipping(evidence: Evidence) -> str:
    own = evidence.reference.optimizer.find(Clip)
    return "the reference " + (f"clips by {own.kind} at {own.limit:g}" if own else "does not")
