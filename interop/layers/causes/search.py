"""Tries the faults of a span's layers, and names those that give what the port recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.graph.evaluator import Evaluator, Span
from interop.graph.faults import Fault, FaultContext, edit
from interop.graph.graph import Layer
from interop.layers.causes.inputs import input_faults, narrowed
from interop.layers.judge import Judgement, judge
from interop.numerics.fitting import fit
from interop.numerics.precision import Precision
from interop.numerics.rounding import Bounded
from interop.ops.activation import ACTIVATIONS
from interop.ops.spelled_out import all_operations

FaultSet = tuple[Fault, ...]
"""Faults that a port has together, such as one mistake in several layers."""
OtherBatches = Sequence[tuple[Evaluator, Array]]
"""Each with its record of the same tensor."""

_PASSES, _LEAST_WORK = 40, 2e9
"""The search ends after this many passes over the span, or this many numbers if that is more."""
_HELPS = 0.9
_EXPLAINS = 0.5
"""A candidate must be within the bound, and leave at most this share of the error."""
_ALL_BUT = 0.01
"""One that leaves only this share may instead be within the right layer's typical bound."""
_LEFT_OF_VARIATION, _LEFT_OF_ERROR = 0.2, 0.003
_SAMPLE = 4096
_SHARP = 1000.0
_NUDGE = 1e-3
"""Large, since a span may hold an operation that the framework computes only in float32."""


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
) -> Explanation:
    # One of many candidates may hit a number or two by chance, and a fitted constant always does.
    numbers = len(np.unique(recorded.ravel()[:_SAMPLE])) * (1 + len(other_batches))
    if numbers < 3 and recorded.size < 3 and judgement.share < _SHARP:
        return Explanation()
    contexts = [
        FaultContext(batch_evaluator, layer.tensor, values, hidden)
        for batch_evaluator, values in ((evaluator, recorded), *other_batches)
    ]
    search = _Search(
        contexts, judgement.bound, precision, fits=numbers >= 3 or recorded.size >= _SAMPLE
    )
    found = search.explaining(())
    # Two faults in one span: the larger one alone comes nearer. Within the wide bound of half
    # precision, some pair comes near enough by chance.
    for first in () if precision.is_half else search.nearest():
        found = found or [first + second for second in search.explaining(first)]
    if not found:
        return Explanation(cut_short=search.is_spent())
    follows_records = bool(evaluator.span(layer.tensor).pins)
    best = search.pared(min(found, key=partial(_preference, follows_records)))
    others = {
        (fault.id, fault.layer): fault
        for candidate in found
        for fault in candidate
        if len(candidate) <= len(best)
    }
    for fault in best:
        others.pop((fault.id, fault.layer), None)
    best = tuple(narrowed(fault, evaluator, layer.name) for fault in best)
    return Explanation(best, tuple(others.values()))


def _preference(follows_records: bool, candidate: FaultSet) -> tuple[bool, int]:
    """An input that a span only masks by is not missing or misread, but ignored."""
    is_misread = follows_records and candidate[0].id.startswith("data-")
    return candidate[0].id == "input-missing" or is_misread, len(candidate)


def gives_one_of(evaluator: Evaluator, layer: Layer, records: Sequence[Array]) -> int | None:
    """Which of these the layer itself would give, all but exactly, with some fault."""
    context = FaultContext(evaluator, layer.tensor, records[0])
    own = [_distance(evaluator.computed(layer.tensor), record) for record in records]
    for candidate in _candidates(context, evaluator.span(layer.tensor), layer.name):
        for values in _guesses(candidate):
            outcome = _outcome(context, _with_constants(candidate, values))
            for index, record in enumerate(records):
                if _distance(outcome, record) < min(own[index] / 30, 1e-2 * np.linalg.norm(record)):
                    return index
    return None


class _Search:
    def __init__(
        self, contexts: list[FaultContext], bound: float, precision: Precision, fits: bool
    ) -> None:
        self._contexts, self._bound, self._precision, self._fits = contexts, bound, precision, fits
        self._context = context = contexts[0]
        evaluator = context.evaluator
        span, before = evaluator.span(context.tensor), evaluator.work
        self._candidates = list(_candidates(context, span))
        fresh = Evaluator(evaluator.graph)
        fresh.pins = evaluator.pins
        self._error = _distance(_outcome(context._replace(evaluator=fresh), ()), context.recorded)
        self._limit = before + max(_PASSES * fresh.work, _LEAST_WORK)
        self._errors: dict[FaultSet, float] = {}

    def is_spent(self) -> bool:
        return self._context.evaluator.work > self._limit

    def explaining(self, first: FaultSet) -> list[FaultSet]:
        """All that explain the record, along with `first`. In a long span, only the first found."""
        found: list[FaultSet] = []
        evaluator, taken = self._context.evaluator, {(fault.layer, fault.id) for fault in first}
        enough = evaluator.work + _LEAST_WORK / 10
        for candidate in self._candidates:
            if self.is_spent() or (found and evaluator.work > enough):
                break
            if taken.isdisjoint((fault.layer, fault.id) for fault in candidate):
                for settled in self._settled(first, candidate, fitting=self._fits and not found):
                    if self._holds(first + settled):
                        found.append(settled)
                        break
        return found

    def nearest(self) -> list[FaultSet]:
        helping = [
            candidate for candidate, error in self._errors.items() if error < _HELPS * self._error
        ]
        return sorted(helping, key=self._errors.__getitem__)[:3]

    def pared(self, candidate: FaultSet) -> FaultSet:
        """Without the layers in which the fault would make no difference."""
        for layer in dict.fromkeys(fault.layer for fault in candidate):
            rest = tuple(fault for fault in candidate if fault.layer != layer)
            if rest and not self.is_spent() and self._holds(rest):
                candidate = rest
        return candidate

    def _settled(
        self, first: FaultSet, candidate: FaultSet, *, fitting: bool
    ) -> Iterator[FaultSet]:
        """With each usual value of its constant, and then with fitted ones."""
        tried = [_with_constants(candidate, values) for values in _guesses(candidate)]
        yield from tried
        # Some value of a constant fits any one number, or two that add up to 1.
        fitting &= self._context.recorded.size > 2
        if not (fitting and (unknown := candidate[0].unknown)):
            return
        context, sample = self._context, np.s_[:: 1 + 2 * (self._context.recorded.size // _SAMPLE)]

        def gap(faults: FaultSet) -> Array:
            return (context.recorded - _outcome(context, first + faults)).ravel()[sample]

        def residual(values: Sequence[float]) -> Bounded:
            return Bounded(gap(_with_constants(candidate, values)), np.array(self._bound))

        # Only a constant that moves the output along its error is worth fitting.
        farthest = max(tried, key=lambda guess: abs(self._errors[first + guess] - self._error))
        own = gap(())
        moved = own - gap(farthest)
        if abs(moved @ own) > 0.5 * np.linalg.norm(moved) * np.linalg.norm(own):
            for values in fit([unknown], residual, _NUDGE):
                yield _with_constants(candidate, values)

    def _holds(self, candidate: FaultSet) -> bool:
        context = self._context
        outcome = _outcome(context, candidate)
        self._errors[candidate] = error = _distance(outcome, context.recorded)
        # Far more than rounding is left, whatever the bound of the changed layer may be.
        left = error > 0.05 * self._error and error > 3 * self._bound * context.recorded.size**0.5
        if left or not error < _EXPLAINS * self._error:
            return False
        if context.recorded.size < 3 and self._may_be_chance(candidate):
            return False
        # A fault's own formula may round less than the layer does, as in a long sum.
        is_sharp = error < _ALL_BUT * self._error and len(self._contexts) == 1
        if is_sharp and np.abs(outcome - context.recorded).max() <= self._bound:
            return True
        return all(self._passes(batch, _changed(batch, candidate)) for batch in self._contexts)

    def _may_be_chance(self, candidate: FaultSet) -> bool:
        """One of many slight faults, such as rounded weights, moves a lone number by about any
        slight amount. So it must follow the error from batch to batch, or hit it very closely."""
        errors, left = (
            np.array([context.recorded - _outcome(context, faults) for context in self._contexts])
            for faults in ((), candidate)
        )
        variation = np.linalg.norm(errors - errors.mean(0))
        allowed = max(_LEFT_OF_VARIATION * variation, _LEFT_OF_ERROR * np.linalg.norm(errors))
        return bool(np.linalg.norm(left) > allowed)

    def _passes(self, context: FaultContext, changed: Evaluator) -> bool:
        recorded = _but_for_padding(context, context.recorded, changed.computed(context.tensor))
        return judge(changed, context.tensor, recorded, self._precision).passes


def _candidates(context: FaultContext, span: Span, only: str | None = None) -> Iterator[FaultSet]:
    """The inputs' faults; one mistake in every layer; and then in each layer alone, last first."""
    graph = context.evaluator.graph
    for name, tensor in graph.inputs.items() if only is None else ():
        if tensor in span.tensors:
            for fault in input_faults(name, tensor, graph.given[tensor], len(graph.inputs) > 1):
                yield (fault,)
    is_output = only is None and context.recorded.ndim and context.tensor in graph.outputs.values()
    if is_output and context.evaluator.value(context.tensor).dtype.kind == "f":
        for name in ("softmax", "sigmoid", "log_softmax"):
            summary = f"the port applies {name} to the model's output, and the reference does not"
            applied = edit([context.tensor], ACTIVATIONS[name])
            yield (Fault("activation-differs", name, summary, applied),)
    mistakes = defaultdict[tuple[str, str], dict[str, list[Fault]]](dict)
    for operation in all_operations(context.evaluator, span.nodes):
        if only in (None, operation.layer) and operation.is_in(span):
            for fault in operation.faults(context):
                own = mistakes[fault.id, fault.variant].setdefault(operation.layer, [])
                own.append(replace(fault, layer=operation.layer))
    for by_layer in mistakes.values():
        if len(by_layer) > 1:
            yield tuple(fault for faults in by_layer.values() for fault in faults)
    for by_layer in sorted(mistakes.values(), key=_cost):
        for faults in reversed(by_layer.values()):
            yield tuple(faults)
            yield from ((fault,) for fault in faults if len(faults) > 1)


def _cost(by_layer: dict[str, list[Fault]]) -> tuple[bool, int]:
    """Each id's many variants wait until the others have been tried."""
    fault = next(iter(by_layer.values()))[0]
    return fault.id in ("weights-rounded", "activation-differs"), len(by_layer)


def _guesses(candidate: FaultSet) -> list[tuple[float, ...]]:
    return [(guess,) for guess in candidate[0].unknown.guesses] if candidate[0].unknown else [()]


def _with_constants(candidate: FaultSet, values: Sequence[float]) -> FaultSet:
    return tuple(fault.at(*values) for fault in candidate)


def _changed(context: FaultContext, candidate: FaultSet) -> Evaluator:
    return context.evaluator.fork(node for fault in candidate for node in fault.overrides())


def _outcome(context: FaultContext, candidate: FaultSet) -> Array:
    try:
        outcome = _changed(context, candidate).computed(context.tensor)
        return _but_for_padding(context, outcome.reshape(context.recorded.shape), context.recorded)
    except (InputError, ValueError):  # The fault would have given shapes that do not fit.
        return np.full(context.recorded.shape, np.nan)


def _but_for_padding(context: FaultContext, values: Array, padding: Array) -> Array:
    if context.hidden is None:
        return values
    hidden = context.hidden.reshape(*values.shape[:2], *[1] * (values.ndim - 2))
    return np.where(hidden, padding, values)


def _distance(values: Array, recorded: Array) -> float:
    gap = np.where(values == recorded, 0, values - recorded)
    return float(np.nan_to_num(np.linalg.norm(gap), nan=np.inf))
