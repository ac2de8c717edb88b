"""Tries the faults of a span's layers, and names those that give what the port recorded."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.faults import Fault, FaultContext
from interop.graph.graph import Layer
from interop.layers.causes import candidates
from interop.layers.causes.candidates import GENERAL, FaultSet, Mistake
from interop.layers.causes.effort import SpentError
from interop.layers.causes.inputs import narrowed
from interop.layers.causes.trials import (
    SAMPLE,
    Trials,
    but_for_padding,
    changed,
    distance,
    outcome_of,
)
from interop.layers.judge import judge
from interop.layers.judgement import Judgement
from interop.numerics.precision import Precision
from interop.ops.factor import AT_THE_END

OtherBatches = Sequence[tuple[Evaluator, Array]]
"""Each with its record of the same tensor."""

_HELPS = 0.9
_EXPLAINS = 0.5
"""A candidate must be within the bound, and leave at most this share of the error."""
_ALL_BUT = 0.01
"""One that leaves only this share may instead be within the right layer's typical bound."""
_ALL_BUT_ROUNDING = 0.001
"""In a long span, one that leaves only this share may be so in the root mean square."""
_LEFT_OF_VARIATION, _LEFT_OF_ERROR = 0.2, 0.003
_AS_NEAR = 3
"""A fault makes a difference in a layer if over this many times the error is left without it."""
_SHARP = 1000.0
_LOOK_ALIKES = {
    "factor-differs": ("data-scaled", "dropout-differs", "norm-variance-differs"),
    "term-missing": ("input-missing", "operands-swapped"),
    "operands-swapped": ("term-missing",),
    "mask-ignored": ("input-missing", "attention-window-differs"),
}
"""The causes that may give just what each of these does. A long span goes on only with those."""


class Explanation(NamedTuple):
    faults: FaultSet = ()
    alternatives: tuple[Fault, ...] = ()
    cut_short: bool = False


def explain(
    evaluator: Evaluator,
    layer: Layer,
    recorded: Array,
    judgement: Judgement,
    precision: Precision,
    other_batches: OtherBatches = (),
    hidden: Array | None = None,
    likely: FaultSet = (),
) -> Explanation:
    """`likely` has all but given the record already."""
    # One of many candidates may hit a number or two by chance, and a fitted constant always does.
    numbers = len(np.unique(recorded.ravel()[:SAMPLE])) * (1 + len(other_batches))
    if numbers < 3 and recorded.size < 3 and judgement.share < _SHARP:
        return Explanation()
    contexts = [
        FaultContext(batch_evaluator, layer.tensor, values, hidden)
        for batch_evaluator, values in ((evaluator, recorded), *other_batches)
    ]
    search = _Search(
        contexts, judgement.bound, precision, fits=numbers >= 3 or recorded.size >= SAMPLE
    )
    found = [likely] if likely and search.is_settled_by(likely) else search.explaining(())
    # Two faults in one span: the larger one alone comes nearer. Within the wide bound of half
    # precision, some pair comes near enough by chance.
    for first in () if precision.is_half or found else search.nearest():
        found = found or [first + second for second in search.explaining(first)]
    if not found:
        return Explanation(cut_short=search.is_spent)
    follows_records = bool(evaluator.span(layer.tensor).pins)
    # Before a normalization, another scale of the inputs is just another ε.
    has_epsilon = any(candidate[0].id == "norm-epsilon-differs" for candidate in found)
    best = search.pared(min(found, key=partial(_preference, follows_records or has_epsilon)))
    others = {
        (fault.id, fault.layer): fault
        for candidate in found
        for fault in candidate
        if len(candidate) <= len(best) and (fault.id not in GENERAL or best[0].id in GENERAL)
    }
    for fault in best:
        others.pop((fault.id, fault.layer), None)
    best = tuple(narrowed(fault, evaluator, layer.name) for fault in best)
    return Explanation(best, tuple(others.values()))


def _preference(trusts_inputs: bool, candidate: FaultSet) -> tuple[bool, int, int, bool]:
    """An input that a span only masks by is not missing or misread, but ignored."""
    is_misread = trusts_inputs and candidate[0].id.startswith("data-")
    return (
        candidate[0].id == "input-missing" or is_misread,
        len({fault.id for fault in candidate if fault.id in GENERAL}),
        len(candidate),
        candidate[0].variant == AT_THE_END,
    )


class _Search:
    def __init__(
        self, contexts: list[FaultContext], bound: float, precision: Precision, fits: bool
    ) -> None:
        self._contexts, self._bound, self._precision, self._fits = contexts, bound, precision, fits
        self._span = contexts[0].evaluator.span(contexts[0].tensor)
        self._trials = trials = Trials(contexts[0], self._span, bound)
        self._context = context = trials.context
        self._error = distance(trials.right, context.recorded)
        self._errors: dict[FaultSet, float] = {}
        self.is_spent = False

    @cached_property
    def _mistakes(self) -> list[Mistake]:
        context, span = self._context, self._span
        edges = candidates.at_the_edges(context, span, self._trials.right, self._fits)
        return candidates.mistakes([*edges, *candidates.of_layers(context, span, span.nodes)])

    def is_settled_by(self, candidate: FaultSet) -> bool:
        """Whether it explains the record, and no other would be tried after it."""
        is_alone = self._trials.effort.is_long and candidate[0].id not in _LOOK_ALIKES
        return is_alone and self._holds(candidate, outcome_of(self._context, candidate))

    def explaining(self, first: FaultSet) -> list[FaultSet]:
        """All that explain the record, along with `first`. In a long span, only the first found."""
        found: list[FaultSet] = []
        taken, effort = {(fault.layer, fault.id) for fault in first}, self._trials.effort

        def is_wanted(candidate: FaultSet) -> bool:
            if found and effort.is_long:
                last = found[-1][0]
                # A span may use an input only to make a mask of it.
                alike = _LOOK_ALIKES.get(last.id, ()) if last.layer else ("mask-ignored",)
                return candidate[0].id in alike
            return taken.isdisjoint((fault.layer, fault.id) for fault in candidate)

        def may_fit() -> bool:
            # Some value of a constant fits any one number, or two that add up to 1.
            is_named = any(own[0].id not in GENERAL for own in found)
            return self._fits and self._context.recorded.size > 2 and not is_named

        try:
            for trial in self._trials.of(
                self._mistakes, first, is_wanted=is_wanted, may_fit=may_fit
            ):
                if self._holds(first + trial.faults, trial.outcome):
                    if not found:
                        effort.wind_down(afresh=effort.is_long or trial.faults[0].id in GENERAL)
                        self._trials.remember(trial)
                    found.append(trial.faults)
        except SpentError:
            self.is_spent = True
        return found

    def nearest(self) -> list[FaultSet]:
        """Some factor takes a part of most errors away, so that says nothing."""
        helping = [
            candidate
            for candidate, error in self._errors.items()
            if error < _HELPS * self._error and candidate[0].id != "factor-differs"
        ]
        return [] if self.is_spent else sorted(helping, key=self._errors.__getitem__)[:3]

    def pared(self, candidate: FaultSet) -> FaultSet:
        """Without the layers in which the fault would make no difference."""
        self._trials.effort.wind_down(afresh=True)
        near = _AS_NEAR * self._errors[candidate]
        with suppress(SpentError):
            for layer in dict.fromkeys(fault.layer for fault in candidate):
                rest = tuple(fault for fault in candidate if fault.layer != layer)
                if not rest:
                    break
                outcome = self._trials.outcome(rest)
                is_as_near = distance(outcome, self._context.recorded) <= near
                if is_as_near and self._holds(rest, outcome):
                    candidate = rest
        return candidate

    def _holds(self, candidate: FaultSet, outcome: Array) -> bool:
        context = self._context
        self._errors[candidate] = error = distance(outcome, context.recorded)
        typical = self._bound * context.recorded.size**0.5
        # Far more than rounding is left, whatever the bound of the changed layer may be.
        left = error > 0.05 * self._error and error > 3 * typical
        if left or not error < _EXPLAINS * self._error:
            return False
        if context.recorded.size < 3 and self._may_be_chance(candidate):
            return False
        # A fault's own formula may round less than the layer does, as in a long sum.
        is_sharp = error < _ALL_BUT * self._error and len(self._contexts) == 1
        if is_sharp and np.abs(outcome - context.recorded).max() <= self._bound:
            return True
        # A long span's reruns are dear, and its elements' bounds differ too much for that.
        is_exact = is_sharp and error < _ALL_BUT_ROUNDING * self._error
        if is_exact and self._trials.effort.is_long and error <= typical:
            return True
        return all(self._passes(batch, changed(batch, candidate)) for batch in self._contexts)

    def _may_be_chance(self, candidate: FaultSet) -> bool:
        """One of many slight faults, such as rounded weights, moves a lone number by about any
        slight amount. So it must follow the error from batch to batch, or hit it very closely."""
        errors, left = (
            np.array([context.recorded - outcome_of(context, faults) for context in self._contexts])
            for faults in ((), candidate)
        )
        variation = np.linalg.norm(errors - errors.mean(0))
        allowed = max(_LEFT_OF_VARIATION * variation, _LEFT_OF_ERROR * np.linalg.norm(errors))
        return bool(np.linalg.norm(left) > allowed)

    def _passes(self, context: FaultContext, faulty: Evaluator) -> bool:
        recorded = but_for_padding(context, context.recorded, faulty.computed(context.tensor))
        return judge(faulty, context.tensor, recorded, self._precision).passes
