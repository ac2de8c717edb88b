"""Checks a run's batches: against an experiment's, in order, or against data in any order."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from interop.base.arrays import Array
from interop.base.remarks import Caution
from interop.base.verdict import Cause, Divergence, Finding
from interop.data.causes import explain_absent
from interop.data.difference import counterpart, differing_part, divergence
from interop.data.draws import Draws
from interop.data.input_causes import explain_inputs
from interop.data.padding import SIDES, Padding, Repadded, Results, padding_finding
from interop.data.repeats import one_row_finding
from interop.data.rows import ABSENT, Rows
from interop.data.sampling import sampling_finding
from interop.data.short_passes import short_pass, truncated
from interop.experiment.seeded import batch_spans, span_rows
from interop.experiment.spec import Experiment
from interop.numerics.precision import Precision
from interop.runs.steps import Steps
from interop.text.names import some_of

Reread = Callable[[], Iterator[tuple[int, Steps]]]
"""The run's batches from the start: stretches of steps, each with the number of its first."""

_NUMBERS_TO_EXPLAIN = 1 << 22


class DataCheck(Protocol):
    def add(self, first: int, batches: Steps) -> None: ...

    def finding(self, reread: Reread, results: Results) -> Finding | None: ...

    def warning(self) -> Caution | None: ...


class InOrder:
    """Each step must have the batch that the experiment gives it."""

    def __init__(self, experiment: Experiment) -> None:
        data = experiment.data
        means = np.abs(np.divide(data.mean, data.scale)) if data.mean and data.scale else 0.0
        whole = Steps(np.array([len(data.inputs)]), data.inputs, data.targets, {})
        self._experiment = experiment
        self._data = Rows(whole, means=means)
        self._divergence: Divergence | None = None

    def add(self, first: int, batches: Steps) -> None:
        if self._divergence is not None:
            return
        spans = batch_spans(self._experiment, first, len(batches))
        resized = spans[:, 1] != batches.rows
        count = int(resized.argmax()) if resized.any() else len(batches)
        wanted = span_rows(spans[:count])
        if count:
            rows = self._rows(batches)[: len(wanted)]
            wrong = ~self._data.equal(wanted, rows).all(1)
            if wrong.any():
                step, part = _batch_of(batches.rows, int(wrong.argmax()))
                self._divergence = divergence(self._data, first + step, wanted[part], rows[part])
                return
        if count < len(batches):
            self._divergence = Divergence(first + count, "data", "inputs")

    def finding(self, reread: Reread, results: Results) -> Finding | None:
        if self._divergence is None:
            return None
        return Finding(self._divergence, self._cause(reread, self._divergence.step))

    def warning(self) -> Caution | None:
        return None

    def _rows(self, batches: Steps) -> Array:
        rows = self._data.rows_of(batches)
        assert rows is not None, "an experiment's model takes rows of one length"
        return rows

    def _cause(self, reread: Reread, step: int) -> Cause:
        data, batch = self._data, self._experiment.batch_rows
        found, counts = [], []
        for _, batches in reread():
            found.append(data.find(self._rows(batches)))
            counts.append(batches.rows)
            if found[-1][-1] == ABSENT:
                fed = _rows_to_explain(reread, self._rows, len(data), step)
                return explain_absent(data, fed, data.first_absent(fed))
        drawn, sizes = np.concatenate(found), np.concatenate(counts)
        # The same stretch of the file again and again: its end is left out, or its first row.
        for skipped in (0, 1):
            stretch = data.ids[skipped:]
            differs = drawn[: len(stretch)] != stretch[: len(drawn)]
            agreed = int(differs.argmax()) if differs.any() else len(differs)
            for length in (*np.cumsum(sizes[: step + 2]), agreed):
                whole = 0 < length <= agreed and length < min(len(data), len(drawn))
                if whole and np.array_equal(drawn, np.resize(stretch[:length], len(drawn))):
                    return truncated(int(length), len(data), batch)
        if np.array_equal(drawn, np.resize(data.ids, len(drawn))):
            wanted = batch_spans(self._experiment, step, 1)[0, 1]
            summary = f"the port's batch has {sizes[step]} rows, the reference's {wanted}"
            return Cause("unknown", summary)
        draws = Draws(data, drawn, sizes)
        reordered = "the port feeds the same rows in another order; follow the file's order"
        if (length := short_pass(draws)) is not None:
            also = f", and use all {len(data)} rows a pass, not {length}"
            return Cause("data-order-differs", reordered + also, ("data-truncated",))
        if draws.first_repeat is not None:
            reordered += ", without drawing a row twice in a pass"
        return Cause("data-order-differs", reordered)


class AnyOrder:
    """Each row must be in the data. In training, passes or random draws must explain the order."""

    def __init__(self, data: Steps, precision: Precision, *, is_training: bool) -> None:
        self._data, self._padding = Rows(data, precision), Padding(data)
        self._is_training = is_training
        self._drawn: list[Array] = []
        self._sizes: list[Array] = []
        self._absent: tuple[int, Steps, int] | None = None
        """The first step with a row that is not in the data, its batch, and that row's place."""
        self._repadded: dict[bool, tuple[int, Repadded]] = {}
        """By whether it is longer than the data, the step and batch that is furthest from it."""

    def add(self, first: int, batches: Steps) -> None:
        if self._absent is not None:
            return
        rows, repadded = self._as_rows(batches)
        drawn = np.array([ABSENT]) if rows is None else self._data.find(rows)
        if drawn[-1] == ABSENT:
            step, part = _batch_of(batches.rows, len(drawn) - 1)
            self._absent = first + step, batches[step : step + 1], len(drawn) - 1 - part.start
            return
        self._drawn.append(drawn)
        self._sizes.append(batches.rows)
        if repadded is not None:
            is_longer = repadded.excess > 0
            _, furthest = self._repadded.setdefault(is_longer, (first, repadded))
            if abs(repadded.excess) > abs(furthest.excess):
                self._repadded[is_longer] = first, repadded

    def finding(self, reread: Reread, results: Results) -> Finding | None:
        if self._absent is not None:
            return self._absent_finding(reread, *self._absent)
        for step, repadded in sorted(self._repadded.values(), key=lambda pair: pair[0]):
            if finding := padding_finding(step, repadded, results):
                return finding
        draws = self._draws()
        return sampling_finding(draws) if self._is_training else one_row_finding(draws)

    def warning(self) -> Caution | None:
        if self._absent is not None:
            return None
        draws, total = self._draws(), len(self._data)
        unused = total - int(draws.seen.sum())
        if unused and len(draws.ids) >= total:
            return Caution("rows-unused", count=unused, total=total)
        return None

    def _draws(self) -> Draws:
        return Draws(self._data, np.concatenate(self._drawn), np.concatenate(self._sizes))

    def _as_rows(self, batches: Steps) -> tuple[Array | None, Repadded | None]:
        """The rows at the data's length, if padding on one side is all that makes another."""
        data = self._data
        if (rows := data.rows_of(batches)) is not None:
            return rows, None
        options = [
            (rows, repadded)
            for side in SIDES
            if (repadded := self._padding.repadded(batches, side))
            and (rows := data.rows_of(repadded.as_data)) is not None
        ]
        if len(options) > 1 and not data.holds(options[0][0]) and data.holds(options[1][0]):
            return options[1]
        return options[0] if options else (None, None)

    def _absent_finding(self, reread: Reread, step: int, batch: Steps, place: int) -> Finding:
        data, at = self._data, Divergence(step, "data", "inputs")
        rows, repadded = self._as_rows(batch)
        if rows is None:
            own = some_of(str(values.shape[1:]) for values in data.arrays_of(batch).values())
            wanted = some_of(str(part.values.shape[1:]) for part in data.parts)
            summary = f"the port's rows have the shape {own}, and the data's {wanted}"
            return Finding(at, Cause("unknown", f"{summary}; padding does not explain that"))
        row = rows[place : place + 1]
        where = f"Row {place:,} of the batch is like no row of the data"
        if (nearest := counterpart(data, row[0])) is not None:
            at = divergence(data, step, np.array([nearest]), row, first_row=place)
            part = differing_part(data, np.array([nearest]), row)
            where = f"Row {place:,} of the batch is nearest to the data's row {nearest:,}"
            where += f", and differs in {part.name}" if part else ""
        if repadded is not None:  # Its positions are not all the port's own.
            at = replace(at, mismatch=None)
            where += f"; its length is {repadded.length}, and the data's {repadded.data_length}"
        fed = _rows_to_explain(reread, lambda steps: self._as_rows(steps)[0], len(data), step)
        absent = data.first_absent(fed)
        cause = explain_inputs(data, absent) or explain_absent(data, fed, absent)
        if cause.id == "unknown" or at.mismatch:
            cause = replace(cause, summary=f"{cause.summary}. {where}")
        return Finding(at, cause)


def _batch_of(sizes: Array, position: int) -> tuple[int, slice]:
    """The batch that holds the row at this position, and the positions of all its rows."""
    ends = np.cumsum(sizes)
    step = int(np.searchsorted(ends, position, "right"))
    return step, slice(int(ends[step] - sizes[step]), int(ends[step]))


def _rows_to_explain(
    reread: Reread, as_rows: Callable[[Steps], Array | None], wanted: int, step: int
) -> Array:
    """The port's first pass over the data, as far as memory allows, and the failing step."""
    parts: list[Array] = []
    held = numbers = 0
    for first, batches in reread():
        is_full = held >= wanted or numbers > _NUMBERS_TO_EXPLAIN
        if is_full and first > step:
            break
        is_failing = first <= step < first + len(batches)
        if (is_failing or not is_full) and (rows := as_rows(batches)) is not None:
            parts.append(rows)
            held, numbers = held + len(rows), numbers + rows.size
    return np.vstack(parts)
