"""Some causes, such as heads in another order, are known only by what a whole attention gives."""

from collections.abc import Sequence
from dataclasses import replace

from interop.graph.evaluator import Evaluator
from interop.layers.judge import judge
from interop.layers.pins import Match, Search
from interop.numerics.precision import Precision

_LONGEST = 150
"""Nodes: about a block's."""


def widened(
    evaluator: Evaluator, matches: Sequence[Match], wrong: Match, precision: Precision
) -> Match | None:
    """The first record of a whole layer from this wrong one on, judged without the inner values.

    None if that shows nothing new. `matches` are in the order computed.
    """
    parts = {match.layer.tensor for match in matches if match.layer.is_part}
    for later in matches[matches.index(wrong) :] if parts else ():
        tensor = later.layer.tensor
        if later.layer.is_part and later.layer.role != "heads' results":
            continue
        whole = Evaluator(evaluator.graph)
        whole.pins = {
            name: load for name, load in evaluator.pins.items() if name not in (*parts, tensor)
        }
        span = whole.span(tensor)
        if len(span.nodes) > _LONGEST:
            return None
        if wrong.layer.tensor in span.computed and not parts.isdisjoint(span.computed - {tensor}):
            judgement = judge(whole, tensor, later.values(), precision)
            again = replace(later, judgement=judgement, to_search=Search(whole, (), None))
            return None if judgement.passes else again
    return None
