"""Distances between all pairs of points as |a|² − 2ab + |b|², which is quicker and cancels."""

from collections.abc import Sequence

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator, Span
from interop.graph.graph import Node
from interop.numerics.noise import Noise
from interop.numerics.rounding import ROUNDING
from interop.ops.dataflow import Dataflow

_ROUNDINGS = 3
"""Those of its three sums."""


def expanded_squares(evaluator: Evaluator, span: Span) -> list[Node]:
    flow, found = Dataflow(evaluator, span.nodes), []
    for node in span.nodes:
        reader = flow.reader(node.outputs[0]) if node.form == "add" else None
        if reader and reader.outputs[0] in span.computed and _squares_pairs(flow, node, reader):
            found.append(Node((reader.outputs[0], *node.inputs), reader.outputs, _cancelling))
    return found


def _squares_pairs(flow: Dataflow, difference: Node, reader: Node) -> bool:
    if len(difference.inputs) != 2 or reader.form not in ("pointwise", "multiply"):
        return False
    values = flow.value(difference.outputs[0])
    if any(flow.value(name).size == values.size for name in difference.inputs):
        return False
    return np.array_equal(flow.value(reader.outputs[0]), values * values)


def _cancelling(values: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
    squares, a, b = values
    if noise is None:
        return [squares]
    # A sum over a point's coordinates rounds as a whole, so they all slip alike.
    slips = np.random.default_rng(noise.seed).uniform(-1, 1, (*squares.shape[:-1], 1))
    return [np.abs(squares + slips * (a * a + b * b) * _ROUNDINGS * ROUNDING)]
