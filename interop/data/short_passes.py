"""Passes over the data that leave rows out, such as those of a short last batch."""

from math import log

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause, Finding
from interop.data.draws import UNLIKELY, Draws, at_step
from interop.data.windows import are_windows

_BATCH = 7
"""Rows. With fewer, a shuffle buffer may blur a pass by just as many as it has batches."""


def short_pass(draws: Draws) -> int | None:
    """How many rows each pass over the data has, if the port plainly leaves some out."""
    data, ids, repeat = draws.data, draws.ids, draws.first_repeat
    if repeat is None:
        return None
    for length in dict.fromkeys([repeat, int(draws.starts[draws.step_of(repeat)])]):
        if not length or not draws.are_passes(length):
            continue
        drops_rows = length in draws.starts and _are_ends(draws, length)
        used = np.isin(data.ids, ids[:length])
        no_repeats = _chance_of_no_repeat(draws, length, np.ones(len(data), bool))
        if np.array_equal(ids, np.resize(data.ids[:length], len(ids))):
            chance = np.log(draws.most_by_id[ids]).sum()
        elif length not in draws.starts and are_windows(draws):
            continue  # Stretches of the file overlap by chance far more than single rows do.
        elif np.isin(ids, ids[:length]).all() and not used.all():
            kept = min(draws.most[used].sum(), 1 - draws.least[~used].sum())
            later = _chance_of_no_repeat(draws, length, used)[1:].sum()
            chance = no_repeats[0] + later + (len(ids) - length) * log(kept)
        elif drops_rows and not _catches_up(draws, length):
            chance = no_repeats.sum()
        else:
            continue
        if chance < UNLIKELY:
            return length
    return None


def _are_ends(draws: Draws, length: int) -> bool:
    """Whether such a pass lacks just a short last batch, or just one row of each batch."""
    missing, batches = len(draws.data) - length, draws.step_of(length)
    is_one_of_each = missing in (batches - 1, batches) and len(draws.ids) >= 2 * length
    return bool(missing < draws.sizes.min() or (is_one_of_each and draws.sizes.max() >= _BATCH))


def truncated(length: int, total: int, batch: int) -> Cause:
    remedy = "keep the last, short batch" if length == total // batch * batch else "read them all"
    return Cause("data-truncated", f"the port uses {length} of the {total} rows a pass; {remedy}")


def _catches_up(draws: Draws, length: int) -> bool:
    """Whether the batch after each short pass has more of the missing rows than a fresh pass would
    start with. It has them if the last batch is filled up, or if a buffer blurs the passes."""
    total, size = len(draws.data), int(draws.sizes.max())
    count = len(draws.ids) // (length + size)
    rounds = draws.ids[: count * (length + size)].reshape(count, length + size)
    held = [
        np.minimum(np.bincount(drawn, minlength=total), draws.data.copies).sum() for drawn in rounds
    ]
    if_fresh = length + (total - length) * size / total
    return count > 0 and bool(np.mean(held) > (if_fresh + total) / 2)


def _chance_of_no_repeat(draws: Draws, length: int, among: Array) -> Array:
    """Its logarithm for each stretch of this length, if that is drawn among these rows of the data.

    Only rows that have no equal count.
    """
    choices = int((draws.data.copies[among] == 1).sum())
    is_single = draws.data.copies[draws.ids] == 1
    counts = np.add.reduceat(is_single, np.arange(0, len(is_single), length), dtype=int)
    chances = np.cumsum(np.log1p(-np.arange(counts.max()) / max(choices, 1)))
    return np.append(0.0, chances)[counts]


def short_pass_finding(draws: Draws) -> Finding | None:
    length, sizes = short_pass(draws), draws.sizes
    if length is None:
        return None
    step = draws.step_of(length)
    # A pass that ends on a short batch has gone wrong there, not at the batch after it.
    if step and sizes[step - 1] < sizes.max():
        step -= 1
    return at_step(step, truncated(length, len(draws.data), int(sizes.max())))
