"""Some causes are known only by what a longer span gives, as heads in another order are."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from interop.graph.evaluator import Evaluator
from interop.layers.judge import judge
from interop.layers.padding import padded_positions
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
        whole = _without_pins(evaluator, {*parts, tensor})
        span = whole.span(tensor)
        if len(span.nodes) > _LONGEST:
            return None
        if wrong.layer.tensor in span.computed and not parts.isdisjoint(span.computed - {tensor}):
            return _judged_again(whole, later, precision)
    return None


def joined(
    evaluator: Evaluator, earlier: Sequence[Match], wrong: Match, precision: Precision
) -> Match | None:
    """This wrong record, judged without those earlier ones. None if that shows nothing new.

    A converter may move a step across a record, as a bias into the next layer's.
    """
    left_out = {match.layer.tensor for match in (*earlier, wrong)}
    whole = _without_pins(evaluator, left_out)
    is_short = len(whole.span(wrong.layer.tensor).nodes) <= _LONGEST
    return _judged_again(whole, wrong, precision) if is_short else None


def _without_pins(evaluator: Evaluator, tensors: Collection[str]) -> Evaluator:
    whole = Evaluator(evaluator.graph)
    whole.pins = {name: load for name, load in evaluator.pins.items() if name not in tensors}
    return whole


def _judged_again(whole: Evaluator, match: Match, precision: Precision) -> Match | None:
    judgement = judge(whole, match.layer.tensor, match.values(), precision)
    if judgement.passes:
        return None
    padded = padded_positions(Evaluator(whole.graph)) if len(match.shape) > 2 else {}
    search = Search(whole, (), padded.get(match.shape[:2]))
    return replace(match, judgement=judgement, to_search=search)
