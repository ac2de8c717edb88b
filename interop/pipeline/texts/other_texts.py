"""Finds rows that hold the tokens of another text, as when a port sorts its batch by length."""

import re
import unicodedata

from interop.pipeline.texts.pairs import Pair
from interop.pipeline.texts.reference import Reference

_WORDS_KEPT = 12


class OtherTexts:
    def __init__(self) -> None:
        self._words: dict[int, list[str]] = {}
        """The first of each text, by the hash of the reference's ids."""

    def add(self, pair: Pair, reference: Reference) -> None:
        known = set(reference.frame.inside(pair.expected.ids)) - {reference.unknown}
        if len(known) > 1:
            self._words[hash(pair.expected.ids)] = _words(pair.text)[:_WORDS_KEPT]

    def explain(self, pair: Pair) -> bool:
        """A fault may turn a text into one that is much like it, so that does not count."""
        words = self._words.get(hash(pair.actual.ids), [])
        if len(words) < 2 or not pair.ids_differ:
            return False
        letters = "".join(_words(pair.text))
        return 2 * sum(word not in letters for word in words) > len(words)


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text).casefold()
    return re.findall(r"\w+", "".join(part for part in plain if not unicodedata.combining(part)))
