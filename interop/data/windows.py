"""Batches that are cut from the data at the wrong distances, so that they overlap or skip rows."""

from collections.abc import Iterator
from itertools import pairwise, product
from math import log

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause, Finding
from interop.data.draws import UNLIKELY, Draws, at_step

_UNLIKELY_FOR_BLOCKS = log(1e-3)
"""For a port that takes stretches of the file in a random order, and so draws far less often."""
_MOST_STARTS = 8


def stride_finding(draws: Draws) -> Finding | None:
    """Batches that are read from the file at even distances, but not one after the other."""
    total, size, steps = len(draws.data), int(draws.sizes[0]), len(draws.sizes)
    for start, stride, spacing in _readings(draws):
        is_wrong = abs(stride) != size if abs(spacing) == 1 else stride == size * spacing
        if not is_wrong:
            continue
        count = 0
        while count < steps and _is_at(draws, count, start + count * stride, spacing):
            count += 1
        next_end = start + count * stride + size * spacing
        has_swept = count >= total // size or not 0 <= next_end < total
        comes_back = count < steps and (draws.are_whole_passes or not has_swept)
        fills_last_batch = count <= 2 and draws.seen.all()
        is_right = comes_back or fills_last_batch
        if not is_right and not _may_be_chance(draws, count, start, stride, spacing):
            return _stride_fault(size, stride, spacing)
    return None


def are_windows(draws: Draws) -> bool:
    """Whether each batch is a stretch of the file, and a short one its end."""
    total, full = len(draws.data), draws.sizes.max()
    for step, size in enumerate(draws.sizes):
        start = int(draws.batch(step)[0]) if size == full else total - size
        if not _is_at(draws, step, start, 1) and (size < full or not len(_places(draws, step, 1))):
            return False
    return True


def _readings(draws: Draws) -> Iterator[tuple[int, int, int]]:
    """Ways to read the first two batches: the first row, and the distance between batches and
    between rows."""
    if len(draws.sizes) < 2 or draws.sizes[0] < draws.sizes.max():
        return
    first = draws.batch(0)
    for spacing in dict.fromkeys([1, int(first[1] - first[0]) if len(first) > 1 else 1]):
        if spacing:
            starts = (_places(draws, step, spacing)[:_MOST_STARTS].tolist() for step in (0, 1))
            yield from ((start, second - start, spacing) for start, second in product(*starts))


def _places(draws: Draws, step: int, spacing: int) -> Array:
    """Where in the file this batch may start."""
    in_order, batch = draws.data.ids, draws.batch(step)
    places = np.flatnonzero(in_order == batch[0])
    last = places + (len(batch) - 1) * spacing
    places = places[(last >= 0) & (last < len(in_order))]
    for offset, row_id in enumerate(batch):
        places = places[in_order[places + offset * spacing] == row_id]
    return places


def _is_at(draws: Draws, step: int, start: int, spacing: int) -> bool:
    rows = start + spacing * np.arange(draws.sizes[step])
    inside = rows.min() >= 0 and rows.max() < len(draws.data)
    return bool(inside) and np.array_equal(draws.data.ids[rows], draws.batch(step))


def _may_be_chance(draws: Draws, count: int, start: int, stride: int, spacing: int) -> bool:
    total, size = len(draws.data), int(draws.sizes[0])
    ways = log(2 * total) * (1 + (start != 0) + (spacing != 1))
    by_rows = ways + draws.chance_of(draws.ids[: draws.sizes[:count].sum()])
    if spacing != 1:
        return by_rows >= UNLIKELY
    places = total // size if start % size == stride % size == 0 else total - size + 1
    # The even walks of this length that there are, among all orders of so many stretches.
    walks = max((places - 1) // max(count - 1, 1), 1) * (1 if start == 0 else places)
    by_blocks = log(walks) - np.log(np.maximum(places - np.arange(count), 1)).sum()
    return bool(by_rows >= UNLIKELY or by_blocks >= _UNLIKELY_FOR_BLOCKS)


def _stride_fault(size: int, stride: int, spacing: int) -> Finding:
    if abs(spacing) > 1:
        summary = f"the port reads one row in every {abs(spacing)}; read them all"
        return at_step(0, Cause("data-truncated", summary))
    if abs(stride) > size:
        summary = (
            f"the port's batches of {size} rows start {abs(stride)} rows apart, and skip those "
            f"between; start batch k at row {size} × k"
        )
        return at_step(1, Cause("data-truncated", summary))
    return at_step(1, _repeated(size, abs(stride)))


def overlap_finding(draws: Draws) -> Finding | None:
    """Batches that keep starting with the rows that the one before ended with, in any order of
    the data. Only the first pass is looked at, since a loop starts again after it."""
    size = int(draws.sizes[0])
    steps = min(len(draws.sizes), max(3, len(draws.data) // size))
    held = np.bincount(draws.ids[: 2 * size], minlength=len(draws.data))
    if (held >= draws.data.copies).all():  # Two batches hold it all, the last one filled up.
        return None
    if steps == 2 and draws.ids[0] != 0 and are_windows(draws):  # They may meet by chance.
        return None
    by_shift: dict[int, list[tuple[int, float]]] = {}
    for step, (before, batch) in enumerate(pairwise(map(draws.batch, range(steps))), 1):
        for shift in np.flatnonzero(before == batch[0])[:_MOST_STARTS].tolist():
            if np.array_equal(before[shift:], shared := batch[: len(before) - shift]):
                by_shift.setdefault(shift, []).append((step, draws.chance_of(shared)))
    for shift, found in by_shift.items():
        often = len(found) >= max((steps - 1) / 2, min(steps - 1, 2))
        ways = log(size) + ((steps - 1) * log(2) if len(found) < steps - 1 else 0)
        if often and ways + sum(chance for _, chance in found) < UNLIKELY:
            return at_step(found[0][0], _repeated(size, shift))
    return None


def _repeated(size: int, shift: int) -> Cause:
    does = f"moves on by only {shift} of its {size} rows from one batch to the next"
    if not shift:
        does = "feeds the same batch again"
    return Cause("data-repeated", f"the port {does}; start batch k at row {size} × k")
