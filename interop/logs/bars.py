"""Picks, from all the states of progress bars, the values that stand for an epoch or a step."""

from dataclasses import dataclass, replace
from itertools import groupby

from interop.logs.records import Record


@dataclass(frozen=True)
class Picked:
    records: list[Record]
    remark: str = ""
    steps_per_value: int = 1
    """Above 1 where each value is known to sum up that many steps."""
    loose: bool = False
    """Whether a value may belong to another step than its counter says."""


def pick_keras(frames: list[Record]) -> Picked:
    """A Keras bar shows a running mean, so its last state is the epoch's loss."""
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
        return Picked(_last_states(training[:-1]), remark, size or 1)
    return Picked(_last_states(training), remark, size or 1, loose=unfinished)


def pick_tqdm(frames: list[Record], name: str) -> Picked:
    """tqdm also redraws by the clock, so its counter can be ahead of its value or behind it."""
    bars = _bars(frames, headed=False)
    stale = [None, *(bar[-1].values[name] for bar in bars)]
    updates = [_updates(bar, name, text) for bar, text in zip(bars, stale, strict=False)]
    if all(len(new) == _total(bar[-1]) for new, bar in zip(updates, bars, strict=True)):
        records = [
            replace(frame, counters={"epoch": epoch, "step": step}, totals={}, heading={})
            for epoch, new in enumerate(updates)
            for step, frame in enumerate(new)
        ]
        return Picked(records, "each new value of the progress bar")
    if len(bars) > 1:
        size = _total(bars[0][-1]) or 1
        loose = any(_count(bar[-1]) != _total(bar[-1]) for bar in bars)
        return Picked(_last_states(bars), "the last state of each progress bar", size, loose)
    by_count = {_count(frame): frame for frame in updates[0]}
    records = [replace(frame, counters={"step": n}, totals={}) for n, frame in by_count.items()]
    return Picked(records, "a progress bar, whose counter may lag", loose=True)


def _bars(frames: list[Record], headed: bool) -> list[list[Record]]:
    bars = [[frames[0]]]
    for frame in frames[1:]:
        previous = bars[-1][-1]
        if (
            _count(frame) < _count(previous)
            or (_total(previous) and _total(frame) != _total(previous))
            or (frame.heading is not previous.heading if headed else _ends(previous))
        ):
            bars.append([])
        bars[-1].append(frame)
    return bars


def _updates(bar: list[Record], name: str, stale: str | None) -> list[Record]:
    """The frames drawn because a value was set, and not because the counter moved."""
    updates: list[Record] = []
    text, count = stale, None
    for frame in bar:
        repeated = bool(updates) and _count(frame) == count != _total(frame)
        if frame.values[name] != text or repeated:
            updates.append(frame)
        text, count = frame.values[name], _count(frame)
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
