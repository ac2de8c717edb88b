"""The measured bound: rerun a computation with rounding noise, and see how far each number moves.

It needs only named arrays in and named arrays out.
"""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from interop.arrays import Array, Tensors
from interop.numerics.precision import FLOAT32, Precision

LEAST_ROUNDINGS = 16
"""Of its own size, which every measured value is allowed on top of its noise."""
MARGIN = 10.0
"""A bound, in standard deviations of the noise."""
_LOW_MARGIN = 7.0
"""In a lower precision, a few known roundings make the error, not the way a library sums."""

Summation = Literal["in blocks", "one by one"]
"""How a port adds up a long sum. A plain loop can be a thousand times worse than a library."""


def margin(precision: Precision) -> float:
    return MARGIN if precision is FLOAT32 else _LOW_MARGIN


def is_isolated(shares: Array) -> bool:
    """Whether one or two errors are out of bounds and far above the rest, unlike rounding."""
    return shares.size >= 16 and bool(np.partition(shares, -3)[-3] < min(1, shares.max() / 10))


def is_proportional(errors: Array, values: Array) -> bool:
    """Whether many errors are all the same share of their values, unlike rounding."""
    sizes = np.linalg.norm(errors) * np.linalg.norm(values)
    # Many must matter: the errors of a few large values are proportional by chance.
    many = (np.abs(values) > np.abs(values).max() / 10).sum() >= 16
    return bool(many and abs(errors @ values) > 0.99 * sizes)


class Spread:
    """How far reruns land from `exact`, element by element."""

    def __init__(
        self, exact: Tensors, reruns: Iterable[Tensors] = (), channels: Mapping[str, int] = {}
    ) -> None:
        """`channels` has the axis of each tensor whose channels do not lie along the last."""
        self._exact, self._channels = exact, channels
        self._squares = {name: np.zeros(values.shape) for name, values in exact.items()}
        self.count = 0
        for rerun in reruns:
            self.add(rerun)

    def add(self, rerun: Tensors) -> None:
        self.count += 1
        for name, squares in self._squares.items():
            gap = rerun[name] - self._exact[name]
            gap *= gap
            squares += gap

    def move_to(self, exact: Tensors) -> None:
        """Further reruns are of a computation that differs a little, and gives these results."""
        self._exact = exact

    def deviation(self, name: str) -> Array:
        """Each element's own standard deviation.

        A few reruns may all miss an element by chance. So it may borrow from its row and column,
        within a factor that shrinks as the reruns grow in number.
        """
        own = self._squares[name]
        borrowed = np.minimum(self._by_row_and_column(name), own * (1 + 320 / self.count**2))
        return np.sqrt(np.maximum(own, borrowed) / self.count)

    def pooled_deviation(self, name: str) -> Array:
        """The same, where any element that moved at all may borrow without limit."""
        own = self._squares[name]
        return np.sqrt(np.maximum(own, self._by_row_and_column(name) * (own > 0)) / self.count)

    def even_deviation(self, name: str) -> Array:
        """The same, where no element's is below its channel's or its tensor's average."""
        own = self._squares[name]
        axis = self._channels.get(name, own.ndim - 1)
        channels = own.mean(tuple(it for it in range(own.ndim) if it != axis), keepdims=True)
        return np.sqrt(np.maximum(own, np.maximum(channels, channels.mean())) / self.count)

    def _by_row_and_column(self, name: str) -> Array:
        """The nearest table in which each entry is a row's factor times a column's."""
        squares = self._squares[name]
        mean, axis = squares.mean(), self._channels.get(name, squares.ndim - 1)
        if squares.ndim < 2 or squares.size in (*squares.shape[-1:], len(squares)):
            return mean
        columns = squares.mean(tuple(it for it in range(squares.ndim) if it != axis), keepdims=True)
        return squares.mean(axis, keepdims=True) * (columns / (mean or 1.0))
