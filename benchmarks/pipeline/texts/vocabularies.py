"""Small vocabularies of each family, made from a text of our own, the same each time."""

import string
from collections import Counter
from functools import cache
from itertools import pairwise

PROSE = """the quick brown fox jumps over the lazy dog and she said that the house by the river was
very old . it costs more to mend a note book than to write a new one , so we don't keep two or
three of them . hello world is what they say when a good day begins in the town . his report on the
cafe was long , but all were there with their words about each thing which had not been seen . if
you can do this for an hour at night , your work will be done from start to end as they have said"""
WORDS = tuple(dict.fromkeys(word for word in PROSE.split() if word.isalpha()))
FOREIGN = ("café", "naïve", "señor", "zürich", "привет", "мир", "中文", "北京", "한국어", "straße")
NUMBERS = ("2024", "1234", "100", "3.14", "1,000")
_SIGNS = string.punctuation + "€£°©’“”—"
_LETTERS = string.ascii_lowercase + string.digits + "приветмß中文北京国"
_JAMO = "\u1112\u1161\u11ab\u1100\u116e\u11a8\u110b\u1165"
_ENDINGS = ("ing", "ed", "ly", "er", "able", "tion", "book", "two", "24", "000")


def _capitalized() -> list[str]:
    return [word.capitalize() for word in WORDS[::2]] + ["Hello", "World"]


@cache
def word_pieces(*, cased: bool) -> tuple[str, ...]:
    letters = _LETTERS + (string.ascii_uppercase + "éïñüÉ한국어\u0301" if cased else _JAMO)
    words = [*WORDS, *(_capitalized() if cased else ()), "2024", "100"]
    endings = [f"##{part}" for part in (*letters, *_ENDINGS, *_SIGNS)]
    specials = ("[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
    return tuple(dict.fromkeys((*specials, *_SIGNS, *letters, *words, *endings)))


@cache
def byte_characters() -> tuple[str, ...]:
    """The printable character that stands for each byte, as in GPT-2."""
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
    return tuple(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256))


@cache
def merges() -> tuple[tuple[str, str], ...]:
    """Of byte-level BPE: the most frequent pair first."""
    words = [*WORDS, *_capitalized(), *FOREIGN, *NUMBERS[:3]]
    chunks = [*words[::2], *(f" {word}" for word in words), "hello", "'s", "'t", "'ll", "..."]
    chunks += [" '", " $", " (", "\n\n", "   ", "?!", "000"]
    spelled = [" ".join(byte_characters()[byte] for byte in chunk.encode()) for chunk in chunks]
    spelled = [f" {chunk} " for chunk in spelled]
    found = []
    while counts := Counter(pair for chunk in spelled for pair in pairwise(chunk.split())):
        left, right = counts.most_common(1)[0][0]
        found.append((left, right))
        spelled = [chunk.replace(f" {left} {right} ", f" {left}{right} ") for chunk in spelled]
    return tuple(dict.fromkeys(found))


@cache
def byte_pieces(*, framed: bool) -> tuple[str, ...]:
    pieces = (*sorted(byte_characters()), *(left + right for left, right in merges()))
    if framed:
        return tuple(dict.fromkeys(("<s>", "<pad>", "</s>", "<unk>", *pieces)))
    return tuple(dict.fromkeys((*pieces, "<|endoftext|>")))


@cache
def unigram_pieces() -> tuple[str, ...]:
    letters = _LETTERS + string.ascii_uppercase + "éïñü한국어" + _SIGNS
    words = [f"▁{word}" for word in (*WORDS, *_capitalized(), *FOREIGN[:4], "2024")]
    return tuple(dict.fromkeys(("<pad>", "</s>", "<unk>", "▁", *words, *_ENDINGS, *letters)))


def unigram_score(rank: int) -> float:
    """No two sums of these tie, unless they are of the same pieces."""
    return -5 - (rank + 2) ** 0.37 / 7


def whole_words() -> tuple[str, ...]:
    return ("", "[UNK]", *WORDS, "dont", *FOREIGN, "2024", "100", "5")


def characters() -> tuple[str, ...]:
    return ("", "[UNK]", *" \n", *string.ascii_letters, *string.digits, *string.punctuation, *"é中")
