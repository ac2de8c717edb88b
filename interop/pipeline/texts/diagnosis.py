"""Takes a port's rows apart: padding, shift, special tokens, cut and words, each on its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

from interop.pipeline.rows import Row
from interop.pipeline.texts import survey
from interop.pipeline.texts.alignment import LOST, Aligner, Alignment, Stretch
from interop.pipeline.texts.edits import Word, words_of
from interop.pipeline.texts.habits import (
    OTHER_TEXT,
    OTHER_VOCABULARY,
    REORDERED,
    SPECIAL_TOKENS,
    TRUNCATION,
    VOCABULARY,
    Habit,
)
from interop.pipeline.texts.layout import Ids
from interop.pipeline.texts.other_texts import OtherTexts
from interop.pipeline.texts.pairs import Pair, Pairs, padding_fault, unmasked_padding
from interop.pipeline.texts.pieces import Pieces
from interop.pipeline.texts.reference import Frame, Reference
from interop.pipeline.texts.rewrites import rewrite_of
from interop.pipeline.texts.summaries import spelled

_NO_FRAME = Habit(
    SPECIAL_TOKENS,
    "the port leaves the special tokens out of some texts, and Python never does",
    fix="add them to every text, also an empty one",
)


@dataclass(frozen=True, eq=False)
class Reading:
    """Of one row."""

    pair: Pair
    habits: list[Habit]
    """Those of the row as a whole."""
    stretches: list[Stretch]
    may_be_cut: bool


class Diagnosis:
    def __init__(self, pairs: Pairs, reference: Reference, sample: Sequence[Pair]) -> None:
        self._pairs, self._reference = pairs, reference
        self.pieces = Pieces(reference)
        self._padding = unmasked_padding(sample, reference.layout, reference.unknown)
        self._other_texts, lengths = OtherTexts(), Counter[int]()
        for pair in pairs:
            lengths[len(pair.without(self._padding).actual.ids)] += 1
            self._other_texts.add(pair, reference)
        sample = [pair.without(self._padding) for pair in sample]
        sample = [pair for pair in sample if not self._other_texts.explain(pair)] or sample
        self._rewrite = rewrite_of(sample, self.pieces)
        self._longest = max(lengths)
        self._is_longest_usual = lengths[self._longest] > 1
        self.shift = survey.shift_of(sample, reference)
        same = self.shift.highest_same if self.shift else -1
        moved = [one for one in reference.frame.ids if one > same]
        self._special_shift = 0
        if self.shift:
            onto = [one + self.shift.by for one in moved]
            if self._padding and self._padding.id in onto:
                self._padding = self._padding._replace(shift=self.shift.by)
            if reference.layout.pad in onto:
                self._special_shift = self.shift.by
            sample = [self.pair(pair.row) for pair in sample]
        bodies = [reference.frame.inside(pair.expected.ids) for pair in sample]
        rows = [(body, self.unshifted(pair)) for body, pair in zip(bodies, sample, strict=True)]
        self.frame = survey.frame_of(rows, self._longest, self.pieces)
        self.renamed = set() if self.shift else survey.renamed_ids(sample, reference, self._longest)

    def pair(self, row: Row) -> Pair:
        return self._pairs.of(row, self._special_shift).without(self._padding)

    def read(self, row: Row) -> Reading:
        pair = self.pair(row)
        if self._other_texts.explain(pair):
            return Reading(pair, [OTHER_TEXT], [], may_be_cut=False)
        if self._rewrite and self._rewrite.explains(pair, self._reference):
            rewritten = pair.ids_differ and self._rewrite.habit
            found = rewritten, padding_fault(pair, self._reference.layout)
            return Reading(pair, [habit for habit in found if habit], [], may_be_cut=False)
        ids = self.unshifted(pair)
        body = self.frame.inside(ids)
        expected = self._reference.frame.inside(pair.expected.ids)
        may_be_cut = len(ids) == self._longest or self._is_at_limit(pair.expected.ids, expected)
        is_reordered = not may_be_cut and body != expected and sorted(body) == sorted(expected)
        if is_reordered:
            alignment = Alignment([], cost=0.0, words_cut=0, keeps_start=True)
        else:
            alignment = self._aligned(pair, ids, body)
        habits = [*self._shifted(pair, ids), *self._framed(ids, alignment)]
        if is_reordered:
            habits.append(REORDERED)
        elif pair.ids_differ and (cut := self._cut(ids, body, alignment)):
            habits.append(cut)
        if padding := padding_fault(pair, self._reference.layout):
            habits.append(padding)
        stretches = list(alignment.stretches)
        for index, stretch in enumerate(stretches):
            is_at_edge = index in (0, len(stretches) - 1) and len(ids) == self._longest
            if not stretch.agrees and self._is_in_doubt(stretch, is_at_edge):
                stretches[index] = replace(stretch, is_partial=True)
        return Reading(pair, habits, stretches, may_be_cut=may_be_cut)

    def _is_in_doubt(self, stretch: Stretch, is_at_edge: bool) -> bool:
        """Whether a cut or the shift could give the same."""
        expected, actual = self._reference.words(stretch.words[:20]), stretch.actual
        is_a_part = actual in (expected[: len(actual)], expected[len(expected) - len(actual) :])
        if is_at_edge and is_a_part and self._is_longest_usual:
            return True
        return self.shift is not None and self.shift.explains(expected, actual)

    def follows_from_vocabulary(self, habit: Habit, habits: set[Habit]) -> bool:
        """Another vocabulary has its special tokens under other ids too."""
        own, port = self._reference.frame, self.frame
        is_renamed = (len(own.start), len(own.end)) == (len(port.start), len(port.end))
        return habit.cause == SPECIAL_TOKENS and is_renamed and OTHER_VOCABULARY in habits

    def unshifted(self, pair: Pair) -> Ids:
        if self.shift is None:
            return pair.actual.ids
        return self.shift.undone(pair, self._reference)

    def _is_at_limit(self, ids: Ids, body: Ids) -> bool:
        """Whether the port's row is as long as the reference allows, with its frame or without."""
        limit, frame = self._reference.limit, self._reference.frame
        return limit is not None and limit.length in (len(ids), len(body) + len(frame.ids))

    def _aligned(self, pair: Pair, ids: Ids, body: Ids) -> Alignment:
        reference = self._reference
        keeps_start = reference.limit is None or reference.limit.keeps_start
        words = words_of(pair.text)
        if not self._adds_up(words, pair, keeps_start):
            words = [Word(pair.text, is_first=True)]
        # A port that counts characters cuts any row. One that counts tokens cuts only its longest.
        cut_cost = LOST - 1 if len(ids) == self._longest else 3 * LOST
        if self._is_at_limit(ids, body):
            cut_cost = 0.0
        best = Aligner(reference, body, keeps_start=keeps_start, cut_cost=cut_cost).align(words)
        own, step = reference.frame.inside(pair.expected.ids), 1 if keeps_start else -1
        has_that_end = len(body) >= len(own) and body[::step][:3] == own[::step][:3]
        if best.cost >= LOST and cut_cost < LOST and not (cut_cost and has_that_end):
            aligner = Aligner(reference, body, keeps_start=not keeps_start, cut_cost=LOST - 1)
            other = aligner.align(words)
            if other.words_cut and other.cost < best.cost and self._shows_a_cut(other, ids, words):
                return other
        if best.words_cut and cut_cost and not self._shows_a_cut(best, ids, words):
            return Aligner(reference, body, keeps_start=keeps_start, cut_cost=inf).align(words)
        return best

    def _shows_a_cut(self, alignment: Alignment, ids: Ids, words: list[Word]) -> bool:
        """Words that are lost, or unknown ones that are dropped, also leave a row short."""
        gaps = [stretch for stretch in alignment.stretches if stretch.is_gap]
        lost = sum(max(len(gap.actual), len(gap.words)) for gap in gaps)
        count = alignment.words_cut
        cut = words[-count:] if alignment.keeps_start else words[:count]
        missing = [one for one in self._reference.words(cut[:20]) if one != self._reference.unknown]
        # One row alone, with other faults too, must lack more than a slip of the alignment.
        is_alone = len(ids) == self._longest and not self._is_longest_usual
        if len(missing) <= (2 if is_alone and alignment.cost > 2 * LOST else 0):
            return False
        if len(ids) < self._longest:
            return not gaps and len(alignment.stretches) > 2
        if gaps and not self._is_longest_usual and count <= min(lost, 8):
            return False
        limit = self._reference.limit
        is_too_short = len(words) > 1.5 * len(ids) and not (limit and len(ids) >= limit.length)
        return 2 * lost < len(ids) or is_too_short

    def _adds_up(self, words: list[Word], pair: Pair, keeps_start: bool) -> bool:
        """Whether the reference's ids for the text are those for its words."""
        step = 1 if keeps_start else -1
        body, joined = self._reference.frame.inside(pair.expected.ids)[::step], list[int]()
        for word in words[::step]:
            if len(joined) > len(body):
                break
            joined += (self._reference.word(word) or ())[::step]
        is_cut = self._is_at_limit(pair.expected.ids, body)
        return tuple(joined[: len(body)] if is_cut else joined) == body

    def _shifted(self, pair: Pair, ids: Ids) -> Iterator[Habit]:
        if (shift := self.shift) and (
            ids != pair.actual.ids or shift.explains(pair.expected.ids, ids)
        ):
            size = f"{abs(shift.by):,} {'higher' if shift.by > 0 else 'lower'} than Python's"
            where = f" from {shift.lowest_moved:,} on" if shift.highest_same >= 0 else ""
            fix = "number the vocabulary's entries as Python does, and skip none"
            yield Habit(VOCABULARY, f"the port's ids{where} are {size}", fix)

    def _framed(self, ids: Ids, alignment: Alignment) -> Iterator[Habit]:
        own, port = self._reference.frame, self.frame
        if own != port:
            says = f"the port puts {self._around(port)}, and Python {self._around(own)}"
            yield Habit(SPECIAL_TOKENS, says, fix="add just Python's special tokens")
        elif not all(port.ends_in(ids)) and len(ids) < self._longest and not alignment.words_cut:
            yield _NO_FRAME

    def _around(self, frame: Frame) -> str:
        start, end = (spelled(self.pieces.tokens(ids), with_ids=True) for ids in frame)
        return f"{start} before the text and {end} after it"

    def _cut(self, ids: Ids, body: Ids, alignment: Alignment) -> Habit | None:
        limit = self._reference.limit
        python, fix = "does not cut a text of that length", "do not cut it"
        if limit:
            side = "first" if limit.keeps_start else "last"
            python = f"keeps the {side} {limit.length:,} tokens"
            fix = f"keep the {side} {limit.length:,}, counting the special tokens and keeping them"
        is_at_limit = self._is_at_limit(ids, body)
        port = None
        if alignment.words_cut and not self._is_slight(alignment):
            if not (limit and is_at_limit and limit.keeps_start == alignment.keeps_start):
                kept = f"{len(ids):,} tokens" if len(ids) == self._longest else "part"
                port = f"keeps the {'first' if alignment.keeps_start else 'last'} {kept}"
        elif limit and len(ids) > limit.length and not is_at_limit:
            port = f"keeps up to {self._longest:,} tokens"
        is_cut = alignment.words_cut or is_at_limit or port
        if is_cut and body and not all(self.frame.ends_in(ids)):
            port = "cuts a special token off" + (f" and {port}" if port else "")
        return Habit(TRUNCATION, f"the port {port}, and Python {python}", fix) if port else None

    def _is_slight(self, alignment: Alignment) -> bool:
        """Many faults lose a token of the last word."""
        last = alignment.stretches[-1 if alignment.keeps_start else 0]
        whole = self._reference.word(last.words[0]) or ()
        return alignment.words_cut == 1 and len(whole) - len(last.actual) < 2
