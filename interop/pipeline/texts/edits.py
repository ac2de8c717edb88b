"""What one tokenizer does to a text and another does not, as edits of one word."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from interop.pipeline.texts.characters import SPECIAL_TOKEN, kinds_of

NORMALIZATION = "text-normalization-differs"
SPLITTING = "text-splitting-differs"
CUT = "\ud800"
"""In an edited word, where no piece may reach across. No valid text holds it."""

_LONGEST_EDITED = 3_000
"""In characters without a space. A longer word would take too long to replay."""
_WORD_START = re.compile(r"(?<=\S)(?= \s*\S)")


class Word(NamedTuple):
    """From one space to the next. Nearly every tokenizer treats such a part on its own."""

    text: str
    is_first: bool
    """If not, the text begins with the space that parts it from the word before."""

    @property
    def is_plain(self) -> bool:
        """Whether only a vocabulary, or a space at the text's start, could make it differ."""
        return bool(re.fullmatch("[a-z]+" if self.is_first else " [a-z]+", self.text))


class Spot(NamedTuple):
    """A character that an edit changes, and the kinds of those that it touches."""

    character: str
    left: str
    right: str


def words_of(text: str) -> list[Word]:
    return [Word(part, index == 0) for index, part in enumerate(_WORD_START.split(text))]


@dataclass(frozen=True, eq=False)
class Edit:
    cause: str
    action: str
    """In the imperative, with a first word that takes an s."""
    pattern: str
    """Over `kinds_of` a word, with "_" for the space that parts it from the word before."""
    change: Callable[[str], str]
    is_usual: bool = True
    """Whether a reference may do this by itself."""
    is_blanket: bool = False
    """Whether a port that does this to one character does it to all."""

    def __call__(self, word: Word) -> Word:
        parts, done = [], 0
        for start, end, changed in self._changes(word):
            parts += [word.text[done:start], changed]
            done = end
        return Word("".join(parts) + word.text[done:], word.is_first)

    def forms(self, word: Word) -> Iterator[Word]:
        """Edited whole, and between its special tokens, which many tokenizers take out first."""
        if (whole := self(word)) != word:
            yield whole
        first, *rest = re.split(f"({SPECIAL_TOKEN.pattern})", word.text)
        if rest:
            rest[1::2] = (self(Word(part, is_first=True)).text for part in rest[1::2])
            apart = Word(self(Word(first, word.is_first)).text + "".join(rest), word.is_first)
            if apart not in (word, whole):
                yield apart

    def spots(self, word: Word) -> set[Spot]:
        if self.is_blanket:
            return {Spot("", "", "") for _ in self._changes(word)}
        spots = set()
        for start, end, changed in self._changes(word):
            found = set(word.text[start:end])
            left, right = word.text[:start][-1:], word.text[end : end + 1]
            for character in found - set(changed) or found or {""}:
                # A tokenizer treats all ASCII capitals alike, and all digits.
                is_alike = character.isascii() and character.isalnum()
                name = kinds_of(character) if is_alike else character
                spots.add(Spot(name, kinds_of(left.strip()), kinds_of(right.strip())))
        return spots

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def _changes(self, word: Word) -> Iterator[tuple[int, int, str]]:
        if len(word.text) > _LONGEST_EDITED:
            return
        for match in self._compiled.finditer(_kinds(word)):
            found = word.text[match.start() : match.end()]
            if (changed := self.change(found)) != found:
                yield match.start(), match.end(), changed


@lru_cache(maxsize=64)
def _kinds(word: Word) -> str:
    kinds = "|".join(map(kinds_of, word.text.split(CUT)))
    return kinds if word.is_first else re.sub("^ ", "_", kinds)


def _without_accents(text: str) -> str:
    parts = unicodedata.normalize("NFD", text)
    return "".join(part for part in parts if unicodedata.category(part) != "Mn")


def _only_without_accents(text: str) -> str:
    """Korean syllables stay whole."""
    return unicodedata.normalize("NFC", _without_accents(text))


def _past_16_bits(replacement: str) -> Callable[[str], str]:
    return lambda found: replacement if ord(found) > 0xFFFF else found


def _as_latin_1(text: str) -> str:
    return text.encode().decode("latin-1")


def _to(replacement: str) -> Callable[[str], str]:
    return lambda _: replacement


def _between(mark: str) -> Callable[[str], str]:
    return lambda found: mark + found + mark


def _in_form(form: str) -> Callable[[str], str]:
    return partial(unicodedata.normalize, form)  # type: ignore[arg-type]


_NOT_ASCII = "[lUcmpsewf]"
_STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")
_KINDS = {
    "symbols": "[$se]",
    "emoji": "e",
    "punctuation": "[,'p]",
    "apostrophes": "'",
    "punctuation other than apostrophes": "[,p]",
    "punctuation outside ASCII": "p",
    "ASCII symbols": "[$]",
    "symbols outside ASCII": "[se]",
    "digits": "0",
    "CJK characters": "c",
}
_BLANKS = {
    "tabs and line breaks": "n",
    "other whitespace": "w",
    "control characters": "x",
    "invisible characters": "f",
}

_normalizing = partial(Edit, NORMALIZATION)
_splitting = partial(Edit, SPLITTING)
_cutting = partial(Edit, SPLITTING, change=_between(CUT), is_usual=False)

LEADING_SPACE = _splitting("add a leading space", "^(?=[^ _])", _to(" "))
ISOLATING = tuple(
    _splitting(f"set {name} apart", f"(?<=[^_ ]){pattern}|{pattern}(?=[^ ])", _between(" "))
    for name, pattern in _KINDS.items()
)
_CUTTING = (
    *(_cutting(f"split at {name}", pattern) for name, pattern in (_KINDS | _BLANKS).items()),
    _cutting("split digits in threes", "0{1,3}"),
    _cutting("split at spaces", "[_ ]"),
    _cutting("split a space from the sign after it", "[_ ](?=[,'p$se])"),
    _cutting("split a space from the digit after it", "[_ ](?=0)"),
    _splitting("drop all whitespace", "[_ nw]+", _to(CUT), is_usual=False),
)
"""For tokenizers in which a space is part of a piece, so that adding one cannot stand for a cut."""
EDITS = (
    _normalizing("lower the case", "[AU]", str.lower),
    _normalizing("lower the case of ASCII letters", "A", str.lower),
    _normalizing("lower a final sigma to ς", "[lU]*U", str.lower),
    _normalizing("apply full case folding", "[AUl]", str.casefold),
    _normalizing("raise the case", "[al]", str.upper, is_usual=False),
    _normalizing("strip accents", "[lUm]", _only_without_accents),
    _normalizing("strip accents after decomposing (NFD)", _NOT_ASCII, _without_accents),
    _normalizing("compose characters (NFC)", ".m+|[lUc]+", _in_form("NFC")),
    _normalizing("decompose characters (NFD)", _NOT_ASCII, _in_form("NFD")),
    _normalizing("apply NFKC", "[^_]m*", _in_form("NFKC")),
    _normalizing("apply NFKD", "[^_]", _in_form("NFKD")),
    _normalizing("straighten quotes and dashes", "p", lambda found: found.translate(_STRAIGHT)),
    _normalizing(
        "turn what is not ASCII into '?'", _NOT_ASCII, _to("?"), is_usual=False, is_blanket=True
    ),
    _normalizing("read UTF-8 as Latin-1", "[^|]", _as_latin_1, is_usual=False),
    *(
        edit
        for name, pattern in (_BLANKS | _KINDS).items()
        for edit in (
            _splitting(f"drop {name}", pattern, _to("")),
            _splitting(f"turn {name} into spaces", pattern, _to(" ")),
        )
    ),
    _splitting("drop carriage returns", "n", lambda found: found.strip("\r")),
    _splitting("drop tabs and line feeds", "n", lambda found: found.strip("\t\n")),
    _splitting("drop characters past U+FFFF", "[elUc0]", _past_16_bits(""), is_usual=False),
    _splitting("drop what is not ASCII", _NOT_ASCII, _to(""), is_blanket=True),
    _splitting(
        "take a character past U+FFFF as two",
        "[elUc0]",
        _past_16_bits("\ufffd" * 2),
        is_usual=False,
    ),
    _splitting("trim the text", "^[ nw]+|[ nw]+$", _to("")),
    _splitting("merge runs of spaces", "[_ ]{2,}", _to(" ")),
    _splitting("merge all whitespace into single spaces", "[_ nw]+", _to(" ")),
    LEADING_SPACE,
    _splitting(
        "add a space even to an empty text or a space", "^(?= |$)", _to(" "), is_usual=False
    ),
    *ISOLATING,
    *_CUTTING,
)
"""In the order in which they are applied. Of two that fit equally, the earlier one is named."""
