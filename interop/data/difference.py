"""Says where rows that a port fed differ from the data's."""

from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Divergence, Mismatch
from interop.data.rows import Part, Rows
from interop.numerics.rounding import FLOOR

_MUCH_NEARER = 4


def counterpart(data: Rows, row: Array) -> int | None:
    """The row of the data that this one is a wrong copy of, if one stands out.

    That is one with the same inputs, or with inputs far nearer than any other's.
    """
    width, distances, same = data.width, [], []
    typical = data.allowance.columns.typical[:width]
    scale = np.where(typical > 0, typical, 1.0)
    for chunk in data.chunks():
        # One wild number must not outweigh all the others.
        distances.append(np.fmin(np.abs(chunk - row)[:, :width] / scale, 1.0).sum(1))
        same.append(data.allowance.accepts(chunk, row)[:, :width].all(1))
    if (has_inputs := np.concatenate(same)).any():
        return int(has_inputs.argmax())
    distance = np.concatenate(distances)
    nearest = int(distance.argmin())
    others = distance[data.ids != data.ids[nearest]]
    return nearest if _MUCH_NEARER * distance[nearest] < others.min(initial=width) else None


def differing_part(data: Rows, wanted: Array, rows: Array) -> Part | None:
    """The first array in which the rows are not the data's rows of these numbers."""
    wrong = ~data.equal(wanted, rows)
    return next((part for part in data.parts if wrong[:, part.columns].any()), None)


def divergence(data: Rows, step: int, wanted: Array, rows: Array, first_row: int = 0) -> Divergence:
    """`rows` are those of this step's batch from `first_row` on."""
    part = differing_part(data, wanted, rows)
    if part is None:  # Only the low digits of long integers, which a float cannot show.
        return Divergence(step, "data", "inputs")
    allowance = data.allowance.part(part.columns)
    expected, actual = data[wanted][:, part.columns], rows[:, part.columns]
    wrong, limits = ~allowance.accepts(expected, actual), allowance.limits(expected)
    share = np.nan_to_num(np.abs(actual - expected) / (limits + FLOOR), nan=np.inf)
    shares = np.where(wrong, 1 + share, 0)  # The allowance, not the limit alone, says what is off.
    shape = (len(rows), *part.values.shape[1:])
    mismatch = Mismatch.at_worst(*(x.reshape(shape) for x in (shares, expected, actual, limits)))
    row, *within = mismatch.index
    mismatch = replace(mismatch, index=(first_row + row, *within))
    return Divergence(step, "data", "inputs" if part.is_input else "targets", mismatch)
