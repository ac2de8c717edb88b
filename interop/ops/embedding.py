"""Rows that are taken from a table: by token, or one after another for the positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.operation import Operation, Sample
from interop.ops.dataflow import Dataflow


@dataclass(frozen=True, eq=False)
class Embedding(Operation):
    table: str
    output: str
    first: int | None = None
    """The row of the first position, if it takes them in order."""

    def is_in(self, span: Span) -> bool:
        return self.output in span.computed

    def faults(self, context: FaultContext) -> Faults:
        if (own := self.first) is None:
            return
        shape, rows = context.shape(self.output), context.shape(self.table)[-2]

        def from_row(start: int, table: Array) -> Array:
            return np.broadcast_to(table[..., start : start + shape[-2], :], shape).copy()

        for start in sorted({0, 1, 2, own + 1} - {own}):
            if start + shape[-2] <= rows:
                summary = (
                    f"counts positions from {start}, and the reference from {own}; start there"
                )
                shifted = instead(self.output, [self.table], partial(from_row, start), roundings=1)
                yield Fault("position-differs", str(start), summary, shifted, rarity=start)


def embeddings(flow: Dataflow) -> Iterator[Embedding]:
    for node in flow.nodes:
        if node.form != "other" or len(node.outputs) != 1:
            continue
        others = flow.varying.intersection(node.inputs)
        for table in map(flow.origin, flow.constants(node)):
            if _is_table(flow, table) and not any(map(flow.is_float, others)):
                rows, taken = flow.value(table), flow.value(node.outputs[0])
                is_cut = node.only_moves and table in node.inputs and taken.size < rows.size
                if (is_cut or not node.only_moves) and taken.shape[1:][-1:] == rows.shape[-1:]:
                    yield Embedding(node.layer, table, node.outputs[0], _first(rows, taken))


def _is_table(flow: Dataflow, tensor: str) -> bool:
    values = flow.graph.given.get(tensor)
    is_matrix = values is not None and values.ndim > 1 and values.shape[:-2] in ((), (1,))
    return is_matrix and flow.is_float(tensor)


def _first(table: Array, taken: Array) -> int | None:
    """Only the first positions are compared, since padding may have a row of its own."""
    if not taken.size or taken.shape[-2] < 2:
        return None
    table, leading = table.reshape(table.shape[-2:]), taken.reshape(-1, *taken.shape[-2:])[0, :3]
    for row in np.flatnonzero(table[:, 0] == leading[0, 0]):
        if np.array_equal(table[row : row + len(leading)], leading):
            return int(row)
    return None


SAMPLES = {"positions": Sample(Embedding("", "table", "y", first=1), x=(3, 4, 6), table=(8, 6))}
