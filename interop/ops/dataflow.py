"""Finds its way among some of a graph's nodes, and tries out what they compute.

Each framework and converter has its own spelling of a layer, so one is known by what it computes.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Form, Node

POINTWISE: tuple[Form, ...] = ("pointwise", "add", "multiply", "select")
_LONGEST = 32
_FARTHEST = 128
"""Nodes between a tensor and its next reader, or along the way back to its projection."""
_KEPT_BYTES = 1 << 27


class Dataflow:
    def __init__(self, evaluator: Evaluator, nodes: Sequence[Node]) -> None:
        self.graph, self.nodes, self._evaluator = evaluator.graph, nodes, evaluator
        self._values: Tensors = {}
        self._bytes = 0
        self.varying = self.graph.varying
        self.computed = {tensor for node in nodes for tensor in node.outputs}
        self._readers = defaultdict[str, list[Node]](list)
        for node in nodes:
            for tensor in self.varying.intersection(node.inputs):
                self._readers[tensor].append(node)

    def among(self, nodes: Sequence[Node]) -> "Dataflow":
        """One for other nodes, which shares the values computed."""
        other = Dataflow(self._evaluator, nodes)
        other._values = self._values
        return other

    def value(self, tensor: str) -> Array:
        """A weight comes as it is stored. It keeps what the evaluator does not."""
        if tensor in self.graph.given and tensor not in self.varying:
            return self.graph.given[tensor]
        if tensor not in self._values:
            if self._bytes > _KEPT_BYTES:
                self._values.clear()
                self._bytes = 0
            self._values[tensor] = self._computed(tensor, _LONGEST)
        return self._values[tensor]

    def _computed(self, tensor: str, depth: int) -> Array:
        if tensor in self._values:
            return self._values[tensor]
        node = self.producer(tensor)
        is_known = tensor in self.graph.layers_of or tensor in self._evaluator.pins
        if node is None:
            return self._evaluator.value(tensor)
        if is_known or not depth:
            values = self._evaluator.value(tensor)
        else:
            inputs = [self._computed(name, depth - 1) for name in node.inputs]
            values = node.compute(inputs, None)[node.outputs.index(tensor)]
        self._values[tensor] = values
        self._bytes += values.nbytes
        return values

    def is_float(self, tensor: str) -> bool:
        return self.value(tensor).dtype.kind == "f"

    @property
    def operands(self) -> list[str]:
        """The tensors that the nodes read and that depend on an input, in the order first read."""
        return list(self._readers)

    def producer(self, tensor: str) -> Node | None:
        place = self.graph.producers.get(tensor)
        return None if place is None else self.graph.nodes[place]

    def place(self, tensor: str) -> int:
        return self.graph.producers.get(tensor, -1)

    def reader(self, tensor: str) -> Node | None:
        """The next node of the whole graph that reads it."""
        start = self.place(tensor) + 1
        later = self.graph.nodes[start : start + _FARTHEST]
        return next((node for node in later if tensor in node.inputs), None)

    def origin(self, tensor: str) -> str:
        """What it was before any nodes that only moved its numbers."""
        while (node := self.producer(tensor)) and node.only_moves and node.inputs:
            tensor = node.inputs[0]
        return tensor

    def source_layer(self, tensor: str) -> str:
        """The layer that computed its numbers, or "" for an input or a weight."""
        node = self.producer(self.origin(tensor))
        return node.layer if node else ""

    def factor(self, node: Node, x: str) -> float | None:
        """The number that the node multiplies `x` by, if that is all that it does."""
        others = (self.value(name) for name in node.inputs if name != x)
        if node.form != "multiply" or any(other.size != 1 for other in others):
            return None
        return float(self.probe(node, {x: np.ones(())}).real.flat[0])

    def way_back(self, tensor: str) -> list[str]:
        """It, and each earlier tensor that all of its numbers have passed through.

        The way ends at a product's output. Of two factors it follows the larger, since the other
        is a scale or a table.
        """
        way, frontier = list[str](), {tensor}
        for _ in range(_FARTHEST):
            latest = max(frontier, key=self.place)
            if len(frontier) == 1:
                way.append(latest)
            node = self.producer(latest)
            if node is None or node.form == "product":
                break
            varying = (name for name in node.inputs if name in self.varying)
            operands = [name for name in varying if self.value(name).dtype.kind in "fc"]
            if not operands:
                break
            if len(operands) > 1 and node.form == "multiply":
                operands = [max(operands, key=self._magnitude)]
            frontier = frontier.difference(node.outputs).union(operands)
        return way

    def _magnitude(self, tensor: str) -> tuple[int, float]:
        values = self.value(tensor)
        return values.size, np.abs(values).max(initial=0)

    def constants(self, node: Node) -> list[str]:
        return [tensor for tensor in node.inputs if tensor not in self.varying]

    def following(self, x: str, forms: Collection[Form]) -> list[Node]:
        """The nodes of these forms that compute from `x` and constants alone, in order."""
        tensors, found = [x], list[Node]()
        for tensor in tensors:
            for node in self._readers.get(tensor, ()):
                is_ready = self.varying.intersection(node.inputs).issubset(tensors)
                if node.form in forms and is_ready and node not in found and len(found) < _LONGEST:
                    found.append(node)
                    tensors += node.outputs
        return found

    def between(self, x: str, output: str) -> list[Node]:
        """The nodes that compute `output` from `x`, last first."""
        found, tensors = list[Node](), [output]
        for tensor in tensors:
            node = self.producer(tensor) if tensor != x and tensor in self.varying else None
            if node and node not in found and len(found) < _LONGEST:
                found.append(node)
                tensors += node.inputs
        return found

    def probe(self, node: Node, known: Tensors) -> Array:
        """Its output, from these values in place of some inputs. They gain it."""
        inputs = [
            known[name] if name in known else self._computed(name, _LONGEST) for name in node.inputs
        ]
        known.update(zip(node.outputs, node.compute(inputs, None), strict=True))
        return known[node.outputs[0]]
