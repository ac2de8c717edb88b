"""Decides which habit each differing word shows. Words with one suspect decide for the others."""

from collections import Counter, defaultdict

from interop.pipeline.texts.alignment import Stretch
from interop.pipeline.texts.habits import (
    NO_BYTES,
    OTHER_PIECES,
    OTHER_VOCABULARY,
    UNKNOWN,
    Habit,
)
from interop.pipeline.texts.pieces import Pieces
from interop.pipeline.texts.suspects import Explanation, Suspects, Witnesses

_WORDS_IN_A_GAP = 24


class Blame:
    def __init__(self, pieces: Pieces, renamed: set[int]) -> None:
        self._reference, self._renamed = pieces.reference, renamed
        self._witnesses = Witnesses(pieces, renamed)
        self._differing: dict[Stretch, Stretch] = {}
        self._recurring: set[Stretch] = set()

    def see(self, stretch: Stretch) -> Stretch:
        """Returns an equal one that all rows share, so that a word is held only once."""
        if stretch.agrees:
            if not stretch.is_partial:
                self._witnesses.add(stretch)
            return stretch
        if stretch in self._differing:
            self._recurring.add(stretch)
        elif not (stretch.is_beside_gap or stretch.adds_unknown(self._reference)):
            self._reference.fitted.update(stretch.replays)
        return self._differing.setdefault(stretch, stretch)

    def decide(self, *, is_reordered: bool) -> dict[Stretch, set[Habit]]:
        """A stretch in which a cut may lie gets no habit unless other words show that too."""
        if is_reordered:
            return {stretch: {UNKNOWN} for stretch in self._differing}
        if self._has_other_vocabulary():
            return {stretch: {OTHER_VOCABULARY} for stretch in self._differing}
        cases = [
            self._witnesses.suspects(word, stretch, recurs=stretch in self._recurring)
            for stretch in self._differing
            for word in stretch.words[:_WORDS_IN_A_GAP]
        ]
        whole = [case for case in cases if not case.stretch.is_partial]
        if self._is_in_disorder(whole):
            return {stretch: {UNKNOWN} for stretch in self._differing}
        lacks_bytes = self._lacks_bytes(whole)
        proved = _proved_pieces(whole)
        votes = _counted_votes(whole, OTHER_PIECES in proved)
        if OTHER_PIECES not in proved:
            votes.update(self._recurring_replays(whole))
        habits = {one: set() if one.words else {UNKNOWN} for one in self._differing}
        for case in cases:
            if lacks_bytes and case.stretch.is_gap and not case.word.text.isascii():
                habits[case.stretch].add(NO_BYTES)
            else:
                habits[case.stretch].update(_chosen(case, votes, proved))
        # Which of a gap's words is at fault is not known, so one that is explained may be enough.
        return {stretch: own - {UNKNOWN} or own for stretch, own in habits.items()}

    def _has_other_vocabulary(self) -> bool:
        lost = {word for one in self._differing if one.is_gap for word in one.words}
        replayed = (one for one in self._differing if one.replays and not one.is_beside_gap)
        found = {word for one in replayed for word in one.words}
        found |= self._witnesses.words
        lost_count, found_count = (sum(word.is_plain for word in own) for own in (lost, found))
        return len(self._renamed) >= 2 and lost_count > 2 * found_count

    def _is_in_disorder(self, cases: list[Suspects]) -> bool:
        """Whether many plain words differ for no reason of their own. Then no word proves much."""
        unexplained = {
            case.word
            for case in cases
            if case.word.is_plain and len(case.stretch.words) < _WORDS_IN_A_GAP
            if not (case.replayed or case.omitted or case.in_pieces or case.is_new)
        }
        return len(unexplained) > 2 + sum(word.is_plain for word in self._witnesses.words) / 8

    def _recurring_replays(self, cases: list[Suspects]) -> list[Habit]:
        """Those that prove nothing on one word, but fit several that nothing else explains."""
        if all(word.text.isascii() for word in self._witnesses.words):
            return []  # The vocabulary may have been read in another encoding.
        words: dict[Habit, set[str]] = defaultdict(set)
        for case in cases:
            if case.replayed and not (case.is_proof or case.omitted or case.stretch.is_beside_gap):
                replay, explanation = case.stretch.replays[0], case.replayed[0]
                if len(replay) == len(explanation) == 1 and replay[0].is_usual:
                    words[explanation[0]].add(case.word.text.strip(" ,.?!").lower())
        return [habit for habit, own in words.items() if len(own) > 1]

    def _lacks_bytes(self, cases: list[Suspects]) -> bool:
        """Whether the reference has pieces for bytes, and the port is right only in ASCII."""
        lost = {case.word for case in cases if case.stretch.is_gap and not case.omitted}
        foreign = sum(not word.text.isascii() for word in lost)
        return (
            self._reference.unknown is None
            and foreign > 1 + sum(word.is_plain for word in lost)
            and all(word.text.isascii() for word in self._witnesses.words)
        )


def _proved_pieces(cases: list[Suspects]) -> set[Habit]:
    """What some words show and nothing else explains. Among thousands, a few were misaligned."""
    counts = Counter(
        case.in_pieces
        for case in cases
        if case.in_pieces and not (case.replayed or case.omitted or case.special)
    )
    proved = {habit for habit, count in counts.items() if 50 * count >= len(cases)}
    return {OTHER_PIECES} if OTHER_PIECES in proved else proved


def _counted_votes(cases: list[Suspects], has_other_pieces: bool) -> Counter[Habit]:
    """Where many words differ, a cause that no replay proves takes more than one of them."""
    votes: Counter[Habit] = Counter()
    words: Counter[str] = Counter()
    needed = min(len(cases) / 25, 3)
    for case in cases:
        habits = _votes(case, has_other_pieces)
        votes.update(habits)
        words.update({habit.cause: 3 if case.is_proof else 1 for habit in habits})
    return Counter({habit: count for habit, count in votes.items() if words[habit.cause] >= needed})


def _votes(case: Suspects, has_other_pieces: bool) -> set[Habit]:
    """The word's suspects, if they all come to the same causes."""
    explanations = [*(case.replayed if case.is_proof else ()), *case.omitted]
    causes = {frozenset(habit.cause for habit in explanation) for explanation in explanations}
    may_lack_a_piece = has_other_pieces and (case.in_pieces or (case.is_new and not case.is_proof))
    if len(causes) != 1 or case.special or may_lack_a_piece:
        return set()
    return {habit for explanation in explanations for habit in explanation}


def _chosen(case: Suspects, votes: Counter[Habit], proved: set[Habit]) -> Explanation:
    """The explanation with the most words behind it."""

    def support(explanation: Explanation) -> int:
        return min(votes[habit] for habit in explanation)

    explanations = [*case.replayed, *case.omitted]
    best = max(explanations, key=support, default=None)
    if best and support(best):
        return best
    if case.stretch.is_partial:
        return ()
    if case.special:
        return (case.special,)
    if case.in_pieces and case.in_pieces in proved:
        return (case.in_pieces,)
    if OTHER_PIECES in proved and case.is_new:
        return (OTHER_PIECES,)
    named = {habit.cause for habit in votes}
    fitting = (one for one in explanations if all(habit.cause in named for habit in one))
    return next(fitting, (UNKNOWN,))
