"""Whether passes over the data, or random draws from it, could have given a port's batches.

Each test names a pattern that an honest sampler gives only by a tiny chance.
"""

from collections.abc import Iterator
from math import log

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause, Finding
from interop.data.draws import UNEVEN, UNLIKELY, Draws, at_step
from interop.data.long_passes import crowded_batch_finding, long_pass_finding
from interop.data.repeats import product_finding
from interop.data.short_passes import short_pass_finding
from interop.data.windows import are_windows, overlap_finding, stride_finding


def sampling_finding(draws: Draws) -> Finding | None:
    in_order = draws.data.ids
    for order in (in_order, in_order[::-1]):
        if np.array_equal(draws.ids, np.resize(order, len(draws.ids))):
            return None
    if finding := short_pass_finding(draws) or stride_finding(draws) or overlap_finding(draws):
        return finding
    if draws.are_whole_passes:
        return None
    if (
        finding := product_finding(draws)
        or crowded_batch_finding(draws)
        or long_pass_finding(draws)
    ):
        return finding
    # The positions that were drawn. A stretch of the file is one draw.
    independent = draws.starts if are_windows(draws) else np.arange(len(draws.ids))
    return _part_never_drawn(draws, independent) or _too_few_rows(draws, independent)


def _part_never_drawn(draws: Draws, independent: Array) -> Finding | None:
    total, places = len(draws.data), np.flatnonzero(draws.seen)
    # A pass through a shuffle buffer also keeps to a part at first, but it hardly repeats.
    fed, span = len(draws.ids), int(np.ptp(places)) + 1
    repeats_if_random = fed + span * np.expm1(-fed / span)
    if fed - len(np.unique(draws.ids)) < repeats_if_random / 2:
        return None
    # Each row's chance, given the classes that were drawn. That holds however they are weighted.
    classes = draws.classes
    drawn = np.bincount(classes[draws.ids], minlength=classes.max() + 1)
    within_class = (drawn / np.bincount(classes))[classes] / fed
    for part, choices, rows in _unseen_parts(draws, places):
        chance = max(draws.least[part].sum(), within_class[part].sum()) / UNEVEN
        needed = (log(choices) - UNLIKELY) / chance if chance else np.inf
        if needed < len(independent):
            summary = f"the port draws rows at random, but never {rows}; draw from all {total:,}"
            step = draws.step_of(int(independent[int(needed)]))
            return at_step(step, Cause("data-truncated", summary))
    return None


def _unseen_parts(draws: Draws, places: Array) -> Iterator[tuple[Array | slice, int, str]]:
    """Parts of the data with no row in any batch, each with the number of such parts that there
    are to choose from, and its description."""
    total = len(draws.data)
    edges = np.concatenate([[-1], places, [total]])
    for gap in (len(places), 0, int(np.diff(edges).argmax())):
        start, stop = int(edges[gap]) + 1, int(edges[gap + 1])
        choices = 1 if start == 0 or stop == total else total
        if stop - start > 1:
            yield slice(start, stop), choices, f"the data's rows {start:,} to {stop - 1:,}"
    spacing = int(np.gcd.reduce(np.diff(places)))
    if spacing > 1:
        between = (np.arange(total) - places[0]) % spacing > 0
        yield between, spacing**3, f"any but one row in every {spacing}"
    classes = draws.classes
    missed = np.bincount(classes, draws.least) * (np.bincount(classes, draws.seen) == 0)
    if missed.any():
        members = classes == missed.argmax()
        yield members, len(missed), f"one with the targets of the data's row {members.argmax():,}"


def _too_few_rows(draws: Draws, independent: Array) -> Finding | None:
    """Rows that come again, while new ones should. Each test is a cumulative sum of the evidence
    that new rows are rarer, by some factor, than they can honestly be."""
    is_new = np.zeros(len(draws.ids), bool)
    is_new[np.unique(draws.ids, return_index=True)[1]] = True

    def seen_before(chances: Array) -> Array:
        gained = draws.by_id(chances)[draws.ids] * is_new
        return (np.cumsum(gained) - gained)[independent]

    unseen = draws.least.sum() - seen_before(draws.least)
    while_few_are_seen = 1 - UNEVEN * seen_before(draws.most)
    # The last tenth may be the rows that a weighted sampler all but ignores.
    while_many_are_not = np.where(unseen > 0.1, unseen / UNEVEN, 0.0)
    for chance_of_new, factor in ((while_few_are_seen, 0.5), (while_many_are_not, 0.1)):
        chance = np.clip(chance_of_new, 0, 1 - 1e-12)
        if_repeated = np.log((1 - factor * chance) / (1 - chance))
        evidence = np.cumsum(np.where(is_new[independent], log(factor), if_repeated))
        evidence -= np.minimum.accumulate(np.minimum(evidence, 0))
        if (is_plain := evidence > log(len(independent)) - UNLIKELY).any():
            summary = (
                f"the port's batches hold {len(draws.ids):,} rows, but only {draws.seen.sum():,} "
                f"of the data's {len(draws.data):,}: too few for passes or random draws; "
                "draw from all of them"
            )
            step = draws.step_of(int(independent[is_plain.argmax()]))
            return at_step(step, Cause("data-repeated", summary))
    return None
