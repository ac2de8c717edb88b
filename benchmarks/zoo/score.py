"""Marks each case, and holds the criteria that the checker must meet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations

from benchmarks.look_alikes import Pairs
from benchmarks.zoo import rule
from benchmarks.zoo.results import UNKNOWN, Case, Results

NAMED_SHARE = 0.9
SPEED_LIMIT = 5
"""A check's time, as a multiple of Keras's own first steps."""
MEMORY_GROWTH = 1.1
"""Memory is flat if a longer run of the same model needs no more than this multiple."""
MEMORY_GIGABYTES = 8

FAILURES = ("false alarm", "not refused", "passed", "no verdict", "wrong", "element missed")
MISSES = (*FAILURES, "inconclusive", "not named")
RANDOM_OPERATION = re.compile(r"Random[A-Z]\w+")


def marks(case: Case, pairs: Pairs) -> set[str]:
    """The columns of the tables to which a case adds one."""
    answer = case.answer
    if case.hidden_randomness:
        named = answer.outcome == "refused" and RANDOM_OPERATION.search(answer.summary)
        return {"runs", "rightly refused" if named else "not refused"}
    if case.part == "correct":
        return {"runs", "equivalent" if answer.agrees else "false alarm"}
    if case.part == "elements":
        return {"planted", "diverged" if answer.outcome == "diverged" else "element missed"}
    return _fault_marks(case, pairs)


def _fault_marks(case: Case, pairs: Pairs) -> set[str]:
    answer, planted = case.answer, case.planted
    named = answer.cause == planted or (
        planted in answer.alternatives and {planted, answer.cause} in pairs
    )
    # A wrong cause or an error is a failure even in a case too slight to count.
    found = set() if named or answer.cause in (None, UNKNOWN) else {"wrong"}
    if answer.outcome in ("refused", "crashed"):
        found.add("no verdict")
    if not rule.counts(case.movement):
        return found | {"did not count"}
    found.add("counted")
    if answer.agrees:
        found.add("passed")
    elif answer.outcome == "diverged":
        found.add("caught")
    elif answer.outcome == "inconclusive":
        found.add("inconclusive")
    if planted != UNKNOWN:
        found |= {"with an id", "named" if named and "caught" in found else "not named"}
    return found


def tally(cases: Iterable[Case], pairs: Pairs) -> Counter[str]:
    return Counter(mark for case in cases for mark in marks(case, pairs))


def failures(results: Results, pairs: Pairs) -> Iterator[str]:
    """The criteria that `results` miss."""
    total = tally(results.cases, pairs)
    yield from (f"{mark}: {total[mark]}" for mark in FAILURES if total[mark])
    for model in dict.fromkeys(case.model for case in results.cases):
        own = tally((case for case in results.cases if case.model == model), pairs)
        if own["named"] < NAMED_SHARE * own["with an id"]:
            yield f"{model}: only {own['named']} of {own['with an id']} faults are named"
        if own["did not count"] and not own["counted"]:
            yield f"{model}: no fault counts"
    yield from (f"{it.model}: no element is covered" for it in results.coverage if not it.covered)
    yield from _cost_failures(results)


def _cost_failures(results: Results) -> Iterator[str]:
    # A check that gave up early would look fast and small.
    for timing in results.timings:
        if not (answer := timing.answer).agrees:
            yield f"{timing.model}: the timed run is {answer.outcome}: {answer.summary}"
        elif timing.ratio > SPEED_LIMIT:
            yield f"{timing.model}: a check takes {timing.ratio:.1f} times Keras's own steps"
    for peak in results.peaks:
        name = f"{peak.steps} steps of {peak.parameters:,} parameters"
        if not peak.answer.agrees:
            yield f"{name} are {peak.answer.outcome}: {peak.answer.summary}"
        elif peak.gigabytes >= MEMORY_GIGABYTES:
            yield f"{name} need {peak.gigabytes:.1f} GB"
    for short, long in combinations(sorted(results.peaks, key=lambda peak: peak.steps), 2):
        growth = long.gigabytes / short.gigabytes
        if short.parameters == long.parameters and growth > MEMORY_GROWTH:
            yield f"{long.steps} steps need {growth:.2f} times the memory of {short.steps}"
