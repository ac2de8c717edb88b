"""Passes over the data that feed some rows twice, as where a short last batch is filled up."""

from math import lgamma, log

import numpy as np

from interop.base.verdict import Cause, Finding
from interop.data.draws import UNEVEN, UNLIKELY, Draws, at_step


def crowded_batch_finding(draws: Draws) -> Finding | None:
    """One row many times in one batch, as from an index that is clamped to the last."""
    total, copies = len(draws.data), draws.data.copies
    batches = np.repeat(np.arange(len(draws.sizes)), draws.sizes)
    pairs, counts = np.unique(batches * total + draws.ids, return_counts=True)
    steps, ids = np.divmod(pairs, total)
    sizes = draws.sizes[steps]
    # A batch may hold the end of one pass, any whole ones, and the start of the next.
    is_crowded = counts > copies[ids] * (2 + sizes // total)
    chances = np.minimum(UNEVEN * draws.most_by_id[ids] * sizes * np.e / counts, 1)
    is_crowded &= counts * np.log(chances) + log(total * len(draws.sizes)) < UNLIKELY
    if not is_crowded.any():
        return None
    first = is_crowded.argmax()
    summary = (
        f"the port's batch holds the data's row {ids[first]:,} {counts[first]:,} times; "
        "if it is the last of a pass, leave it short"
    )
    return at_step(int(steps[first]), Cause("data-repeated", summary))


def long_pass_finding(draws: Draws) -> Finding | None:
    """Each pass holds all the rows and a few more, and the next starts afresh.

    A stream that runs on into the next pass, or a buffer that blurs them, makes up for those later.
    """
    total, copies = len(draws.data), draws.data.copies
    if (last := _completing_step(draws)) is None:
        return None
    length = int(draws.sizes[: last + 1].sum())
    if not 0 < length - total <= max(draws.sizes.max() - 1, last + 1):
        return None
    passes = draws.ids[: len(draws.ids) // length * length].reshape(-1, length)
    held = [np.bincount(own, minlength=total) for own in passes]
    if len(held) < 2 or not all((own >= copies).all() for own in held):
        return None
    is_extra = held[0] > copies
    is_ahead = np.bincount(draws.ids[: 2 * total], minlength=total) > 2 * copies
    is_ahead |= held[0] + held[1] > 3 * copies
    if 2 * np.count_nonzero(is_ahead & is_extra) <= np.count_nonzero(is_extra):
        return None
    if len(passes) * _chance_of_all(draws, length) >= UNLIKELY:
        return None
    summary = (
        f"the port feeds {length:,} rows a pass, and the data has {total:,}; feed each row once, "
        "and leave the last batch short"
    )
    repeat = total if draws.first_repeat is None else draws.first_repeat
    return at_step(draws.step_of(repeat), Cause("data-repeated", summary))


def _completing_step(draws: Draws) -> int | None:
    """The first by which every row has been fed."""
    fresh = np.flatnonzero(~draws.are_repeats(len(draws.ids)))
    return draws.step_of(int(fresh[-1])) if len(fresh) == len(draws.data) else None


def _chance_of_all(draws: Draws, length: int) -> float:
    """The logarithm of the most that the chance can be that so many random draws hold every row."""
    total, copies = len(draws.data), draws.data.copies[draws.data.copies > 1].tolist()
    among_equals = sum(count * log(count) - lgamma(count + 1) for count in copies)
    return lgamma(length + 1) - lgamma(length - total + 1) - total * log(total) + among_equals
