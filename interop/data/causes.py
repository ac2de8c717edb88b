"""Explains rows that are not in the data."""

from collections.abc import Iterator

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.data.difference import counterpart
from interop.data.rows import Rows
from interop.text.amounts import number

_SLIGHT = 1e-3


def explain_absent(data: Rows, rows: Array, absent: Array) -> Cause:
    """`rows` are the port's first, and `absent` are some of those that are not in the data."""
    inputs, targets = rows[:, : data.width], rows[:, data.width :]
    if inputs.any() and not absent[:, : data.width].any():
        return Cause("data-truncated", "the port feeds rows of zeros; read the data to its end")
    for factor, shift, summary in _scalings(data, inputs):
        if data.holds(np.hstack([_undone(data, inputs, factor, shift), targets])):
            return Cause("data-scaled", summary + "; scale them as the reference does")
    nearest = counterpart(data, absent[0])
    if nearest is not None and data.equal(np.array([nearest]), absent[0])[0, : data.width].all():
        return Cause(
            "unknown", "the port's inputs are in the data, but with other targets or sample weights"
        )
    summary = "the port feeds rows that are not in the data"
    if nearest is not None and np.abs(data[np.array([nearest])] - absent[0]).max() < _SLIGHT:
        summary += (
            ", but are near them. If it standardizes a column whose mean is hundreds of times its "
            "deviation, do that in double"
        )
    return Cause("unknown", summary)


def _undone(data: Rows, inputs: Array, factor: Array | float, shift: Array | float) -> Array:
    """Integers that were scaled come back with the rounding of that, which is taken off."""
    undone = (inputs - shift) / factor
    whole = np.rint(undone)
    rounding = 8 * data.allowance.precision.rounding * (np.abs(inputs) + np.abs(shift))
    is_near = np.abs(undone - whole) <= rounding / np.abs(factor)
    is_whole = data.allowance.columns.integers_below[: data.width] > 0
    return np.where(is_near & is_whole, whole, undone)


def _scalings(data: Rows, inputs: Array) -> Iterator[tuple[Array | float, Array | float, str]]:
    """Guesses at `inputs = factor * data + shift`."""
    low, high = float(data.inputs.min()), float(data.inputs.max())
    first = inputs[np.abs(inputs).sum(1).argmax()]
    # The data's row that points the same way as one of the port's tells the factor.
    products = np.einsum("ij,j->i", data.inputs, first, dtype=float)
    squares = np.einsum("ij,ij->i", data.inputs, data.inputs, dtype=float)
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
