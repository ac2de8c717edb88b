"""Finds the numbers in a line of running text, and what the words before each one call it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from interop.logs.labels import (
    PHASE_KEYS,
    UNNAMED,
    CounterKind,
    counter_kind,
    in_phase,
    loss_rank,
    name_of,
    phase_of,
)
from interop.logs.records import SPACED_NUMBER, VALUE

_FIELD = re.compile(
    rf"(?<![\w.])(?:(?P<fraction>\d++ ?/ ?\d++)(?![.,]\d)|(?P<value>{VALUE}))"
    r"(?P<unit> ?%|[a-zµμ]++(?:/[a-z]++)?| (?:[mµμun]?s|sec|secs|seconds|min|[KMG]i?B)\b(?![:=]))?",
    re.IGNORECASE,
)
_SPACED_NUMBER = re.compile(rf"{SPACED_NUMBER}(?![\w/%])")
_LABEL_LENGTH = 60
_AFTER_LABEL = re.compile(r"[\s:=\"'\[\]#>-]*+")
_PHRASE = re.compile(r"(?:[\w/()]|(?<=\w)[-.](?=\w)| (?! ))*+")
_LONE_WORD = re.compile(r"(?<![\w/\\.-])[A-Za-z]++(?![\w/\\-]|\.\w)")
_STATED_PHASE = re.compile(rf"\b(?:{'|'.join(sorted(PHASE_KEYS))})[\"']?[:=] *+[\"']?(\w++)")


class Field(NamedTuple):
    name: str
    counts: CounterKind | None
    """What the number counts, if it is a counter."""
    label: slice
    """Where the text that gave the name is in the line."""
    number: slice
    ambiguous: bool = False
    """Whether the number may be an index, or the thousands, of the number after it."""


def find_fields(text: str) -> Iterator[Field]:
    stated = _STATED_PHASE.search(text.lower())
    phase, end = phase_of(stated[1]) if stated else None, 0
    while match := _FIELD.search(text, end):
        before, label, end = text[end : match.start()], slice(end, match.start()), match.end()
        phase = _phase_among(before) or phase
        name, kind = _label(before[-_LABEL_LENGTH:])
        number = slice(*match.span("fraction" if match["fraction"] else "value"))
        if match["fraction"] and not kind:
            if name == UNNAMED or phase_of(name) == name:
                yield Field(name, "count", label, number)
        elif match["unit"]:
            # A time, a size or a percentage is never the loss, but `--key` may ask for one.
            if name and not kind and match["value"] and loss_rank(name) is None:
                yield Field(in_phase(name, phase), None, label, number)
        elif kind:
            yield Field(name, kind, label, number)
        elif before.rstrip(" \t\"'[").endswith((":", "=")):
            if spaced := _SPACED_NUMBER.match(text, match.start()):
                number, end = slice(*spaced.span()), spaced.end()
            yield Field(in_phase(name, phase), None, label, number)
        else:
            yield Field(in_phase(name, phase), None, label, number, _is_followed_by_number(match))


def has_other_words(text: str) -> bool:
    """Whether the line has any word that is not the name of a counter."""
    return not all(counter_kind(name_of(word)) for word in _LONE_WORD.findall(_FIELD.sub("", text)))


def _is_followed_by_number(field: re.Match[str]) -> bool:
    """True for the 2 of `loss 2 100.5`."""
    text, end = field.string, field.end()
    following = _FIELD.match(text, end + 1) if text.startswith((" ", "\t"), end) else None
    is_whole = field["value"].lstrip("+-").isdecimal()
    return bool(is_whole and following and following["value"] and not following["unit"])


@lru_cache(maxsize=4096)
def _phase_among(before: str) -> str | None:
    """A word counts only if it stands alone: the `val` of `val_acc` says nothing of the line."""
    return phase_of(" ".join(_LONE_WORD.findall(before)))


@lru_cache(maxsize=4096)
def _label(before: str) -> tuple[str, CounterKind | None]:
    """The name that ends the text before a number: up to three words, back to any punctuation."""
    # Matching backwards keeps this linear.
    backwards = re.sub(r" (?:is|was|of)(?=[\s:=]*+$)", "", before)[::-1]
    trailer = _AFTER_LABEL.match(backwards)
    phrase = _PHRASE.match(backwards, trailer.end() if trailer else 0)
    words = phrase[0][::-1].split()[-3:] if phrase else []
    kind = counter_kind(name_of(" ".join(words[-2:]))) or counter_kind(name_of("".join(words[-1:])))
    return name_of(" ".join(words)), kind
