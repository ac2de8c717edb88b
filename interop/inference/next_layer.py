"""How far a half-written port is right, and what it must compute next."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any

import numpy as np

from interop.base.arrays import Shapes, Tensors
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Layer, Node, needed
from interop.layers.inner.values import inner_values, opened
from interop.layers.pins import Match, sites
from interop.layers.records import Shape
from interop.layers.walk import Walked
from interop.ops.attention import AttentionScale
from interop.ops.blocks import block_of
from interop.ops.dropout import Dropout
from interop.ops.rotary import Rotary
from interop.ops.spelled_out import all_operations
from interop.text.names import by_name

_SETTINGS = (
    *("activation", "epsilon", "heads", "scale", "size", "form", "strides", "pads"),
    *("dilations", "factor", "method", "grid", "order", "cell"),
)
"""The fields of operations that a port must copy."""
_PRODUCTS_AHEAD = 6
"""An attention has four with weights, and two without."""


@dataclass(frozen=True)
class NextLayer:
    name: str
    kind: str
    settings: dict[str, Any]
    weights: Shapes
    takes: list[Shape]
    gives: Shape
    after: list[str]
    """Other layers that compute something between the last record and this one."""


@dataclass(frozen=True)
class Reached:
    layer: str
    """The last that was recorded."""
    count: int
    """How many nodes the records cover."""
    following: NextLayer | None
    stray: list[str]
    """The records after it, which match no layer."""


def reached(graph: Graph, walked: Walked, weights: Tensors, records: list[str]) -> Reached | None:
    """`graph` is the whole one, with these weights. None if no record is of a layer."""
    if not walked.layers:
        return None
    evaluator = Evaluator(_with_parts_ahead(graph, walked))
    done = needed(graph.nodes, [match.layer.tensor for match in walked.layers])
    matched = max(records.index(match.option.record.name) for match in walked.layers)
    # A model may cut its queries, keys and values from one tensor in any order.
    alike = (match for match in walked.layers if _are_siblings(match, walked.layers[-1]))
    last = max(alike, key=lambda match: records.index(match.option.record.name))
    return Reached(
        layer=_name(evaluator, last),
        count=len(done),
        following=_next(evaluator, set(done), weights),
        stray=[name for name in records[matched + 1 :] if name in walked.unmatched],
    )


def _are_siblings(one: Match, other: Match) -> bool:
    are_parts = one.layer.is_part and other.layer.is_part
    return one is other or (are_parts and one.layer.name == other.layer.name)


def _with_parts_ahead(graph: Graph, walked: Walked) -> Graph:
    """With the inner values up to the next few layers, which an attention ends within."""
    last = graph.producers.get(walked.layers[-1].layer.tensor, -1)
    ahead = (node for node in graph.nodes[last + 1 :] if node.form == "product")
    ends = [graph.producers[node.outputs[0]] for node in islice(ahead, _PRODUCTS_AHEAD)]
    end = ends[-1] + 1 if len(ends) == _PRODUCTS_AHEAD else None
    return opened(graph, inner_values(Evaluator(graph), end))


def _name(evaluator: Evaluator, match: Match) -> str:
    """A block gives what its last layer gives. The record's name decides, or else the block."""
    if match.layer.is_part:
        return match.layer.title
    graph, same = evaluator.graph, [match.layer.tensor]
    for node in graph.nodes:
        if node.outputs and same[-1] in node.inputs and _changes_nothing(evaluator, [node]):
            same.append(node.outputs[0])
    names = [layer.title for tensor in same for layer in graph.layers_of.get(tensor, ())]
    if meant := by_name([match.option.record.name], names):
        return max(meant, key=len)
    blocks = [name for name in names if name and match.layer.name.startswith(f"{name}.")]
    if not block_of(match.layer.name):  # To name a model's body would not say where the port is.
        blocks = [name for name in blocks if not _holds_blocks(graph, name)]
    return min(blocks, key=len, default=names[0] if names else match.layer.name)


def _holds_blocks(graph: Graph, name: str) -> bool:
    return any(block_of(layer.name).startswith(f"{name}.") for layer in graph.layers)


def _next(evaluator: Evaluator, done: set[Node], weights: Tensors) -> NextLayer | None:
    graph, layers = evaluator.graph, sites(evaluator.graph)
    for place, layer in enumerate(layers):
        if layer.tensor not in graph.varying:
            continue
        # A layer may give a tensor before its activation, and one after.
        if layers[place + 1 :] and layers[place + 1].title == layer.title:
            continue
        nodes = [node for node in needed(graph.nodes, [layer.tensor]) if node not in done]
        is_moved = nodes and nodes[-1].only_moves and all(own.form != "product" for own in nodes)
        if layer.is_part and is_moved:  # A slice, or repeated heads.
            continue
        if nodes and not _changes_nothing(evaluator, nodes):
            return _described(evaluator, layer, nodes, done, weights)
    return None


def _changes_nothing(evaluator: Evaluator, nodes: list[Node]) -> bool:
    """As a dropout does in inference."""
    if not all(node.only_moves for node in nodes):
        return False
    value = evaluator.value(nodes[-1].outputs[0])
    return any(np.array_equal(evaluator.value(tensor), value) for tensor in nodes[0].inputs)


def _described(
    evaluator: Evaluator, layer: Layer, nodes: list[Node], done: set[Node], weights: Tensors
) -> NextLayer:
    graph = evaluator.graph
    own = [node for node in nodes if node.layer == layer.name] or nodes
    computed = {tensor for node in own for tensor in node.outputs}
    read = dict.fromkeys(tensor for node in own for tensor in node.inputs if tensor not in computed)
    names = {id(values): name for name, values in weights.items()}
    held = (names.get(id(graph.given[tensor]), tensor) for tensor in read if tensor in graph.given)
    # What follows from the records, unlike a mask that is made from the inputs.
    carried = {tensor for node in done for tensor in node.outputs if tensor in graph.layers_of}
    others = []
    for node in nodes:
        if not carried.isdisjoint(node.inputs):
            carried.update(node.outputs)
            if node not in own and not node.only_moves:
                others.append(node.layer)
    kinds = {whole.name: whole.kind for whole in graph.layers if not whole.is_part}
    return NextLayer(
        name=layer.title,
        kind=f"inside {kinds.get(layer.name, 'the model')}" if layer.is_part else layer.kind,
        settings=dict(_settings(evaluator, layer, own)),
        weights={name: weights[name].shape for name in held if name in weights},
        takes=[evaluator.value(tensor).shape for tensor in read if tensor in graph.varying],
        gives=evaluator.value(layer.tensor).shape,
        after=[name for name in dict.fromkeys(others) if name],
    )


def _settings(evaluator: Evaluator, layer: Layer, nodes: list[Node]) -> Iterator[tuple[str, Any]]:
    tensors = {*evaluator.graph.given, *evaluator.graph.producers}
    for operation in all_operations(evaluator, nodes):
        if isinstance(operation, Rotary):
            if any(operation.output in node.outputs for node in nodes):
                yield from _rotary_settings(operation)
        elif isinstance(operation, AttentionScale) and layer.is_part:
            if layer.role == "scaled scores":
                yield "scale", operation.scale
        elif operation.layer == layer.name and not isinstance(operation, Dropout):
            for field in fields(operation):
                value = getattr(operation, field.name)
                is_tensor = isinstance(value, str) and value in tensors
                is_stated = value is not None and not is_tensor and not callable(value)
                if field.name in _SETTINGS and is_stated and str(value) != "no activation":
                    yield field.name, value


def _rotary_settings(rotary: Rotary) -> Iterator[tuple[str, Any]]:
    waves = rotary.frequencies
    yield "RoPE pairs", rotary.pairing
    yield "rotated channels", 2 * len(waves)
    if len(waves) > 1:
        base = float(f"{(waves[0] / waves[1]) ** len(waves):.5g}")
        yield "base", base
        slowest = float(f"{base ** (1 / len(waves) - 1) / waves[-1]:.3g}")
        if slowest != 1:
            yield "longest wave slowed by", slowest
