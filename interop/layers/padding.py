"""Frameworks leave different values at padded positions. If no output shows it, both are right."""

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.ops.attention import Mask, masks
from interop.ops.dataflow import Dataflow
from interop.ops.recurrence import Recurrence


def padded_positions(evaluator: Evaluator) -> dict[tuple[int, ...], Array]:
    """By its shape, [batch, position]: whether the model's first such mask hides that position."""
    found: dict[tuple[int, ...], Array] = {}
    graph = evaluator.graph
    for op in (*graph.operations, *masks(Dataflow(evaluator, graph.nodes))):
        if isinstance(op, Mask | Recurrence) and (
            op.mask in graph.producers or op.mask in graph.given
        ):
            hidden = evaluator.value(str(op.mask)) != (op.open if isinstance(op, Mask) else 1)
            if hidden.ndim < 3 or hidden.shape[-1] == 1:
                hidden = hidden.reshape(*hidden.shape[:1], -1)
            else:  # A key that every query is kept from.
                hidden = np.asarray(hidden.all(tuple(range(1, hidden.ndim - 1))))
            if hidden.any():
                found.setdefault(hidden.shape, hidden)
    return found
