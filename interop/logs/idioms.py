"""Rewrites the idioms of training scripts so that each number comes straight after its label."""

import re
from collections.abc import Callable
from functools import lru_cache

from interop.logs.outline import OUTLINES_KEPT, outline_of
from interop.logs.records import NUMBER
from interop.logs.screen import TIMESTAMP, Line, blank

Rewrite = tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]

_COUNTER = r"(?:step|iter(?:ation)?|epoch|(?:mini-?)?batch)"
_ITEM = rf"(?:{NUMBER}|nan|-?inf)"
_METRIC = (
    r"(?<![\w/])((?:[a-z]{1,12} ){0,2}[a-z_/-]{0,30}"
    r"(?:loss(?:es)?|cost|entropy|acc(?:uracy)?|error|mse|mae)(?:[_/][a-z]{1,12})?)"
)
_IS = r" *+(?:[:=]|->|→|- |is )"


def _spread(labelled: re.Match[str]) -> str:
    return "".join(f"| {labelled[1]}: {item} " for item in re.split(r",? +", labelled[2]))


def _index_first(indexed: re.Match[str]) -> str:
    """An index may count anything, as a bare `3/8` may. A total of 0 stands for none."""
    return f"| {indexed[2]}{indexed[3] or '/0'} | {indexed[1]}: "


_IDIOMS: list[Rewrite] = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        # Loss at step 20: 0.5, and cost after 100 iterations: 0.5
        (
            rf"\b((?:[a-z]{{1,12}} )?(?:loss|cost))(?: \([^()]{{0,30}}\))? (?:at|after|in|on|for|@)"
            rf" (?:({_COUNTER}) *+(\d++(?:/\d++)?)|(\d++) ({_COUNTER})e?s?)",
            r"\2\5 \3\4 | \1",
        ),
        # loss (epoch 3): 0.5, and loss[step=20] = 0.5
        (
            rf"{_METRIC}(?: ?[(\[]| )({_COUNTER})[ =:#]*+(\d++(?:/\d++)?)[)\]]?{_IS}",
            r"\2 \3 | \1: ",
        ),
        # loss[2][40] = 0.5, and loss(2, 40) = 0.5
        (rf"{_METRIC} ?[(\[](\d++)(?:\]\[|, *+)(\d++)[)\]]{_IS}", r"epoch \2 step \3 | \1: "),
        # loss[20] = 0.5, Loss(20) = 0.5, loss 20: 0.5, and loss #20/100: 0.5
        (rf"{_METRIC}(?: *+[(\[{{#@] *+| ++)(\d++)(/\d++)?[)\]}}]?{_IS}", _index_first),
        # [epoch, step] loss: 0.5
        (r"^\s*+\[(\d++), *+(\d++)\]", r"epoch \1 step \2 |"),
        # The bars of Keras and Lightning, on a data set of unknown length
        (r"(?<=\d)/(?:Unknown|\?)(?= )", r"/0"),
        # TensorFlow.NET's `evaluate`, which `fit` also calls, has a counter but no bar.
        (r"^\d{4,}+/\d++ - \d++ms/step", r"test \g<0>"),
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


def with_idioms_rewritten(line: Line) -> tuple[str, str]:
    """The new text, and its outline."""
    rewrites = _rewrites(line.outline)
    if not rewrites:
        return line.text, line.outline
    text = line.text
    for pattern, replacement in rewrites:
        text = pattern.sub(replacement, text)
    return text, outline_of(text)


@lru_cache(maxsize=OUTLINES_KEPT)
def _rewrites(outline: str) -> list[Rewrite]:
    """Those that change lines of this outline."""
    # A timestamp has the look of an index or a counter, so it must go before any idiom is applied.
    outline, timestamps = TIMESTAMP.subn(blank, outline)
    used: list[Rewrite] = []
    for pattern, replacement in _IDIOMS:
        outline, count = pattern.subn(replacement, outline)
        if count:
            used.append((pattern, replacement))
    return [(TIMESTAMP, blank), *used] if used and timestamps else used
