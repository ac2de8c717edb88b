"""Batches in which the same rows come again at set places, from a wrong index."""

from itertools import product

import numpy as np

from interop.base.verdict import Cause, Finding
from interop.data.draws import UNLIKELY, Draws, at_step

_STEPS = 8


def product_finding(draws: Draws) -> Finding | None:
    """Row i of batch k is row i × k of the data, in any order of it, counting from 0 or from 1.

    Equal products then give equal rows.
    """
    steps = range(min(len(draws.sizes), _STEPS))
    for first_batch, first_row in product((0, 1), repeat=2):
        indices = np.empty(0, int)
        for step in steps:
            places = first_row + np.arange(draws.sizes[step])
            indices = np.concatenate([indices, places * (first_batch + step)])
            ids = draws.ids[: len(indices)]
            _, firsts, same = np.unique(indices, return_index=True, return_inverse=True)
            if not np.array_equal(ids, ids[firsts[same]]):
                break
            if step and draws.chance_of(np.delete(ids, firsts)) + np.log(4 * _STEPS) < UNLIKELY:
                summary = (
                    "the port takes row i × k for row i of batch k; "
                    f"take row {draws.sizes[0]} × k + i"
                )
                return at_step(step, Cause("data-repeated", summary))
    return None


def one_row_finding(draws: Draws) -> Finding | None:
    """In inference: each batch is copies of one row, in place of the data's other rows.

    A port may fill a batch of a fixed size so, if it goes on to the next row with the next batch.
    """
    firsts = draws.ids[draws.starts[draws.sizes > 0]]
    if not np.array_equal(draws.ids, np.repeat(firsts, draws.sizes[draws.sizes > 0])):
        return None
    if draws.seen.all() or (len(firsts) > 1 and (np.diff(firsts) == 1).all()):
        return None
    copies = draws.batch(0)[1:]
    if draws.are_whole_passes or draws.chance_of(copies) >= UNLIKELY:
        return None
    summary = (
        f"the port's batch is one row {len(copies) + 1:,} times over; feed the data's other rows "
        "too, or give only that one as the data"
    )
    return at_step(0, Cause("data-repeated", summary))
