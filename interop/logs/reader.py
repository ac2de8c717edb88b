"""Reads one series from a log file."""

from functools import cache
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

import numpy as np

from interop.base.errors import InputError
from interop.logs import misreads
from interop.logs.bars import Picked, pick_keras, pick_tqdm
from interop.logs.choose import choose, rank
from interop.logs.digits import non_finite, read_numbers
from interop.logs.labels import UNNAMED, phase_of
from interop.logs.records import Record
from interop.logs.scan import scan
from interop.logs.screen import screen_lines
from interop.logs.series import Clock, Series, read_clock
from interop.system import collector
from interop.text.decoding import decode
from interop.text.names import listed, quoted

MAX_BYTES = 256 * 2**20


def read_log(path: Path, key: str | None = None) -> Series:
    """The training loss in the log, or the series that `key` names."""
    text, guess = decode(path, max_bytes=MAX_BYTES, lenient=True)
    try:
        return parse_log(text, str(path), key)
    except InputError as error:
        if key is None or key.isascii():
            raise
        raise InputError(f"{error}{guess}") from None


@collector.paused()  # Records form no cycles.
def parse_log(text: str, source: str, key: str | None = None) -> Series:
    """`source` names the text in messages."""
    lines = screen_lines(text)
    records = list(scan(lines, source, cache(lambda name: rank(name, key) is not None)))
    name, found = choose(records, source, key)
    is_whole = text.endswith(("\n", "\r"))
    if _fill_blanks(records if is_whole else records[:-1], found[0], name):
        name, found = choose(records, source, key)
    misreads.refuse_rich_bar(found[0], source)
    named = [record for record in records if name in record.values]
    misreads.refuse_unreadable(lines if is_whole else lines[:-1], named, found[0], name, source)
    picked = _pick(found, name)
    chosen, remarks = picked.records, [picked.remark] if picked.remark else []
    # A program that is killed may leave its file ending inside a number.
    *earlier, last = (record.values[name] for record in chosen[-10:])
    ends_the_file = text.rstrip("\ufffd").endswith((last, f"{last}.", f"{last},"))
    open_ended = ends_the_file and non_finite(last) is None
    if open_ended and earlier and len(last) < min(map(len, earlier)):
        remarks.append(f"without line {chosen.pop().line.number}, which is cut off")

    texts = [record.values[name] for record in chosen]
    numbers = [record.line.number for record in chosen]
    values, units = read_numbers(texts, numbers, source)
    clock = read_clock(chosen, source)
    misreads.refuse_ambiguous(named, chosen, clock, name, source)
    misreads.refuse_counter(values, texts, numbers[0], name, source)

    named = found if name == UNNAMED else named
    if len(named) > len(found):
        remarks.append(f"without {len(named) - len(found):,} on lines of another shape")
    names = set[str]().union(*map(attrgetter("values"), records)) - {name}
    if others := sorted(other for other in names if rank(other, key) is not None):
        remarks.append(f"not {listed(others, 4)}")
    broken = [numbers[index] for index in np.flatnonzero(~np.isfinite(values))[:1]]
    if len(named) > len(chosen):
        broken += [
            record.line.number for record in named if non_finite(record.values[name]) is not None
        ]
    first_drawn = None
    if picked.doubt:
        first_drawn = read_numbers([found[0].values[name]], [found[0].line.number], source)[0][0]
    return Series(
        source=source,
        values=values,
        units=units,
        lines=numbers,
        clock=clock,
        description="; ".join([_describe(name, texts, numbers), _describe_clock(clock), *remarks]),
        steps_per_value=picked.steps_per_value,
        may_lag=picked.may_lag or (open_ended and not earlier),
        non_finite_line=min(broken, default=None),
        doubt=picked.doubt,
        first_drawn=first_drawn,
    )


def _fill_blanks(records: list[Record], first: Record, name: str) -> bool:
    """pandas writes NaN as an empty cell. Lightning leaves it empty on rows of other series."""
    rows = [
        record
        for record in records
        if name in record.blanks and record.values.keys() <= first.values.keys()
    ]
    if phase_of(name) not in (None, "train"):  # Held-out data is often measured less often.
        return False
    if rows and "step" in first.counters:  # A step with two rows needs a value in only one.
        filled = {tuple(record.counters.items()) for record in records if name in record.values}
        rows = [row for row in rows if tuple(row.counters.items()) not in filled]
    for row in rows:
        row.values[name] = "nan"
    return bool(rows)


def _pick(records: list[Record], name: str) -> Picked:
    if records[0].line.bar == "keras":
        return pick_keras(records, name)
    if records[0].line.bar == "tqdm":
        return pick_tqdm(records, name)
    # A logger with two handlers prints each line twice.
    kept = records[:1]
    for previous, record in pairwise(records):
        same = record.counters == previous.counters and record.values == previous.values
        if not (same and record.counters.keys() - {"epoch"} and record.heading is previous.heading):
            kept.append(record)
    return Picked(kept)


def _describe(name: str, texts: list[str], lines: list[int]) -> str:
    what = "without a label" if name == UNNAMED else f"of {quoted(name)}"
    if len(texts) == 1:
        return f"1 value {what}, {texts[0]} on line {lines[0]}"
    return (
        f"{len(texts):,} values {what}, from {texts[0]} on line {lines[0]} "
        f"to {texts[-1]} on line {lines[-1]}"
    )


def _describe_clock(clock: Clock) -> str:
    if clock.unit == "line":
        return "no counter"
    stride = f", up to {clock.stride:,} apart" if clock.stride > 1 else ""
    restarts = f", in {clock.restarts[-1] + 1:,} passes" if clock.restarts[-1] else ""
    return f"{clock.unit}s {clock.counts[0]} to {clock.counts[-1]}{stride}{restarts}"
