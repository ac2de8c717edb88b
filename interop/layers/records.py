"""The layer outputs that a port recorded, and how to find one by its values, in any layout."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import compress
from math import prod
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.numerics.coverage import MASKED
from interop.numerics.measured import distances
from interop.numerics.precision import FLOAT16
from interop.numerics.rounding import FLOOR
from interop.runs.prediction import shapes

Shape = tuple[int, ...]

NEAR = 0.1
"""Outputs that are this near, as a share of their size, may be the same layer's."""

_SAMPLE = 2048
_MOST_ALIKE = 4
_BY_CHANCE = 1.5
"""The ratio of two distances that chance may give."""


class Layout(NamedTuple):
    order: tuple[int, ...]
    """The reference's axes, in the order in which the port holds them."""
    row: Shape = ()
    """For flat rows, the shape of one before it was flattened. `order` is then of those axes."""
    split: Shape = ()
    """For heads, the reference's shape with them split. `order` is then of those axes."""
    masked_as: float | None = None
    """For masked scores, what the reference holds where the port holds any very low number."""

    def convert(self, recorded: Array, shape: Shape) -> Array:
        if self.masked_as is not None:
            recorded = np.where(recorded <= MASKED, np.float64(self.masked_as), recorded)
        sizes = (-1, *self.row) if self.row else self.split or shape
        held = recorded.reshape([sizes[axis] for axis in self.order])
        moved = held.transpose(np.argsort(self.order).tolist())
        return moved.reshape(shape) if self.row or self.split else moved

    def simplest(self, shape: Shape) -> "Layout":
        """Without its rows and heads, if it leaves them in order."""
        if list(self.order) != sorted(self.order):
            return self
        return Layout(tuple(range(len(shape))), masked_as=self.masked_as)

    def is_hidden(self, shape: Shape) -> bool:
        """Whether it reorders axes of equal sizes only, so that no shape shows it."""
        if self.row or self.split:
            return False
        moved = [axis for axis in self.order if shape[axis] > 1]
        kept = sorted(moved)
        return moved != kept and [shape[axis] for axis in moved] == [shape[axis] for axis in kept]


def layouts(found: Shape, shape: Shape, unflattened: Shape = ()) -> list[Layout]:
    """As it is, channels first or last, time first, or heads first. Axes may be merged or split."""
    rank = len(shape)
    orders = [tuple(range(rank))]
    if rank > 2:
        orders += [(0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)]
        orders += [(1, 0, *range(2, rank)), (*range(1, rank), 0)]
        # Where the shape does not show it, that would be an image with height and width swapped.
        if shape[1] != shape[2]:
            orders.append((0, 2, 1, *range(3, rank)))
    elif rank == 2 and found != shape and len(found) == 2:
        orders += [(1, 0)]
    distinct = {
        tuple(axis for axis in order if shape[axis] > 1): order for order in reversed(orders)
    }
    orders = [order for order in dict.fromkeys(orders) if order in distinct.values()]
    long = [size for size in found if size > 1]
    fitting = [
        order for order in orders if [shape[axis] for axis in order if shape[axis] > 1] == long
    ]
    last = len(unflattened) - 1
    flat = [(0, last, *range(1, last)), (0, *range(2, last + 1), 1)] if unflattened else []
    return [*map(Layout, fitting or orders), *(Layout(order, unflattened[1:]) for order in flat)]


Layouts = Callable[[Shape, Shape], list[Layout]]
"""Those that a record of the first shape can have, where the reference's has the second."""


@dataclass(eq=False)
class Record:
    name: str
    shape: Shape
    place: int
    source: Mapping[str, Array] = field(repr=False)
    is_output: bool = False
    """Nothing follows an output to prove its layout, so only its shape can show another."""
    _samples: dict[tuple[Layout, Shape], Array] = field(default_factory=dict, repr=False)

    def load(self) -> Array:
        return self.source[self.name]

    def sample(self, layout: Layout, shape: Shape) -> Array:
        """It is kept, since one record is held against many values."""
        if (layout, shape) not in self._samples:
            self._samples[layout, shape] = _sample(layout.convert(self.load(), shape))
        return self._samples[layout, shape]

    @cached_property
    def fingerprint(self) -> Array:
        return _fingerprint(self.load())

    def repeats(self, other: "Record") -> bool:
        """Whether it holds the same numbers, perhaps in another layout."""
        same_size = prod(self.shape) == prod(other.shape)
        is_alike = same_size and _apart(self.fingerprint, other.fingerprint) < 1e-12
        return bool(is_alike) and self._checksum == other._checksum

    @cached_property
    def _checksum(self) -> int:
        """The sum of its elements' bits, in which the smallest count as much as the largest."""
        return int(np.add(self.load(), 0.0, dtype=np.float64).view(np.uint64).sum())


class Option(NamedTuple):
    """A record that may be some layer's."""

    distance: float
    record: Record
    layout: Layout

    def values(self, shape: Shape) -> Array:
        return self.layout.convert(self.record.load(), shape).astype(np.float64, order="C")


def options(record: Record, values: Array, allowed: Layouts = layouts) -> list[Option]:
    """The record in each layout, nearest first, going by a sample of its elements."""
    sample, found = _sample(values), list[Option]()
    for layout in allowed(record.shape, values.shape):
        if layout.is_hidden(values.shape):
            # A symmetric matrix may be nearer transposed, by the luck of its rounding.
            asymmetry = distance(_sample(layout.convert(values, values.shape)), sample)
            if record.is_output or asymmetry < found[0].distance / 2:
                continue
        gap = distance(record.sample(layout, values.shape), sample)
        found.append(Option(gap, record, layout))
    # A record that is far off is nearer in one of the many orders of heads by chance alone.
    if found[0].layout.split and all(
        found[0].distance < _BY_CHANCE * one.distance for one in found
    ):
        return [found[0], *sorted(found[1:], key=lambda option: option.distance)]
    return sorted(found, key=lambda option: option.distance)


def _sample(values: Array) -> Array:
    sample: Array = values[_sampled_places(values.shape)]
    return sample


@lru_cache(256)
def _sampled_places(shape: Shape) -> tuple[Array, ...]:
    size = prod(shape)
    picks = np.random.default_rng(0).integers(size, size=_SAMPLE) if size > _SAMPLE else range(size)
    return np.unravel_index(np.asarray(picks, int), shape) if shape else ()


def distance(recorded: Array, values: Array) -> float:
    """As a share of the values' size. Equal infinities, NaNs and masked scores are left out."""
    gap, size = np.linalg.norm(np.subtract(recorded, values, dtype=float)), np.linalg.norm(values)
    if gap < np.inf and 0 < size < FLOAT16.largest:  # Then there are none.
        return float(gap) / max(float(size), FLOOR)  # Less than that may underflow in the port.
    if (is_masked := (values <= -FLOAT16.largest) & (recorded == values)).any():
        recorded, values = recorded[~is_masked], values[~is_masked]
    gap = np.linalg.norm(distances(recorded, values))
    if np.isinf(gap):
        values = np.where(_is_infinite_mask(values) & (recorded == -np.inf), -np.inf, values)
        gap = np.linalg.norm(distances(recorded, values))
    size = np.linalg.norm(np.where(np.isfinite(values), values, 0))
    return float(np.nan_to_num(gap / size, nan=np.inf)) if gap else 0.0


class Records:
    def __init__(self, layers: Mapping[str, Array], *, are_outputs: bool = False) -> None:
        self.all = [
            Record(name, shape, place, layers, is_output=are_outputs)
            for place, (name, shape) in enumerate(shapes(layers).items())
        ]
        self._free_all()

    def afresh(self) -> "Records":
        """With none taken. What is known of each record's values is shared."""
        fresh = copy(self)
        fresh._free_all()
        return fresh

    def _free_all(self) -> None:
        self.free = dict.fromkeys(self.all)
        """Those that no layer has taken, in order."""
        self._by_size = defaultdict[int, dict[Record, None]](dict)
        for record in self.all:
            self._by_size[prod(record.shape)][record] = None

    def take(self, record: Record) -> None:
        self.free.pop(record, None)
        self._by_size[prod(record.shape)].pop(record, None)

    def following(self, place: int, size: int) -> Iterator[Record]:
        return (record for record in self._by_size[size] if record.place > place)

    def alike(
        self, values: Array, allowed: Layouts = layouts, without: Iterable[Record] = ()
    ) -> list[Option]:
        """The free records that are near these values, nearest first."""
        records = [record for record in self._by_size[values.size] if record not in without]
        if not records:
            return []
        gaps = _apart(np.array([record.fingerprint for record in records]), _fingerprint(values))
        likely = np.argsort(gaps.round(9), kind="stable")[:_MOST_ALIKE]
        found = (
            options(records[index], values, allowed)[0]
            for index in likely
            if gaps[index] < 2 * NEAR
        )
        return sorted(
            (option for option in found if option.distance < NEAR),
            key=lambda option: option.distance,
        )


def first_equal(records: list[Record], values: Array, tolerance: float) -> Record | None:
    """Of these records of the values' size, the first within that distance, in any layout."""
    gaps = _apart(np.array([record.fingerprint for record in records]), _fingerprint(values))
    # The largest element, which is part of a fingerprint, may hold all of the distance.
    likely = compress(records, gaps < tolerance * np.sqrt(values.size))
    return next((own for own in likely if options(own, values)[0].distance < tolerance), None)


def _fingerprint(values: Array) -> Array:
    """Four numbers that no layout changes. The first is the values' size."""
    flat = np.ravel(values, "K").astype(np.float64, copy=False)
    squares = flat @ flat
    if not squares < FLOAT16.largest**2:
        flat = np.where(np.isfinite(flat) & ~_is_infinite_mask(flat), flat, 0)
        squares = flat @ flat
    ends = (flat.max(initial=0) / 4, flat.min(initial=0) / 4)
    return np.array([np.sqrt(squares / max(flat.size, 1)), flat.sum() / max(flat.size, 1), *ends])


def _is_infinite_mask(values: Array) -> Array:
    """Where a port in float16 holds −inf."""
    return values < -FLOAT16.largest


def _apart(fingerprints: Array, own: Array) -> Array:
    return np.abs(fingerprints - own).max(-1) / (np.abs(own).max() or 1.0)
