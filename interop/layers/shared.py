"""What the walks of one batch share, so that a later one does only what differs."""

from collections.abc import Hashable
from dataclasses import dataclass

from numpy.typing import DTypeLike

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph
from interop.graph.memo import Memo
from interop.layers.judgement import Judgement
from interop.layers.padding import padded_positions
from interop.layers.records import Layout, Option, Record, Shape


@dataclass(frozen=True)
class Loader:
    """Of a record that is taken for a tensor. Those of two walks are equal."""

    record: Record
    layout: Layout
    shape: Shape
    dtype: DTypeLike

    def __call__(self) -> Array:
        values = Option(0, self.record, self.layout).values(self.shape)
        return values.astype(self.dtype, copy=False)


class Shared:
    def __init__(self) -> None:
        self.values = Memo()
        self.judgements: dict[Hashable, Judgement] = {}
        """By the tensor, its record and the pins before it."""
        self._padded: dict[Shape, Array] | None = None

    def padded(self, graph: Graph) -> dict[Shape, Array]:
        if self._padded is None:
            self._padded = padded_positions(Evaluator(graph))
        return self._padded
