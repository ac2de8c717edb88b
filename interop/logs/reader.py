"""Reads one series from a log file."""

import math
import re
from pathlib import Path

from interop.errors import InputError
from interop.logs.bars import Picked, pick_keras, pick_tqdm
from interop.logs.choose import choose, rank
from interop.logs.digits import non_finite, read_numbers
from interop.logs.labels import UNNAMED, phase_of
from interop.logs.records import VALUE_PATTERN, Record
from interop.logs.scan import scan
from interop.logs.screen import Line, screen_lines
from interop.logs.series import Clock, Series, read_clock
from interop.text.decoding import read_text
from interop.text.names import listed, quoted

MAX_BYTES = 256 * 2**20
_DIGITS = re.compile(r"\d+")


def read_log(path: Path, key: str | None = None) -> Series:
    """The training loss in the log, or the series that `key` names."""
    return parse_log(read_text(path, max_bytes=MAX_BYTES, lenient=True), str(path), key)


def parse_log(text: str, source: str, key: str | None = None) -> Series:
    """`source` names the text in messages."""
    lines = screen_lines(text)
    records = list(scan(lines, source, lambda name: rank(name, key) is not None))
    name, found = choose(records, source, key)
    is_whole = text.endswith(("\n", "\r"))
    if _fill_blanks(records if is_whole else records[:-1], found[0], name):
        name, found = choose(records, source, key)
    _require_readable(lines if is_whole else lines[:-1], records, found[0], name, source)
    picked = _pick(found, name)
    chosen, remarks = picked.records, [picked.remark] if picked.remark else []
    # A program that is killed may leave its file ending inside a number.
    *earlier, last = (record.values[name] for record in chosen[-10:])
    open_ended = (
        text.rstrip("\ufffd").endswith((last, f"{last}.", f"{last},")) and non_finite(last) is None
    )
    if open_ended and earlier and len(last) < min(map(len, earlier)):
        remarks.append(f"without line {chosen.pop().line.number}, which is cut off")

    texts, numbers = [it.values[name] for it in chosen], [it.line.number for it in chosen]
    values, units = read_numbers(texts, numbers, source)
    clock = read_clock(chosen, source)
    named = found if name == UNNAMED else [it for it in records if name in it.values]
    if len(named) > len(found):
        remarks.append(f"without {len(named) - len(found):,} on lines of another shape")
    names = {other for record in records for other in record.values} - {name}
    if others := sorted(other for other in names if rank(other, key) is not None):
        remarks.append(f"not {listed(others, 4)}")
    broken = [it.line.number for it in named if non_finite(it.values[name]) is not None]
    broken += [line for line, value in zip(numbers, values, strict=True) if math.isinf(value)]
    return Series(
        source,
        values,
        units,
        numbers,
        clock,
        "; ".join([_describe(name, texts, numbers), _describe_clock(clock), *remarks]),
        picked.steps_per_value,
        picked.loose or (open_ended and not earlier),
        non_finite_line=min(broken, default=None),
    )


def _fill_blanks(records: list[Record], model: Record, name: str) -> bool:
    """pandas writes NaN as an empty cell. Lightning leaves it empty on rows of other series."""
    rows = [it for it in records if name in it.blanks and it.values.keys() <= model.values.keys()]
    if phase_of(name) not in (None, "train"):  # Held-out data is often measured less often.
        return False
    for row in rows:
        row.values[name] = "nan"
    return bool(rows)


def _pick(records: list[Record], name: str) -> Picked:
    if records[0].line.bar == "keras":
        return pick_keras(records)
    if records[0].line.bar == "tqdm":
        return pick_tqdm(records, name)
    # A logger with two handlers prints each line twice.
    kept = records[:1]
    for record in records[1:]:
        same = (record.counters, record.values) == (kept[-1].counters, kept[-1].values)
        if not (same and record.counters.keys() - {"epoch"} and record.heading is kept[-1].heading):
            kept.append(record)
    return Picked(kept)


def _require_readable(
    lines: list[Line], records: list[Record], model: Record, name: str, source: str
) -> None:
    """A line that begins like the others must have a value: it may be a NaN in another language."""
    start = _outline(model.line.text.partition(model.values[name])[0])
    if name == UNNAMED or not start.endswith((":", "=")) or model.line.bar:
        return
    read = {id(record.line) for record in records if name in record.values}
    for line in lines:
        if line.number <= model.line.number or id(line) in read:
            continue
        outline = _outline(line.text)
        if outline.startswith(start) and not VALUE_PATTERN.match(outline, len(start)):
            raise InputError(
                f"{source}, line {line.number}: the {name} is not a number in "
                f"{quoted(line.text.strip())}"
            )


def _outline(text: str) -> str:
    return _DIGITS.sub("0", "".join(text.split()))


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
