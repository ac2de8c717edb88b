"""The data beyond the batches that are judged in full. Only its outputs are looked at.

Data is often sorted, as by class, so its first rows may never meet a fault.
"""

from collections.abc import Iterator

import numpy as np

from interop.base.arrays import Array, Arrays, named
from interop.inference.file_port.batches import Plan, row_count

_MOST_BATCHES = 8
_NUMBERS = 1 << 18
"""In the inputs of all these batches, unless one has more."""


def later_rows(inputs: Arrays, plan: Plan) -> Iterator[Array]:
    """Batches of the planned size, with a row from each stretch of the rest of the data."""
    first, total = plan.batches[0], row_count(inputs)
    size, numbers = row_count(first), sum(values.size for values in named(first).values())
    most = size * int(np.clip(_NUMBERS // numbers, 1, _MOST_BATCHES))
    if not (count := min(total - plan.rows, most)):
        return
    edges = plan.rows + np.arange(count + 1) * (total - plan.rows) // count
    # At random within a stretch, since the data may take its classes in turn.
    picks = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    for start in range(0, count, size):
        yield np.resize(picks[start : start + size], size)
