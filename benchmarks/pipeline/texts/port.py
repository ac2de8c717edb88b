"""Tokenizers written by hand, as a port's are. Each setting can be got wrong."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from benchmarks.pipeline.texts import vocabularies
from interop.base.arrays import Array

Step = Callable[[str], str]
Side = Literal["left", "right"]


def category_class(*categories: str) -> str:
    """The inside of a regular expression's class, for Unicode's categories."""
    return "".join(_ranges()[category] for category in categories)


@cache
def _ranges() -> dict[str, str]:
    ranges = dict.fromkeys("CLMNPSZ", "")
    start, kind = 0, "C"
    for code in range(0x21000):
        if (own := unicodedata.category(chr(code))[0]) != kind or code == 0x20FFF:
            ranges[kind] += f"{re.escape(chr(start))}-{re.escape(chr(code - 1))}"
            start, kind = code, own
    return ranges


def replacing(pattern: str, replacement: str) -> Step:
    compiled = re.compile(pattern)
    return lambda text: compiled.sub(replacement, text)


def in_form(form: Literal["NFC", "NFD", "NFKC"]) -> Step:
    return lambda text: unicodedata.normalize(form, text)


def lower(text: str) -> str:
    return "".join(character.lower() for character in text)


def strip_accents(text: str) -> str:
    return "".join(one for one in in_form("NFD")(text) if unicodedata.category(one) != "Mn")


@dataclass(frozen=True, kw_only=True)
class Port:
    model: Literal["wordpiece", "bpe", "unigram", "lookup"]
    pieces: tuple[str, ...]
    specials: tuple[str, ...] = ()
    """Those that it finds in a text."""
    unknown: str | None = None
    """None drops what it does not know."""
    first_steps: dict[str, Step] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
    """By name, so that a fault can take one out."""
    chunk: str
    """A pattern for the parts of the normalized text that pieces are looked up in."""
    merges: tuple[tuple[str, str], ...] = ()
    withheld: frozenset[str] = frozenset()
    """Pieces that its vocabulary lacks."""
    renumber: Callable[[int], int] = int
    start: tuple[str, ...] = ()
    end: tuple[str, ...] = ()
    limit: int | None = None
    cuts: Side = "right"
    cuts_frame: bool = False
    pad: int = 0
    pads: Side = "right"
    width: int | None = None
    """The least that it pads to."""
    mask: Callable[[Array, Array], Array] | None = lambda ids, shown: shown
    token_type: int | None = None
    dtype: type = np.int64
    batch: int = 1

    def batches(self, texts: list[str]) -> list[list[str]]:
        return [texts[start : start + self.batch] for start in range(0, len(texts), self.batch)]

    def inputs(self, texts: list[str]) -> dict[str, Array]:
        rows = [self.encode(text) for text in texts]
        width = max(self.width or 0, *map(len, rows))
        ids, shown = np.full((len(rows), width), self.pad), np.zeros((len(rows), width), int)
        for index, row in enumerate(rows):
            place = slice(width - len(row), width) if self.pads == "left" else slice(len(row))
            ids[index, place], shown[index, place] = row, 1
        inputs = {"input_ids": ids}
        if self.mask:
            inputs["attention_mask"] = self.mask(ids, shown)
        if self.token_type is not None:
            inputs["token_type_ids"] = np.full_like(ids, self.token_type)
        return {name: values.astype(self.dtype) for name, values in inputs.items()}

    def encode(self, text: str) -> list[int]:
        parts = re.split(f"({'|'.join(map(re.escape, self.specials)) or '(?!)'})", text)
        body: list[str] = []
        for index, part in enumerate(parts):
            body += [part] if index % 2 else self._split(part)
        if self.limit and not self.cuts_frame:
            body = self._cut(body, self.limit - len(self.start) - len(self.end))
        pieces = [*self.start, *body, *self.end]
        if self.limit:
            pieces = self._cut(pieces, self.limit)
        return [self.renumber(self._numbers[piece]) for piece in pieces]

    def _cut(self, pieces: list[str], count: int) -> list[str]:
        return pieces[:count] if self.cuts == "right" else pieces[-count:]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {piece: one for one, piece in enumerate(self.pieces) if piece not in self.withheld}

    @cached_property
    def _look_up(self) -> Callable[[str], list[str]]:
        methods = {"wordpiece": self._greedy, "bpe": self._merged, "unigram": self._likeliest}
        return cache(methods.get(self.model, self._whole))

    @cached_property
    def _ranks(self) -> dict[tuple[str, str], int]:
        return {
            pair: rank for rank, pair in enumerate(self.merges) if "".join(pair) in self._numbers
        }

    def _split(self, text: str) -> list[str]:
        if not text:
            return []
        for step in (*self.first_steps.values(), *self.steps.values()):
            text = step(text)
        return [piece for chunk in re.findall(self.chunk, text) for piece in self._look_up(chunk)]

    def _whole(self, word: str) -> list[str]:
        return [word] if word in self._numbers else self._unknown()

    def _unknown(self) -> list[str]:
        return [] if self.unknown is None else [self.unknown]

    def _greedy(self, word: str) -> list[str]:
        pieces: list[str] = []
        if len(word) > 100:
            return self._unknown()
        while word:
            mark = "##" if pieces else ""
            sizes = (
                size for size in range(len(word), 0, -1) if mark + word[:size] in self._numbers
            )
            if not (size := next(sizes, 0)):
                return self._unknown()
            pieces.append(mark + word[:size])
            word = word[size:]
        return pieces

    def _merged(self, chunk: str) -> list[str]:
        parts = [vocabularies.byte_characters()[byte] for byte in chunk.encode()]
        while known := [
            (self._ranks[pair], at)
            for at, pair in enumerate(pairwise(parts))
            if pair in self._ranks
        ]:
            _, at = min(known)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return parts

    def _likeliest(self, chunk: str) -> list[str]:
        chunk = chunk.replace(" ", "▁")
        best: list[tuple[float, list[str]]] = [(0.0, [])]
        for end in range(1, len(chunk) + 1):
            score, pieces = best[end - 1]
            is_fused = pieces[-1:] == [self.unknown]
            paths = [(score - 100, pieces if is_fused else pieces + self._unknown())]
            for start in range(max(end - 16, 0), end):
                if (piece := chunk[start:end]) in self._numbers:
                    score, pieces = best[start]
                    score += vocabularies.unigram_score(self._numbers[piece])
                    paths.append((score, [*pieces, piece]))
            best.append(max(paths, key=lambda path: path[0]))
        return best[-1][1]
