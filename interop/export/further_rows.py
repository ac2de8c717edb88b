"""The given rows that the first batch has no room for. Only the outputs are checked on them."""

from dataclasses import dataclass, field
from math import ceil

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.inference.file_port.batches import row_count

MOST_INPUTS, MOST_COMPUTED = 4_000_000, 50_000_000
"""The budget: the numbers in these rows, and those that the model computes from them."""
_COMPUTED_AT_ONCE = 5_000_000
_MOST_PARTS = 100
"""A model may fix a small batch, and each takes a browser a moment."""


@dataclass(frozen=True, eq=False)
class Part:
    rows: Array
    """The number of each in the data."""
    batch: Tensors


@dataclass(frozen=True, eq=False)
class FurtherRows:
    parts: list[Part] = field(default_factory=list)
    count: int = 0
    left_out: int = 0
    """How many more there are than the budget allows."""


def further_rows(
    given: Tensors, taken: Array, first: Tensors, work: int, batch_size: int | None
) -> FurtherRows:
    """The `first` batch holds the rows `taken`, and the model computes `work` numbers for it."""
    rest = np.setdiff1d(np.arange(row_count(given)), taken)
    computed = max(1, work // row_count(first))
    inputs = sum(values[0].size for values in given.values())
    size = batch_size or max(1, _COMPUTED_AT_ONCE // computed)
    allowed = min(len(rest), MOST_INPUTS // inputs, MOST_COMPUTED // computed, _MOST_PARTS * size)
    rows = rest[np.linspace(0, len(rest) - 1, allowed).round().astype(int)]
    count, parts = ceil(len(rows) / size), []
    if count:
        # Parts of one size need one trace. The last is filled up from the start.
        for numbers in np.resize(rows, (count, batch_size or ceil(len(rows) / count))):
            pairs = zip(first.items(), given.values(), strict=True)
            batch = {name: values[numbers].astype(like.dtype) for (name, like), values in pairs}
            parts.append(Part(numbers, batch))
    return FurtherRows(parts, count=len(rows), left_out=len(rest) - len(rows))
