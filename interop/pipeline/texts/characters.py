"""The kinds of character that tokenizers treat differently, and which of them a run has met."""

import re
import unicodedata
from functools import cache

SPECIAL_TOKEN = re.compile(r"\[[A-Za-z_0-9]{2,30}\]|<[^\s<>]{1,30}>")
"""Text in the shape of one, such as [MASK] or </s>."""

_BY_CATEGORY = {"Lu": "U", "Lt": "U", "L": "l", "M": "m", "N": "0", "P": "p", "S": "s", "Z": "w"}
_ASCII_BY_CATEGORY = {"Lu": "A", "Ll": "a", "Nd": "0", "Cc": "x", "Zs": " ", "P": ",", "S": "$"}
_HARD_KINDS = {
    "capitals": "[AU]",
    "digits": "0",
    "punctuation": "[,p]",
    "symbols": "[$s]",
    "emoji": "e",
    "combining marks": "m",
    "CJK characters": "c",
    "tabs or line breaks": "n",
    "other whitespace": "w",
    "repeated spaces": "  ",
    "a leading space": "^ ",
    "control characters": "[xf]",
    "no characters": "^$",
}
_HARD_TEXTS = {
    "accents": "[\u00c0-\u00d6\u00e0-\u00f6]",
    "Korean": "[\uac00-\ud7a3]",
    "special tokens": SPECIAL_TOKEN.pattern,
}
HARD = (*_HARD_KINDS, *_HARD_TEXTS)


def kinds_of(text: str) -> str:
    """A letter for each character, so that a regular expression can speak of Unicode's classes.

    a, A   ASCII letters       l, U  other letters, capitals   c  CJK ideographs   m  marks
    , '    ASCII punctuation   p     other punctuation         0  digits
    $      ASCII symbols       s     other symbols             e  emoji
    n      tab or line break   w     other whitespace          x  controls         f  invisible
    """
    return "".join(map(_kind, text))


def hard_kinds_in(text: str) -> set[str]:
    kinds = kinds_of(text)
    return {
        *(name for name, pattern in _HARD_KINDS.items() if re.search(pattern, kinds)),
        *(name for name, pattern in _HARD_TEXTS.items() if re.search(pattern, text)),
    }


@cache
def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if character in "\t\n\r":
        return "n"
    if character in "\x0b\x0c\x85":
        return "w"
    if character == "'":
        return "'"
    if character.isascii():
        return _ASCII_BY_CATEGORY.get(category) or _ASCII_BY_CATEGORY[category[0]]
    if category[0] == "C" or character == "\ufffd":
        return "x" if category == "Cc" else "f"
    if category == "Lo" and unicodedata.name(character, "").startswith("CJK"):
        return "c"
    if category[0] == "S" and (ord(character) > 0xFFFF or "\u2600" <= character <= "\u27bf"):
        return "e"
    return _BY_CATEGORY.get(category) or _BY_CATEGORY[category[0]]
