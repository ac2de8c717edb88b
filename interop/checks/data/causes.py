"""Explains rows that are not in the data, and a pass over the data that leaves rows out."""

from collections.abc import Iterator

import numpy as np

from interop.arrays import Array
from interop.causes.candidate import number
from interop.checks.data.rows import ABSENT, Rows
from interop.verdict import Cause

_CHANCE = 1e-6
"""Below this, a pattern is not put down to rows drawn at random."""


def explain_absent(data: Rows, rows: Array) -> Cause:
    """`rows` are the port's first, and some are not in the data."""
    if rows.shape[1] != len(data.limits):
        return Cause("unknown", "the port's rows have another length than the data's")
    absent = rows[data.find(rows) == ABSENT]
    inputs, targets = rows[:, : data.width], rows[:, data.width :]
    if len(absent) < len(rows) and not absent[:, : data.width].any():
        return Cause("data-truncated", "the port feeds rows of zeros; read the data to its end")
    for factor, shift, summary in _scalings(data, inputs):
        undone = np.hstack([(inputs - shift) / factor, targets])
        # A first look at a few rows, since a failed search is slow.
        if all((data.find(part) != ABSENT).all() for part in (undone[:4], undone)):
            return Cause("data-scaled", summary + "; scale them as the reference does")
    nearest = np.array([data.closest(row) for row in absent[:8]])
    if data.equal(nearest, absent[:8])[:, : data.width].all():
        return Cause(
            "unknown", "the port's inputs are in the data, but with other targets or sample weights"
        )
    return Cause("unknown", "the port feeds rows that are not in the data")


def _scalings(data: Rows, inputs: Array) -> Iterator[tuple[Array | float, Array | float, str]]:
    """Guesses at `inputs = factor * data + shift`."""
    low, high = float(data.inputs.min()), float(data.inputs.max())
    first = inputs[np.abs(inputs).sum(1).argmax()]
    # The data's row that points the same way as one of the port's tells the factor.
    products, squares = np.hstack(
        [
            [(chunk[:, : data.width] * first).sum(1), (chunk[:, : data.width] ** 2).sum(1)]
            for chunk in data.chunks()
        ]
    )
    parallel = np.nan_to_num(products**2 / squares).argmax()
    ratio = np.abs(inputs).max() / max(abs(low), abs(high))
    for factor in (255.0, 1 / 255, ratio, products[parallel] / squares[parallel]):
        how = f"divided by {1 / factor:.6g}" if abs(factor) < 1 else f"times {factor:.6g}"
        yield factor, 0.0, f"the port's inputs are the reference's {how}"
    factor = np.ptp(inputs) / (high - low) if high > low else 1.0
    shift = float(f"{inputs.min() - factor * low:.7g}")
    summary = f"the port's inputs are the reference's times {factor:.6g}, plus {number(shift)}"
    yield factor, shift, summary
    # Column by column: from the same rows if the order is the same, or from one whole pass.
    count = min(len(inputs), len(data))
    if count > 2:
        own, theirs = data.inputs[:count].astype(float), inputs[:count]
        factors = np.where(own.std(0) > 0, theirs.std(0) / own.std(0), 1.0)
        shifts = theirs.mean(0) - factors * own.mean(0)
        yield factors, shifts, "the port's inputs have another scale or offset in each column"
    mean, spread = data.inputs.mean(0, float), data.inputs.std(0, float)
    spread[spread == 0] = 1
    yield 1 / spread, -mean / spread, "the port standardizes inputs, and the reference does not"


def short_pass(data: Rows, drawn: Array, sizes: Array) -> int | None:
    """How many rows each pass over the data has, if the port plainly leaves some out.

    `drawn` holds the numbers of its rows in order, and `sizes` the rows in each batch. Rows drawn
    at random, with replacement, also repeat before all are seen; that is no fault.
    """
    repeat = first_repeat(data, drawn[: len(data)])
    if repeat is None:
        return None
    edges = np.cumsum(sizes) - sizes
    for length in dict.fromkeys([repeat, int(edges[edges <= repeat][-1])]):
        passes = (drawn[start : start + length] for start in range(0, len(drawn), length or 1))
        if not length or any(first_repeat(data, rows) is not None for rows in passes):
            continue
        if length in edges and len(data) - length < sizes.min():
            return length
        if np.isin(drawn[length:], drawn[:length]).all():
            kept = data.copies[np.unique(drawn[:length])].sum() / len(data)
            distinct = np.log1p(-np.arange(length) / len(data)).sum()
            if kept < 1 and distinct + (len(drawn) - length) * np.log(kept) < np.log(_CHANCE):
                return length
    return None


def first_repeat(data: Rows, drawn: Array) -> int | None:
    """The first position at which a row has been drawn more often than the data holds it."""
    order = np.argsort(drawn, kind="stable")
    ranked = drawn[order]
    earlier = np.arange(len(drawn)) - np.searchsorted(ranked, ranked)
    over = order[earlier >= data.copies[ranked]]
    return int(over.min()) if len(over) else None


def truncated(length: int, total: int, batch: int) -> Cause:
    remedy = "keep the last, short batch" if length == total // batch * batch else "read them all"
    return Cause("data-truncated", f"the port uses {length} of the {total} rows a pass; {remedy}")
