"""Both sides' tokens in columns round their first difference, with every character visible."""

import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from interop.base.exhibits import Token, TokenPair
from interop.text.printable import escaped, shortened

CONTEXT = 3
"""The columns that agree, before the first difference and after the last."""
PIECE_LENGTH = 24

# Letters and marks that draw nothing: Hangul's fillers, a blank in Braille, variation selectors.
_BLANKS = {0x34F, 0x115F, 0x1160, 0x2800, 0x3164, 0xFFA0}
_BLANKS |= {*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)}


@dataclass(frozen=True)
class TokenColumn:
    """A side has None where the other has more tokens."""

    reference: Token | None
    port: Token | None

    @property
    def differs(self) -> bool:
        return not (self.reference and self.port and self.reference.id == self.port.id)


@dataclass(frozen=True)
class Alignment:
    columns: list[TokenColumn]
    start: int
    """How many tokens, which agree, come before the columns."""
    goes_on: bool


def aligned(pair: TokenPair, *, most: int) -> Alignment | None:
    """Up to `most` columns. None if the ids agree, as they do when only a mask is wrong."""
    by_place = [TokenColumn(*tokens) for tokens in zip_longest(pair.reference, pair.port)]
    first = next((place for place, column in enumerate(by_place) if column.differs), None)
    if first is None:
        return None
    start = max(first - CONTEXT, 0)
    # A match from further on would fill the columns with gaps, and hide where one side ends.
    reference, port = (side[first : first + 2 * most] for side in (pair.reference, pair.port))
    ids = [token.id for token in reference], [token.id for token in port]
    columns = by_place[start:first]
    for _, begin, end, port_begin, port_end in SequenceMatcher(None, *ids, False).get_opcodes():
        stretch = zip_longest(reference[begin:end], port[port_begin:port_end])
        columns += [TokenColumn(*tokens) for tokens in stretch]
    shown = columns[:most]
    differing = [place for place, column in enumerate(shown) if column.differs]
    shown = shown[: max(differing, default=most) + CONTEXT + 1]
    return Alignment(shown, start, goes_on=len(shown) < len(columns))


def piece(token: Token) -> str:
    if token.piece is None:
        return f"({token.id})"
    return visible(shortened(token.piece, PIECE_LENGTH)).replace(" ", "␣") or "(empty)"


def visible(text: str) -> str:
    """With an escape for whatever draws nothing, or would pass for another spelling."""
    letters = []
    for place, letter in enumerate(text):
        is_bare_mark = place == 0 and unicodedata.category(letter).startswith("M")
        with_last = text[max(place - 1, 0) : place + 1]
        composes = len(unicodedata.normalize("NFC", with_last)) < len(with_last)
        is_hidden = not letter.isprintable() or ord(letter) in _BLANKS
        letters.append(escaped(letter) if is_hidden or is_bare_mark or composes else letter)
    return "".join(letters)
