"""Words a cause, and draws it, from the shortest text that shows each of its habits."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from interop.base.exhibits import Token, TokenPair
from interop.base.verdict import Cause
from interop.pipeline.elements import common_start
from interop.pipeline.rows import Place
from interop.pipeline.texts.alignment import Stretch
from interop.pipeline.texts.habits import TRUNCATION, VOCABULARY, Habit
from interop.pipeline.texts.layout import Ids, ids_of
from interop.pipeline.texts.pairs import PADDING, Pair
from interop.pipeline.texts.pieces import Pieces
from interop.text.amounts import counted
from interop.text.names import quoted
from interop.text.printable import shortened

_SHORT_TEXT = 60
_ASIDE = 24
_TOKENS_SAID = 14
_TOKENS_DRAWN = 128
_OTHER_HABITS = 3
_FOREIGN = 10
"""A text in other letters than Latin ones counts as so much longer."""


@dataclass(frozen=True)
class Example:
    habit: Habit
    place: Place
    length: int
    """Of its text. A blank one shows little, and counts as long."""
    stretch: Stretch | None = None
    is_crowded: bool = False
    """Whether the words beside it differ too, so that it may have been given their ids."""

    @property
    def is_clear(self) -> bool:
        return not self.is_crowded or self.length < _SHORT_TEXT


def length_of(text: str) -> int:
    names = (unicodedata.name(letter, "") for letter in text[:_SHORT_TEXT] if letter.isalpha())
    is_latin = all(name.startswith("LATIN") for name in names)
    return len(text) + (0 if is_latin else _FOREIGN) if text.strip() else _SHORT_TEXT


def spelled(tokens: Sequence[Token], *, with_ids: bool = False) -> str:
    """An id whose piece is not known is in brackets. Invisible characters are escaped."""

    def shown(token: Token) -> str:
        if token.piece is None:
            return f"({token.id})"
        is_plain = token.piece.isprintable() and " " not in token.piece and len(token.piece) < 30
        piece = token.piece if is_plain else quoted(token.piece)
        return f"{piece} ({token.id})" if with_ids else piece

    return " ".join(map(shown, tokens)) or "nothing"


def describe(
    first: Example, pair: Pair, others: Sequence[tuple[Habit, str]], pieces: Pieces
) -> tuple[Cause, TokenPair]:
    """`others` are the cause's other habits, each with a text that shows it."""
    habit = first.habit
    text, expected, actual = _part(first, pair, pieces)
    pieces.learn(text[:200])
    if first.stretch and first.stretch.replays:
        word = first.stretch.words[0]
        for edit in first.stretch.replays[0]:
            word = edit(word)
        pieces.learn(word.text if word.is_first else pieces.reference.layout.word + word.text)
    if habit.input is None:
        with_ids = habit.cause in (VOCABULARY, "unknown")
        start = _start(expected, actual, _TOKENS_SAID)
        python, port = (_excerpt(ids, start, pieces, with_ids) for ids in (expected, actual))
        if habit.cause in (TRUNCATION, PADDING):
            python, port = f"{python} ({len(expected):,} ids)", f"{port} ({len(actual):,} ids)"
    else:
        python, port = _values(pair, habit.input)
    summary = f"{habit.says}: for {quoted(text)}, Python gives {python}, and the port {port}"
    if habit.fix:
        summary += f"; {habit.fix}"
    also = [
        f"{other.in_short or other.says} ({quoted(shortened(shown, _ASIDE))})"
        for other, shown in others
    ]
    if also:
        summary += f". Also, {'; '.join(also[:_OTHER_HABITS])}"
    if len(others) > _OTHER_HABITS:
        summary += f"; and {counted(len(others) - _OTHER_HABITS, 'more such difference')}"
    start = _start(expected, actual, _TOKENS_DRAWN)
    reference, drawn = (pieces.tokens(ids[start:][:_TOKENS_DRAWN]) for ids in (expected, actual))
    return Cause(habit.cause, summary), TokenPair(text[:1000], reference, drawn)


def text_of(example: Example, pair: Pair) -> str:
    """The whole text if it is short, and otherwise the words that differ."""
    words = example.stretch.words if example.stretch and example.is_clear else ()
    if len(pair.text) <= _SHORT_TEXT or not words:
        return pair.text
    return "".join(word.text for word in words)


def best_first(examples: Sequence[Example]) -> list[Example]:
    """Short texts, and then words that recur: two misalignments are seldom the same."""
    clear = [example for example in examples if example.is_clear] or examples
    counts = Counter(example.stretch for example in clear)
    return sorted(
        clear, key=lambda one: (min(one.length, _SHORT_TEXT), -counts[one.stretch], one.length)
    )


def _part(example: Example, pair: Pair, pieces: Pieces) -> tuple[str, Ids, Ids]:
    text, reference = text_of(example, pair), pieces.reference
    if example.stretch and text != pair.text:
        return text, reference.words(example.stretch.words[:_TOKENS_DRAWN]), example.stretch.actual
    if example.habit.cause == PADDING:
        name = reference.layout.ids
        return text, ids_of(pair.row.expected[name]), ids_of(pair.row.actual[name])
    return text, pair.expected.ids, pair.actual.ids


def _start(expected: Ids, actual: Ids, count: int) -> int:
    """Of so many tokens that hold the first difference."""
    same = len(common_start([expected, actual]))
    is_in_sight = same < count - 2 or max(len(expected), len(actual)) <= count
    return 0 if is_in_sight or expected == actual else same - count // 3


def _excerpt(ids: Ids, start: int, pieces: Pieces, with_ids: bool) -> str:
    shown = spelled(pieces.tokens(ids[start : start + _TOKENS_SAID]), with_ids=with_ids)
    return f"{'... ' if start else ''}{shown}{' ...' if len(ids) > start + _TOKENS_SAID else ''}"


def _values(pair: Pair, name: str) -> tuple[str, str]:
    """Of a mask or the token types. Without a mask of its own, the reference shows every token."""
    expected = pair.row.expected.get(name)
    actual = pair.row.actual.get(name, pair.mask)
    assert actual is not None
    own = (1,) * len(pair.expected.ids) if expected is None else tuple(expected.tolist())
    port = tuple(actual.ravel().tolist())
    start = _start(own, port, _TOKENS_SAID)

    def shown(values: Sequence[float]) -> str:
        part = " ".join(f"{value:g}" for value in values[start : start + _TOKENS_SAID])
        return f"{'... ' if start else ''}{part} ({len(values):,} values)"

    return shown(own), shown(port)
