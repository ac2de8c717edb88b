"""A reference of each family, most from the `tokenizers` package, and a right port of it."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from benchmarks.pipeline.texts import vocabularies
from benchmarks.pipeline.texts.port import (
    Port,
    Side,
    category_class,
    in_form,
    lower,
    replacing,
    strip_accents,
)

FAMILIES = ("uncased", "cased", "gpt2", "roberta", "unigram", "words", "characters")
HAND_WRITTEN = ("words", "characters")
CJK = "\u4e00-\u9fff\U00020000-\U0002a6df"
SPACE = "\t-\r \x85\xa0\u2000-\u200a\u2028\u2029\u202f\u3000"


@dataclass(frozen=True, kw_only=True)
class Reference:
    family: str
    limit: int | None = None
    cuts: Side = "right"
    pads: Side = "right"
    gives: str = "encoding"
    """"encoding", padded to the batch's longest with a mask; "full", the same but padded to the
    limit; "ragged", ids alone; or "keras", ids alone, padded to the limit."""
    shows_pieces: bool = True

    def preprocess(self) -> Callable[[list[str]], Any]:
        if self.family in HAND_WRITTEN:
            return self._by_hand
        tokenizer = Tokenizer.from_str(_tokenizer(self.family))
        if self.limit:
            tokenizer.enable_truncation(self.limit, direction=self.cuts)
        if self.gives != "ragged":
            length = None if self.gives == "encoding" else self.limit
            pad = right_port(self.family).pad
            tokenizer.enable_padding(direction=self.pads, pad_id=pad, length=length)
        if self.shows_pieces:
            return lambda texts: self._inputs(tokenizer.encode_batch(texts))
        out_of_reach = {"encode": tokenizer.encode_batch}
        return lambda texts: self._inputs(out_of_reach["encode"](texts))

    def port(self) -> Port:
        port = replace(right_port(self.family), limit=self.limit, cuts=self.cuts, pads=self.pads)
        return replace(port, width=self.limit, mask=None) if self.gives == "keras" else port

    def _inputs(self, rows: list[Any]) -> Any:
        if self.gives == "ragged":
            return [row.ids for row in rows]
        ids = np.array([row.ids for row in rows], np.int64)
        if self.gives == "keras":
            return ids
        return {
            "input_ids": ids,
            "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
            "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        }

    def _by_hand(self, texts: list[str]) -> Any:
        numbers, rows = _numbers(right_port(self.family).pieces), []
        for text in texts:
            words = text.lower().translate(str.maketrans("", "", string.punctuation)).split()
            row = [numbers.get(part, 1) for part in (words if self.family == "words" else text)]
            if self.limit:
                row = row[: self.limit] if self.cuts == "right" else row[-self.limit :]
            if self.limit and self.gives == "keras":
                zeros = [0] * (self.limit - len(row))
                row = row + zeros if self.pads == "right" else zeros + row
            rows.append(row)
        return np.array(rows, np.int32) if self.gives == "keras" else rows


@cache
def _numbers(pieces: tuple[str, ...]) -> dict[str, int]:
    return {piece: number for number, piece in enumerate(pieces)}


@cache
def _tokenizer(family: str) -> str:
    port = right_port(family)
    numbers = _numbers(port.pieces)
    if port.model == "wordpiece":
        tokenizer = Tokenizer(models.WordPiece(numbers, unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=family == "uncased")
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    elif port.model == "bpe":
        tokenizer = Tokenizer(models.BPE(numbers, list(port.merges)))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        scored = [(piece, vocabularies.unigram_score(rank)) for piece, rank in numbers.items()]
        tokenizer = Tokenizer(models.Unigram(scored, unk_id=numbers["<unk>"]))
        spaces = normalizers.Replace(Regex(r"\s+"), " ")
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.NFKC(), spaces, normalizers.Strip()]
        )
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(list(port.specials))
    tokenizer.post_processor = processors.TemplateProcessing(
        single=[*port.start, "$A", *port.end],
        special_tokens=[(piece, numbers[piece]) for piece in (*port.start, *port.end)],
    )
    return tokenizer.to_str()


def gpt2_pattern(contractions: str = "'(?:s|t|re|ve|m|ll|d)|", digits: str = " ?[{}]+") -> str:
    letters, numbers = category_class("L"), category_class("N")
    return (
        f"{contractions} ?[{letters}]+|{digits.replace('{}', numbers)}"
        f"| ?[^{SPACE}{letters}{numbers}]+|[{SPACE}]+(?![^{SPACE}])|[{SPACE}]+"
    )


@cache
def right_port(family: str) -> Port:
    punctuation = re.escape(string.punctuation)
    if family in ("uncased", "cased"):
        steps = {
            "line breaks": replacing("[\t\n\r]", " "),
            "controls": replacing("[\0-\x1f\x7f-\x9f\xad\u200b-\u200f\ufeff\ufffd\ue000]", ""),
            "spaces": replacing(f"[{SPACE}]", " "),
            "CJK": replacing(f"[{CJK}]", r" \g<0> "),
            **({"accents": strip_accents, "case": lower} if family == "uncased" else {}),
            "punctuation": replacing(f"[{punctuation}{category_class('P')}]", r" \g<0> "),
        }
        return Port(
            model="wordpiece",
            pieces=vocabularies.word_pieces(cased=family == "cased"),
            specials=("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
            unknown="[UNK]",
            steps=steps,
            chunk="[^ ]+",
            start=("[CLS]",),
            end=("[SEP]",),
        )
    if family in ("gpt2", "roberta"):
        pieces = vocabularies.byte_pieces(framed=family == "roberta")
        port = Port(model="bpe", pieces=pieces, chunk=gpt2_pattern(), merges=vocabularies.merges())
        if family == "gpt2":
            return replace(port, specials=pieces[-1:], pad=len(pieces) - 1)
        return replace(port, specials=pieces[:4], start=("<s>",), end=("</s>",), pad=1)
    if family == "unigram":
        steps = {
            "NFKC": in_form("NFKC"),
            "line breaks": replacing(f"[{SPACE}]", " "),
            "runs": replacing("^ +| +$| +(?= )", ""),
            "leading space": replacing("^(?=[^ ])", " "),
        }
        pieces = vocabularies.unigram_pieces()
        return Port(
            model="unigram",
            pieces=pieces,
            specials=pieces[:3],
            unknown="<unk>",
            steps=steps,
            chunk=" [^ ]*|[^ ]+",
            end=("</s>",),
        )
    if family == "characters":
        return Port(
            model="lookup", pieces=vocabularies.characters(), unknown="[UNK]", chunk="(?s)."
        )
    steps = {
        "case": str.lower,
        "punctuation": replacing(f"[{punctuation}]", ""),
        "line breaks": replacing(f"[{SPACE}]", " "),
    }
    pieces = vocabularies.whole_words()
    return Port(model="lookup", pieces=pieces, unknown="[UNK]", steps=steps, chunk="[^ ]+")
