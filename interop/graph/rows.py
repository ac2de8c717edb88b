"""Nodes that read a large matrix row by row, so that it is never widened to float64 as a whole."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.graph.graph import Node
from interop.numerics.noise import Noise

LARGE = 1 << 21
"""A matrix with more elements than this is worth it."""
_BLOCK = 1 << 19

Hold = Callable[[Array], Array]
"""From rows as they are stored to rows as a node gets them: in float64, and perhaps with noise."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RowReader(Node):
    matrix: str

    def by_rows(self, stored: Array, hold: Hold, others: Tensors, noise: Noise | None) -> Array:
        """What `compute` gives, from the matrix as it is stored and the other inputs by name."""
        raise NotImplementedError

    def _with(self, inputs: Tensors, noise: Noise | None) -> Array:
        return self.compute([inputs[name] for name in self.inputs], noise)[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(RowReader):
    """It gives the row of each id."""

    ids: str

    def by_rows(self, stored: Array, hold: Hold, others: Tensors, noise: Noise | None) -> Array:
        ids = others[self.ids]
        if ids.dtype.kind in "iu" and ((ids >= 0) & (ids < len(stored))).all():
            return hold(stored[ids])
        return self._with(others | {self.matrix: hold(stored)}, noise)


@dataclass(frozen=True, eq=False, kw_only=True)
class Projection(RowReader):
    """Each row gives one channel of its output."""

    bias: str | None

    def by_rows(self, stored: Array, hold: Hold, others: Tensors, noise: Noise | None) -> Array:
        step, parts = max(_BLOCK // stored.shape[1], 1), []
        for start in range(0, len(stored), step):
            rows = np.s_[start : start + step]
            block = {self.matrix: hold(stored[rows])}
            if self.bias is not None:
                block[self.bias] = others[self.bias][rows]
            parts.append(self._with(others | block, noise))
        return np.concatenate(parts, -1)
