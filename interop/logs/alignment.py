"""The ways in which two series may line up, as far as their counters leave that open."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import ceil, floor

import numpy as np

from interop.base.arrays import Array
from interop.logs.pairing import CONVINCING, Pairing, Side
from interop.logs.series import Clock, Series


def pairings(reference: Series, port: Series) -> Iterator[Pairing]:
    """At least one, and the likeliest first."""
    ours, theirs = reference.clock, port.clock
    units = {ours.unit, theirs.unit}
    if units in ({"step"}, {"epoch"}) or (units == {"count"} and not _same_labels(ours, theirs)):
        yield from _by_counter(reference, port, evidence=0)
        # The same values under counters that are one print apart, or in epochs of uneven length.
        alike = len(reference) == len(port) and ours.stride == theirs.stride
        if alike and abs(int(ours.counts[0] - theirs.counts[0])) <= ours.stride:
            yield _in_order(reference, port, CONVINCING)
        yield from _summarized(reference, port, counted=True)
        return
    yield _in_order(reference, port, _order_evidence(reference, port))
    if units == {"step", "count"}:
        yield from _by_counter(reference, port, CONVINCING)
    yield from _summarized(reference, port, counted=False)


def _side(series: Series, steps: Array | None = None) -> Side:
    """By counter if `steps` are given, else in order."""
    stride = 1 if steps is None else series.clock.stride
    steps = np.arange(len(series)) if steps is None else steps
    return Side(steps, series.values, series.units, np.array(series.lines), stride)


def _is_every_step(series: Series) -> bool:
    return series.clock.unit == "step" and series.clock.stride == 1


def _in_order(reference: Series, port: Series, evidence: int) -> Pairing:
    dense = _is_every_step(reference) or _is_every_step(port)
    return Pairing(_side(reference), _side(port), "in order", evidence, counts_steps=dense)


def _order_evidence(reference: Series, port: Series) -> int:
    ours, theirs = reference.clock, port.clock
    if ours.unit == theirs.unit == "count":
        return 0
    if len(reference) != len(port):
        return CONVINCING
    # As many values on both sides may still be means on one and samples on the other.
    plain = all(series.clock.stride == series.steps_per_value == 1 for series in (reference, port))
    return 0 if plain else 1


def _same_labels(ours: Clock, theirs: Clock) -> bool:
    return all(a == b for a, b in zip(ours.counts, theirs.counts, strict=False))


def _by_counter(reference: Series, port: Series, evidence: int) -> Iterator[Pairing]:
    ours, theirs = reference.clock, port.clock
    origins = list(product(ours.origins, theirs.origins))
    if ours.counts[0] == theirs.counts[0] and len(origins) == 4:
        origins = [(ours.origins[0], ours.origins[0])]
    tries = [(pair, evidence) for pair in origins]
    if origins in ([(0, 1)], [(1, 0)]) and max(ours.stride, theirs.stride) > 1:
        tries.append(((0, 0), CONVINCING))  # 0, 100, 200 beside 1, 100, 200
    for (our_origin, their_origin), needed in tries:
        our_period, our_end = _period(ours, our_origin, theirs, their_origin)
        their_period, their_end = _period(theirs, their_origin, ours, our_origin)
        yield Pairing(
            _side(reference, ours.steps(our_origin, our_period)),
            _side(port, theirs.steps(their_origin, their_period)),
            f"by {ours.unit}, taking the reference to count from {our_origin} "
            f"and the port from {their_origin}",
            needed,
            counts_steps="step" in (ours.unit, theirs.unit),
            sure_before=min(our_end, their_end),
        )


def _period(clock: Clock, origin: int, other: Clock, other_origin: int) -> tuple[int | None, float]:
    """The length of an epoch, and the position from which that is a guess."""
    if clock.period or not clock.restarts[-1]:
        return clock.period, np.inf
    least = int(clock.counts.max()) - origin + 1
    if other.restarts[-1]:
        return other.period or max(least, int(other.counts.max()) - other_origin + 1), np.inf
    length = int(other.counts[-1]) - other_origin + 1
    return length // (int(clock.restarts[-1]) + 1), least


def _summarized(reference: Series, port: Series, *, counted: bool) -> Iterator[Pairing]:
    """The longer log, summed up as the shorter one may have been."""
    if len(reference) > len(port):
        for side, how in _summaries(reference, port, counted):
            yield Pairing(side, _side(port), f"with the reference's {how}", CONVINCING)
    elif len(port) > len(reference):
        for side, how in _summaries(port, reference, counted):
            yield Pairing(_side(reference), side, f"with the port's {how}", CONVINCING)


def _summaries(fine: Series, coarse: Series, counted: bool) -> Iterator[tuple[Side, str]]:
    """The mean, last and first of each group. Where both logs count steps, only the mean."""
    whole = _side(fine)
    for edges, group in _groupings(fine, coarse, counted):
        starts, lengths, order = edges[:-1], np.diff(edges), np.arange(len(edges) - 1)
        last = replace(whole.at(edges[1:] - 1), steps=order)
        means, units = (
            np.add.reduceat(column[: edges[-1]], starts) / lengths
            for column in (whole.values, whole.units)
        )
        rest = f", less the last {len(fine) - edges[-1]:,}" if edges[-1] < len(fine) else ""
        yield replace(last, values=means, units=units), f"mean of each {group}{rest}"
        if not counted:
            yield last, f"last of each {group}{rest}"
            yield replace(whole.at(starts), steps=order), f"first of each {group}{rest}"


def _groupings(fine: Series, coarse: Series, counted: bool) -> Iterator[tuple[Array, str]]:
    """The edges of the groups that may each have given one value of `coarse`."""
    sizes = {coarse.clock.stride} if fine.clock.stride == 1 else set()
    if not counted:
        epochs = fine.clock.restarts if fine.clock.epochs is None else fine.clock.epochs
        if len(turns := np.flatnonzero(np.diff(epochs)) + 1):
            yield np.concatenate([[0], turns, [len(fine)]]), "epoch"
        ratio = len(fine) / len(coarse)
        sizes |= {coarse.steps_per_value, floor(ratio), ceil(ratio), int(float(f"{ratio:.1g}"))}
    for size in sorted(size for size in sizes if 1 < size <= len(fine)):
        edges = np.append(np.arange(0, len(fine), size), len(fine))
        # Values after the last print are too few to fill a group.
        left_over = len(fine) % size and len(edges) - 1 > len(coarse)
        yield edges[:-1] if left_over else edges, f"{size:,} values"
