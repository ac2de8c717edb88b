"""Finds a port's rows in the reference's data, to within rounding."""

from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from interop.arrays import Array, Arrays, named
from interop.numerics.precision import FLOAT32, Precision
from interop.numerics.rounding import FLOOR, ROUNDING
from interop.runs.steps import Steps

ABSENT = -1

_ROUNDINGS = 32
"""Room for a port that scales or standardizes its data in float32."""
_NUMBERS_AT_ONCE = 1 << 18


class Examples(NamedTuple):
    """Some steps' batches, with all inputs in one array and all targets in another."""

    first: int
    rows: Array
    inputs: Array
    targets: Array


def examples(first: int, batches: Steps, weighted: Arrays) -> Examples:
    """The sample weights that are named in `weighted` count as targets. Those not given are 1."""
    count, own = int(batches.rows.sum()), named(batches.sample_weights)
    targets = [it for _, it in sorted(named(batches.targets).items())]
    for name, like in sorted(named(weighted).items()):
        targets.append(own.get(name, np.ones((count, *like.shape[1:]))))
    inputs = [it for _, it in sorted(named(batches.inputs).items())]
    merged = (
        parts[0] if len(parts) == 1 else np.hstack([np.empty((count, 0)), *map(flat, parts)])
        for parts in (inputs, targets)
    )
    return Examples(first, batches.rows, *merged)


def flat(values: Array) -> Array:
    return values.reshape(len(values), prod(values.shape[1:]))


def joined(inputs: Array, targets: Array) -> Array:
    """Each example as one float64 row."""
    return np.hstack([flat(inputs), flat(targets)], dtype=float)


class Rows:
    """The reference's examples. `offsets` is the size of any mean taken from each input column."""

    def __init__(
        self,
        inputs: Array,
        targets: Array,
        offsets: Array | float = 0.0,
        precision: Precision = FLOAT32,
    ) -> None:
        self.inputs, self.targets = flat(inputs), flat(targets)
        self.width = self.inputs.shape[1]
        largest = np.max([np.abs(chunk).max(0) for chunk in self.chunks()], axis=0)
        largest[: self.width] += offsets
        self.limits = max(_ROUNDINGS * ROUNDING, 2 * precision.rounding) * largest + FLOOR
        """How far each column may be off."""

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: Array | slice) -> Array:
        return joined(self.inputs[index], self.targets[index])

    def chunks(self) -> Iterator[Array]:
        stride = max(1, _NUMBERS_AT_ONCE // self.width)
        return (self[start : start + stride] for start in range(0, len(self), stride))

    def equal(self, index: Array | slice, rows: Array) -> Array:
        """[rows, columns]"""
        return np.abs(self[index] - rows) <= self.limits

    def find(self, rows: Array) -> Array:
        """The number of each row in the data, or ABSENT. Equal rows all get the first's number."""
        if rows.shape[1] != len(self.limits):
            return np.full(len(rows), ABSENT)
        keys, numbers, _ = self._index
        wanted = self._keys(rows)
        right = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        left = np.maximum(right - 1, 0)
        nearest = np.where(np.abs(keys[left] - wanted) < np.abs(keys[right] - wanted), left, right)
        found = numbers[nearest]
        reach = float(np.abs(self._direction) @ self.limits)
        for row in np.flatnonzero(~self.equal(found, rows).all(1)):
            near = numbers[slice(*np.searchsorted(keys, wanted[row] + [-reach, reach]))]
            matches = near[self.equal(near, rows[row]).all(1)] if len(near) else near
            found[row] = matches[0] if len(matches) else ABSENT
        return found

    @cached_property
    def copies(self) -> Array:
        """For each number that `find` gives, how many rows of the data are that row."""
        _, numbers, counts = self._index
        return np.bincount(numbers, counts, len(self)).astype(int)

    def closest(self, row: Array) -> int:
        """The row with the nearest inputs."""
        gaps = [np.abs(chunk - row)[:, : self.width].sum(1) for chunk in self.chunks()]
        return int(np.nan_to_num(np.concatenate(gaps), nan=np.inf).argmin())

    @cached_property
    def _direction(self) -> Array:
        """Rows are sorted by their shadow on a random line, where each column counts alike."""
        steps = np.random.RandomState(0).uniform(-1, 1, len(self.limits))
        return steps / self.limits * (self.limits > FLOOR)

    @cached_property
    def _index(self) -> tuple[Array, Array, Array]:
        keys = np.concatenate([self._keys(chunk) for chunk in self.chunks()])
        return np.unique(keys, return_index=True, return_counts=True)

    def _keys(self, rows: Array) -> Array:
        # Not a matrix product, which may round equal rows differently.
        return (rows * self._direction).sum(1)
