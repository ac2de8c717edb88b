"""Judges the inputs that a port made from texts. Token ids are exact."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from interop.base.remarks import Doubt, Remark, Unchecked
from interop.base.verdict import Mismatch
from interop.numerics.precision import Precision
from interop.pipeline import plain
from interop.pipeline.findings import Fault, Findings
from interop.pipeline.rows import Place, Rows
from interop.pipeline.texts.alignment import Stretch
from interop.pipeline.texts.characters import HARD, hard_kinds_in
from interop.pipeline.texts.diagnosis import Diagnosis
from interop.pipeline.texts.edits import NORMALIZATION, SPLITTING
from interop.pipeline.texts.habits import SPECIAL_TOKENS, TRUNCATION, UNKNOWN, VOCABULARY, Habit
from interop.pipeline.texts.layout import Layout, NotTokens, layout_of
from interop.pipeline.texts.pairs import PADDING, Pair, Pairs, input_faults, padding_fault
from interop.pipeline.texts.reference import Reference, common_start
from interop.pipeline.texts.summaries import Example, describe, length_of, text_of

_IN_IDS = (NORMALIZATION, SPLITTING, VOCABULARY, SPECIAL_TOKENS, TRUNCATION, PADDING)
_CAUSAL_ORDER = (*_IN_IDS, "input-missing", "unknown")
_SAMPLE = 120
"""Of the rows that agree, and of those that do not."""
_PAST_ANY_LIMIT = 8192


@dataclass
class _FirstPass:
    agreeing: list[Pair] = field(default_factory=list)
    differing: list[Pair] = field(default_factory=list)
    met: set[str] = field(default_factory=set)
    ids_seen: set[int] = field(default_factory=set)
    longest: int = 0
    longest_expected: int = 0
    most_words: int = 0
    unrecorded: str | None = None
    """An input that the port left out, and that is not what a model assumes without it."""

    def see(self, pair: Pair, layout: Layout) -> None:
        is_right = pair.actual.ids == pair.expected.ids and not padding_fault(pair, layout)
        is_right = is_right and not any(input_faults(pair, layout))
        sample = self.agreeing if is_right else self.differing
        if len(sample) < _SAMPLE:
            sample.append(pair)
        self.met |= hard_kinds_in(pair.text)
        self.ids_seen.update(pair.expected.ids)
        self.longest = max(self.longest, len(pair.expected.ids), len(pair.actual.ids))
        self.longest_expected = max(self.longest_expected, len(pair.expected.ids))
        self.most_words = max(self.most_words, pair.text.count(" "))
        for name in layout.per_token:
            values = pair.row.expected[name][pair.expected.span]
            is_needed = (
                pair.actual.padding or not values.all() if name == layout.mask else values.any()
            )
            if is_needed and name not in pair.row.actual:
                self.unrecorded = name


def judge(rows: Rows, precision: Precision) -> Findings:
    layout = layout_of(rows.preprocess, _words(rows))
    if layout is None:
        return plain.judge(rows, precision)
    try:
        return _judge_tokens(Pairs(rows, layout), precision)
    except NotTokens:
        return plain.judge(rows, precision)


def _words(rows: Rows) -> Iterator[str]:
    """To try the reference on. It may know only the run's own."""
    yield from ("a", "the")
    texts = (str(row.source) for row in islice(rows, 10))
    for word in dict.fromkeys(word for text in texts for word in text.split()[:4]):
        yield from dict.fromkeys((word[:40], word[0]))


def _judge_tokens(pairs: Pairs, precision: Precision) -> Findings:
    rows, layout, seen = pairs.rows, pairs.layout, _FirstPass()
    for pair in pairs:
        seen.see(pair, layout)
    reference = Reference(rows.preprocess, layout, seen.longest)
    findings = Findings()
    sample = [*seen.differing, *seen.agreeing]
    if seen.differing:
        findings = Findings(faults=_faults(pairs, reference, sample), share=np.inf)
    elif others := sample[0].row.actual.keys() - {layout.ids, *layout.per_token}:
        findings = plain.judge(rows, precision, others)

    doubt, remarks = None, list[Remark]()
    if seen.unrecorded is not None:
        doubt = Doubt("input-not-recorded", name=seen.unrecorded)
    elif rows.missing_inputs and rows.missing_inputs.keys() <= set(layout.per_token):
        # These leave no doubt: ids without padding need no mask, even if the reference's have one.
        remarks.append(Unchecked("inputs-not-recorded", names=list(rows.missing_inputs)))
        rows.missing_inputs.clear()
    if not seen.ids_seen - {*reference.frame.start, *reference.frame.end, reference.unknown}:
        doubt = Doubt("no-tokens")
    unmet = [kind for kind in HARD if kind not in seen.met]
    is_long = max(seen.longest_expected, seen.most_words) > _PAST_ANY_LIMIT
    if not (is_long or (reference.limit and reference.limit.length <= seen.longest_expected)):
        unmet.append("more tokens than the limit")
    return replace(findings, doubt=doubt, unmet=unmet, remarks=remarks)


class _Evidence:
    """For each cause its rows, and for each habit its shortest text."""

    def __init__(self) -> None:
        self.places: dict[Habit, set[Place]] = defaultdict(set)
        self.examples: dict[Habit, Example] = {}

    def add(self, example: Example) -> None:
        habit = example.habit
        self.places[habit].add(example.place)
        if habit not in self.examples or example.length < self.examples[habit].length:
            self.examples[habit] = example


def _faults(pairs: Pairs, reference: Reference, sample: list[Pair]) -> list[Fault]:
    diagnosis, evidence = Diagnosis(pairs, reference, sample), _Evidence()
    differing: dict[Place, tuple[int, list[Stretch], bool]] = {}
    for row in pairs.rows:
        reading = diagnosis.read(row)
        pair, length = reading.pair, length_of(reading.pair.text)
        for habit in (*reading.habits, *(habit for _, habit in input_faults(pair, pairs.layout))):
            evidence.add(Example(habit, row.place, length))
        is_same = pair.actual.ids == pair.expected.ids
        kept = (diagnosis.blame.see(one) for one in reading.stretches if one.agrees or not is_same)
        stretches = list(dict.fromkeys(one for one in kept if not one.agrees))
        if not is_same:
            is_explained = any(habit.cause != PADDING for habit in reading.habits)
            differing[row.place] = length, stretches, is_explained
    habits = diagnosis.blame.decide()
    for place, (length, stretches, is_explained) in differing.items():
        examples = [
            Example(habit, place, length, stretch)
            for stretch in stretches
            for habit in sorted(habits[stretch], key=lambda habit: habit.says)
        ]
        if not (examples or is_explained):
            examples = [Example(UNKNOWN, place, length)]
        for example in examples:
            evidence.add(example)

    found = set(evidence.examples)
    by_cause: dict[str, list[Example]] = defaultdict(list)
    for habit, example in evidence.examples.items():
        follows = habit.may_follow and len(found) > 1
        if not (follows or diagnosis.follows_from_vocabulary(habit, found)):
            by_cause[habit.cause].append(example)
    faults = []
    for cause in filter(by_cause.__contains__, _CAUSAL_ORDER):
        fault = _fault(by_cause[cause], evidence, pairs, diagnosis)
        if cause in _IN_IDS and len(by_cause) > 1:
            fault = replace(fault, alone=partial(diagnosis.alone, cause, habits))
        faults.append(fault)
    return faults


def _fault(
    examples: list[Example], evidence: _Evidence, pairs: Pairs, diagnosis: Diagnosis
) -> Fault:
    def pair_at(place: Place) -> Pair:
        return diagnosis.pair(pairs.rows.at(place))

    first, *rest = sorted(examples, key=lambda example: example.length)
    rest.sort(key=lambda example: -len(evidence.places[example.habit]))
    others = [(example.habit, text_of(example, pair_at(example.place))) for example in rest]
    cause, exhibit = describe(first, pair_at(first.place), others, diagnosis.pieces)
    places = sorted({place for example in examples for place in evidence.places[example.habit]})
    name = first.habit.input or pairs.layout.ids
    mismatch = None if first.habit.input else _mismatch(pair_at(places[0]))
    return Fault(
        cause=cause, places=places, tensor=name or None, mismatch=mismatch, exhibit=exhibit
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
