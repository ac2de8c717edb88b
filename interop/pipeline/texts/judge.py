"""Judges the inputs that a port made from texts. Token ids are exact."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from interop.base.remarks import Doubt
from interop.numerics.precision import Precision
from interop.pipeline import plain
from interop.pipeline.findings import Findings
from interop.pipeline.rows import Rows
from interop.pipeline.texts.characters import HARD, hard_kinds_in
from interop.pipeline.texts.faults import faults_of
from interop.pipeline.texts.layout import Layout, NotTokens, layout_of
from interop.pipeline.texts.pairs import Pair, Pairs, input_faults, padding_fault
from interop.pipeline.texts.reference import Reference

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
        is_wrong = pair.ids_differ or padding_fault(pair, layout) or any(input_faults(pair, layout))
        sample = self.differing if is_wrong else self.agreeing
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
    if 2 * sum(pair.mask_is_wrong for pair in seen.differing) > len(sample):
        pairs = Pairs(rows, layout, trusts_mask=False)
        sample = [pairs.of(pair.row) for pair in sample]
    if seen.differing:
        findings = Findings(faults=faults_of(pairs, reference, sample))
    others = sample[0].row.actual.keys() - {layout.ids, *layout.per_token}
    if all(fault.may_be_harmless for fault in findings.faults):
        findings = plain.with_other_inputs(findings, rows, precision, others)
    doubt = None
    if seen.unrecorded is not None:
        doubt = Doubt("input-not-recorded", name=seen.unrecorded)
    if not seen.ids_seen - {*reference.frame.ids, reference.unknown}:
        doubt = Doubt("no-tokens")
    unmet = [kind for kind in HARD if kind not in seen.met]
    is_long = max(seen.longest_expected, seen.most_words) > _PAST_ANY_LIMIT
    if not (is_long or (reference.limit and reference.limit.length <= seen.longest_expected)):
        unmet.append("more tokens than the limit")
    return replace(findings, doubt=doubt, unmet=unmet, spared_inputs=layout.per_token)
