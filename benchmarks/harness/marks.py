"""Marks each answer against what is known of its port."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchmarks.harness.answers import Answer

UNKNOWN = "unknown"
"""The right cause for a fault that is in no catalogue."""
ANY = "any"
"""Planted in place of an id where the cause does not matter."""

LOOK_ALIKES = {
    frozenset(pair)
    for pair in [
        ("optimizer-state-reset", "momentum-differs"),
        ("logits-squashed-twice", "activation-differs"),
        ("gradient-missing", "weights-not-updated"),
        ("gradient-scaled", "learning-rate-differs"),
        ("gradient-scaled", "adam-epsilon-differs"),
        ("bias-missing", "gradient-missing"),
        ("adam-epsilon-form", "adam-epsilon-differs"),
    ]
}
"""The causes that a run may be unable to tell apart. Either then counts as a name for the other."""

FAILURES = ("false alarm", "not refused", "passed", "no verdict", "wrong", "another blamed")
"""In every benchmark."""
MISSES = (*FAILURES, "inconclusive", "misplaced", "not named")


@dataclass(frozen=True)
class Case:
    """One port, and its check."""

    part: str
    model: str
    variant: str
    answer: Answer
    planted: str | None = None
    """The id of its fault, or None for a right port."""
    counts: bool = True
    """Whether the fault is large enough that it must be caught."""
    places: Collection[object] = ()
    """The steps and stages at which it may be caught, if they are known."""
    layer: str | None = None
    """The one that it is in, if that is known."""
    may_be_unresolved: bool = False
    """Whether a right port's precision is so coarse that it may be `inconclusive`."""
    refusal: str | None = None
    """A pattern for the message, if the right answer is a refusal."""
    remarks: frozenset[str] = frozenset()
    """Further marks, such as what another tool makes of it."""


def marks(case: Case) -> set[str]:
    """The columns of the tables to which a case adds one."""
    answer = case.answer
    if case.planted:
        return _fault_marks(case, case.planted)
    if case.refusal:
        is_named = answer.outcome == "refused" and re.search(case.refusal, answer.summary)
        mark = "rightly refused" if is_named else "not refused"
    elif case.may_be_unresolved and answer.outcome == "inconclusive":
        mark = "unresolved"
    else:
        mark = "equivalent" if answer.agrees else "false alarm"
    return {"runs", mark, *case.remarks}


def _fault_marks(case: Case, planted: str) -> set[str]:
    answer, found = case.answer, set[str]()
    cause = answer.wrong_layers.get(case.layer) if case.layer else answer.cause
    is_named = cause == planted or (
        planted in answer.alternatives and {planted, cause} in LOOK_ALIKES and not case.layer
    )
    # A wrong cause or an error is a failure even in a case too slight to count.
    if not is_named and cause not in (None, UNKNOWN) and planted != ANY:
        found.add("wrong")
    if answer.is_error:
        found.add("no verdict")
    if not case.counts:
        return found | {"did not count"}
    found |= {"counted", *case.remarks}
    if answer.agrees:
        found.add("passed")
    elif answer.outcome == "inconclusive":
        found.add("inconclusive")
    elif answer.outcome == "diverged":
        found |= {"caught", *_place_marks(case)}
    if planted not in (UNKNOWN, ANY):
        found |= {"with an id", "named" if is_named else "not named"}
    return found


def _place_marks(case: Case) -> Iterator[str]:
    answer = case.answer
    if case.places:
        yield "located" if answer.place in case.places else "misplaced"
    if case.layer:
        yield "located" if case.layer in answer.wrong_layers else "misplaced"
        if answer.wrong_layers.keys() - {case.layer}:
            yield "another blamed"


def grouped(cases: Iterable[Case], by: str) -> defaultdict[str, list[Case]]:
    """By the value of their field `by`."""
    groups = defaultdict(list)
    for case in cases:
        groups[getattr(case, by)].append(case)
    return groups


def tally(cases: Iterable[Case]) -> Counter[str]:
    return Counter(mark for case in cases for mark in marks(case))


def failures(cases: Iterable[Case], failing: Sequence[str] = FAILURES) -> list[str]:
    total = tally(cases)
    return [f"{mark}: {total[mark]}" for mark in failing if total[mark]]


def too_few_named(groups: dict[str, list[Case]], share: float) -> Iterator[str]:
    """Each group must have this share of its faults named."""
    for name, group in groups.items():
        total = tally(group)
        if total["named"] < share * total["with an id"]:
            yield f"{name}: only {total['named']} of {total['with an id']} faults are named"
