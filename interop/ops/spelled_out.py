"""The operations that no frontend describes, since a model may spell them out in many ways."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from interop.graph.evaluator import Evaluator, Span
from interop.graph.graph import Node
from interop.graph.operation import Operation, Unary
from interop.ops import (
    activation,
    attention,
    embedding,
    factor,
    heads,
    normalization,
    operands,
    rotary,
    routing,
    sliding_window,
    soft_cap,
    sums,
    twin_weights,
)
from interop.ops.activation import Activation, Nonlinearity
from interop.ops.attention import Attention, Mask
from interop.ops.concatenation import Concatenation
from interop.ops.convolution import Convolution
from interop.ops.dataflow import Dataflow
from interop.ops.dense import Dense
from interop.ops.normalization import Normalization
from interop.ops.rotary import Rotary
from interop.ops.soft_cap import SoftCap
from interop.ops.weights import Weights

_NEAR = 100
"""Nodes between a rotation and the softmax by which it is found."""


def all_operations(evaluator: Evaluator, nodes: Sequence[Node]) -> list[Operation]:
    """The graph's own, and those that these nodes spell out, layer by layer."""
    flow, described = Dataflow(evaluator, nodes), evaluator.graph.operations
    unclaimed, scoring = _apart_from(flow, described), _up_to_its_softmax(flow)
    found = [
        *described,
        *activation.spelled_out(unclaimed),
        *normalization.spelled_out(unclaimed),
        *attention.scales(scoring),
        *attention.masks(scoring),
        *embedding.embeddings(flow),
        *routing.routers(flow),
    ]
    biases = {bias for own in described if isinstance(own, Weights) for bias in own.biases}
    found += list(_parts_of_attention(flow, found, biases))
    found += list(_plain_arithmetic(flow, found, biases))
    found += [*twin_weights.twins(flow), *_absent_activations(flow, found)]
    found = _without_parts(flow, found)
    places = {node.layer: place for place, node in reversed(list(enumerate(nodes)))}
    return sorted(found, key=lambda operation: places.get(operation.layer, -1))


def normalizations(evaluator: Evaluator, span: Span) -> list[Normalization]:
    """Those that work out their own statistics, and lie wholly in it."""
    flow, described = Dataflow(evaluator, span.nodes), evaluator.graph.operations
    found = [own for own in described if isinstance(own, Normalization)]
    if any(node.form == "reduction" for node in span.nodes):
        found += normalization.spelled_out(_apart_from(flow, described))
    return [
        own for own in found if own.is_in(span) and own.x in span.tensors if not own.uses_moving
    ]


def _without_parts(flow: Dataflow, operations: list[Operation]) -> list[Operation]:
    """A rotation's concatenation, and a cap's tanh, are no layers of their own."""
    turning = {node.outputs[0] for node in _nodes_of(flow, operations, Rotary)}
    capped = {own.divided for own in operations if isinstance(own, SoftCap)}
    return [
        own
        for own in operations
        if not (isinstance(own, Concatenation) and own.output in turning)
        if not (isinstance(own, Nonlinearity) and own.x in capped)
    ]


def _nodes_of(flow: Dataflow, operations: Sequence[Operation], *kinds: type[Unary]) -> set[Node]:
    """Those that the operations of these kinds are made of."""
    own = (one for one in operations if isinstance(one, kinds) and one.output in flow.computed)
    return {node for operation in own for node in flow.between(operation.x, operation.output)}


def _apart_from(flow: Dataflow, operations: Sequence[Operation]) -> Dataflow:
    claimed = _nodes_of(flow, operations, Nonlinearity, Normalization, Rotary)
    return flow.among([node for node in flow.nodes if node not in claimed])


def _parts_of_attention(
    flow: Dataflow, operations: list[Operation], biases: set[str]
) -> Iterator[Operation]:
    wholes = _attentions(flow, operations)
    for whole in wholes:
        yield from rotary.rotations(flow, whole)
        if found := heads.heads_of(flow, whole, biases):
            yield found
    causal = {whole.layer for whole in wholes if whole.is_causal}
    masks = [own for own in operations if isinstance(own, Mask) and own.masked in flow.computed]
    yield from filter(
        None, (sliding_window.window_of(flow, mask, mask.layer in causal) for mask in masks)
    )
    curves = [
        own for own in operations if isinstance(own, Nonlinearity) and own.output in flow.computed
    ]
    is_causal = all(whole.is_causal for whole in wholes)
    yield from soft_cap.caps(flow, curves, set(attention.scoring_nodes(flow)), is_causal)


def _attentions(flow: Dataflow, operations: list[Operation]) -> list[Attention]:
    """Those among the nodes, and the next one if the nodes end inside it."""
    wider = flow.among([*flow.nodes, *_ahead(flow)])
    fused = [
        own for own in operations if isinstance(own, Attention) and own.output in wider.computed
    ]
    return [*fused, *attention.wholes(wider)]


def _ahead(flow: Dataflow) -> list[Node]:
    """The nodes after these, up to the next projection."""
    if not flow.nodes:
        return []
    end = flow.place(flow.nodes[-1].outputs[0])
    later = flow.graph.nodes[end + 1 : end + _NEAR]
    return list(takewhile(lambda node: not _is_projection(flow, node), later))


def _up_to_its_softmax(flow: Dataflow) -> Dataflow:
    """If the nodes end among an attention's scores. Only the softmax tells that they are those."""
    steps = takewhile(lambda node: node.form != "product", _ahead(flow))
    softmax = next((node for node in steps if node.form == "softmax"), None)
    return flow.among([*flow.nodes, softmax]) if softmax else flow


def _is_projection(flow: Dataflow, node: Node) -> bool:
    return node.form == "product" and bool(flow.constants(node))


def _plain_arithmetic(
    flow: Dataflow, operations: list[Operation], biases: set[str]
) -> Iterator[Operation]:
    """What belongs to no other operation, so that those keep their own causes."""
    masked = {own.masked for own in operations if isinstance(own, Mask)}
    plain = _apart_from(flow, operations)
    plain = flow.among([node for node in plain.nodes if masked.isdisjoint(node.outputs)])
    found = list(sums.sums(plain, biases))
    yield from found
    yield from operands.ordered(plain)
    yield from factor.absent(flow, [*operations, *found])
    # A factor on queries, keys or scores is attention's scale, and those round a tanh are its cap.
    claimed = {node.outputs[0] for node in attention.scoring_nodes(_up_to_its_softmax(flow))}
    for whole in _attentions(flow, operations):
        claimed.update(flow.way_back(whole.query), flow.way_back(whole.key))
    for cap in operations:
        if isinstance(cap, SoftCap):
            claimed.update((cap.divided, cap.output))
    yield from (own for own in factor.stated(plain) if own.output not in claimed)


def _absent_activations(flow: Dataflow, operations: list[Operation]) -> Iterator[Nonlinearity]:
    """After each product with weights that has none, where a port may have added one."""
    present = [own for own in operations if isinstance(own, Nonlinearity)]
    layers, activated = {own.layer for own in present}, {own.x for own in present}
    for own in operations:
        if isinstance(own, Dense | Convolution) and own.layer not in layers:
            biased = (node.outputs[0] for node in flow.following(own.output, ["add"]))
            if (end := next(biased, own.output)) not in activated:
                yield Nonlinearity(own.layer, end, end, Activation("linear"))
