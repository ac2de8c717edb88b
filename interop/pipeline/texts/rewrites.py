"""Finds a port whose tokenizer is right, but is given every text cut short or with more to it."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from interop.pipeline.elements import common_start
from interop.pipeline.texts.characters import SPECIAL_TOKEN
from interop.pipeline.texts.habits import TRUNCATION, Habit
from interop.pipeline.texts.pairs import Pair
from interop.pipeline.texts.pieces import Pieces
from interop.pipeline.texts.reference import Reference
from interop.text.names import quoted

_LEFT_FROM_FILES = (('"', '"'), ("\ufeff", ""), ("", "\r"), ("", "\n"), ("", "\r\n"))
_LONGEST_WORD = 40


class Rewrite(NamedTuple):
    habit: Habit
    change: Callable[[str], str]

    def explains(self, pair: Pair, reference: Reference) -> bool:
        return reference.encode(self.change(pair.text)) == pair.actual.ids


def rewrite_of(sample: Sequence[Pair], pieces: Pieces) -> Rewrite | None:
    """One whose replay gives every row of the sample, of which two or more differ."""
    differing = [pair for pair in sample if pair.ids_differ]
    if len({pair.text for pair in differing}) < 2:
        return None
    for rewrite in (*_additions(sample, pieces), *_cuts(differing, pieces.reference)):
        if all(rewrite.explains(pair, pieces.reference) for pair in (*differing, *sample)):
            return rewrite
    return None


def _additions(sample: Sequence[Pair], pieces: Pieces) -> Iterator[Rewrite]:
    frame, additions = pieces.reference.frame, list(_LEFT_FROM_FILES)
    shared = common_start([frame.inside(pair.actual.ids) for pair in sample])
    names = [pieces.named(one) or "" for one in shared]
    spelled = "".join(names).replace("Ġ", " ").replace("▁", " ").strip()
    # A start token too many is a cause of its own.
    if spelled and not SPECIAL_TOKEN.search(spelled):
        for prefix in (spelled, " ".join(names).replace(" ##", "")):
            additions += [(f"{prefix} ", ""), (prefix, "")]
    says = "the port's tokenizer is given each text as JSON, and Python's is not"
    yield Rewrite(Habit("unknown", says, fix="parse it first"), json.dumps)
    for start, end in additions:
        parts = [f"{quoted(start)} before"] if start else []
        parts += [f"{quoted(end)} after"] if end else []
        says = f"the port's tokenizer is given {' and '.join(parts)} each text, and Python's is not"
        yield Rewrite(Habit("unknown", says, fix="leave that out"), partial(_between, start, end))


def _cuts(differing: Sequence[Pair], reference: Reference) -> Iterator[Rewrite]:
    if len({len(pair.actual.ids) for pair in differing}) < 2:  # It counts tokens.
        return
    pair = min(differing, key=lambda pair: len(pair.text))

    def tokens_in(length: int) -> int:
        return len(reference.encode(pair.text[:length]) or ())

    near = bisect_left(range(len(pair.text)), len(pair.actual.ids), key=tokens_in)
    for length in range(max(near - _LONGEST_WORD, 1), min(near + _LONGEST_WORD, len(pair.text))):
        says = f"the port keeps the first {length:,} characters of a text, and Python does not"
        habit = Habit(TRUNCATION, says, fix="cut tokens as Python does")
        yield Rewrite(habit, itemgetter(slice(length)))


def _between(start: str, end: str, text: str) -> str:
    return start + text + end
