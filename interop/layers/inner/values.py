"""Finds the values between and inside layers that a porter has a word for, and names them.

Any other step of a layer is one only if a record equals it: see `steps_recorded`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import prod

from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Layer, Node
from interop.layers.inner.attention import Value, attention_values
from interop.layers.inner.flow import Flow
from interop.layers.records import Record, first_equal

_SAME = 1e-4
"""A distance, as a share of the values' size."""


def inner_values(evaluator: Evaluator, end: int | None = None) -> list[Layer]:
    """The new places, and those of the graph's layers that gain a role or heads.

    Only the nodes before `end` are looked at.
    """
    if evaluator.graph.inner is not None:
        return list(evaluator.graph.inner)
    flow, nodes = Flow(evaluator), evaluator.graph.nodes[:end]
    places = _Places(flow, len(nodes))
    for node in nodes:
        for value in attention_values(flow, node) if node.form == "softmax" else ():
            places.add(value)
    products = Counter(node.layer for node in nodes if node.form == "product")
    for node in nodes:
        is_one_of_several = node.form == "product" and products[node.layer] > 1
        for tensor in node.inputs:
            maker = flow.producer(tensor) if tensor in flow.signals else None
            if maker and (maker.layer != node.layer or is_one_of_several):
                places.add_input(tensor, node)
        if node.form == "add":
            places.add_sum(node)
    return _numbered(flow.graph, places.found.values())


def opened(graph: Graph, inner: Sequence[Layer]) -> Graph:
    """With these among its layers."""
    by_tensor = {layer.tensor: layer for layer in inner}
    layers = [by_tensor.pop(layer.tensor, layer) for layer in graph.layers]
    layers += by_tensor.values()
    layers.sort(key=lambda layer: graph.producers.get(layer.tensor, -1))
    return replace(graph, layers=layers, inner=inner)


def steps_recorded(
    evaluator: Evaluator, inner: Sequence[Layer], records: Iterable[Record], end: int | None = None
) -> list[Layer]:
    """The steps inside layers, such as a variance, that equal one of these records."""
    flow, found = Flow(evaluator), list[Layer]()
    known = {*flow.graph.layers_of, *(layer.tensor for layer in inner)}
    sought, counts = list(records), Counter[tuple[str, str]]()
    for node in flow.graph.nodes[:end]:
        tensor = node.outputs[0]
        if not sought:
            break
        if node.only_moves or tensor not in flow.signals or flow.moved_from(tensor):
            continue
        counts[node.layer, role := _result_of(tensor)] += 1
        if tensor in known or not flow.shape(tensor):
            continue
        alike = [record for record in sought if 0 < prod(record.shape) == flow.size(tensor)]
        if alike and (equal := first_equal(alike, flow.value(tensor), _SAME)):
            sought.remove(equal)
            if known.isdisjoint(flow.later_forms(tensor)):
                step = _part(tensor, node, _with_number(role, counts[node.layer, role]))
                found.append(step._replace(only_if_right=True))
    return found


class _Places:
    def __init__(self, flow: Flow, end: int) -> None:
        self._flow = flow
        self.found: dict[str, Layer] = {}
        self._origins = {
            layer.tensor: flow.forms(layer.tensor)[-1]
            for layer in flow.graph.layers
            if layer.tensor in flow.signals and flow.place(layer.tensor) < end
        }
        """For each layer's tensor, the one that was computed with its numbers."""
        self._taken = set(self._origins.values())
        origins_by_name = {
            (layer.name, self._origins.get(layer.tensor)) for layer in flow.graph.layers
        }
        self._values_by_name = Counter(name for name, _ in origins_by_name)

    def add(self, value: Value) -> None:
        graph, origin = self._flow.graph, self._flow.forms(value.forms[0])[-1]
        layers = [graph.layers_of[name][0] for name in value.forms if name in graph.layers_of]
        for layer in layers:
            # As Keras's attention does, one layer may give several values.
            is_part = bool(value.role) and self._values_by_name[layer.name] > 1
            self._keep(layer._replace(role=value.role, is_part=is_part), value)
        node = self._flow.producer(value.forms[0])
        if value.role and node and not layers and origin not in self._taken:
            self._keep(_part(value.forms[0], node, value.role), value)
            self._taken.add(origin)

    def add_input(self, tensor: str, reader: Node) -> None:
        origin = self._flow.forms(tensor)[-1]
        node = self._flow.producer(origin)
        if node and origin not in self._taken and self._flow.shape(origin):
            other = _result_of(origin) if reader.layer == node.layer else f"input of {reader.layer}"
            self.add(Value([origin], self._role(node) or other))

    def add_sum(self, node: Node) -> None:
        """Of whole values, unlike the sums inside a rotation or a normalization."""
        terms = [self._flow.forms(name)[-1] for name in self._flow.operands(node)]
        is_whole = (term in self._taken or term in self._flow.graph.given for term in terms)
        if len(terms) == 2 and all(is_whole) and node.outputs[0] not in self.found:
            self.add(Value([node.outputs[0]], self._role(node)))

    def _role(self, node: Node) -> str:
        flow = self._flow
        operands = sorted(flow.operands(node), key=flow.place)
        if node.form == "add" and len(operands) == 2:
            earlier = flow.forms(operands[0])[-1]
            return "residual sum" if flow.is_computed_from(operands[1], earlier) else "sum"
        if node.form == "add" and any(name in flow.graph.layers_of for name in node.inputs):
            return "sum"
        if node.form == "multiply" and len(operands) == 2:
            return "gated product"
        earlier_nodes = filter(None, map(flow.producer, operands))
        sums = [earlier for earlier in earlier_nodes if earlier.form == "reduction"]
        has_pooled = any(
            len(flow.shape(name)) > 2 for step in (node, *sums) for name in flow.operands(step)
        )
        is_smaller = any(flow.size(name) > flow.size(node.outputs[0]) for name in operands)
        is_rows = len(flow.shape(node.outputs[0])) == 2 and node.form != "product"
        return "pooled vector" if is_rows and has_pooled and (sums or is_smaller) else ""

    def _keep(self, layer: Layer, value: Value) -> None:
        if layer.tensor not in self._flow.graph.outputs.values():  # Its layout is the model's.
            layer = layer._replace(heads=value.heads, masked_as=value.masked_as)
        self.found.setdefault(layer.tensor, layer)


def _part(tensor: str, node: Node, role: str) -> Layer:
    return Layer(tensor, node.layer, role, role=role, is_part=True)


def _result_of(tensor: str) -> str:
    """Each frontend ends a tensor's name with the function that gave it."""
    return f"result of {tensor.rpartition('/')[2].partition(':')[0]}"


def _with_number(role: str, count: int) -> str:
    return f"{role} #{count}" if count > 1 else role


def _numbered(graph: Graph, layers: Iterable[Layer]) -> list[Layer]:
    counts = Counter[str]()

    def numbered() -> Iterator[Layer]:
        for layer in sorted(layers, key=lambda layer: graph.producers.get(layer.tensor, -1)):
            counts[layer.title] += layer.is_part
            yield layer._replace(role=_with_number(layer.role, counts[layer.title]))

    return list(numbered())
