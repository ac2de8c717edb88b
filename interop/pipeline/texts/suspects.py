"""All that may explain why one word differs, in the light of the words that agree.

A replay proves what the port does to a word. What it fails to do cannot be replayed. That is a
suspect if the reference does it to this word, and no word that needs it at such a spot agrees.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from interop.pipeline.elements import common_start
from interop.pipeline.texts.alignment import Stretch
from interop.pipeline.texts.characters import SPECIAL_TOKEN
from interop.pipeline.texts.edits import EDITS, ISOLATING, LEADING_SPACE, Edit, Spot, Word
from interop.pipeline.texts.habits import (
    OTHER_PIECES,
    OTHER_SPLITS,
    SPECIAL_AS_TEXT,
    TEXT_AS_SPECIAL,
    Habit,
    habit_of,
)
from interop.pipeline.texts.layout import Ids
from interop.pipeline.texts.pieces import Pieces
from interop.pipeline.texts.reference import Replay

Explanation = tuple[Habit, ...]

_WITNESSES = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Suspects:
    word: Word
    stretch: Stretch
    replayed: list[Explanation]
    is_proof: bool
    """Whether those could not fit by chance."""
    omitted: list[Explanation]
    special: Habit | None
    in_pieces: Habit | None
    """It fits many words, so it counts only where nothing else does."""
    is_new: bool
    """Whether it has a piece that agrees nowhere, which the port's vocabulary may thus lack."""


class Witnesses:
    """The words that agree."""

    def __init__(self, pieces: Pieces, renamed: set[int]) -> None:
        self._pieces, self._reference, self._renamed = pieces, pieces.reference, renamed
        self.words: set[Word] = set()
        """Without those that are unknown to both sides."""
        self._ids: set[int] = set()
        self._by_spot: dict[tuple[Edit, Spot], list[Word]] = defaultdict(list)

    def add(self, stretch: Stretch) -> None:
        (word,) = stretch.words
        self._ids.update(stretch.actual)
        if self._reference.unknown in stretch.actual or SPECIAL_TOKEN.search(word.text):
            return
        if word in self.words or stretch.is_beside_gap:
            return
        self.words.add(word)
        for edit in (LEADING_SPACE,) if word.is_plain else EDITS:
            for spot in edit.spots(word):
                if len(witnesses := self._by_spot[edit, spot]) < _WITNESSES:
                    witnesses.append(word)

    def suspects(self, word: Word, stretch: Stretch, *, recurs: bool) -> Suspects:
        expected, unknown = self._reference.words([word]), self._reference.unknown
        replays = [
            replay
            for replay in stretch.replays
            if not any(self._refute(edit, word, in_port=True) for edit in replay)
        ]
        # Of two causes that fit, a rare edit does not stand against a usual one.
        usual = {_causes(replay) for replay in replays if all(edit.is_usual for edit in replay)}
        replayed = [
            tuple(habit_of(edit, in_port=True) for edit in replay)
            for replay in replays
            if not usual or _causes(replay) in usual
        ]
        is_proof = bool(replayed) and not (
            stretch.adds_unknown(self._reference) or stretch.is_beside_gap
        )
        is_settled = is_proof and unknown not in (*expected, *stretch.actual)
        omitted = () if is_settled else self._omitted(word, expected, stretch.actual)
        is_new = not self._ids.issuperset(expected)
        is_steady = is_new and (recurs or not self._renamed.isdisjoint(expected))
        return Suspects(
            word=word,
            stretch=stretch,
            replayed=replayed,
            is_proof=is_proof,
            omitted=[(habit_of(edit, in_port=False),) for edit in omitted],
            special=self._special(word, expected, stretch.actual),
            in_pieces=None if is_settled else self._in_pieces(word, stretch, is_new, is_steady),
            is_new=is_new,
        )

    def _omitted(self, word: Word, expected: Ids, actual: Ids) -> Iterator[Edit]:
        """The edits that the reference makes to this word by itself, and the port may not."""
        reference = self._reference
        if expected == (reference.unknown,):  # It would be, after any edit.
            return
        is_split_alike = len(expected) == len(actual) and all(
            port in (own, reference.unknown) for own, port in zip(expected, actual, strict=True)
        )
        for edit in EDITS:
            if not edit.is_usual or (edit in ISOLATING and is_split_alike):
                continue
            if edit is LEADING_SPACE and not reference.marks_word_starts:
                continue
            is_made = expected in map(reference.word, edit.forms(word))
            if is_made and not self._refute(edit, word, in_port=False):
                yield edit

    def _refute(self, edit: Edit, word: Word, *, in_port: bool) -> bool:
        """Whether, for each spot, a word agrees that this habit would have changed."""

        def refutes(witness: Word) -> bool:
            matters = self._reference.word(edit(witness)) != self._reference.word(witness)
            return matters == in_port

        spots = [self._by_spot.get((edit, spot), ()) for spot in edit.spots(word)]
        return bool(spots) and all(any(map(refutes, witnesses)) for witnesses in spots)

    def _special(self, word: Word, expected: Ids, actual: Ids) -> Habit | None:
        reference = self._reference
        for text in SPECIAL_TOKEN.findall(word.text):
            if (own := reference.special_token(text)) is not None:
                if actual.count(own) < expected.count(own):
                    return SPECIAL_AS_TEXT
                continue
            specials = reference.frame.ids
            for one in set(actual) - set(expected) - {reference.unknown}:
                is_named = (self._pieces.named(one) or "").lower() == text.lower()
                if is_named or one in specials or one == reference.special_token(text.upper()):
                    return TEXT_AS_SPECIAL
        return None

    def _in_pieces(
        self, word: Word, stretch: Stretch, is_new: bool, is_steady: bool
    ) -> Habit | None:
        """Whether the port spells the word with other pieces, or lacks one, wherever it stands."""
        if word in self.words or stretch.is_partial or stretch.is_beside_gap:
            return None
        own, port = _differing_parts(self._reference.words(stretch.words), stretch.actual)
        spelling = self._pieces.spelling(own)
        if spelling and spelling == self._pieces.spelling(port):
            is_letters = word.text.strip().isalpha() or re.fullmatch("[Ġ▁]?[A-Za-z]+", spelling)
            return OTHER_PIECES if is_letters else OTHER_SPLITS
        unknown = self._reference.unknown
        if (set(own) == {unknown} and unknown not in port) or (unknown in port and is_new):
            return OTHER_PIECES
        is_replaced = bool(set(own) - set(port)) and bool(set(port) - set(own))
        is_one_word = word.text.strip(" ,.?!").isalnum()
        return OTHER_PIECES if is_steady and is_replaced and is_one_word else None


def _causes(replay: Replay) -> frozenset[str]:
    return frozenset(edit.cause for edit in replay)


def _differing_parts(one: Ids, other: Ids) -> tuple[Ids, Ids]:
    start = len(common_start([one, other]))
    end = len(common_start([one[start:][::-1], other[start:][::-1]]))
    return one[start : len(one) - end], other[start : len(other) - end]
