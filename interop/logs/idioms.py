"""Rewrites the idioms of training scripts so that each number comes straight after its label."""

import re
from collections.abc import Callable
from functools import lru_cache

from interop.logs.records import NUMBER
from interop.logs.screen import without_times

Rewrite = tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]

_COUNTER = r"(?:step|iter(?:ation)?|epoch|(?:mini-?)?batch)"
_ITEM = rf"(?:{NUMBER}|nan|-?inf)"
_ZEROS = str.maketrans("123456789", "0" * 9)
_CACHED_LENGTH = 500


def _spread(labelled: re.Match[str]) -> str:
    return "".join(f"| {labelled[1]}: {item} " for item in re.split(r",? +", labelled[2]))


_IDIOMS: list[Rewrite] = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        # Loss at step 20: 0.5, and cost after 100 iterations: 0.5
        (
            rf"\b((?:[a-z]{{1,12}} )?(?:loss|cost))(?: \([^()]{{0,30}}\))? (?:at|after|in|on|for|@)"
            rf" (?:({_COUNTER}) *+(\d++(?:/\d++)?)|(\d++) ({_COUNTER})e?s?)",
            r"\2\5 \3\4 | \1",
        ),
        # [epoch, step] loss: 0.5
        (r"^\s*+\[(\d++), *+(\d++)\]", r"epoch \1 step \2 |"),
        # Keras, in the first epoch of a data set of unknown length
        (r"(?<=\d)/Unknown", r"/0"),
        # Epoch: [2][40/100]
        (r"(?<=\d)\]\[ *+(?=\d++/)", r" step "),
        # iter7, and 0.5epoch 2 where lines ran together
        (rf"(?<![a-z_/])({_COUNTER})(?=\d)", r"\1 "),
        (rf"(?:(?<=\d)|(?<=nan))(?=(?:{_COUNTER}|loss|train)\b)", r" "),
        # tensor(0.5, grad_fn=<...>), tf.Tensor(0.5, shape=()), np.float32(0.5)
        (
            r"(?:\b(?:tf|np)\.)?\b(?:tensor|array|float\d\d)\(\[*+([-+.\w]++)[^\n)]{0,80}\)",
            r"\1 ",
        ),
        (r"tf\.Tensor: shape=\(\), dtype=\w++, numpy=|, dtype=\w++\)", r""),
        # loss: 0.5 (val)
        (rf"\b(loss[:= ]++{NUMBER}) *+\((train|val|test)[a-z]*+\)", r"| \2 \1"),
        # loss: [0.7, 0.6]
        (
            r"\b([\w/]{1,30}(?: loss(?:es)?)?)[\"']? ?[:=] ?"
            rf"\[ ?({_ITEM}(?:,? ++{_ITEM})++) ?\]",
            _spread,
        ),
    )
]


def tidied(text: str) -> str:
    """The line without timestamps, and with its idioms rewritten."""
    text = without_times(text)
    # The lines of a log mostly differ in their digits alone, and those decide no idiom.
    if len(text) > _CACHED_LENGTH or _has_idiom(text.translate(_ZEROS)):
        for pattern, replacement in _IDIOMS:
            text = pattern.sub(replacement, text)
    return text


@lru_cache(maxsize=1024)
def _has_idiom(text: str) -> bool:
    return any(pattern.search(text) for pattern, _ in _IDIOMS)
