"""A tensor that a port may hold, and which of the model's numbers lie where in it."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Tensors

Shape = tuple[int, ...]

_SAMPLE = 256
_NEAR = 0.3
"""As a share of a tensor's spread: more than 8 bits lose, and far less than a shuffle does."""
_FEW, _NEAR_FOR_FEW = 16, 0.01
"""A handful of numbers may be roughly alike by chance."""


class Reorder(NamedTuple):
    """The model's numbers, seen in the shape `view`, lie in the port in the order of `axes`."""

    view: Shape
    axes: tuple[int, ...]
    gates: int | None = None
    """An axis of `view` whose first two entries change places, as a GRU's gates do."""

    def to_model(self, stacked: Array) -> Array:
        held = stacked.reshape(len(stacked), *(self.view[axis] for axis in self.axes))
        return self._swapped(held.transpose(0, *(1 + np.argsort(self.axes))))

    def to_port(self, stacked: Array) -> Array:
        seen = self._swapped(stacked.reshape(len(stacked), *self.view))
        return seen.transpose(0, *(1 + axis for axis in self.axes))

    def _swapped(self, stacked: Array) -> Array:
        return stacked if self.gates is None else stacked.take([1, 0, 2], 1 + self.gates)


@lru_cache(maxsize=4096)
def sample(reorder: Reorder) -> tuple[Array, Array]:
    """Where a few numbers lie in the model, and where in the port, as flat indices."""
    size = prod(reorder.view)
    ours = np.arange(size) if size <= _SAMPLE else _drawn(size)
    if len(reorder.view) < 2:
        return ours, ours
    index = list(np.unravel_index(ours, reorder.view))
    if reorder.gates is not None:
        index[reorder.gates] = np.array([1, 0, 2])[index[reorder.gates]]
    held = [reorder.view[axis] for axis in reorder.axes]
    return ours, np.ravel_multi_index([index[axis] for axis in reorder.axes], held)


@lru_cache(maxsize=256)
def _drawn(size: int) -> Array:
    return np.random.default_rng(0).integers(size, size=_SAMPLE)


class Segment(NamedTuple):
    """One of the model's tensors, or one of its equal pieces, within a port's tensor."""

    tensor: str
    reorder: Reorder
    piece: int = 0
    place: int = 0
    """Which piece of the port's tensor it is."""

    @property
    def size(self) -> int:
        return prod(self.reorder.view)

    def of_port(self, stacked: Array) -> Array:
        """From a port's [steps, ...] values, in the model's order."""
        return self.reorder.to_model(self._cut(stacked, self.place))

    def of_model(self, stacked: Array) -> Array:
        """From the model's [steps, ...] values, in the port's order."""
        return self.reorder.to_port(self._cut(stacked, self.piece))

    def _cut(self, stacked: Array, piece: int) -> Array:
        return stacked.reshape(len(stacked), -1)[:, piece * self.size : (piece + 1) * self.size]


@dataclass(frozen=True)
class Slot:
    name: str
    """What the port may call it."""
    shape: Shape
    segments: tuple[Segment, ...]
    summed: bool = False
    """One side has two biases here, and the other their sum."""

    def fit(self, found: Shape) -> int | None:
        """0 for this shape, 1 with other axes of one, 2 with axes merged or split, else None."""
        if found == self.shape:
            return 0
        if prod(found) != prod(self.shape) or len(found) == len(self.shape) == 2:
            return None  # (1, n) is not (n, 1).
        theirs, ours = (set(np.cumprod((1, *shape)).tolist()) for shape in (found, self.shape))
        return 1 if theirs == ours else 2 if theirs < ours or theirs > ours else None

    def distance(self, port: Array, start: Tensors) -> float | None:
        """How far a port's values are from the model's start, if they are near. Values that are
        all the same resemble anything, so they give None too."""
        if self.summed:
            return None
        ours, theirs = [], []
        for segment in self.segments:
            here, there = sample(segment.reorder)
            ours.append(start[segment.tensor].flat[here + segment.piece * segment.size])
            theirs.append(port.flat[there + segment.place * segment.size])
        own = np.concatenate(ours, dtype=float)
        if not own.max() > own.min():
            return None
        share = float(np.sqrt(np.mean((np.concatenate(theirs) - own) ** 2)) / own.std())
        return share if share < (_NEAR if own.size >= _FEW else _NEAR_FOR_FEW) else None


class Way(NamedTuple):
    """One way to hold a layer. A layer's ways have the same slots, by name and in order."""

    slots: tuple[Slot, ...]
    kind: str = ""
    """What sets it apart from the layer's first way, as a warning would say it."""
    likely: bool = True
    """Whether it is worth a trial where the starting weights cannot tell."""
