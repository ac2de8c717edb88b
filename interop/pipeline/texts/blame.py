"""Decides which habit each differing word shows, in the light of all the run's words.

A replay proves what the port does to a word. What it fails to do cannot be replayed. That is named
if the reference does it to this word, and no word that needs it at such a spot agrees.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from interop.pipeline.texts.alignment import Stretch
from interop.pipeline.texts.characters import SPECIAL_TOKEN
from interop.pipeline.texts.edits import (
    CUTTING,
    EDITS,
    ISOLATING,
    LEADING_SPACE,
    SPLITTING,
    Edit,
    Spot,
    Word,
)
from interop.pipeline.texts.habits import SPECIAL_TOKENS, UNKNOWN, VOCABULARY, Habit, habit_of
from interop.pipeline.texts.layout import Ids
from interop.pipeline.texts.pieces import Pieces
from interop.pipeline.texts.reference import common_start

Explanation = tuple[Habit, ...]

OTHER_VOCABULARY = Habit(
    VOCABULARY,
    "the port has other ids for the same words throughout",
    fix="load the vocabulary that belongs to this model",
)
_OTHER_PIECES = Habit(
    VOCABULARY,
    "the port has other pieces or ids than Python for some words",
    fix="compare the two vocabularies, their merges and their unknown tokens",
)
_OTHER_SPLITS = Habit(
    SPLITTING,
    "the port splits the same characters at other places than Python",
    fix="split with Python's pattern before looking pieces up",
)
_SPECIAL_AS_TEXT = Habit(
    SPECIAL_TOKENS,
    "Python reads a special token in the text as that token, and the port does not",
    fix="match special tokens before normalizing and splitting",
)
_TEXT_AS_SPECIAL = Habit(
    SPECIAL_TOKENS,
    "the port finds a special token in the text, where Python sees plain text",
    fix="match only Python's special tokens, in their exact spelling",
)
_PLAIN = re.compile(" ?[a-z]+")
_WITNESSES = 3
_WORDS_IN_A_GAP = 24


@dataclass(frozen=True, eq=False)
class _Case:
    """One word that differs, and all that may explain it."""

    stretch: Stretch
    explanations: list[Explanation]
    fallback: Explanation | None
    """An explanation that fits many words, and counts only if it is proved or there is no other."""


class Blame:
    def __init__(self, pieces: Pieces, renamed: set[int]) -> None:
        self._pieces, self._reference, self._renamed = pieces, pieces.reference, renamed
        self._differing: dict[Stretch, Stretch] = {}
        self._counts: Counter[Stretch] = Counter()
        self._agreed_words: set[Word] = set()
        self._agreed_ids: set[int] = set()
        self._witnesses: dict[tuple[Edit, Spot], list[Word]] = defaultdict(list)

    def see(self, stretch: Stretch) -> Stretch:
        """Returns an equal one that all rows share, so that a word is held only once."""
        if not stretch.agrees:
            self._counts[stretch] += 1
            return self._differing.setdefault(stretch, stretch)
        if not stretch.is_partial and (word := stretch.words[0]) not in self._agreed_words:
            self._agreed_words.add(word)
            self._agreed_ids.update(stretch.actual)
            if (
                not SPECIAL_TOKEN.search(word.text)
                and self._reference.unknown not in stretch.actual
            ):
                for edit in (LEADING_SPACE,) if _PLAIN.fullmatch(word.text) else EDITS:
                    for spot in edit.spots(word):
                        if len(witnesses := self._witnesses[edit, spot]) < _WITNESSES:
                            witnesses.append(word)
        return stretch

    def decide(self) -> dict[Stretch, set[Habit]]:
        if self._has_other_vocabulary():
            return {stretch: {OTHER_VOCABULARY} for stretch in self._differing}
        cases = [case for stretch in self._differing for case in self._cases(stretch)]
        whole = [case for case in cases if not case.stretch.is_partial]
        proved = {
            habit.cause
            for case in whole
            if case.fallback and not case.explanations
            for habit in case.fallback
        }
        votes: Counter[Habit] = Counter()
        for case in whole:
            causes = {frozenset(habit.cause for habit in one) for one in case.explanations}
            is_special = case.fallback in ((_SPECIAL_AS_TEXT,), (_TEXT_AS_SPECIAL,))
            is_taken = case.fallback and case.fallback[0].cause in proved
            if len(causes) == 1 and not is_special and not is_taken:
                votes.update({habit for one in case.explanations for habit in one})
        habits: dict[Stretch, set[Habit]] = {stretch: set() for stretch in self._differing}
        for case in cases:
            habits[case.stretch].update(_chosen(case, votes, proved))
        return habits

    def _has_other_vocabulary(self) -> bool:
        lost = {word for one in self._differing if not one.replays for word in one.words}
        lost = {word for word in lost if _PLAIN.fullmatch(word.text) and not word.is_first}
        found = {word for one in self._differing if one.replays for word in one.words}
        found = {word for word in found | self._agreed_words if _PLAIN.fullmatch(word.text)}
        return len(self._renamed) >= 2 and len(lost) > 2 * len(found)

    def _cases(self, stretch: Stretch) -> Iterator[_Case]:
        if not stretch.words:
            yield _Case(stretch, [], None)
        for word in stretch.words[:_WORDS_IN_A_GAP]:
            expected, unknown = self._reference.word(word) or (), self._reference.unknown
            explanations = [
                tuple(habit_of(edit, in_port=True) for edit in replay)
                for replay in stretch.replays
                if not any(self._is_refuted(edit, word, in_port=True) for edit in replay)
            ]
            # Many edits give the unknown token, so a replay that ends in it proves little.
            is_proof = bool(explanations) and unknown not in set(stretch.actual) - set(expected)
            if not is_proof:
                omitted = self._omitted(word, expected, stretch)
                explanations += [(habit_of(edit, in_port=False),) for edit in omitted]
            fallback = self._special(word, expected, stretch.actual)
            if not fallback and (not is_proof or unknown in expected):
                fallback = self._in_pieces(word, expected, stretch)
            yield _Case(stretch, explanations, (fallback,) if fallback else None)

    def _omitted(self, word: Word, expected: Ids, stretch: Stretch) -> Iterator[Edit]:
        """The edits that the reference makes to this word by itself, and the port may not."""
        unknown = self._reference.unknown
        changes = zip(expected, stretch.actual, strict=False)
        is_split_alike = len(expected) == len(stretch.actual) and all(
            port in (own, unknown) for own, port in changes
        )
        if set(expected) == {unknown} and len(expected) == 1:
            return
        for edit in EDITS:
            if edit in CUTTING or (edit in ISOLATING and is_split_alike):
                continue
            if edit is LEADING_SPACE and not self._reference.marks_word_starts:
                continue
            if edit.action == "raise the case" or (edited := edit(word)) == word:
                continue
            is_made = self._reference.word(edited) == expected
            if is_made and not self._is_refuted(edit, word, in_port=False):
                yield edit

    def _is_refuted(self, edit: Edit, word: Word, *, in_port: bool) -> bool:
        """Whether, for each spot, a word agrees that this habit would have changed."""

        def refutes(witness: Word) -> bool:
            matters = self._reference.word(edit(witness)) != self._reference.word(witness)
            return matters == in_port

        spots = edit.spots(word)
        return all(any(map(refutes, self._witnesses.get((edit, spot), ()))) for spot in spots)

    def _special(self, word: Word, expected: Ids, actual: Ids) -> Habit | None:
        for text in SPECIAL_TOKEN.findall(word.text):
            ids = self._reference.body(text) or ()
            if len(ids) == 1 and ids[0] in expected:
                is_unknown_word = ids[0] == self._reference.unknown and "unk" not in text.lower()
                if ids[0] not in actual and not is_unknown_word:
                    return _SPECIAL_AS_TEXT
                continue
            frame = self._reference.frame
            for one in set(actual) - set(expected):
                is_named = (self._pieces.named(one) or "").lower() == text.lower()
                if is_named or (one,) == self._reference.body(text.upper()):
                    return _TEXT_AS_SPECIAL
                if one in (*frame.start, *frame.end):
                    return _TEXT_AS_SPECIAL
        return None

    def _in_pieces(self, word: Word, expected: Ids, stretch: Stretch) -> Habit | None:
        """Whether the port spells the word with other pieces, or lacks one, wherever it stands."""
        if word in self._agreed_words or stretch.is_partial:
            return None
        whole = sum((self._reference.word(one) or () for one in stretch.words), ())
        own, port = differing_parts(whole, stretch.actual)
        spelling = self._pieces.spelling(own)
        if spelling and spelling == self._pieces.spelling(port):
            is_letters = word.text.strip().isalpha() or _is_letters(spelling)
            return _OTHER_PIECES if is_letters else _OTHER_SPLITS
        unknown = self._reference.unknown
        is_new = bool(set(expected) - self._agreed_ids)
        if unknown in own or (unknown in port and is_new):
            return _OTHER_PIECES
        is_steady = self._counts[stretch] > 1 or bool(self._renamed.intersection(expected))
        is_replaced = bool(set(own) - set(port)) and bool(set(port) - set(own))
        return _OTHER_PIECES if is_new and is_steady and is_replaced else None


def differing_parts(one: Ids, other: Ids) -> tuple[Ids, Ids]:
    start = len(common_start([one, other]))
    end = len(common_start([one[start:][::-1], other[start:][::-1]]))
    return one[start : len(one) - end], other[start : len(other) - end]


def _is_letters(spelling: str) -> bool:
    return bool(re.fullmatch("[Ġ▁]?[A-Za-z]+", spelling))


def _chosen(case: _Case, votes: Counter[Habit], proved: set[str]) -> Explanation:
    """The explanation with the most other words behind it. Without any, one that stands alone."""

    def support(explanation: Explanation) -> int:
        return min(votes[habit] for habit in explanation)

    best = max(case.explanations, key=support, default=None)
    if best and support(best):
        return best
    if case.stretch.is_partial:
        return ()
    if case.fallback and case.fallback[0].cause in (*proved, SPECIAL_TOKENS):
        return case.fallback
    named = {habit.cause for habit in votes}
    for explanation in case.explanations:
        if all(habit.cause in named for habit in explanation):
            return explanation
    return (UNKNOWN,)
