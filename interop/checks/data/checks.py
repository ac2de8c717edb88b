"""Checks a run's batches: against an experiment's, in order, or against data in any order."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from interop.arrays import Array, named
from interop.checks.data.causes import explain_absent, first_repeat, short_pass, truncated
from interop.checks.data.input_causes import explain_inputs
from interop.checks.data.rows import ABSENT, Examples, Rows, examples, joined
from interop.experiment.seeded import batch_spans, span_rows
from interop.experiment.spec import Experiment
from interop.numerics.precision import FLOAT32, Precision
from interop.runs.steps import Steps
from interop.verdict import Cause, Divergence, Finding, Mismatch

Reread = Callable[[], Iterator[Examples]]

_NUMBERS_TO_EXPLAIN = 1 << 22


class DataCheck(Protocol):
    def add(self, block: Examples) -> None: ...

    def finding(self, reread: Reread) -> Finding | None: ...

    def warning(self) -> str | None: ...


class InOrder:
    """Each step must have the batch that the experiment gives it."""

    def __init__(self, experiment: Experiment) -> None:
        data = experiment.data
        offsets = np.abs(np.divide(data.mean, data.scale)) if data.mean and data.scale else 0.0
        self._experiment = experiment
        self._data = Rows(data.inputs, data.targets, offsets)
        self._divergence: Divergence | None = None

    def add(self, block: Examples) -> None:
        if self._divergence is not None:
            return
        spans = batch_spans(self._experiment, block.first, len(block.rows))
        resized = spans[:, 1] != block.rows
        count = int(resized.argmax()) if resized.any() else len(block.rows)
        wanted = span_rows(spans[:count])
        if count:
            rows = joined(block.inputs, block.targets)[: len(wanted)]
            wrong = ~self._data.equal(wanted, rows).all(1)
            if wrong.any():
                step, part = _batch_of(block.rows, int(wrong.argmax()))
                self._divergence = _differing(self._data, block, step, wanted[part])
                return
        if count < len(block.rows):
            self._divergence = Divergence(block.first + count, "data", "inputs")

    def finding(self, reread: Reread) -> Finding | None:
        if self._divergence is None:
            return None
        return Finding(self._divergence, self._cause(reread, self._divergence.step))

    def warning(self) -> str | None:
        return None

    def _cause(self, reread: Reread, step: int) -> Cause:
        data, batch = self._data, self._experiment.batch_rows
        drawn, sizes = _drawn(data, reread)
        if (drawn == ABSENT).any():
            return explain_absent(data, _rows_to_explain(reread, len(data), step))
        in_order = data.find(data[:])
        # The same stretch of the file again and again: its end is left out, or its first row.
        for skipped in (0, 1):
            stretch = in_order[skipped:]
            differs = drawn[: len(stretch)] != stretch[: len(drawn)]
            agreed = int(differs.argmax()) if differs.any() else len(differs)
            for length in (*np.cumsum(sizes[: step + 2]), agreed):
                whole = 0 < length <= agreed and length < min(len(data), len(drawn))
                if whole and np.array_equal(drawn, np.resize(stretch[:length], len(drawn))):
                    return truncated(int(length), len(data), batch)
        if np.array_equal(drawn, np.resize(in_order, len(drawn))):
            wanted = batch_spans(self._experiment, step, 1)[0, 1]
            summary = f"the port's batch has {sizes[step]} rows, the reference's {wanted}"
            return Cause("unknown", summary)
        reordered = "the port feeds the same rows in another order; follow the file's order"
        if (length := short_pass(data, drawn, sizes)) is not None:
            also = f", and use all {len(data)} rows a pass, not {length}"
            return Cause("data-order-differs", reordered + also, ("data-truncated",))
        if first_repeat(data, drawn[: len(data)]) is not None:
            reordered += ", without drawing a row twice in a pass"
        return Cause("data-order-differs", reordered)


class AnyOrder:
    """Each row must be in the data. With `passes`, no pass over the data may leave rows out."""

    def __init__(self, data: Steps, precision: Precision = FLOAT32, *, passes: bool = True) -> None:
        self._data = Rows(*examples(0, data, data.sample_weights)[2:], precision=precision)
        self._shapes = {name: it.shape[1:] for name, it in sorted(named(data.inputs).items())}
        self._passes = passes
        self._drawn: list[Array] = []
        self._sizes: list[Array] = []
        self._divergence: Divergence | None = None

    def add(self, block: Examples) -> None:
        if self._divergence is not None:
            return
        data = self._data
        rows = joined(block.inputs, block.targets)
        drawn = data.find(rows)
        self._drawn.append(drawn.astype(np.int32))
        self._sizes.append(block.rows)
        if (drawn == ABSENT).any():
            step, part = _batch_of(block.rows, int((drawn == ABSENT).argmax()))
            self._divergence = Divergence(block.first + step, "data", "inputs")
            if rows.shape[1] == len(data.limits):
                pairs = zip(drawn[part], rows[part], strict=True)
                nearest = [data.closest(row) if found == ABSENT else found for found, row in pairs]
                self._divergence = _differing(data, block, step, np.array(nearest))

    def finding(self, reread: Reread) -> Finding | None:
        data = self._data
        if self._divergence is not None:
            rows = _rows_to_explain(reread, len(data), self._divergence.step)
            cause = explain_inputs(data, self._shapes, rows) or explain_absent(data, rows)
            return Finding(self._divergence, cause)
        if not self._passes:
            return None
        sizes = np.concatenate(self._sizes)
        length = short_pass(data, np.concatenate(self._drawn), sizes)
        if length is None:
            return None
        step, _ = _batch_of(sizes, length)
        # A pass that ends on a short batch has gone wrong there, not at the batch after it.
        if step and sizes[step - 1] < sizes.max():
            step -= 1
        cause = truncated(length, len(data), int(sizes.max()))
        return Finding(Divergence(step, "data", "inputs"), cause)

    def warning(self) -> str | None:
        drawn, total = np.concatenate(self._drawn), len(self._data)
        if self._divergence is not None or len(drawn) < total:
            return None
        unused = total - self._data.copies[np.unique(drawn)].sum()
        return f"{unused} of the data's {total} rows were in no batch" if unused else None


def _batch_of(sizes: Array, position: int) -> tuple[int, slice]:
    """The batch that holds the row at this position, and the positions of all its rows."""
    ends = np.cumsum(sizes)
    step = int(np.searchsorted(ends, position, "right"))
    return step, slice(int(ends[step] - sizes[step]), int(ends[step]))


def _differing(data: Rows, block: Examples, step: int, wanted: Array) -> Divergence:
    part = slice(block.rows[:step].sum(), block.rows[: step + 1].sum())
    inputs, targets = block.inputs[part], block.targets[part]
    actual, expected = joined(inputs, targets), data[wanted]
    share = np.nan_to_num(np.abs(actual - expected) / data.limits, nan=np.inf)
    in_inputs = (share[:, : data.width] > 1).any()
    name, values = ("inputs", inputs) if in_inputs else ("targets", targets)
    columns = slice(data.width) if in_inputs else slice(data.width, None)
    share = share[:, columns]
    row, column = np.unravel_index(share.argmax(), share.shape)
    mismatch = Mismatch(
        int((share > 1).sum()),
        share.size,
        tuple(int(i) for i in np.unravel_index(share.argmax(), values.shape)),
        float(expected[row, columns][column]),
        float(actual[row, columns][column]),
        float(data.limits[columns][column]),
    )
    return Divergence(block.first + step, "data", name, mismatch)


def _drawn(data: Rows, reread: Reread) -> tuple[Array, Array]:
    """The number of every row that the port fed, up to the first absent one, and batch sizes."""
    drawn, sizes = [], []
    for block in reread():
        drawn.append(data.find(joined(block.inputs, block.targets)))
        sizes.append(block.rows)
        if (drawn[-1] == ABSENT).any():
            break
    return np.concatenate(drawn), np.concatenate(sizes)


def _rows_to_explain(reread: Reread, wanted: int, step: int) -> Array:
    """The port's first pass over the data, as far as memory allows, and the failing block."""
    parts: list[Array] = []
    for block in reread():
        rows = joined(block.inputs, block.targets)
        held = sum(map(len, parts))
        full = held >= wanted or held * rows.shape[1] > _NUMBERS_TO_EXPLAIN
        if block.first <= step < block.first + len(block.rows):
            parts = [it for it in parts if it.shape[1] == rows.shape[1]] + [rows]
        elif not full and (not parts or parts[0].shape[1] == rows.shape[1]):
            parts.append(rows)
        elif block.first > step:
            break
    return np.vstack(parts)
