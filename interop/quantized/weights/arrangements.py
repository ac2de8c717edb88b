"""The orders in which a file may hold a tensor's numbers, and a quick look at which is its own.

Wrong orders, such as a flipped kernel's, are among them. The layer is then judged with the model's
exact numbers in that wrong order, so its fault is named as it is in a float file.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations
from math import isqrt

import numpy as np

from interop.base.arrays import Array
from interop.port_files.quantized import Constant

Arrangement = Callable[[Array], Array]
"""From a tensor of the model's to a view of it, whose numbers come in the file's order."""

_MOST_AXES = 5
_CHANNELS, _IN_EACH = 12, 96
"""The size of a sample."""


def transposes(shape: tuple[int, ...]) -> Iterator[Arrangement]:
    long = tuple(size for size in shape if size > 1)
    orders = permutations(range(len(long))) if len(long) <= _MOST_AXES else [range(len(long))]
    yield from (partial(_viewed, long, tuple(order), ()) for order in orders)


def rarer_orders(shape: tuple[int, ...]) -> Iterator[Arrangement]:
    """A convolution's kernel flipped or for BGR; a matrix with one side flattened the other way."""
    if len(shape) > 2:
        rank = len(shape)
        colors = ([axis] for axis in (1, rank - 2) if shape[axis] == 3)
        for axes in (range(rank - 2), range(2, rank), *colors) if rank <= _MOST_AXES else ():
            orders = permutations(range(rank))
            yield from (partial(_viewed, shape, order, tuple(axes)) for order in orders)
    elif len(shape) == 2:
        rows, columns = shape
        for split in _factorings(rows):
            for order in ((1, 0, 2), (2, 1, 0)):
                yield partial(_viewed, (*split, columns), order, ())
        for split in _factorings(columns):
            for order in ((0, 2, 1), (2, 1, 0)):
                yield partial(_viewed, (rows, *split), order, ())


def _viewed(
    shape: tuple[int, ...], order: tuple[int, ...], flipped: tuple[int, ...], values: Array
) -> Array:
    return np.flip(values.reshape(shape), flipped).transpose(order)


def _factorings(size: int) -> list[tuple[int, int]]:
    small = [factor for factor in range(2, isqrt(size) + 1) if size % factor == 0]
    return [(factor, size // factor) for factor in sorted({*small, *(size // f for f in small)})]


class Sample:
    """Some of a constant's elements, from those of its channels that use the most levels."""

    def __init__(self, constant: Constant) -> None:
        values, axis = np.atleast_1d(constant.values), constant.channel_axis
        places = np.arange(values.size).reshape(values.shape)
        rows = places.reshape(1, -1) if axis is None else by_channel(places, axis)
        most = _IN_EACH * (_CHANNELS if axis is None else 1)
        if rows.shape[1] > most:
            rows = rows[:, np.random.default_rng(0).choice(rows.shape[1], most, replace=False)]
        own = values.flat[rows].astype(np.float64)
        usage = np.abs(own / np.broadcast_to(constant.step, values.shape).flat[rows]).sum(1)
        best = np.argsort(-usage, kind="stable")[: min(_CHANNELS, np.count_nonzero(usage))]
        self._places, self._own = rows[best], own[best]

    def likeness(self, arranged: Array) -> float:
        """The mean cosine of its channels with those, whatever factor each has. Zeros fit any."""
        if not self._own.size:
            return 1.0
        other = np.atleast_1d(arranged).flat[self._places].astype(np.float64)
        sizes = np.linalg.norm(self._own, axis=1) * np.linalg.norm(other, axis=1)
        return float(np.nan_to_num(np.abs((self._own * other).sum(1)) / sizes).mean())


def by_channel(values: Array, axis: int) -> Array:
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
