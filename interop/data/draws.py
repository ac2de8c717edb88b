"""The rows that a port drew from the data, and the chances that an honest sampler gives them.

The reference's own sampler is not known. An honest one makes passes in any order, or draws at
random: evenly, balanced by class, or with any row from a quarter to four times as likely as that.
"""

from functools import cached_property
from math import log

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause, Divergence, Finding
from interop.data.rows import Rows

UNLIKELY = log(1e-7)
"""For each test, so that all together raise a false alarm in under one run of a million."""
UNEVEN = 4


class Draws:
    """The id of each row that a port fed, in order, and how many rows each batch has."""

    def __init__(self, data: Rows, ids: Array, sizes: Array) -> None:
        self.data, self.ids, self.sizes = data, ids, sizes
        self.starts = np.cumsum(sizes) - sizes

    def batch(self, step: int) -> Array:
        return self.ids[self.starts[step] : self.starts[step] + self.sizes[step]]

    def step_of(self, position: int) -> int:
        return int(np.searchsorted(self.starts, position, "right")) - 1

    def are_passes(self, length: int) -> bool:
        """Whether no row comes twice within each stretch of this length."""
        passes = np.arange(len(self.ids)) // length
        pairs, counts = np.unique(passes * len(self.data) + self.ids, return_counts=True)
        return bool((counts <= self.data.copies[pairs % len(self.data)]).all())

    @cached_property
    def are_whole_passes(self) -> bool:
        return self.are_passes(len(self.data))

    @cached_property
    def first_repeat(self) -> int | None:
        """The first position at which a row has been drawn more often than the data holds it."""
        repeats = np.flatnonzero(self.are_repeats(len(self.data)))
        return int(repeats[0]) if len(repeats) else None

    def are_repeats(self, count: int) -> Array:
        """For the first so many positions, whether each copy of that row was drawn before."""
        order = np.argsort(self.ids[:count], kind="stable")
        ranked = self.ids[order]
        earlier = np.arange(len(ranked)) - np.searchsorted(ranked, ranked)
        repeats = np.empty(len(order), bool)
        repeats[order] = earlier >= self.data.copies[ranked]
        return repeats

    @cached_property
    def seen(self) -> Array:
        """For each row of the data, whether it or an equal one was fed."""
        return np.isin(self.data.ids, self.ids)

    @cached_property
    def classes(self) -> Array:
        """For each row of the data, a number that rows with the same targets share."""
        data = self.data
        targets = [part.values for part in data.parts if part.name.startswith("y")]
        keys = np.zeros(len(data))
        for values in targets:
            flat = values.reshape(len(data), -1)
            direction = np.random.RandomState(0).uniform(1, 2, flat.shape[1])
            keys = np.pi * keys + np.einsum("ij,j->i", flat, direction)
        return np.unique(keys, return_inverse=True)[1]

    @cached_property
    def least(self) -> Array:
        """For each row of the data, its chance in even or in balanced draws: the lower."""
        return np.minimum(self._balanced, 1 / len(self.data))

    @cached_property
    def most(self) -> Array:
        return np.maximum(self._balanced, 1 / len(self.data))

    def by_id(self, chances: Array) -> Array:
        return np.bincount(self.data.ids, chances, len(self.data))

    @cached_property
    def most_by_id(self) -> Array:
        return np.minimum(self.by_id(self.most), 1.0)

    def chance_of(self, ids: Array) -> float:
        """The logarithm of the most that the chance of these rows, in this order, can be.

        A port may sort its rows, so equal ones count as no rarer than they are among these.
        """
        _, inverse, counts = np.unique(ids, return_inverse=True, return_counts=True)
        own_share = np.where(self.data.copies[ids] > 1, counts[inverse] / len(ids), 0.0)
        chances = np.maximum(UNEVEN * self.most_by_id[ids], own_share)
        return float(np.log(np.minimum(chances, 1.0)).sum())

    @cached_property
    def _balanced(self) -> Array:
        sizes = np.bincount(self.classes)
        return 1 / (len(sizes) * sizes[self.classes])


def at_step(step: int, cause: Cause) -> Finding:
    return Finding(Divergence(step, "data", "inputs"), cause)
