"""What the port does to every row, from a sample: its special tokens, and a shift of its ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap

from interop.pipeline.elements import common_start
from interop.pipeline.texts.characters import SPECIAL_TOKEN
from interop.pipeline.texts.layout import Ids
from interop.pipeline.texts.pairs import Pair
from interop.pipeline.texts.pieces import Pieces
from interop.pipeline.texts.reference import Frame, Reference

_MOST_ADDED = 2
"""How many more special tokens a port may have at one end."""
_LOOKED_AT = 40
_ENOUGH = 3
"""So many tokens do not agree by chance."""


@dataclass(frozen=True)
class Shift:
    """From some id on, the port's are all off by one amount, as when a file has a line less."""

    by: int
    highest_same: int
    lowest_moved: int

    def undone(self, pair: Pair, reference: Reference) -> Ids:
        """The port's ids in the reference's numbering."""
        wanted = set(reference.frame.inside(pair.expected.ids))
        ids, (start, end) = pair.actual.ids, reference.frame

        def undo(at: int, one: int) -> int:
            moved_from = one - self.by
            if at < len(start) or at >= len(ids) - len(end):
                own = start[at] if at < len(start) else end[at - len(ids)]
                if own in (one, moved_from):  # A port may have these ids written in its code.
                    return own
            if moved_from <= self.highest_same:
                return one
            if moved_from in wanted or moved_from in (*start, *end):
                return moved_from
            may_be_same = moved_from < self.lowest_moved or one == self.highest_same
            is_special = (
                one in (reference.unknown, *start, *end) and moved_from != reference.unknown
            )
            return one if is_special or (may_be_same and one in wanted) else moved_from

        return tuple(starmap(undo, enumerate(ids)))

    def explains(self, expected: Ids, actual: Ids) -> bool:
        """Near the first id that moved, it may have been undone wrongly."""
        differences = {abs(own - port) for own, port in zip(expected, actual, strict=False)}
        return len(expected) == len(actual) and differences - {0} == {abs(self.by)}


def shift_of(sample: Sequence[Pair], reference: Reference) -> Shift | None:
    # Only lower-case words count: in a table of characters, case is such a shift too.
    words = {word for pair in sample for word in re.findall(r"\b[a-z]+\b", pair.text[:200])}
    plain = {one for word in words for one in reference.body(f"{word} {word}") or ()}
    bodies = [reference.frame.inside(pair.expected.ids)[:_LOOKED_AT] for pair in sample]
    found: list[tuple[int, Shift | None]] = []
    for lag in range(len(reference.frame.start) + _MOST_ADDED + 1):
        lined_up = [
            list(zip(body, pair.actual.ids[lag:], strict=False))
            for body, pair in zip(bodies, sample, strict=True)
        ]
        changed = {(own, port) for row in lined_up for own, port in row if own != port}
        amounts = Counter(port - own for own, port in changed if own in plain)
        for by in (0, *dict(amounts.most_common(2))):
            fitting = [pair for row in lined_up for pair in _fitting(row, by)]
            moved = {own for own, port in fitting if own != port}
            same = {own for own, port in fitting if own == port} - {reference.unknown}
            is_enough = len(moved & plain) >= (_ENOUGH if same else 2)
            # Two vocabularies that have nothing else in common may both list the alphabet.
            is_enough = is_enough and 4 * len(fitting) > sum(map(len, lined_up))
            found.append((len(fitting), _shift(by, moved, same) if is_enough else None))
    return max(found, key=lambda one: one[0], default=(0, None))[1]


def _shift(by: int, moved: set[int], same: set[int]) -> Shift | None:
    """If one id parts those that moved from the others, but for a few that fit by chance."""

    def misfits(lowest: int) -> int:
        return sum(own < lowest for own in moved) + sum(own >= lowest for own in same)

    lowest = min(sorted(moved), key=misfits)
    if misfits(lowest) > len(moved) // 10:
        return None
    return Shift(by, max((own for own in same if own < lowest), default=-1), lowest)


def _fitting(row: list[tuple[int, int]], by: int) -> Iterator[tuple[int, int]]:
    size = max(min(_ENOUGH, len(row)), 2)
    for start in range(len(row) - size + 1):
        window = row[start : start + size]
        if all(port - own in (0, by) for own, port in window):
            yield from window


def renamed_ids(sample: Sequence[Pair], reference: Reference, longest: int) -> set[int]:
    """Those that recur, and for which the port has one other id, in the same texts as often."""
    own: dict[int, list[int]] = defaultdict(list)
    port: dict[int, list[int]] = defaultdict(list)
    for index, pair in enumerate(sample):
        is_cut = reference.limit and len(pair.expected.ids) == reference.limit.length
        if not is_cut and len(pair.actual.ids) < longest:
            for one in reference.frame.inside(pair.expected.ids):
                own[one].append(index)
            for one in pair.actual.ids:
                port[one].append(index)
    patterns = {tuple(rows) for rows in port.values()}
    return {
        one
        for one, rows in own.items()
        if len(rows) > 1 and tuple(rows) in patterns and port.get(one) != rows
    }


def frame_of(rows: Sequence[tuple[Ids, Ids]], longest: int, pieces: Pieces) -> Frame:
    """From the reference's ids without their frame, and the port's with theirs."""
    rows = [(body, ids) for body, ids in rows if body and ids]
    uncut = [(body, ids) for body, ids in rows if len(ids) < longest]
    own = pieces.reference.frame
    start = _edge(uncut or rows, own.start, pieces, may_be_cut=not uncut)
    backwards = [(body[::-1], ids[len(start) :][::-1]) for body, ids in uncut or rows]
    return Frame(start, _edge(backwards, own.end[::-1], pieces, may_be_cut=not uncut)[::-1])


def _edge(rows: Sequence[tuple[Ids, Ids]], own: Ids, pieces: Pieces, *, may_be_cut: bool) -> Ids:
    """What the port has before the first token of every text."""
    shared = common_start([ids for _, ids in rows if ids])[: len(own) + _MOST_ADDED]
    is_varied = len({body[0] for body, _ in rows}) >= _ENOUGH
    reference = pieces.reference

    def is_special(one: int) -> bool:
        if one in reference.frame.ids:
            return True
        if one == reference.unknown or one in (reference.body(" ") or ()):
            return False
        piece = pieces.named(one)
        return is_varied if piece is None else bool(SPECIAL_TOKEN.fullmatch(piece))

    votes: Counter[Ids] = Counter()
    for body, ids in rows:
        first = body[:_ENOUGH]
        fits = (size for size in range(len(shared) + 1) if ids[size:][: len(first)] == first)
        if (size := next(fits, None)) is not None:
            votes[shared[:size]] += 1
    for edge, count in votes.most_common(1):
        if 10 * count >= len(rows) and all(map(is_special, edge[len(own) :])):
            return edge
    if may_be_cut or not rows:
        return own
    size = next((size for size, one in enumerate(shared) if not is_special(one)), len(shared))
    is_replaced = is_varied and reference.unknown not in shared[: len(own)]
    return shared[: max(size, len(own) if is_replaced else 0)]
