"""Finds each word's ids among the port's, by a beam search that takes one word at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from interop.pipeline.texts.edits import Word
from interop.pipeline.texts.layout import Ids
from interop.pipeline.texts.reference import Readings, Reference, Replay

LOST = 6.0
"""The cost of a word that no replay gives. One that an edit gives costs about 1."""
_BEAM = 6
_MOST_JOINED = 8
_MOST_LOST = 24
"""After so many lost words in a row, the rest of the text is given up."""


@dataclass(frozen=True)
class Stretch:
    """One word that was found, or several in a row that were not, with the port's ids for it."""

    words: tuple[Word, ...]
    actual: Ids
    replays: tuple[Replay, ...] = ()
    agrees: bool = False
    is_partial: bool = False
    """Whether a cut may lie in it."""
    is_beside_gap: bool = False
    """If so, it may fit only because some of its ids were left to the gap."""

    @property
    def is_gap(self) -> bool:
        return not (self.agrees or self.replays)

    def adds_unknown(self, reference: Reference) -> bool:
        """Many edits give the unknown token, so a replay that ends in it proves little."""
        if self.agrees or reference.unknown not in self.actual:
            return False
        expected = set(reference.words(self.words))
        return reference.unknown not in expected or len(set(self.actual)) == 1 < len(expected)


@dataclass(frozen=True)
class Alignment:
    stretches: list[Stretch]
    cost: float
    words_cut: int
    """How many words the port has cut off, in whole or in part."""
    keeps_start: bool


class _Path(NamedTuple):
    cost: float
    position: int
    """In the port's ids, after the last word that was found."""
    lost: tuple[Word, ...]
    """The words since then."""
    trail: "tuple[_Path, list[Stretch]] | None"

    def then(self, cost: float, position: int, stretches: list[Stretch]) -> "_Path":
        return _Path(self.cost + cost, position, (), (self, stretches))


class Aligner:
    """Without `keeps_start` it works from the text's end, so that a cut always comes last."""

    def __init__(self, reference: Reference, ids: Ids, *, keeps_start: bool, cut_cost: float):
        self._reference, self._cut_cost = reference, cut_cost
        self._step = 1 if keeps_start else -1
        self._ids = ids[:: self._step]

    def align(self, words: Sequence[Word]) -> Alignment:
        words = words[:: self._step]
        paths = [_Path(0.0, 0, (), None)]
        cut: tuple[_Path, int] | None = None
        for index, word in enumerate(words):
            readings = self._readings(words[index : index + 2], paths[0])
            for path in paths:
                for end in self._cuts(path, word, readings):
                    if cut is None or end.cost < cut[0].cost:
                        cut = end, len(words) - index
            paths = _best([after for path in paths for after in self._steps(path, word, readings)])
            if (cut and cut[0].cost <= paths[0].cost) or len(paths[0].lost) > _MOST_LOST:
                rest = tuple(words[index + 1 :])
                first = paths[0]
                paths = [first._replace(cost=first.cost + LOST * len(rest), lost=first.lost + rest)]
                break
        end = min(map(self._closed, paths), key=lambda path: path.cost)
        end, words_cut = cut if cut and cut[0].cost <= end.cost else (end, 0)
        cost, stretches = end.cost, list[Stretch]()
        while end.trail:
            end, last = end.trail
            stretches += reversed(last)
        stretches = _reviewed(stretches[:: -self._step], self._reference)
        return Alignment(stretches, cost, words_cut, keeps_start=self._step == 1)

    def _readings(self, words: Sequence[Word], best: _Path) -> Readings:
        """Of the first word. All edits are tried only if it or the next is not easily found."""
        reference = self._reference
        for read in (reference.as_it_is, reference.likely_readings):
            readings = self._turned(read(words[0]))
            following = self._turned(read(words[1])) if words[1:] else None
            if not best.lost and self._go_on(best.position, readings, following):
                return readings
        return self._turned(reference.readings(words[0]))

    def _turned(self, readings: Readings) -> Readings:
        return {ids[:: self._step]: replays for ids, replays in readings.items()}

    def _go_on(self, position: int, readings: Readings, following: Readings | None) -> bool:
        """Whether the port has one of the readings there, and then one of the next or its end."""
        for ids in readings:
            if self._places(ids, position, room=0):
                end = position + len(ids)
                if following is None and end == len(self._ids):
                    return True
                if any(self._places(after, end, room=0) for after in following or ()):
                    return True
        return False

    def _steps(self, path: _Path, word: Word, readings: Readings) -> Iterator[_Path]:
        # Ids that lie between two words belong to the odder one.
        is_odd = not word.text.isprintable() or "  " in word.text
        cost = LOST - 0.4 * (not word.is_plain) - 0.2 * is_odd
        yield path._replace(cost=path.cost + cost, lost=(*path.lost, word))
        # No tokenizer gives much more than a token for each byte.
        room = sum(len(lost.text.encode()) + 2 for lost in path.lost)
        for ids, replays in readings.items():
            if path.lost and not ids:
                continue
            for start in self._places(ids, path.position, room):
                found = Stretch((word,), ids[:: self._step], tuple(replays), agrees=not replays)
                gap = [self._gap(path, start)] if path.lost else []
                # Of equal paths, that one is best in which each lost word has about one token.
                slack = abs(start - path.position - len(path.lost)) / 100
                yield path.then(_price(replays) + slack, start + len(ids), [*gap, found])

    def _places(self, ids: Ids, first: int, room: int) -> list[int]:
        starts = range(first, min(first + room, len(self._ids) - len(ids)) + 1)
        return [start for start in starts if self._ids[start : start + len(ids)] == ids][:_BEAM]

    def _cuts(self, path: _Path, word: Word, readings: Readings) -> Iterator[_Path]:
        """The ways in which the port's ids may end before this word does."""
        left, end = len(self._ids) - path.position, len(self._ids)
        if path.lost:
            # Unless a cut is due here, it takes more words than tokens to show one.
            price = LOST if self._cut_cost else LOST / 2
            yield path.then(self._cut_cost + price * left, end, [self._gap(path, end, True)])
            return
        for ids, replays in readings.items():
            if left < len(ids) and self._ids[path.position :] == ids[:left]:
                kept = ids[:left][:: self._step]
                part = Stretch((word,), kept, tuple(replays), not replays, is_partial=True)
                yield path.then(self._cut_cost + _price(replays), end, [part])

    def _closed(self, path: _Path) -> _Path:
        end = len(self._ids)
        if path.lost:
            return path.then(0.0, end, [self._gap(path, end)])
        if path.position < end:  # Dearer than losing the last word, which takes those ids in.
            return path.then(LOST * 2, end, [self._gap(path, end)])
        return path

    def _gap(self, path: _Path, end: int, is_partial: bool = False) -> Stretch:
        actual = self._ids[path.position : end][:: self._step]
        return Stretch(path.lost[:: self._step], actual, is_partial=is_partial)


def _reviewed(stretches: list[Stretch], reference: Reference) -> list[Stretch]:
    """Marks what is in doubt, and replays each gap together with the words beside it."""
    if any(stretch.is_gap for stretch in stretches) and (joined := _joined(stretches, reference)):
        return [joined]
    reviewed: list[Stretch] = []
    index, is_past_limit = 0, False
    while index < len(stretches):
        before, stretch, after = reviewed[-1:], stretches[index], stretches[index + 1 : index + 2]
        index += 1
        own = (reference.words([word]) for word in stretch.words[:_MOST_LOST])
        is_past_limit = is_past_limit or any(map(reference.fills_the_limit, own))
        if is_past_limit and not stretch.agrees:
            stretch = replace(stretch, is_partial=True)
        elif stretch.is_gap and (joined := _joined([*before, stretch, *after], reference)):
            del reviewed[-1:]
            stretch, index = joined, index + 1
        elif not stretch.is_gap and any(
            other.is_gap or other.adds_unknown(reference) for other in (*before, *after)
        ):
            stretch = replace(stretch, is_beside_gap=True)
        reviewed.append(stretch)
    return reviewed


def _joined(stretches: list[Stretch], reference: Reference) -> Stretch | None:
    """An edit may reach across words, as when the spaces around a dropped one become one piece."""
    words = [word for stretch in stretches for word in stretch.words]
    actual = sum((stretch.actual for stretch in stretches), ())
    if not 1 < len(words) <= _MOST_JOINED or any(stretch.is_partial for stretch in stretches):
        return None
    if reference.unknown in actual or all(word.text.strip().isalpha() for word in words):
        return None
    word = Word("".join(word.text for word in words), words[0].is_first)
    replays = [replay for replay in reference.readings(word).get(actual, ()) if len(replay) == 1]
    return Stretch((word,), actual, tuple(replays)) if replays else None


def _price(replays: Sequence[Replay]) -> float:
    return 0.9 + len(replays[0]) / 10 if replays else 0.0


def _best(paths: list[_Path]) -> list[_Path]:
    kept: dict[tuple[int, bool], _Path] = {}
    paths.sort(key=lambda path: path.cost)
    for path in paths:
        if len(kept) < _BEAM and path.cost <= paths[0].cost + 2 * LOST:
            kept.setdefault((path.position, bool(path.lost)), path)
    return list(kept.values())
