"""Finds its way among some of a graph's nodes, and tries out what they compute.

Each framework and converter has its own spelling of a layer, so one is known by what it computes.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from interop.base.arrays import Array, Tensors
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Form, Node

POINTWISE: tuple[Form, ...] = ("pointwise", "add", "multiply", "select")
_LONGEST = 32


class Dataflow:
    def __init__(self, evaluator: Evaluator, nodes: Sequence[Node]) -> None:
        self.graph, self.nodes, self.value = evaluator.graph, nodes, evaluator.value
        self.varying = self.graph.varying
        self._readers = defaultdict[str, list[Node]](list)
        for node in nodes:
            for tensor in self.varying.intersection(node.inputs):
                self._readers[tensor].append(node)

    @property
    def operands(self) -> list[str]:
        """The tensors that the nodes read and that depend on an input, in the order first read."""
        return list(self._readers)

    def producer(self, tensor: str) -> Node | None:
        place = self.graph.producers.get(tensor)
        return None if place is None else self.graph.nodes[place]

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
        inputs = [known[name] if name in known else self.value(name) for name in node.inputs]
        known.update(zip(node.outputs, node.compute(inputs, None), strict=True))
        return known[node.outputs[0]]
