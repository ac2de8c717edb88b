"""Each cause in each of its forms, as a change to a port's settings."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.pipeline.texts.families import CJK, FAMILIES, gpt2_pattern
from benchmarks.pipeline.texts.port import (
    Port,
    Side,
    Step,
    category_class,
    in_form,
    lower,
    replacing,
    strip_accents,
)

SPECIAL = "special-tokens-differ"
NORMALIZATION = "text-normalization-differs"
SPLITTING = "text-splitting-differs"
VOCABULARY = "vocabulary-differs"
TRUNCATION = "truncation-differs"
PADDING = "token-padding-differs"

Change = Callable[[Port], Port]
_BERT, _BPE = ("uncased", "cased"), ("gpt2", "roberta")
_FRAMED = (*_BERT, "roberta")
_CASED = ("cased", *_BPE, "unigram", "characters")


@dataclass(frozen=True)
class Fault:
    cause: str
    name: str
    change: Change
    families: tuple[str, ...] = FAMILIES
    needs_mask: bool = False
    hides_words: bool = False
    """Whether it changes every word beyond recognition, so that no fault in a word can be seen."""


def are_compatible(one: Fault, other: Fault) -> bool:
    """Each must leave something of the other to be seen."""
    for first, second in ((one, other), (other, one)):
        if first.hides_words and second.cause in (NORMALIZATION, SPLITTING, VOCABULARY, TRUNCATION):
            return False
        if first.needs_mask and (second.needs_mask or second.cause == PADDING):
            return False
    return one.cause != other.cause


def _sets(**settings: Any) -> Change:
    return lambda port: replace(port, **settings)


def _first(step: Step) -> Change:
    return lambda port: replace(port, first_steps={**port.first_steps, str(step): step})


def _skips(name: str) -> Change:
    return lambda port: replace(
        port, steps={own: step for own, step in port.steps.items() if own != name}
    )


def _shifted(by: int, first: int = 0) -> Change:
    return _sets(renumber=lambda one: one + by * (one >= first))


def _shuffled(port: Port) -> Port:
    """The special tokens and the padding keep their ids."""
    free = [one for one, piece in enumerate(port.pieces) if one > 1 and piece not in port.specials]
    numbers = dict(zip(free, random.Random(0).sample(free, len(free)), strict=True))
    return replace(port, renumber=lambda one: numbers.get(one, one))


def _withholding(port: Port) -> Port:
    words = ("the", "two", "was", "of", "w")
    pieces = {mark + word for word in words for mark in ("", "Ġ", "▁") if len(word) > 1 or not mark}
    return replace(port, withheld=frozenset(pieces - ({"w"} if port.model == "bpe" else set())))


def _limit(change: Callable[[int], int | None]) -> Change:
    """Without a mask, a row that is too long would pad the others in its batch: a second fault."""
    return lambda port: replace(
        port, limit=change(port.limit or 40), batch=port.batch if port.mask else 1
    )


def _pads_other_side(port: Port) -> Port:
    side: Side = "left" if port.pads == "right" else "right"
    return replace(port, pads=side, batch=port.batch if port.width else 4)


def _unmasked(port: Port) -> Port:
    mask = port.mask and (lambda ids, shown: np.ones_like(shown))
    return replace(port, mask=mask, width=(port.width or 24) + 8)


_SYMBOLS = f"[{category_class('S')}]"
_ASCII_CASE = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")

FAULTS = (
    Fault(SPECIAL, "no special tokens", _sets(start=(), end=()), (*_FRAMED, "unigram")),
    Fault(SPECIAL, "no start token", _sets(start=()), _FRAMED),
    Fault(SPECIAL, "no end token", _sets(end=()), (*_FRAMED, "unigram")),
    Fault(SPECIAL, "two start tokens", lambda port: replace(port, start=port.start * 2), _FRAMED),
    Fault(SPECIAL, "two end tokens", lambda port: replace(port, end=port.end * 2), _FRAMED),
    Fault(SPECIAL, "starts with the end token", lambda p: replace(p, start=p.end), _FRAMED),
    Fault(SPECIAL, "adds a start token", _sets(start=("<|endoftext|>",)), ("gpt2",)),
    Fault(SPECIAL, "special tokens as text", _sets(specials=()), (*_BERT, *_BPE)),
    Fault(NORMALIZATION, "keeps case", _skips("case"), ("uncased", "words")),
    Fault(NORMALIZATION, "keeps accents", _skips("accents"), ("uncased",)),
    Fault(NORMALIZATION, "no NFKC", _skips("NFKC"), ("unigram",)),
    Fault(NORMALIZATION, "lowers case", _first(lower), _CASED),
    Fault(NORMALIZATION, "strips accents", _first(strip_accents), (*_CASED, "words")),
    Fault(NORMALIZATION, "NFKC", _first(in_form("NFKC")), ("uncased", "cased", *_BPE)),
    Fault(NORMALIZATION, "NFC", _first(in_form("NFC")), ("cased", *_BPE, "words")),
    Fault(NORMALIZATION, "NFD", _first(in_form("NFD")), ("cased", *_BPE, "characters")),
    Fault(
        NORMALIZATION,
        "lowers only ASCII",
        lambda port: _first(lambda text: text.translate(_ASCII_CASE))(_skips("case")(port)),
        ("uncased", "words"),
    ),
    Fault(SPLITTING, "drops line breaks", _first(replacing("[\t\n\r]", ""))),
    Fault(SPLITTING, "drops symbols", _first(replacing(_SYMBOLS, " "))),
    Fault(SPLITTING, "drops emoji", _first(replacing("[\U0001f300-\U0001faff]", ""))),
    Fault(SPLITTING, "splits digits", _first(replacing(r"\d", r" \g<0> ")), (*_BERT, "words")),
    Fault(SPLITTING, "splits CJK", _first(replacing(f"[{CJK}]", r" \g<0> ")), ("unigram", "words")),
    Fault(SPLITTING, "leaves CJK whole", _skips("CJK"), _BERT),
    Fault(SPLITTING, "leaves punctuation on words", _skips("punctuation"), (*_BERT, "words")),
    Fault(SPLITTING, "keeps controls", _skips("controls"), _BERT),
    Fault(SPLITTING, "splits only at spaces", _skips("line breaks"), ("unigram", "words")),
    Fault(SPLITTING, "keeps runs of spaces", _skips("runs"), ("unigram",)),
    Fault(SPLITTING, "no leading space", _skips("leading space"), ("unigram",)),
    Fault(SPLITTING, "a leading space", _first(replacing("^(?=[^ ])", " ")), (*_BPE, "characters")),
    Fault(SPLITTING, "trims", _first(str.strip), (*_BPE, "characters")),
    Fault(SPLITTING, "merges spaces", _first(replacing(" +", " ")), (*_BPE, "characters")),
    Fault(SPLITTING, "no contractions", _sets(chunk=gpt2_pattern(contractions="")), _BPE),
    Fault(SPLITTING, "digits in threes", _sets(chunk=gpt2_pattern(digits="[{}]{1,3}")), _BPE),
    Fault(SPLITTING, "splits a space from a quote", _sets(chunk=f" (?=')|{gpt2_pattern()}"), _BPE),
    Fault(SPLITTING, "drops whitespace", _sets(chunk=r"\w+|[^\w\s]+"), _BPE),
    Fault(VOCABULARY, "counts from 1", _shifted(1)),
    Fault(VOCABULARY, "skips a line", _shifted(-1, first=60)),
    Fault(VOCABULARY, "has four lines more", _shifted(4, first=6)),
    Fault(VOCABULARY, "another order", _shuffled, hides_words=True),
    Fault(VOCABULARY, "lacks some pieces", _withholding),
    Fault(VOCABULARY, "whole words only", _sets(model="lookup"), _BERT),
    Fault(VOCABULARY, "drops unknown words", _sets(unknown=None), ("words",)),
    Fault(TRUNCATION, "half the limit", _limit(lambda limit: limit // 2)),
    Fault(TRUNCATION, "one token short", _limit(lambda limit: limit - 1)),
    Fault(TRUNCATION, "no limit", _limit(lambda limit: None)),
    Fault(
        TRUNCATION,
        "cuts the other side",
        lambda port: replace(port, cuts="left" if port.cuts == "right" else "right"),
    ),
    Fault(TRUNCATION, "cuts a special token off", _sets(cuts_frame=True), (*_FRAMED, "unigram")),
    Fault(PADDING, "unmasked", _unmasked),
    Fault(PADDING, "pads the other side", _pads_other_side),
    Fault("input-missing", "mask of zeros", _sets(mask=lambda ids, _: ids * 0), needs_mask=True),
    Fault("input-missing", "token types of 1", _sets(token_type=1), needs_mask=True),
    Fault(
        "unknown", "inverted mask", _sets(mask=lambda _, shown: 1 - shown, batch=4), needs_mask=True
    ),
    Fault(
        "unknown",
        "words in reverse",
        _first(lambda text: " ".join(text.split(" ")[::-1])),
        ("uncased", "words"),
        hides_words=True,
    ),
)
BY_NAME = {fault.name: fault for fault in FAULTS}
