"""All of a model's tensors side by side, so that one NumPy call serves them all."""

from collections.abc import Iterable
from math import prod

import numpy as np

from interop.base.arrays import Array, Shapes, Tensors


class Packing:
    """Maps named tensors to the columns of a [steps, size] matrix.

    `state` names those that no optimizer moves, such as moving averages and frozen weights.
    """

    def __init__(self, shapes: Shapes, state: Iterable[str] = ()) -> None:
        self.shapes = shapes
        self.names = list(shapes)
        self.state = frozenset(state)
        self.trained = [name for name in shapes if name not in self.state]
        self.sizes = np.array([prod(shape) for shape in shapes.values()], int)
        self.size = int(self.sizes.sum())
        self._starts = np.cumsum(self.sizes) - self.sizes
        self.columns = {
            name: slice(int(start), int(start + size))
            for name, start, size in zip(shapes, self._starts, self.sizes, strict=True)
        }

    def pack(self, tensors: Tensors, steps: int) -> Array:
        """A float64 matrix, with zeros for tensors that are not given."""
        packed = np.zeros((steps, self.size))
        for name, values in tensors.items():
            packed[:, self.columns[name]] = values.reshape(steps, -1)
        return packed

    def unpack(self, packed: Array) -> Tensors:
        """Views of a matrix, each [steps, ...]."""
        return {
            name: packed[:, self.columns[name]].reshape(len(packed), *shape)
            for name, shape in self.shapes.items()
        }

    def part(self, columns: slice) -> "Packing":
        """The packing of these columns alone. Its tensors are flat, and may be empty."""
        edges = np.clip([*self._starts, self.size], columns.start, columns.stop)
        sizes = zip(self.names, np.diff(edges).tolist(), strict=True)
        return Packing({name: (size,) for name, size in sizes}, self.state)

    def mask(self, names: Iterable[str]) -> Array:
        """True in the columns of these tensors."""
        chosen = set(names)
        return self.spread(np.array([name in chosen for name in self.names]))

    def largest(self, packed: Array) -> Array:
        """[steps, tensors]: each tensor's largest value."""
        return np.maximum.reduceat(packed, self._starts, axis=-1)

    def touched(self, packed: Array) -> Array:
        """[tensors]: whether any step has a value other than zero in each tensor."""
        return self.largest(np.count_nonzero(packed, axis=0)) > 0

    def norms(self, packed: Array) -> Array:
        """[steps, tensors]: each tensor's Euclidean norm."""
        return np.sqrt(np.add.reduceat(packed * packed, self._starts, axis=-1))

    def spread(self, by_tensor: Array) -> Array:
        """Repeat each tensor's value over its columns."""
        return np.repeat(by_tensor, self.sizes, axis=-1)
