"""Chooses one series among all the numbers in a log."""

import re
from collections import defaultdict
from collections.abc import Hashable, KeysView
from itertools import groupby
from pathlib import PurePath

from interop.base.errors import InputError
from interop.logs.labels import (
    UNNAMED,
    CounterKind,
    in_phase,
    key_rank,
    loss_rank,
    name_of,
    phase_of,
)
from interop.logs.records import Record, is_value
from interop.logs.screen import Bar
from interop.text.names import listed, quoted

_DOWNLOAD = re.compile(r"(?:run-(.*)-)?tag-(.+)")


def rank(name: str, key: str | None) -> int | None:
    return loss_rank(name) if key is None else key_rank(name, key)


def choose(records: list[Record], source: str, key: str | None) -> tuple[str, list[Record]]:
    """The series' name and its records. Lines of another shape, like summaries, are left out."""
    if any(record.fractional_epoch for record in records):
        # Hugging Face's epoch is a fraction. That it is whole now and then makes it no counter.
        for record in records:
            record.counters.pop("epoch", None)
    groups: dict[tuple[str, Hashable], list[Record]] = defaultdict(list)
    for (bar, values, counters), alike in groupby(records, _parts):
        stretch = list(alike)
        for name in values:
            groups[name, (bar, frozenset(counters))] += stretch
    names, scored, unnamed = [], [], list[Record]()
    for (name, _), group in groups.items():
        if not any(is_value(record.values[name]) for record in group):
            continue
        names.append(name)
        if (level := rank(name, key)) is not None:
            scored.append((_preference(name, level, group), name, group))
        if name == UNNAMED and len(group) > len(unnamed):
            unnamed = group
    scored.sort(key=lambda entry: entry[0])
    if (not scored or len(scored[0][2]) == 1 < len(unnamed)) and _stands_alone(unnamed, records):
        _check_download(source, key)
        return UNNAMED, unnamed
    if not scored:
        raise _nothing_found(source, key, [name for name in names if name.strip("?")])
    best, name, group = scored[0]
    if len(tied := {other for score, other, _ in scored if score == best}) > 1:
        raise InputError(f"{source}: it has {listed(sorted(tied))}; choose one with --key")
    return name, group


def _parts(record: Record) -> tuple[Bar | None, KeysView[str], KeysView[CounterKind]]:
    return record.line.bar, record.values.keys(), record.counters.keys()


def _preference(name: str, level: int, group: list[Record]) -> tuple[int, ...]:
    """The lowest is chosen. `level` is the name's `rank`."""
    bar = group[0].line.bar
    # A lone value is a summary or a setting, if there is a whole series too.
    is_lone = len(group) == 1 or bar == "rich"
    # Among equals, `loss` comes before `total loss`, and that before `avg loss`.
    words = set(name.split()) - {"train", "loss"}
    qualified = 0 if not words else 1 if words <= {"total", "step", "batch"} else 2
    return is_lone, bar != "rich" and is_lone, level, bar == "tqdm", -len(group), qualified


def _stands_alone(unnamed: list[Record], records: list[Record]) -> bool:
    """Numbers without a label count only if they are most of the log, and not all whole."""
    texts = [record.values[UNNAMED] for record in unnamed]
    return (
        2 * len(unnamed) > sum(bool(record.values) for record in records)
        and not any(record.among_words for record in unnamed)
        and not all(map(str.isdigit, texts))
    )


def _check_download(source: str, key: str | None) -> None:
    """TensorBoard says only in the file's name what the column `Value` holds."""
    if download := _DOWNLOAD.fullmatch(PurePath(source).stem):
        name = in_phase(name_of(download[2]), phase_of(download[1] or ""))
        if rank(name, key) is None:
            raise _nothing_found(source, key, [name])


def _nothing_found(source: str, key: str | None, names: list[str]) -> InputError:
    wanted = "training losses" if key is None else f"values named {quoted(key)}"
    if names:
        advice = f"choose among {listed(dict.fromkeys(names))} with --key"
    else:
        advice = "expected lines like `step 10: loss=0.6931`, a table, or one number a line"
    return InputError(f"{source}: no {wanted} were found; {advice}")
