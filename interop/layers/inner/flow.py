"""Follows a value back through a graph, whatever framework spelled it out."""

from collections import defaultdict
from functools import cached_property
from math import prod

from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Node
from interop.layers.records import Shape
from interop.ops.dataflow import POINTWISE


class Flow:
    def __init__(self, evaluator: Evaluator) -> None:
        self.graph, self.value = evaluator.graph, evaluator.value
        self.signals = signals(self.graph)
        self._shapes: dict[str, Shape | None] = {}

    def shape(self, tensor: str) -> Shape:
        """Empty unless it holds floats."""
        if tensor not in self._shapes:
            value = self.value(tensor)
            self._shapes[tensor] = value.shape if value.dtype.kind == "f" else None
        return self._shapes[tensor] or ()

    def size(self, tensor: str) -> int:
        return prod(self.shape(tensor))

    def producer(self, tensor: str) -> Node | None:
        place = self.graph.producers.get(tensor)
        return None if place is None else self.graph.nodes[place]

    def place(self, tensor: str) -> int:
        return self.graph.producers.get(tensor, -1)

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.graph.nodes:
            for tensor in node.inputs:
                found[tensor].append(node)
        return found

    def operands(self, node: Node) -> list[str]:
        """What it works on, and not the weights, tables or masks that it applies to that."""
        found = [name for name in node.inputs if name in self.signals and self.shape(name)]
        if node.form not in POINTWISE:
            return found
        return [name for name in found if self.size(name) == max(map(self.size, found))]

    def moved_from(self, tensor: str) -> str | None:
        """The tensor with the same numbers that it was reshaped, reordered or copied from."""
        node = self.producer(tensor)
        if node is None or (not node.only_moves and node.form != "other"):
            return None
        operands = self.operands(node)
        if len(operands) != 1 or self.size(operands[0]) != self.size(tensor):
            return None
        others = [name for name in node.inputs if name not in operands]
        joins_an_empty_cache = others and not any(map(self.size, others))
        return operands[0] if node.only_moves or joins_an_empty_cache else None

    def forms(self, tensor: str) -> list[str]:
        """It, and each that it was moved from. The last is the one that was computed."""
        found = [tensor]
        while earlier := self.moved_from(found[-1]):
            found.append(earlier)
        return found

    def later_forms(self, tensor: str) -> list[str]:
        """It, and each that it is moved to, as long as nothing else reads them."""
        found = [tensor]
        while len(readers := self.readers[found[-1]]) == 1:
            if self.moved_from(readers[0].outputs[0]) != found[-1]:
                break
            found.append(readers[0].outputs[0])
        return found

    def is_computed_from(self, tensor: str, earlier: str) -> bool:
        seen, pending = set[str](), [tensor]
        while pending and earlier not in seen:
            node = self.producer(name := pending.pop())
            if node and self.place(name) > self.place(earlier):
                pending += set(node.inputs) - seen
                seen.update(node.inputs)
        return earlier in seen


def signals(graph: Graph) -> set[str]:
    """The tensors that vary with the inputs, apart from ids, masks and what is made of them."""
    weights = (
        name for name, values in graph.given.items() if values.dtype.kind == "f" and values.size > 1
    )
    return graph.computed_from(weights) & graph.varying
