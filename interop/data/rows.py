"""Finds a port's rows in the reference's data, to within rounding."""

from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Tensors, named
from interop.data.allowance import Allowance, Columns, describe
from interop.numerics.precision import FLOAT32, Precision
from interop.runs.steps import Steps

ABSENT = -1

_NUMBERS_AT_ONCE = 1 << 18
_FILTER_COLUMNS = 8
_LARGEST_EXACT = 2**53
_LOW_DIGITS = 4096
"""Float64 holds a 64-bit integer to within this, so the remainder is compared too."""


class Part(NamedTuple):
    """One of the data's arrays."""

    name: str
    """As in an `.npz` file: `x`, `x/NAME`, `y`, `sample_weights`."""
    values: Array
    columns: slice

    @property
    def is_input(self) -> bool:
        return self.name.startswith("x")


class Rows:
    """The reference's examples, each as one float64 row: its inputs, targets and sample weights.

    `means` is the size of what was subtracted from each input column, where that is known.
    """

    def __init__(self, data: Steps, precision: Precision = FLOAT32, means: Array | float = 0.0):
        self._weighted = named(data.sample_weights)
        self.parts: list[Part] = []
        self.length = 0
        """Of a row, without the low digits of long integers."""
        for name, values in self.arrays_of(data).items():
            start, self.length = self.length, self.length + prod(values.shape[1:])
            self.parts.append(Part(name, values, slice(start, self.length)))
        self.width = max(part.columns.stop for part in self.parts if part.is_input)
        """How many columns are inputs."""
        self._long = [place for place, part in enumerate(self.parts) if _is_long(part.values)]
        described = map(describe, self._with_low_digits([part.values for part in self.parts]))
        columns = Columns(*map(np.concatenate, zip(*described, strict=True)))
        columns.shift[: self.width] += means
        self.allowance = Allowance(columns, precision)
        has_doubles = any(part.values.dtype == np.float64 for part in self.parts)
        self._is_rounded = has_doubles or precision.fraction_bits < FLOAT32.fraction_bits

    def __len__(self) -> int:
        return len(self.parts[0].values)

    def __getitem__(self, index: Array | slice) -> Array:
        return self._joined([part.values[index] for part in self.parts])

    def arrays_of(self, batches: Steps) -> Tensors:
        """Sample weights count only if the data has them. Those that are not given are 1."""
        count, given = int(batches.rows.sum()), named(batches.sample_weights)
        weights = {
            name: given.get(name, np.ones((count, *like.shape[1:])))
            for name, like in self._weighted.items()
        }
        groups = {"x": named(batches.inputs), "y": named(batches.targets)}
        groups["sample_weights"] = weights
        return {
            f"{prefix}/{name}".rstrip("/"): group[name]
            for prefix, group in groups.items()
            for name in sorted(group)
        }

    def rows_of(self, batches: Steps) -> Array | None:
        """A port's examples as rows, or None if they have another length than the data's."""
        arrays = list(self.arrays_of(batches).values())
        sizes = [array[0].size for array in arrays]
        wanted = [part.values[0].size for part in self.parts]
        if sum(sizes) != self.length or (self._long and sizes != wanted):
            return None
        return self._joined(arrays)

    @cached_property
    def inputs(self) -> Array:
        arrays = [_flat(part.values) for part in self.parts if part.is_input]
        return arrays[0] if len(arrays) == 1 else np.hstack(arrays)

    def chunks(self) -> Iterator[Array]:
        stride = max(1, _NUMBERS_AT_ONCE // self.length)
        return (self[start : start + stride] for start in range(0, len(self), stride))

    def equal(self, index: Array | slice, rows: Array) -> Array:
        """[rows, columns]"""
        return self.allowance.accepts(self[index], rows)

    def find(self, rows: Array, most_absent: int = 1) -> Array:
        """The id of each row, or ABSENT. It takes a pass over the data to be sure that a row is
        absent, so the result ends with the row that brings their number to `most_absent`."""
        keys, order = self._index
        wanted = self._keys(rows)
        right = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        left = np.maximum(right - 1, 0)
        places = np.where(np.abs(keys[left] - wanted) < np.abs(keys[right] - wanted), left, right)
        found, absent = self.ids[order[places]], 0
        for row in np.flatnonzero(~self.equal(order[places], rows).all(1)):
            found[row] = self._search(rows[row], int(places[row]))
            absent += found[row] == ABSENT
            if absent == most_absent:
                return found[: row + 1]
        return found

    def first_absent(self, rows: Array) -> Array:
        """A few of these that are not in the data."""
        return rows[np.flatnonzero(self.find(rows, most_absent=8) == ABSENT)]

    def holds(self, rows: Array) -> bool:
        return bool(self.find(rows)[-1] != ABSENT)

    @cached_property
    def ids(self) -> Array:
        """A row's id is the number of the first row that is equal to it in the port's precision."""
        keys, order = self._index
        ids = np.empty(len(self), int)
        ids[order] = order[np.searchsorted(keys, keys)]
        return ids

    @cached_property
    def copies(self) -> Array:
        """By id, how many rows of the data have it."""
        return np.bincount(self.ids, minlength=len(self))

    def _search(self, row: Array, place: int) -> int:
        """Outwards from the row's place in the index, since rounding seldom moves it far."""
        order = self._index[1]
        columns, samples, allowance = self._prefilter
        most = max(1, _NUMBERS_AT_ONCE // self.length)
        done, reach = 0, 64
        while done < len(order):
            before = order[max(place - reach, 0) : max(place - done, 0)]
            near = np.concatenate([order[place + done : place + reach], before[::-1]])
            near = near[allowance.accepts(samples[near], row[columns]).all(1)]
            for start in range(0, len(near), most):
                chunk = near[start : start + most]
                matches = chunk[self.equal(chunk, row).all(1)]
                if len(matches):
                    return int(self.ids[matches[np.abs(self[matches] - row).sum(1).argmin()]])
            done, reach = reach, 4 * reach
        return ABSENT

    @cached_property
    def _prefilter(self) -> tuple[Array, Array, Allowance]:
        """A few columns that differ the most often from row to row, their values and allowance."""
        changes = sum((np.diff(chunk, axis=0) != 0).sum(0) for chunk in self.chunks())
        shuffled = np.random.RandomState(0).permutation(len(self._direction))
        columns = shuffled[np.argsort(-np.asarray(changes)[shuffled], kind="stable")]
        columns = columns[:_FILTER_COLUMNS]
        samples = np.vstack([chunk[:, columns] for chunk in self.chunks()])
        return columns, samples, self.allowance.part(columns)

    @cached_property
    def _direction(self) -> Array:
        """Rows are sorted by their projection on a random line, where each column counts alike."""
        typical = self.allowance.columns.typical
        steps = np.random.RandomState(0).uniform(-1, 1, len(typical))
        return steps / np.where(typical > 0, typical, 1.0)

    @cached_property
    def _index(self) -> tuple[Array, Array]:
        """The rows' keys, sorted, and the number of each one's row."""
        keys = np.concatenate([self._keys(chunk) for chunk in self.chunks()])
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    def _keys(self, rows: Array) -> Array:
        if self._is_rounded:
            rows = self.allowance.stored(rows)
        # Not a matrix product, which may round equal rows differently.
        return (np.where(np.isnan(rows), np.pi, rows) * self._direction).sum(1)

    def _joined(self, arrays: list[Array]) -> Array:
        return np.hstack([_flat(values) for values in self._with_low_digits(arrays)], dtype=float)

    def _with_low_digits(self, arrays: list[Array]) -> list[Array]:
        return arrays + [arrays[place] % np.uint16(_LOW_DIGITS) for place in self._long]


def _is_long(values: Array) -> bool:
    if values.dtype.kind not in "iu":
        return False
    return max(int(values.max()), -int(values.min())) > _LARGEST_EXACT


def _flat(values: Array) -> Array:
    return values.reshape(len(values), prod(values.shape[1:]))
