"""The weights that share a scale, and the ways in which a quantizer cuts a tensor into those."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import ml_dtypes
import numpy as np

from interop.base.arrays import Array

BLOCKS = (256, 128, 64, 32, 16)
HALF_TYPES = (np.dtype(ml_dtypes.bfloat16), np.dtype(np.float16))

_GLANCE = 256


class Grouping(NamedTuple):
    channel_axes: tuple[int, ...] = ()
    """Each index along these has scales of its own. With none, the tensor has one scale."""
    block: int | None = None
    """If a channel has several scales, how many of its inputs share one."""

    def __str__(self) -> str:
        if self.block:
            return f"by blocks of {self.block}"
        return "by channel" if self.channel_axes else "by tensor"

    def channels(self, tensor: Array) -> Array:
        """One in each row."""
        count = prod(tensor.shape[axis] for axis in self.channel_axes)
        return tensor.transpose(self._order(tensor.ndim)).reshape(count, -1)

    def groups(self, channels: Array) -> Array:
        """One in each row. A short last block is filled with its last value."""
        channels = np.ascontiguousarray(channels, np.float32)
        if self.block and (lacking := -channels.shape[1] % self.block):
            channels = np.pad(channels, [(0, 0), (0, lacking)], "edge")
        return channels.reshape(-1, self.block or channels.shape[1])

    def spread(self, by_group: Array, shape: tuple[int, ...]) -> Array:
        """A tensor in which each element has its group's number."""
        order, count = self._order(len(shape)), prod(shape[axis] for axis in self.channel_axes)
        inputs = prod(shape) // count
        channels = by_group.reshape(count, -1).repeat(self.block or inputs, 1)[:, :inputs]
        return channels.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))

    def _order(self, rank: int) -> list[int]:
        others = (axis for axis in range(rank) if axis not in self.channel_axes)
        return [*self.channel_axes, *others]


def groupings(shape: tuple[int, ...]) -> Iterator[Grouping]:
    """Those with the fewest scales first."""
    yield Grouping()
    rank, size = len(shape), prod(shape)
    axes = [axis for axis in range(rank) if 1 < shape[axis] < size]
    yield from (Grouping((axis,)) for axis in axes)
    if rank > 2:  # A depthwise kernel's channels lie along two axes.
        yield Grouping((rank - 2, rank - 1))
    for block in BLOCKS:
        if rank > 1 and shape[-1] > block:
            yield Grouping(tuple(range(rank - 1)), block)
        if rank > 1 and size // shape[-1] > block:
            yield Grouping((rank - 1,), block)
        if rank > 2 and size // shape[0] > block:
            yield Grouping((0,), block)


@dataclass(frozen=True, eq=False)
class Groups:
    """The port's and the model's have a group in each row. The ends are the port's."""

    port: Array
    model: Array
    low: Array
    high: Array
    half_type: np.dtype | None
    """One that holds all of the port's values, which may thus have been rounded to it."""

    @classmethod
    def of(cls, port: Array, model: Array) -> "Groups":
        return cls(port, model, *ends(port), _half_type(port))

    def __len__(self) -> int:
        return len(self.port)

    def only(self, rows: Array) -> "Groups":
        """`rows` are indices, in order."""
        if len(rows) == len(self):
            return self
        port, model = self.port.take(rows, 0), self.model.take(rows, 0)
        return replace(self, port=port, model=model, low=self.low[rows], high=self.high[rows])

    @cached_property
    def span(self) -> Array:
        return self.high - self.low

    @cached_property
    def largest(self) -> Array:
        return np.maximum(self.high, -self.low)

    @cached_property
    def model_ends(self) -> tuple[Array, Array]:
        return ends(self.model)


def ends(rows: Array) -> tuple[Array, Array]:
    """Each row's least and largest value."""
    if rows.shape[1] > BLOCKS[0]:
        return rows.min(1), rows.max(1)
    columns = np.ascontiguousarray(rows.T)  # NumPy is slow along a short last axis.
    return columns.min(0), columns.max(0)


def rounded_to(dtype: np.dtype | None, values: Array) -> Array:
    return values if dtype is None else values.astype(dtype).astype(np.float32)


def most_rounding(dtype: np.dtype, values: Array) -> Array:
    """How far rounding to this type may have moved a number that is now one of these."""
    limits = ml_dtypes.finfo(dtype)
    _, exponents = np.frexp(np.maximum(np.abs(values), np.float32(limits.tiny)))
    return np.ldexp(np.float32(limits.eps) / 4, exponents)


def _half_type(values: Array) -> np.dtype | None:
    parts = values.ravel()[:_GLANCE], values
    for dtype in HALF_TYPES:
        if all(np.array_equal(rounded_to(dtype, part), part) for part in parts):
            return dtype
    return None
