"""Replays candidates, the likeliest first, and learns from each which to try next."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.graph.evaluator import Evaluator, Span
from interop.graph.faults import FaultContext
from interop.layers.causes import order
from interop.layers.causes.candidates import FaultSet, Mistake, guesses, with_constants
from interop.layers.causes.effort import Effort, history_of
from interop.numerics.fitting import fit
from interop.numerics.rounding import Bounded

SAMPLE = 4096
_ALIGNED = 0.5
"""Only a constant that moves the result along its error is worth fitting."""
_NUDGE = 1e-3
"""Large, since a span may hold an operation that the framework computes only in float32."""
_FIRST = -100


class Trial(NamedTuple):
    faults: FaultSet
    """With their constant settled."""
    constants: tuple[float, ...]
    outcome: Array


@dataclass(order=True)
class _Waiting:
    rank: float
    number: int
    candidate: FaultSet = field(compare=False)
    constants: tuple[float, ...] | None = field(compare=False)
    """None if they are to be fitted."""
    mistake: Mistake | None = field(compare=False)
    """If its parts are still to be queued."""


class Trials:
    def __init__(self, context: FaultContext, span: Span, bound: float) -> None:
        self.right = outcome_of(context, ())
        """What the reference gives."""
        self._symptoms = order.symptoms(self.right, context.recorded)
        self.context = context._replace(agreeing=self._symptoms.agreeing)
        self.effort, self._bound = Effort(context.evaluator, span), bound
        self._explained = history_of(context.evaluator.graph).explained
        self._sample = np.s_[:: 1 + 2 * (context.recorded.size // SAMPLE)]

    def outcome(self, faults: FaultSet) -> Array:
        """Raises SpentError once the search has cost enough."""
        self.effort.charge([node for fault in faults for node in fault.overrides()])
        return outcome_of(self.context, faults)

    def remember(self, trial: Trial) -> None:
        """Later spans try it first."""
        self._explained[trial.faults[0].id, trial.faults[0].variant] = trial.constants

    def of(
        self,
        mistakes: Iterable[Mistake],
        beside: FaultSet = (),
        *,
        is_wanted: Callable[[FaultSet], bool],
        may_fit: Callable[[], bool],
    ) -> Iterator[Trial]:
        """Each candidate that is still wanted in its turn, along with the faults `beside`."""
        queue, numbers, fitted = list[_Waiting](), count(), set[FaultSet]()
        gaps: dict[tuple[FaultSet, tuple[float, ...]], Array] = {}

        def add(
            rank: float,
            candidate: FaultSet,
            constants: tuple[float, ...] | None,
            mistake: Mistake | None = None,
        ) -> None:
            heapq.heappush(queue, _Waiting(rank, next(numbers), candidate, constants, mistake))

        def attempt(candidate: FaultSet, constants: tuple[float, ...]) -> Trial:
            faults = with_constants(candidate, constants)
            outcome = self.outcome(beside + faults)
            gaps[candidate, constants] = self._gap(outcome)
            return Trial(faults, constants, outcome)

        def fits(candidate: FaultSet) -> Iterator[tuple[float, ...]]:
            def residual(values: Sequence[float]) -> Bounded:
                if (candidate, tuple(values)) not in gaps:
                    attempt(candidate, tuple(values))
                return Bounded(gaps[candidate, tuple(values)], np.array(self._bound))

            return (
                fit([candidate[0].unknown], residual, _NUDGE) if candidate[0].unknown else iter(())
            )

        for mistake in mistakes:
            for rank, usual in self._first_ranks(mistake.everywhere):
                add(rank, mistake.everywhere, usual, mistake)
        error = self._gap(self.outcome(beside) if beside else self.right)
        while queue:
            waiting = heapq.heappop(queue)
            candidate, constants = waiting.candidate, waiting.constants
            if constants is None:
                # A fit starts from the best of these, and one of them may need none.
                for usual in guesses(candidate):
                    if (candidate, usual) not in gaps and may_fit() and is_wanted(candidate):
                        yield attempt(candidate, usual)
                for values in fits(candidate) if may_fit() and is_wanted(candidate) else ():
                    yield attempt(candidate, values)
                    if not may_fit():
                        break
                continue
            alignment = 0.0
            if is_wanted(candidate):
                yield attempt(candidate, constants)
                alignment = _alignment(error - gaps[candidate, constants], error)
            is_known = waiting.rank == _FIRST
            if constants and alignment > _ALIGNED and candidate not in fitted:
                fitted.add(candidate)
                add(order.rank_of_fit(alignment), candidate, None)
            for part in waiting.mistake.parts if waiting.mistake else ():
                is_role = waiting.mistake is not None and part in waiting.mistake.roles
                rank = order.rank_of_part(waiting.rank, alignment, is_role=is_role)
                add(_FIRST + 1 if is_known else rank, part, constants)

    def _first_ranks(self, candidate: FaultSet) -> Iterator[tuple[float, tuple[float, ...]]]:
        known = self._explained.get((candidate[0].id, candidate[0].variant))
        if known is not None and bool(known) == bool(candidate[0].unknown):
            yield _FIRST, known
        for index, constants in enumerate(guesses(candidate)):
            if constants != known:
                yield order.first_rank(candidate, index, self._symptoms), constants

    def _gap(self, outcome: Array) -> Array:
        return (self.context.recorded - outcome).ravel()[self._sample]


def _alignment(moved: Array, error: Array) -> float:
    cosine = np.divide(moved @ error, np.linalg.norm(moved) * np.linalg.norm(error))
    return float(np.nan_to_num(abs(cosine)))


def changed(context: FaultContext, faults: FaultSet) -> Evaluator:
    return context.evaluator.fork(node for fault in faults for node in fault.overrides())


def outcome_of(context: FaultContext, faults: FaultSet) -> Array:
    try:
        outcome = changed(context, faults).computed(context.tensor)
        return but_for_padding(context, outcome.reshape(context.recorded.shape), context.recorded)
    except (InputError, ValueError):  # The fault would have given shapes that do not fit.
        return np.full(context.recorded.shape, np.nan)


def but_for_padding(context: FaultContext, values: Array, padding: Array) -> Array:
    if context.hidden is None:
        return values
    hidden = context.hidden.reshape(*values.shape[:2], *[1] * (values.ndim - 2))
    return np.where(hidden, padding, values)


def distance(values: Array, recorded: Array) -> float:
    gap = np.where(values == recorded, 0, values - recorded)
    return float(np.nan_to_num(np.linalg.norm(gap), nan=np.inf))
