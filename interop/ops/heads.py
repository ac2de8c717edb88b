"""How attention splits its projections into heads, shares key heads, and merges the results.

Each wrong way only reorders the projections and the merged result, so no fault looks inside.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, overriding
from interop.graph.graph import Node
from interop.graph.operation import Operation, Sample
from interop.ops.attention import Attention
from interop.ops.dataflow import Dataflow

Reorder = Callable[[Array], Array]
"""Takes [row, position, head, depth], and gives the same numbers in another order."""

_ROLES = ("queries", "keys", "values")
_REMEDY = "reshape to [position, head, depth], and then swap the first two"
_WAYS: dict[str, tuple[Reorder, Reorder]] = {
    "by a reshape alone, without swapping positions and heads": (
        lambda x: x.reshape(len(x), x.shape[2], x.shape[1], -1).swapaxes(1, 2),
        lambda y: y.swapaxes(1, 2),
    ),
    "as [depth, head], with their channels interleaved": (
        lambda x: x.reshape(*x.shape[:2], -1, x.shape[2]).swapaxes(2, 3),
        lambda y: y.swapaxes(2, 3),
    ),
}
"""How a port may split heads, and how it would then merge them."""


@dataclass(frozen=True, eq=False)
class Heads(Operation):
    projections: tuple[str, ...]
    """The queries, keys and values, before they are split."""
    merged: str
    heads: int
    key_heads: int
    rows: int = 1
    tiles: bool = False
    """Whether query head h has the key head h mod key_heads, and not h div its group's size."""
    is_packed: bool = False
    """Whether one product gives all three projections."""

    def is_in(self, span: Span) -> bool:
        return self.merged in span.computed

    def faults(self, context: FaultContext) -> Faults:
        fault = partial(Fault, "head-order-differs")
        if 1 < self.key_heads < self.heads:
            ways = ["repeats each shared key head in place", "tiles its shared key heads"]
            own, other = reversed(ways) if self.tiles else ways
            yield fault(
                "shared", f"{other}, and the reference {own}; do as it does", self._regrouped
            )
        for way, (split, merge) in _WAYS.items() if self.heads > 1 else ():
            counts = zip(
                self.projections, (self.heads, self.key_heads, self.key_heads), strict=True
            )
            splitting = [self._reordered(name, count, split) for name, count in counts]
            merging = [self._reordered(self.merged, self.heads, merge)]
            for verb, nodes, rarity in (
                ("splits and merges", splitting + merging, 4),
                ("splits", splitting, 9),
                ("merges", merging, 9),
            ):
                summary = f"{verb} its heads {way}; {_REMEDY}, and merge them the same way back"
                yield fault(verb + way, summary, partial(list, nodes), rarity=rarity)
        if self.is_packed:
            yield from self._swaps(context)

    def _swaps(self, context: FaultContext) -> Faults:
        for (role, one), (other_role, other) in combinations(
            zip(_ROLES, self.projections, strict=True), 2
        ):
            if context.shape(one) == context.shape(other):
                summary = f"has the weights of its {role} and {other_role} swapped; swap them back"
                swap = overriding([one, other], [one, other], lambda a, b: [b, a])
                yield Fault("weights-swapped", role + other_role, summary, partial(list, [swap]))

    def _regrouped(self) -> list[Node]:
        """Each query head goes to a place that has the key head which the port gives it."""
        group = self.heads // self.key_heads
        order = np.arange(self.heads).reshape(-1, group if self.tiles else self.key_heads).T.ravel()
        there, back = (partial(np.take, indices=at, axis=2) for at in (order, np.argsort(order)))
        return [
            self._reordered(self.projections[0], self.heads, there),
            self._reordered(self.merged, self.heads, back),
        ]

    def _reordered(self, tensor: str, heads: int, reorder: Reorder) -> Node:
        def function(x: Array) -> list[Array]:
            depth = x.shape[-1] if x.ndim > 3 else x.shape[-1] // heads
            return [reorder(x.reshape(self.rows, -1, heads, depth)).reshape(x.shape)]

        return overriding([tensor], [tensor], function, roundings=1)


def heads_of(flow: Dataflow, attention: Attention, biases: Collection[str]) -> Heads | None:
    operands = attention.query, attention.key, attention.value
    ways = [flow.way_back(operand) for operand in operands]
    projections = tuple(_projection(flow, way, biases) for way in ways)
    queries, keys = (flow.value(name) for name in projections[:2])
    if len(set(projections)) < 3 or min(queries.ndim, keys.ndim) < 2:
        return None
    heads, key_heads = (
        x.shape[-2] if x.ndim > 3 else x.shape[-1] // attention.depth for x in (queries, keys)
    )
    if not key_heads or heads % key_heads:
        return None
    merged = attention.output
    while (
        (reader := flow.reader(merged)) and reader.only_moves and reader.outputs[0] in flow.computed
    ):
        merged = reader.outputs[0]
    return Heads(
        attention.layer,
        projections,
        merged,
        heads,
        key_heads,
        rows=len(queries) if queries.ndim > 2 else 1,
        tiles=_tiles(flow.value(attention.value), heads, key_heads),
        is_packed=len({way[-1] for way in ways}) == 1,
    )


def _projection(flow: Dataflow, way: list[str], biases: Collection[str]) -> str:
    """The earliest tensor of the way that has its bias, and is cut off from the other two."""
    for place, tensor in enumerate(way):
        node = flow.producer(tensor)
        if node and any(flow.origin(name) in biases for name in flow.constants(node)):
            way = way[: place + 1]
            break
    return min(reversed(way), key=lambda tensor: flow.value(tensor).size)


def _tiles(values: Array, heads: int, key_heads: int) -> bool:
    """Whether the values' heads come round again, once they are shared out."""
    axes = [axis for axis, size in enumerate(values.shape) if size == heads > key_heads]
    return any(np.array_equal(values.take(0, axis), values.take(key_heads, axis)) for axis in axes)


_PROJECTIONS = ("query", "key", "value")
SAMPLES = {
    name: Sample(
        Heads("", _PROJECTIONS, "y", heads=4, key_heads=key_heads),
        x=(2, 5, 6),
        query=(6, 12),
        key=(6, 3 * key_heads),
        value=(6, 3 * key_heads),
        out=(12, 6),
    )
    for name, key_heads in (("own keys", 4), ("shared keys", 2))
}
