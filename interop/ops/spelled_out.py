"""The operations that no frontend describes, since a model may spell them out in many ways."""

from collections.abc import Iterator, Sequence

from interop.graph.evaluator import Evaluator
from interop.graph.graph import Node
from interop.graph.operation import Operation
from interop.ops import activation, attention, normalization
from interop.ops.activation import Activation, Nonlinearity
from interop.ops.convolution import Convolution
from interop.ops.dataflow import Dataflow
from interop.ops.dense import Dense


def all_operations(evaluator: Evaluator, nodes: Sequence[Node]) -> list[Operation]:
    """The graph's own, and those that these nodes spell out, layer by layer."""
    flow, described = Dataflow(evaluator, nodes), evaluator.graph.operations
    claimed = {
        node
        for own in described
        if isinstance(own, Nonlinearity | normalization.Normalization)
        for node in flow.between(own.x, own.output)
    }
    unclaimed = Dataflow(evaluator, [node for node in nodes if node not in claimed])
    found = [
        *described,
        *activation.spelled_out(unclaimed),
        *normalization.spelled_out(unclaimed),
        *attention.scales(flow),
        *attention.masks(flow),
    ]
    found += list(_absent_activations(flow, found))
    places = {node.layer: place for place, node in reversed(list(enumerate(nodes)))}
    return sorted(found, key=lambda operation: places.get(operation.layer, -1))


def _absent_activations(flow: Dataflow, operations: list[Operation]) -> Iterator[Nonlinearity]:
    """After each product with weights that has none, where a port may have added one."""
    present = [own for own in operations if isinstance(own, Nonlinearity)]
    layers, activated = {own.layer for own in present}, {own.x for own in present}
    for own in operations:
        if isinstance(own, Dense | Convolution) and own.layer not in layers:
            biased = (node.outputs[0] for node in flow.following(own.output, ["add"]))
            if (end := next(biased, own.output)) not in activated:
                yield Nonlinearity(own.layer, end, end, Activation("linear"))
