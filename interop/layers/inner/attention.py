"""Names the values of an attention: a softmax of a product of queries and keys."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from interop.graph.graph import Heads, Node
from interop.layers.inner.flow import Flow
from interop.numerics.coverage import MASKED
from interop.ops.dataflow import POINTWISE

_LONGEST = 24
"""Nodes between a product and its softmax, or in one step such as a rotation."""


class Value(NamedTuple):
    forms: list[str]
    """The tensors that hold its numbers. It is recorded as the first, if none is a layer's."""
    role: str
    """Empty for one that is only of interest if it is a layer's."""
    heads: Heads | None = None
    masked_as: float | None = None


def attention_values(flow: Flow, softmax: Node) -> Iterator[Value]:
    """None unless it is an attention's."""
    steps = _back_to_product(flow, softmax, _LONGEST)
    if not steps:
        return
    product, probabilities = steps[0], softmax.outputs[0]
    (queries, keys), depth = _queries_and_keys(flow, product)
    yield from _projected(flow, queries, "queries", Heads(depth, may_be_permuted=True))
    yield from _projected(flow, keys, "keys", Heads(depth, may_be_permuted=True))
    yield from _scores(flow, steps)
    forms = flow.later_forms(probabilities)
    yield Value(forms, "probabilities")
    for node in (node for form in forms for node in flow.readers[form]):
        values = [name for name in flow.operands(node) if name not in forms]
        if node.form == "product" and len(values) == 1:
            heads = Heads(flow.shape(values[0])[-1])
            yield from _projected(flow, values[0], "values", heads)
            merged = flow.later_forms(node.outputs[0])
            own = [name for name in merged if _layer_of(flow, name) == node.layer]
            yield Value([own[-1], *merged], "heads' results", heads)


def _layer_of(flow: Flow, tensor: str) -> str:
    return flow.graph.nodes[flow.place(tensor)].layer


def _back_to_product(flow: Flow, node: Node, most: int) -> list[Node]:
    """The nodes before this one, from the product of two varying tensors on."""
    for operand in flow.operands(node) if most else ():
        if (before := flow.producer(operand)) is None:
            continue
        if before.form == "product" and len(flow.operands(before)) == len(before.inputs) == 2:
            return [before]
        passes_on = before.only_moves or before.form in POINTWISE
        if passes_on and (earlier := _back_to_product(flow, before, most - 1)):
            return [*earlier, before]
    return []


def _queries_and_keys(flow: Flow, product: Node) -> tuple[tuple[str, ...], int]:
    """And a head's depth. One query shows in a row of the scores, and one key in a column."""
    first, second = (np.ones(flow.shape(name)) for name in product.inputs)
    depth = round(float(product.compute([first, second], None)[0].flat[0]))
    first[(0,) * first.ndim] = 2
    scores = product.compute([first, second], None)[0]
    row = scores.reshape(-1, scores.shape[-1] if scores.ndim else 1)[0]
    return (product.inputs if (row == row[0]).all() else product.inputs[::-1]), max(depth, 1)


def _projected(flow: Flow, tensor: str, noun: str, heads: Heads) -> Iterator[Value]:
    """Each form that queries, keys or values have had since their projection, last first."""
    while True:
        forms = flow.forms(tensor)
        node = flow.producer(forms[-1])
        source, between = _step_before(flow, forms[-1])
        if source and node and node.only_moves and flow.size(source) < flow.size(tensor):
            adjective = "repeated"
        elif source and len(between) == 1 and _scales(flow, between[0]):
            adjective = "scaled"
        elif source and any(_applies_a_table(flow, step) for step in between):
            adjective = "rotated"
        else:
            adjective = ""
        yield Value(forms[::-1], f"{adjective} {noun}".strip() if noun else "", heads)
        if source is None or flow.size(source) > flow.size(tensor):
            return
        tensor, noun = source, noun if adjective else ""


def _step_before(flow: Flow, tensor: str) -> tuple[str | None, list[Node]]:
    """The nearest whole tensor that it is computed from alone, and the nodes between.

    None if a product lies between.
    """
    pending, between = {tensor}, list[Node]()
    while pending and len(between) < _LONGEST:
        latest = max(pending, key=flow.place)
        node = flow.producer(latest)
        if node is None or node.form == "product":
            break
        between.append(node)
        pending = pending.difference(node.outputs).union(flow.operands(node))
        if len(pending) == 1:
            (source,) = pending
            if flow.size(source) >= flow.size(tensor) or (node.only_moves and len(between) == 1):
                return source, between
    return None, []


def _applied(flow: Flow, node: Node) -> list[str]:
    return [name for name in node.inputs if name not in flow.operands(node)]


def _scales(flow: Flow, node: Node) -> bool:
    applied = _applied(flow, node)
    return node.form == "multiply" and all(flow.value(name).size == 1 for name in applied)


def _applies_a_table(flow: Flow, node: Node) -> bool:
    """It multiplies by a number for each position and channel, unlike a normalization."""
    shapes = map(flow.shape, _applied(flow, node)) if node.form == "multiply" else ()
    return any(len(shape) > 1 and shape[-1] > 1 for shape in shapes)


def _scores(flow: Flow, steps: list[Node]) -> Iterator[Value]:
    """After the product and after each step. A cap divides, applies tanh and multiplies."""
    steps = [node for node in steps if not flow.moved_from(node.outputs[0])]
    is_scaled = any(_scales(flow, node) for node in steps[1:])
    found = {"unscaled scores" if is_scaled else "scores": steps[0]}
    for before, node, after in zip(steps, steps[1:], [*steps[2:], None], strict=False):
        if _scales(flow, node) and after and after.form == "pointwise":
            continue
        if node.form == "pointwise" or (_scales(flow, node) and before.form == "pointwise"):
            found["capped scores"] = node
        elif _scales(flow, node):
            found["scaled scores"] = node
        elif node.form == "select" or _masked_as(flow, node) or _adds_only_zeros(flow, node):
            found["masked scores"] = node
        else:
            found["biased scores"] = node
    for role, node in found.items():
        masked_as = _masked_as(flow, node) if role == "masked scores" else None
        yield Value(flow.later_forms(node.outputs[0]), role, masked_as=masked_as)


def _masked_as(flow: Flow, node: Node) -> float | None:
    scores = flow.value(node.outputs[0])
    return float(np.median(hidden)) if (hidden := scores[scores <= MASKED]).size else None


def _adds_only_zeros(flow: Flow, node: Node) -> bool:
    return node.form == "add" and any(not flow.value(name).any() for name in node.inputs)
