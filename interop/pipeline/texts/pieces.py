"""The text that an id stands for: from the reference's tokenizer, or from calling it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from interop.base.exhibits import Token
from interop.pipeline.texts.edits import CUT, Word, words_of
from interop.pipeline.texts.layout import Ids
from interop.pipeline.texts.reference import Reference

_DEPTH = 3
_LONGEST_WORD = 40


class Pieces:
    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self._look_up = _look_up_of(reference)
        self._derived: dict[int, str] = {}

    def named(self, one: int) -> str | None:
        """As the reference's own tokenizer names it, if that can be reached."""
        return _piece(self._look_up, one) if self._look_up else None

    def tokens(self, ids: Ids) -> tuple[Token, ...]:
        if self._look_up is None and self.reference.unknown is not None:
            self._derived[self.reference.unknown] = "<unknown>"
        return tuple(Token(one, self.named(one) or self._derived.get(one)) for one in ids)

    def learn(self, text: str) -> None:
        """Without a tokenizer: a piece ends where a word, cut there, gives its first ids."""
        if self._look_up is not None:
            return
        # Where case is folded, "The" and "the" are one piece.
        for word in (*words_of(text.lower()), *words_of(text)):
            for index, part in enumerate(word.text[:_LONGEST_WORD].split(CUT)):
                is_first = word.is_first or index > 0
                ids, start, count = self.reference.word(Word(part, is_first)) or (), 0, 0
                for end in range(1, len(part) + 1):
                    first = self.reference.word(Word(part[:end], is_first))
                    if first and len(first) > count and first == ids[: len(first)]:
                        if len(first) == count + 1:
                            piece = part[start:end]
                            self._derived.setdefault(first[-1], piece.strip(" ") or piece)
                        start, count = end, len(first)

    def spelling(self, ids: Ids) -> str | None:
        """The pieces joined, without the marks that say where a word starts."""
        pieces = [self.named(one) for one in ids]
        if None in pieces:
            return None
        return "".join(str(piece).removeprefix("##").removesuffix("</w>") for piece in pieces)


def _piece(look_up: Callable[[int], Any], one: int) -> str | None:
    with suppress(Exception):  # The user's code, on an id that may lie outside its vocabulary.
        piece = look_up(one)
        return piece if isinstance(piece, str) else None
    return None


def _look_up_of(reference: Reference) -> Callable[[int], Any] | None:
    holders = [reference.preprocess.function]
    for _ in range(_DEPTH + 1):
        for holder in holders:
            for method in ("convert_ids_to_tokens", "id_to_token"):
                if not inspect.isclass(holder) and callable(found := _attribute(holder, method)):
                    return found
        holders = [held for holder in holders for held in _held_by(holder)]
    return None


def _held_by(holder: Any) -> Iterator[Any]:
    if isinstance(holder, partial):
        yield from (holder.func, *holder.args, *holder.keywords.values())
    elif inspect.ismethod(holder):
        yield from (holder.__self__, holder.__func__)
    elif inspect.isfunction(holder):
        with suppress(ValueError):  # It closes over a name that has no value yet.
            variables = inspect.getclosurevars(holder)
            yield from (*variables.nonlocals.values(), *variables.globals.values())
        yield from holder.__defaults__ or ()
    if (tokenizer := _attribute(holder, "tokenizer")) is not None:
        yield tokenizer


def _attribute(holder: Any, name: str) -> Any:
    """A module may import a whole framework when asked for one."""
    with suppress(Exception):
        return None if inspect.ismodule(holder) else getattr(holder, name, None)
    return None
