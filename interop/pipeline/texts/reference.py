"""The reference's tokenizer, as far as calling it can tell."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

from interop.base.errors import InputError
from interop.pipeline.elements import common_start
from interop.pipeline.preprocess import Preprocess
from interop.pipeline.texts.edits import CUT, EDITS, Edit, Word
from interop.pipeline.texts.layout import Ids, Layout

Replay = tuple[Edit, ...]
Readings = dict[Ids, list[Replay]]
"""The ids that a word may become, each with the shortest series of edits that give them."""

_REMEMBERED = 20_000
_MOST_EDITS = 3
_LIKELY = 6
_OFTEN = 100
_CHARACTERS_TO_REPLAY = 6_000
"""For each word and number of edits. It bounds the search in a text without spaces."""


class Frame(NamedTuple):
    """The special tokens around every text."""

    start: Ids
    end: Ids

    @property
    def ids(self) -> Ids:
        return self.start + self.end

    def ends_in(self, ids: Ids) -> tuple[bool, bool]:
        """Whether they have its start, and its end."""
        return ids[: len(self.start)] == self.start, ids[len(ids) - len(self.end) :] == self.end

    def inside(self, ids: Ids) -> Ids:
        """Without as much of the frame as is there."""
        if ids[: len(self.start)] == self.start:
            ids = ids[len(self.start) :]
        return ids[: -len(self.end)] if self.end and ids[-len(self.end) :] == self.end else ids


class Limit(NamedTuple):
    length: int
    """With the frame."""
    keeps_start: bool


class Reference:
    def __init__(self, preprocess: Preprocess, layout: Layout, longest: int) -> None:
        """`longest` is the most tokens that either side has in a row."""
        self.preprocess, self.layout, self._longest = preprocess, layout, longest
        self.encode = lru_cache(_REMEMBERED)(self._encode)
        self.readings = lru_cache(_REMEMBERED // 10)(self._readings)
        self.fitted: Counter[Replay] = Counter()
        """How many words each replay has fitted so far."""

    def _encode(self, text: str) -> Ids | None:
        """None if the reference fails on it."""
        try:
            return self.layout.tokens(self.preprocess.alone(text)).ids
        except InputError:
            return None

    def body(self, text: str) -> Ids | None:
        """Without the frame."""
        ids = self.encode(text)
        return None if ids is None else self.frame.inside(ids)

    @cached_property
    def frame(self) -> Frame:
        texts = (self.layout.word, "", "the", "of", "7", "?")
        rows = [ids for text in texts if (ids := self.encode(text)) is not None]
        if len(set(rows)) < 2:
            return Frame((), ())
        start = common_start(rows)
        return Frame(start, common_start([ids[len(start) :][::-1] for ids in rows])[::-1])

    @cached_property
    def unknown(self) -> int | None:
        """The id that two rare letters both become."""
        one, other = self.body("\U00010330"), self.body("\ua6a0")
        return one[-1] if one and one == other else None

    @cached_property
    def limit(self) -> Limit | None:
        """None if it cuts no text that is as long as the run's longest."""
        word = self.layout.word
        text = " ".join([word] * (self._longest + 1))
        ids = self.encode(text)
        if ids is None or len(ids) != len(self.encode(f"{text} {word}") or ()):
            return None
        ends = (self.encode(f"{text} {last}") for last in ("the", "of", "7", "\ua6a0"))
        return Limit(len(ids), keeps_start=all(other in (ids, None) for other in ends))

    @cached_property
    def marks_word_starts(self) -> bool:
        """Whether a text's first word is another piece than the same word after a bracket."""
        for text in ("the", self.layout.word):
            first, later = self.body(text), self.body(f"({text}")
            if first and later and later[-1] != self.unknown and later[-len(first) :] != first:
                return True
        return False

    def word(self, word: Word) -> Ids | None:
        """Its ids where it stands in a text."""
        ids: Ids = ()
        for index, part in enumerate(word.text.split(CUT)):
            follows = index == 0 and not word.is_first and part[:1].isspace()
            own = self._after_a_word(part) if follows else self.body(part)
            if own is None:
                return None
            ids += own
        return ids

    def words(self, words: Sequence[Word]) -> Ids:
        return tuple(one for word in words for one in self.word(word) or ())

    def special_token(self, text: str) -> int | None:
        """Its id, if it is one token only in just this spelling."""
        ids, misspelled = self.body(text) or (), self.body(f"{text[:2]}q{text[2:]}") or ()
        return ids[0] if len(ids) == 1 and len(misspelled) > 2 else None

    def fills_the_limit(self, ids: Ids) -> bool:
        """Whether the ids of one word may have been cut."""
        taken = len(self.encode(self.layout.word) or ())
        return self.limit is not None and taken + len(ids) >= self.limit.length

    def _after_a_word(self, text: str) -> Ids | None:
        before, both = self.body(self.layout.word), self.body(self.layout.word + text)
        if before is None or both is None or both[: len(before)] != before:
            return self.body(text)
        return both[len(before) :]

    def as_it_is(self, word: Word) -> Readings:
        return {} if (own := self.word(word)) is None else {own: []}

    def likely_readings(self, word: Word) -> Readings:
        """By the replays that many words have needed, to spare a large run most of the search."""
        readings = self.as_it_is(word)
        for replay, count in self.fitted.most_common(_LIKELY):
            ids = self._replayed(replay, word) if count >= _OFTEN else None
            if ids is not None and readings.get(ids) != []:
                readings.setdefault(ids, []).append(replay)
        return readings

    def _replayed(self, replay: Replay, word: Word) -> Ids | None:
        """None unless each of the edits changes the word."""
        for edit in replay:
            if (edited := edit(word)) == word:
                return None
            word = edited
        return self.word(word)

    def _readings(self, word: Word) -> Readings:
        own, readings = self.word(word), self.as_it_is(word)
        distinct: dict[tuple[Ids, str], Edit] = {}
        for edit in EDITS:
            for ids in map(self.word, edit.forms(word)):
                if ids is not None and ids != own:
                    readings.setdefault(ids, []).append((edit,))
                    distinct.setdefault((ids, edit.cause), edit)
        edits = list(dict.fromkeys(distinct.values()))
        for count in range(2, _MOST_EDITS + 1):
            budget = _CHARACTERS_TO_REPLAY
            for replay in combinations(edits, count):
                if (budget := budget - len(word.text) - 30) < 0:
                    break
                if (ids := self._replayed(replay, word)) is not None and ids != own:
                    replays = readings.setdefault(ids, [])
                    if not replays or len(replays[0]) == count:
                        replays.append(replay)
        return readings
