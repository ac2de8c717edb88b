"""Computes any tensor of a graph on demand, from the nearest tensors that are already known."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.graph.graph import Graph, Node
from interop.graph.memo import Memo
from interop.graph.rows import RowReader
from interop.numerics.noise import Noise

Load = Callable[[], Array]

_CACHED_BYTES, _CACHED_TENSORS = 1 << 29, 512
_LARGE_BYTES, _WIDENED_BYTES = 1 << 16, 1 << 27
_NODES_SINCE_FLATTEN = 8
_ORIGINAL = "\0"
"""Ends the name of what a tensor was before it was overridden."""


@dataclass(frozen=True, eq=False)
class Span:
    """What lies between a tensor and the pins or inputs that it is computed from."""

    nodes: list[Node]
    tensors: set[str]
    """All that those nodes read or give, and the tensor itself."""
    pins: list[str]

    @cached_property
    def computed(self) -> set[str]:
        return {tensor for node in self.nodes for tensor in node.outputs}

    @cached_property
    def layers(self) -> set[str]:
        return {node.layer for node in self.nodes}


class Evaluator:
    """A tensor may be *pinned* to the port's record: what follows it then starts from that."""

    def __init__(self, graph: Graph, memo: Memo | None = None) -> None:
        """Those that share a `memo` must have the same nodes, inputs and weights."""
        self.graph, self.memo = graph, memo
        self.pins: dict[str, Load] = {}
        self.work = 0
        """How many numbers it and its forks have computed, with a charge for each node."""
        self._kept: Collection[str] = graph.worth_keeping
        self._cache = OrderedDict[str, Array]()
        self._overrides: dict[str, Node] = {}
        self._parent: Evaluator | None = None
        self._shared_before = 0

    def pin(self, tensor: str, load: Load) -> None:
        self.pins[tensor] = load
        place = self._place(tensor)
        for stale in [name for name in self._cache if self._place(name) >= place]:
            if stale == tensor or stale not in self.pins:
                del self._cache[stale]

    def fork(self, overrides: Iterable[Node] = (), pins: Mapping[str, Load] = {}) -> "Evaluator":
        """With more pins, and other nodes for some tensors.

        An override that reads a tensor which it gives gets the original.
        """
        fork = Evaluator.__new__(Evaluator)
        vars(fork).update(vars(self), _cache=OrderedDict(), _parent=self, pins=self.pins | {**pins})
        fork.memo = None
        fork._overrides = self._overrides | {
            tensor: node for node in overrides for tensor in node.outputs
        }
        changed = [
            *pins,
            *(tensor for tensor, _ in fork._overrides.items() - self._overrides.items()),
        ]
        fork._shared_before = min(map(self._place, changed), default=len(self.graph.nodes))
        return fork

    def keep_steps(self) -> None:
        """Those inside layers are kept too from now on, for a look at every tensor."""
        self._kept = self.graph.producers

    def without_pin(self, tensor: str) -> "Evaluator":
        evaluator = Evaluator(self.graph)
        evaluator.pins = {name: load for name, load in self.pins.items() if name != tensor}
        if tensor not in self.pins and tensor in self.graph.outputs.values():
            evaluator._cache = self._cache.copy()  # For every layer, that would hold too much.
        return evaluator

    def value(self, tensor: str) -> Array:
        """What the layers after it get: its pin, if it has one."""
        if (known := self._cached(tensor)) is not None:
            return known
        run = partial(self._run, tensor, None, unpinned=False)
        if self.memo is None or tensor not in self._kept or tensor in self.pins:
            return run()
        values = self.memo.get((tensor, self.pins_before(tensor)), run)
        self._remember(tensor, values)
        return values

    def outputs(self) -> Tensors:
        return {name: self.value(tensor) for name, tensor in self.graph.outputs.items()}

    def computed(self, tensor: str, noise: Noise | None = None) -> Array:
        """What the reference makes of it, whether or not it is pinned."""
        return self._run(tensor, noise, unpinned=True)

    def span(self, tensor: str) -> Span:
        graph, places, pins = self.graph, set[int](), []
        tensors, pending = {tensor}, [tensor]
        while pending:
            name = pending.pop()
            if name in self.pins and name != tensor:
                pins.append(name)
            elif (place := graph.producers.get(name)) is not None and place not in places:
                places.add(place)
                fresh = set(graph.nodes[place].inputs) - tensors
                tensors |= fresh
                pending += fresh
        return Span([graph.nodes[place] for place in sorted(places)], tensors, pins)

    def pins_before(self, tensor: str) -> frozenset[tuple[str, Load]]:
        """All that its value depends on, apart from the graph."""
        return frozenset((pin, self.pins[pin]) for pin in self.span(tensor).pins)

    def unflattened(self, tensor: str) -> tuple[int, ...]:
        """If it is a batch of flat rows, its shape before they were flattened. Otherwise ()."""
        graph, flat = self.graph, self.value(tensor)
        for _ in range(_NODES_SINCE_FLATTEN if flat.ndim == 2 else 0):
            inputs = (
                graph.nodes[graph.producers[tensor]].inputs if tensor in graph.producers else ()
            )
            tensor = next((name for name in inputs if name in graph.varying), "")
            if not tensor or (values := self.value(tensor)).size != flat.size:
                break
            if values.ndim > 2:
                several = sum(size > 1 for size in values.shape[1:]) > 1
                return values.shape if several and len(values) == len(flat) else ()
        return ()

    def _run(self, target: str, noise: Noise | None, unpinned: bool) -> Array:
        freed = target if unpinned and target in self.pins else None
        values: dict[str, Array] = {}
        plan: dict[Node, list[str]] = {}
        pending: list[tuple[str, Node | None]] = [(target, None)]
        seen = set[str]()
        while pending:
            name, ready = pending.pop()
            if ready is not None:
                plan.setdefault(ready, self._inputs(ready))
            elif name not in seen:
                seen.add(name)
                node = self._node(name, freed)
                known = None if noise or name == freed else self._cached(name)
                if known is not None:
                    values[name] = known
                elif node is not None:
                    pending += [(name, node), *((operand, None) for operand in self._inputs(node))]
        uses = Counter(tensor for inputs in plan.values() for tensor in inputs)

        def take(name: str) -> Array:
            if name not in values:
                values[name] = self._load(name)
                if noise is not None:
                    values[name] = self._held(name.removesuffix(_ORIGINAL), values[name], noise)
            uses[name] -= 1
            return values[name] if uses[name] > 0 or name == target else values.pop(name)

        def operand_of(node: Node, name: str) -> Array:
            taken = take(name)
            if node.rounds is None or node.rounds.tensor != name:
                return taken
            return node.rounds.rounded(self.value(name) if noise else taken, taken, noise)

        for node, inputs in plan.items():
            results: Sequence[Array]
            if isinstance(node, RowReader) and self._is_as_given(node.matrix):
                uses[node.matrix] -= 1
                others = {name: operand_of(node, name) for name in inputs if name != node.matrix}
                hold = partial(self._held_rows, node.matrix, noise)
                results = [node.by_rows(self.graph.given[node.matrix], hold, others, noise)]
            else:
                results = node.compute([operand_of(node, name) for name in inputs], noise)
            for output, result in zip(node.outputs, results, strict=True):
                replaced = self._overrides.get(output, node) is not node
                name = output + _ORIGINAL * replaced
                self._charge(result.size)
                if name in seen and self._node(name, freed) is node:
                    values[name] = result
                    if not noise and name != freed and name in self._kept:
                        self._remember(name, result)
        return take(target)

    def _node(self, name: str, freed: str | None) -> Node | None:
        tensor = name.removesuffix(_ORIGINAL)
        if name in self._overrides:
            return self._overrides[name]
        if tensor in self.pins and tensor != freed:
            return None
        place = self.graph.producers.get(tensor)
        return None if place is None else self.graph.nodes[place]

    def _inputs(self, node: Node) -> list[str]:
        return [tensor + _ORIGINAL * (tensor in node.outputs) for tensor in node.inputs]

    def _load(self, name: str) -> Array:
        tensor = name.removesuffix(_ORIGINAL)
        if tensor not in self.pins:
            return self._given(tensor)
        if name != tensor:
            return _widened(self.pins[tensor]())
        if (values := self._cached(name)) is None:
            self._remember(name, values := _widened(self.pins[tensor]()))
        return values

    def _given(self, tensor: str) -> Array:
        """A search makes many passes with overrides, so those keep what they have widened."""
        kept = self.graph.widened
        if tensor in kept:
            return kept[tensor]
        values = _widened(self.graph.given[tensor])
        is_large = values.nbytes > _LARGE_BYTES
        if self._overrides and is_large and _size([values, *kept.values()]) <= _WIDENED_BYTES:
            kept[tensor] = values
        return values

    def _held(self, tensor: str, values: Array, noise: Noise) -> Array:
        """As a port may hold a record, an input, a constant or a weight."""
        if tensor in self.pins:
            return noise.recorded(values)
        # A number that an input is compared with must stay equal to it.
        if tensor in self.graph.varying or values.size == 1:
            return noise.loaded(values)
        return noise.if_not_mixed.stored(values)

    def _is_as_given(self, tensor: str) -> bool:
        is_replaced = tensor in self.pins or tensor in self._overrides
        return tensor in self.graph.given and not is_replaced

    def _held_rows(self, tensor: str, noise: Noise | None, rows: Array) -> Array:
        return _widened(rows) if noise is None else self._held(tensor, _widened(rows), noise)

    def _place(self, tensor: str) -> int:
        return self.graph.producers.get(tensor, self.graph.first_use.get(tensor, 0))

    def _holder(self, tensor: str) -> "Evaluator":
        """What comes before a fork's first change is shared with its parent."""
        if self._parent is not None and self._place(tensor) < self._shared_before:
            return self._parent._holder(tensor)
        return self

    def _cached(self, name: str) -> Array | None:
        cache = self._holder(name)._cache
        if name in cache:
            cache.move_to_end(name)
        return cache.get(name)

    def _remember(self, tensor: str, values: Array) -> None:
        cache = self._holder(tensor)._cache
        cache[tensor] = values
        while len(cache) > _CACHED_TENSORS or (
            values.nbytes > _LARGE_BYTES
            and len(cache) > 2
            and _size(cache.values()) > _CACHED_BYTES
        ):
            cache.popitem(last=False)

    def _charge(self, numbers: int) -> None:
        self.work += numbers + 10_000
        if self._parent is not None:
            self._parent._charge(numbers)


def _widened(values: Array) -> Array:
    return values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values


def _size(arrays: Iterable[Array]) -> int:
    return sum(array.nbytes for array in arrays)
