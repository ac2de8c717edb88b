"""Reads lines of running text, such as `Epoch 2, step 40/100: train loss = 0.41, lr 1e-3`."""

import re
from collections.abc import Iterator
from functools import lru_cache

from interop.logs.labels import (
    PHASE_KEYS,
    UNNAMED,
    CounterKind,
    counter_kind,
    in_phase,
    loss_rank,
    name_of,
    phase_of,
)
from interop.logs.records import NUMBER, VALUE, Record
from interop.logs.screen import Line, without_times

Field = tuple[str, CounterKind | None, str]
"""A number's name, what it counts if it is a counter, and its text."""

_COUNTER = r"(?:step|iter(?:ation)?|epoch|(?:mini-?)?batch)"
_REWRITES = [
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
        (rf"(?:\b(?:tf|np)\.)?\b(?:tensor|array|float\d\d)\(\[*+({VALUE})[^\n)]{{0,80}}\)", r"\1 "),
        (r"tf\.Tensor: shape=\(\), dtype=\w++, numpy=|, dtype=\w++\)", r""),
        # loss: 0.5 (val)
        (rf"\b(loss[:= ]++{NUMBER}) *+\((train|val|test)[a-z]*+\)", r"| \2 \1"),
    )
]
_FIELD = re.compile(
    rf"(?<![\w.])(?:(?P<fraction>\d++ ?/ ?\d++)(?![.,]\d)|(?P<value>{VALUE}))"
    r"(?P<unit> ?%|[a-zµμ]++(?:/[a-z]++)?| (?:[mµμun]?s|sec|secs|seconds|min|[KMG]i?B)\b(?![:=]))?",
    re.IGNORECASE,
)
_LIST = re.compile(
    rf"\b([\w/]{{1,30}}(?: loss(?:es)?)?)[\"']? ?[:=] ?\[ ?({VALUE}(?:,? ++{VALUE})++) ?\]", re.I
)
_LABEL_LENGTH = 60
_TRAILER = re.compile(r"[\s:=\"'\[\]#>-]*+")
_PHRASE = re.compile(r"(?:[\w/()]|(?<=\w)[-.](?=\w)| (?! ))*+")
_LONE_WORD = re.compile(r"(?<![\w/\\.-])[A-Za-z]++(?![\w/\\-]|\.\w)")
_PHASE_HEADING = re.compile(
    r"[\s=*#\[-]*+([a-z]++)(?: (?:set|error|results|metrics|phase))?[\s=*#\]:-]*+", re.I
)
_STATED_PHASE = re.compile(rf"\b(?:{'|'.join(sorted(PHASE_KEYS))})[\"']?[:=] *+[\"']?(\w++)", re.I)


class ProseReader:
    """Remembers headings, such as `Epoch 2/8`, for the lines under them."""

    def __init__(self) -> None:
        self._heading: dict[CounterKind, int] = {}
        self._phase: str | None = None

    def read(self, line: Line) -> Iterator[Record]:
        """One record, or several where a label repeats because lines ran together."""
        record = Record(line, heading=self._heading)
        for name, kind, text in self._under_phase(line, list(_fields(line))):
            if kind in record.counters or (name and not kind and name in record.values):
                yield record
                record = Record(line, heading=self._heading)
            if kind:
                record.count(kind, text)
            else:
                # Two numbers without a label leave it open which one is meant.
                record.values["?" if name in record.values else name] = text
        if UNNAMED in record.values:
            words = _LONE_WORD.findall(_FIELD.sub("", _tidied(line.text)))
            record.wordy = not all(counter_kind(name_of(word)) for word in words)
        # `Epoch 2: saving model` goes on under `Epoch 2/8`; `Epoch 1/1` may come again and again.
        is_new = record.counters != self._heading or record.totals
        if line.bar is None and record.counters and not record.values and is_new:
            self._heading = record.counters
        yield record

    def _under_phase(self, line: Line, fields: list[Field]) -> list[Field]:
        """A heading such as `Validation:` holds for the next line, and on through indented ones."""
        phase = None if any(kind for _, kind, _ in fields) else self._phase
        if heading := _PHASE_HEADING.fullmatch(line.text):
            self._phase = phase_of(heading[1])
        else:
            self._phase = phase if line.text[0].isspace() else None
        return [(in_phase(name, phase), kind, text) for name, kind, text in fields]


def _fields(line: Line) -> Iterator[Field]:
    text = _tidied(line.text)
    stated = _STATED_PHASE.search(text)
    phase, end = phase_of(stated[1]) if stated else None, 0
    for field in _FIELD.finditer(text):
        before, end = text[end : field.start()], field.end()
        phase = phase_of(" ".join(_LONE_WORD.findall(before))) or phase
        name, kind = _label(before[-_LABEL_LENGTH:])
        if field["fraction"] and not kind:
            if name == UNNAMED or phase_of(name) == name:
                yield name, "count", field["fraction"]
        elif field["unit"]:
            # A time, a size or a percentage is never the loss, but `--key` may ask for one.
            if name and not kind and field["value"] and loss_rank(name) is None:
                yield in_phase(name, phase), None, field["value"]
        else:
            yield in_phase(name, phase), kind, field["fraction"] or field["value"]


def _tidied(text: str) -> str:
    text = without_times(text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return _LIST.sub(_spread, text)


def _spread(labelled: re.Match[str]) -> str:
    """`loss: [0.7, 0.6]` as `loss: 0.7 | loss: 0.6`."""
    return "".join(f"| {labelled[1]}: {item} " for item in re.split(r",? +", labelled[2]))


@lru_cache(maxsize=4096)
def _label(before: str) -> tuple[str, CounterKind | None]:
    """The name that ends the text before a number: up to three words, back to any punctuation."""
    # Matching backwards keeps this linear.
    backwards = re.sub(r" (?:is|was|of)(?=[\s:=]*+$)", "", before)[::-1]
    trailer = _TRAILER.match(backwards)
    phrase = _PHRASE.match(backwards, trailer.end() if trailer else 0)
    words = phrase[0][::-1].split()[-3:] if phrase else []
    kind = counter_kind(name_of(" ".join(words[-2:]))) or counter_kind(name_of("".join(words[-1:])))
    return name_of(" ".join(words)), kind
