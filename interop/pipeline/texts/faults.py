"""Gathers what each row shows into one fault for each cause."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from interop.base.verdict import Mismatch
from interop.pipeline.elements import common_start
from interop.pipeline.findings import Fault
from interop.pipeline.rows import Place
from interop.pipeline.texts.alignment import Stretch
from interop.pipeline.texts.alone import alone
from interop.pipeline.texts.blame import Blame
from interop.pipeline.texts.diagnosis import Diagnosis
from interop.pipeline.texts.edits import NORMALIZATION, SPLITTING
from interop.pipeline.texts.habits import (
    OTHER_VOCABULARY,
    REORDERED,
    SPECIAL_TOKENS,
    TRUNCATION,
    UNKNOWN,
    VOCABULARY,
    Habit,
)
from interop.pipeline.texts.pairs import PADDING, Pair, Pairs, input_faults, other_values
from interop.pipeline.texts.reference import Reference
from interop.pipeline.texts.summaries import Example, best_first, describe, length_of, text_of

_IN_IDS = (NORMALIZATION, SPLITTING, VOCABULARY, SPECIAL_TOKENS, TRUNCATION, PADDING)
_CAUSAL_ORDER = (*_IN_IDS, "input-missing", "unknown")
_RARE = 50


class _Differing(NamedTuple):
    """What is kept of a row until all have been seen."""

    place: Place
    length: int
    habits: list[Habit]
    stretches: list[Stretch]
    crowded: set[Stretch]
    ids_differ: bool
    may_be_cut: bool


def faults_of(pairs: Pairs, reference: Reference, sample: list[Pair]) -> list[Fault]:
    diagnosis = Diagnosis(pairs, reference, sample)
    blame = Blame(diagnosis.pieces, diagnosis.renamed)
    rows = list(_read(pairs, diagnosis, blame))
    in_words = blame.decide(is_reordered=sum(REORDERED in row.habits for row in rows) > 1)
    found = {habit for row in rows for habit in row.habits}.union(*in_words.values())
    by_cause: dict[str, list[Example]] = defaultdict(list)
    for row in rows:
        for example in _examples(row, in_words, found, diagnosis):
            by_cause[example.habit.cause].append(example)
    if not by_cause:  # The first of the sample differs, whatever can be said of it.
        by_cause[UNKNOWN.cause].append(Example(UNKNOWN, sample[0].row.place, length=0))
    faults = []
    for cause in filter(by_cause.__contains__, _CAUSAL_ORDER):
        fault = _fault(by_cause[cause], pairs, diagnosis)
        if cause in _IN_IDS and len(by_cause) > 1:
            fault = replace(fault, alone=partial(alone, cause, diagnosis, in_words))
        faults.append(fault)
    return faults


def _read(pairs: Pairs, diagnosis: Diagnosis, blame: Blame) -> Iterator[_Differing]:
    for row in pairs.rows:
        reading = diagnosis.read(row)
        pair, ids_differ = reading.pair, reading.pair.ids_differ
        seen = [blame.see(stretch) for stretch in reading.stretches if stretch.agrees or ids_differ]
        habits = [*reading.habits, *input_faults(pair, pairs.layout)]
        if habits or ids_differ:
            yield _Differing(
                place=row.place,
                length=length_of(pair.text),
                habits=habits,
                stretches=list(dict.fromkeys(stretch for stretch in seen if not stretch.agrees)),
                crowded=_crowded(seen),
                ids_differ=ids_differ,
                may_be_cut=reading.may_be_cut,
            )


def _crowded(stretches: list[Stretch]) -> set[Stretch]:
    """Those that may be misaligned, since more than one word near them differs."""
    crowded = set()
    for index, stretch in enumerate(stretches):
        near = stretches[max(index - 2, 0) : index + 3]
        if not stretch.agrees and sum(len(one.words) for one in near if not one.agrees) > 1:
            crowded.add(stretch)
    return crowded


def _examples(
    row: _Differing, in_words: dict[Stretch, set[Habit]], found: set[Habit], diagnosis: Diagnosis
) -> list[Example]:
    """Each habit that the row shows. `found` holds those of all rows."""
    examples = [
        Example(habit, row.place, row.length, stretch, is_crowded=stretch in row.crowded)
        for stretch in row.stretches
        for habit in sorted(in_words[stretch], key=lambda habit: habit.says)
    ]
    if any(example.habit != UNKNOWN for example in examples):
        examples = [one for one in examples if one.habit != UNKNOWN or _stands_alone(one)]
    for habit in row.habits:
        if habit.input and other_values(habit.input) in found:  # It is not constant in all rows.
            habit = other_values(habit.input)
        # A mask that is wrong in some rows does not tell where the padding is in the others.
        is_misread = habit.cause == PADDING and any("mask" in (one.input or "") for one in found)
        follows = is_misread or (habit.may_follow and len(found) > 1)
        if not (follows or diagnosis.follows_from_vocabulary(habit, found)):
            examples.append(Example(habit, row.place, row.length))
    in_ids = (one for one in examples if one.habit.cause != PADDING and not one.habit.input)
    if row.ids_differ and not any(in_ids):
        habit = OTHER_VOCABULARY if OTHER_VOCABULARY in found else UNKNOWN
        examples.append(Example(habit, row.place, row.length))
    # A cut through one word is too slight to prove anything, but other rows may have proved it.
    unknown = [example for example in examples if example.habit == UNKNOWN]
    cuts = sorted((one for one in found if one.cause == TRUNCATION), key=lambda one: one.says)
    if cuts and row.may_be_cut and len(unknown) == 1:
        examples.remove(unknown[0])
        examples.append(Example(cuts[0], row.place, length=sys.maxsize))
    return examples


def _stands_alone(example: Example) -> bool:
    """A word without ids, among others that differ, has most likely lost them to those."""
    return example.is_clear or bool(example.stretch and example.stretch.actual)


def _fault(examples: list[Example], pairs: Pairs, diagnosis: Diagnosis) -> Fault:
    def pair_at(place: Place) -> Pair:
        return diagnosis.pair(pairs.rows.at(place))

    by_habit: dict[Habit, list[Example]] = defaultdict(list)
    for example in best_first(examples):
        by_habit[example.habit].append(example)
    # Among thousands of differing words, a few are misaligned and seem to show another habit.
    fewest = max(map(len, by_habit.values())) // _RARE
    (first, *_), *rest = (own for own in by_habit.values() if len(own) > fewest)
    others = [
        (own[0].habit, text_of(own[0], pair_at(own[0].place)))
        for own in sorted(rest, key=len, reverse=True)
    ]
    cause, exhibit = describe(first, pair_at(first.place), others, diagnosis.pieces)
    places = sorted({example.place for example in examples})
    return Fault(
        cause=cause,
        places=places,
        tensor=first.habit.input or pairs.layout.ids or None,
        mismatch=None if first.habit.input else _mismatch(pair_at(places[0])),
        exhibit=exhibit,
        may_be_harmless=cause.id == PADDING and pairs.layout.mask is None,
    )


def _mismatch(pair: Pair) -> Mismatch | None:
    """The first id that differs, if both rows reach that far."""
    expected, actual = pair.expected.ids, pair.actual.ids
    at = len(common_start([expected, actual]))
    if at == min(len(expected), len(actual)):
        return None
    size = max(len(expected), len(actual))
    same = sum(own == port for own, port in zip(expected, actual, strict=False))
    return Mismatch(size - same, size, (pair.actual.before + at,), expected[at], actual[at], 0.0)
