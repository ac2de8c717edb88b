"""Recognizes the record of a wrong layer or block by a known fault that gives it."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.faults import FaultContext
from interop.graph.graph import Layer
from interop.layers.causes import candidates
from interop.layers.causes.candidates import GENERAL, FaultSet
from interop.layers.causes.effort import SpentError
from interop.layers.causes.trials import Trials, distance
from interop.ops.attention import attending
from interop.ops.sums import BRANCH

_LONGEST_SPELLING = 32
_ATTENTIONS_IN_A_BLOCK = 2


def gives_one_of(
    evaluator: Evaluator, layer: Layer, records: Sequence[Array]
) -> tuple[int, FaultSet] | None:
    """Which of these the layer would give, all but exactly, and with what fault.

    That is a fault of its own, or at the end of a transformer's block, any of the block's.
    """
    span, computed = evaluator.span(layer.tensor), evaluator.computed(layer.tensor)
    own = [distance(computed, record) for record in records]
    allowed = [min(far / 30, 1e-2 * np.linalg.norm(x)) for far, x in zip(own, records, strict=True)]
    nearest = records[int(np.argmin(own))]
    trials = Trials(
        FaultContext(evaluator, layer.tensor, nearest), span, min(allowed) / nearest.size
    )
    is_block = ends_a_block(evaluator, layer.tensor)
    if is_block:
        faults = candidates.of_layers(trials.context, span, span.nodes)
        # Without its last branch, a block gives a value that a right port has too.
        faults = (own for own in faults if (own.id, own.variant) != ("term-missing", BRANCH))
    else:
        places = (place for place, node in enumerate(span.nodes) if node.layer == layer.name)
        nodes = span.nodes[max(next(places, len(span.nodes)) - _LONGEST_SPELLING, 0) :]
        faults = candidates.of_layers(trials.context, span, nodes, only=layer.name)
        faults = (own for own in faults if own.id not in GENERAL)
    with suppress(SpentError):
        mistakes = candidates.mistakes(faults)
        for trial in trials.of(mistakes, is_wanted=bool, may_fit=lambda: is_block):
            for index, record in enumerate(records):
                if distance(trial.outcome, record) < allowed[index]:
                    trials.remember(trial)
                    return index, trial.faults
    return None


def ends_a_block(evaluator: Evaluator, tensor: str) -> bool:
    """Whether it follows one block's attention and feed-forward, as their sum or a residual."""
    graph, span = evaluator.graph, evaluator.span(tensor)
    attentions = attending(graph, span.nodes)
    if not 0 < len(attentions) <= _ATTENTIONS_IN_A_BLOCK:
        return False
    afterwards = span.nodes[span.nodes.index(attentions[-1]) :]
    projections = sum(
        node.form == "product" and not graph.varying.issuperset(node.inputs) for node in afterwards
    )
    later = graph.nodes[graph.producers[tensor] :]
    readers = [node.form for node in later if tensor in node.inputs]
    # Where a normalization follows each sum, that ends the block. Elsewhere one sum feeds the next.
    last = next(node for node in reversed(afterwards) if not node.only_moves)
    sums = [
        node
        for node in afterwards
        if node.form == "add" and len(graph.varying.intersection(node.inputs)) > 1
    ]
    is_sum = last in sums and any(node.outputs[0] in last.inputs for node in sums)
    is_residual = len(readers) > 1 and "add" in readers
    has_router = any(node.form == "softmax" for node in afterwards[1:])
    has_feed_forward = projections > 2 or has_router
    return has_feed_forward and (is_sum or is_residual or tensor in graph.outputs.values())
