"""The data beyond the batches that are judged in full. Only its outputs are looked at.

Data is often sorted, as by class, so its first rows may never meet a fault.
"""

from collections.abc import Iterator

import numpy as np

from interop.base.arrays import Array, Arrays, named
from interop.inference.file_port.batches import Plan, row_count

_MOST_ROWS, _MOST_BATCHES = 256, 64
_NUMBERS = 1 << 18
"""In the inputs of all these batches, unless one has more."""


def later_rows(inputs: Arrays, plan: Plan) -> Iterator[Array]:
    """Batches of the planned size: the extreme rows, and one from each stretch of the rest."""
    first, total = plan.batches[0], row_count(inputs)
    size, numbers = row_count(first), sum(values.size for values in named(first).values())
    batches = max(1, min(_NUMBERS // numbers, _MOST_ROWS // size, _MOST_BATCHES))
    picks = np.arange(plan.rows, total)
    if len(picks) > batches * size:
        extremes = _extreme_rows(inputs, plan.rows, most=batches * size // 2)
        count = batches * size - len(extremes)
        edges = plan.rows + np.arange(count + 1) * len(picks) // count
        # At random within a stretch, since the data may take its classes in turn.
        picks = np.union1d(extremes, np.random.default_rng(0).integers(edges[:-1], edges[1:]))
    for start in range(0, len(picks), size):
        yield np.resize(picks[start : start + size], size)


def _extreme_rows(inputs: Arrays, start: int, most: int) -> Array:
    """Those with the least and the largest number, or a NaN: of each input, and then of each of a
    table's columns. A clip or a missing value may show in no other."""
    overall, by_column = list[int](), list[int]()
    for values in named(inputs).values():
        table = values[start:].reshape(len(values) - start, -1)
        overall += [int(place) // table.shape[1] for place in (table.argmax(), table.argmin())]
        if values.ndim == 2:
            by_column += [*table.argmax(0), *table.argmin(0)]
    return start + np.array([*dict.fromkeys(overall + by_column)][:most], int)
