"""Picks, from all the states of progress bars, the values that stand for an epoch or a step.

A frame is one state of a bar, and a bar is the list of its frames.
"""

import re
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from interop.logs.labels import phase_of
from interop.logs.records import Record
from interop.logs.series import Doubt

_MEAN_OF_MEANS = Doubt(
    "Keras bar may end each epoch on a mean of running means, as it does up to Keras 3.10",
    "for the true losses, train with `verbose=2`, or compare the file that `CSVLogger` writes",
)
_LAST_OR_MEAN = Doubt(
    "bar may end each epoch on the last batch's loss, or on a mean",
    "print the same quantity in both programs; with Lightning, compare its `metrics.csv`",
)
_BEFORE_KERAS_3_BAR = re.compile(r"\d/\d++ (?:\[|- )")
_LIGHTNING_WIDTH = 5
_CHANGING = 0.75
"""In a bar that is given each step's loss, at least this part of the steps change the value."""


@dataclass(frozen=True)
class Picked:
    records: list[Record]
    remark: str = ""
    steps_per_value: int = 1
    """Above 1 where each value is known to sum up that many steps."""
    may_lag: bool = False
    """Whether a value may belong to another step than its counter says."""
    doubt: Doubt | None = None


def pick_keras(frames: list[Record], name: str) -> Picked:
    """A Keras bar shows a running mean, so its last state stands for the epoch."""
    headed = "epoch" in frames[0].heading
    bars = _bars(frames, headed)
    size = _total(bars[0][-1])
    training = [bar for bar in bars if _total(bar[-1]) == size]
    if headed:
        # `evaluate` draws one more bar, under the last epoch's heading.
        training = [next(group) for _, group in groupby(bars, lambda bar: id(bar[0].heading))]
        endings = [[frame for frame in bar if _ends(frame)] for bar in training]
        usual = max(map(len, endings[:-1]), default=1) or 1
        if len(endings[-1]) > usual:
            training[-1] = endings[-1][:usual]
    remark = "the last state of each progress bar"
    last = training[-1][-1]
    unfinished = _count(last) < _total(last)
    if unfinished and len(training) > 1:
        remark += ", but for an unfinished one"
        training, unfinished = training[:-1], False
    # The bar averages only what it is given at several steps, and so not the validation loss.
    averaged = size != 1 and phase_of(name) in (None, "train")
    is_keras_3 = not _BEFORE_KERAS_3_BAR.search(training[0][-1].line.text)
    doubt = _MEAN_OF_MEANS if averaged and is_keras_3 else None
    return Picked(_last_states(training), remark, size or 1, unfinished, doubt)


def pick_tqdm(frames: list[Record], name: str) -> Picked:
    """tqdm also redraws by the clock, so its counter can be ahead of its value or behind it."""
    _remove_lightning_padding(frames, name)
    bars = _without_resets(_bars(frames, headed=False), name)
    left_over = [None, *(bar[-1].values[name] for bar in bars)]
    updates = [_updates(bar, name, text) for bar, text in zip(bars, left_over, strict=False)]
    has_all = all(len(new) == _total(bar[-1]) for new, bar in zip(updates, bars, strict=True))
    if steps := _last_at_each_count(bars, name) or (updates if has_all else None):
        records = [
            replace(frame, counters={"epoch": epoch, "step": step}, totals={}, heading={})
            for epoch, bar in enumerate(steps)
            for step, frame in enumerate(bar)
        ]
        return Picked(records, "each step of the progress bar")
    if len(bars) > 1:
        size = _total(bars[0][-1]) or _count(bars[0][-1]) or 1
        may_lag = any(_count(bar[-1]) != _total(bar[-1]) for bar in bars)
        may_lag |= bool(updates[-2]) and not updates[-1]  # stopped before the last value was set
        doubt = _LAST_OR_MEAN if any(len(new) > 1 for new in updates) and size > 1 else None
        remark = "the last state of each progress bar"
        return Picked(_last_states(bars), remark, size, may_lag, doubt)
    by_count = {_count(frame): frame for frame in updates[0]}
    records = [replace(frame, counters={"step": n}, totals={}) for n, frame in by_count.items()]
    return Picked(records, "a progress bar, whose counter may lag", may_lag=True)


def _remove_lightning_padding(frames: list[Record], name: str) -> None:
    """Lightning rounds to three digits and pads to five characters: 2.785289 is `2.790`."""
    unpadded = {}
    for text in {frame.values[name] for frame in frames}:
        if re.fullmatch(r"-?\d++(?:\.\d*+)?", text):
            short = text.rstrip("0").removesuffix(".") if "." in text else text
            padded = (short if "." in short else f"{short}.").ljust(_LIGHTNING_WIDTH, "0")
            if text != padded or len(short.replace(".", "").lstrip("-0")) > 3:
                return
            unpadded[text] = short
    for frame in frames:
        frame.values[name] = unpadded.get(frame.values[name], frame.values[name])


def _bars(frames: list[Record], headed: bool) -> list[list[Record]]:
    """`headed` says that each bar has a heading of its own, such as `Epoch 2/8`."""
    bars = [[frames[0]]]
    for previous, frame in pairwise(frames):
        if headed:
            is_next = frame.heading is not previous.heading
        elif "epoch" in frame.counters and frame.line.bar == "tqdm":
            # A validation bar under it ends the line, and then the same bar is drawn again.
            is_next = frame.counters["epoch"] != previous.counters.get("epoch")
        else:
            is_next = _ends(previous)
        resized = _total(previous) and _total(frame) != _total(previous)
        if is_next or resized or _count(frame) < _count(previous):
            bars.append([])
        bars[-1].append(frame)
    return bars


def _without_resets(bars: list[list[Record]], name: str) -> list[list[Record]]:
    """Lightning empties its bar while it still shows the epoch and the value that just ended."""
    return bars[:1] + [
        bar
        for previous, bar in pairwise(bars)
        if _count(bar[-1])
        or any(record.values[name] != previous[-1].values[name] for record in bar)
    ]


def _last_at_each_count(bars: list[list[Record]], name: str) -> list[list[Record]] | None:
    """The frame of every step, if each step moved the counter and then set its value."""
    steps: list[list[Record]] = []
    for bar in bars:
        by_count = {_count(frame): frame for frame in bar}
        at_zero = by_count.pop(0, None)
        if at_zero and not (steps and at_zero.values[name] == steps[-1][-1].values[name]):
            return None  # Values are set before the counter moves.
        shown = list(by_count.values())
        if not shown or len(shown) != _count(bar[-1]):
            return None
        if bar is not bars[-1] and len(shown) < _total(bar[-1]):
            return None
        if bar is bars[-1] and _ends_before_value(bar, name):
            shown.pop()
        steps.append(shown)
    texts = [frame.values[name] for shown in steps for frame in shown]
    changes = sum(a != b for a, b in pairwise(texts))
    return steps if changes and changes >= _CHANGING * (len(texts) - 1) else None


def _ends_before_value(bar: list[Record], name: str) -> bool:
    """Whether the run was stopped after the counter moved, and before the value was set."""
    if len(bar) < 2:
        return False
    before, last = bar[-2:]
    return _count(last) != _count(before) and last.values[name] == before.values[name]


def _updates(bar: list[Record], name: str, left_over: str | None) -> list[Record]:
    """The frames drawn because a value was set, and not because the counter moved.

    `left_over` is the value that the bar still shows from the epoch before.
    """
    updates: list[Record] = []
    text, count = left_over, None
    for frame in bar:
        set_again = bool(updates) and _count(frame) == count != _total(frame)
        if frame.values[name] != text or set_again:
            updates.append(frame)
        # After a line ends, as it does for a validation bar, the same frame is drawn again.
        text, count = frame.values[name], _count(frame) if frame.line.redrawn else None
    return updates


def _last_states(bars: list[list[Record]]) -> list[Record]:
    records = []
    for number, bar in enumerate(bars):
        epoch = bar[-1].counter("epoch")
        records.append(replace(bar[-1], counters={"epoch": number if epoch is None else epoch}))
    return records


def _count(frame: Record) -> int:
    return frame.counters.get("count", 0)


def _total(frame: Record) -> int:
    return frame.totals.get("count", 0)


def _ends(frame: Record) -> bool:
    return _count(frame) == _total(frame) and not frame.line.redrawn
