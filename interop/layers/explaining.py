"""Seeks the cause of each wrong record: in its own span, and then in a longer one."""

from collections.abc import Mapping, Sequence
from functools import partial

from interop.graph.evaluator import Evaluator
from interop.layers.causes.candidates import FaultSet
from interop.layers.causes.search import Explanation, explain
from interop.layers.inner.widening import joined, widened
from interop.layers.judge import judge
from interop.layers.pins import Match
from interop.layers.records import NEAR
from interop.numerics.precision import Precision

_MOST_UNEXPLAINED = 12
"""After this many slightly wrong layers in a row that no cause fits, more are expected."""
_TELLING_LABELS = 4
"""Fewer wrong labels than this, some fault gives by chance."""


def explain_wrong(
    evaluator: Evaluator,
    matches: Sequence[Match],
    replayed: Mapping[str, FaultSet],
    precision: Precision,
) -> None:
    """`matches` are in the order computed. `replayed` has likely faults, by tensor."""
    wrong, unexplained = [match for match in matches if not match.judgement.passes], 0
    for match in wrong:
        # A port in a lower precision is slightly off everywhere, and no search would end.
        is_slight = match.option.distance < NEAR
        if not (is_slight and unexplained >= _MOST_UNEXPLAINED):
            likely = replayed.get(match.layer.tensor, ())
            match.explanation = _explanation(match, precision, likely)
        if _is_refuted(match, matches, precision):
            match.explanation = Explanation()
        if match.explanation:
            unexplained = 0 if match.explanation.faults else unexplained + is_slight
    _explain_by_whole_layers(evaluator, matches, _unexplained(wrong), precision)
    _leave_out_padding(evaluator, matches, wrong, precision)
    _explain_in_pairs(evaluator, wrong, precision)


def _is_refuted(wrong: Match, matches: Sequence[Match], precision: Precision) -> bool:
    """Whether its cause would have made another output wrong too, which is right."""
    if not (wrong.explanation and wrong.to_search and wrong.option.record.is_output):
        return False
    nodes = [node for fault in wrong.explanation.faults for node in fault.overrides()]
    evaluator = wrong.to_search.evaluator
    # The port may have changed this output after it had computed the others from it.
    changed = {name for node in nodes for name in node.outputs} - {wrong.layer.tensor}
    for other in matches:
        tensor, is_right = other.layer.tensor, other.judgement.passes
        if is_right and tensor in evaluator.graph.producers and tensor not in evaluator.pins:
            if changed.isdisjoint(evaluator.span(tensor).tensors):
                continue
            if not judge(evaluator.fork(nodes), tensor, other.values(), precision).passes:
                return True
    return False


def _explain_by_whole_layers(
    evaluator: Evaluator, matches: Sequence[Match], left: list[Match], precision: Precision
) -> None:
    while left and (whole := widened(evaluator, matches, left[0], precision)):
        found = _explanation(whole, precision)
        if not (found and found.faults and whole.to_search):
            break
        inside = whole.to_search.evaluator.span(whole.layer.tensor).computed
        for match in left:
            match.explanation = found if match.layer.tensor in inside else match.explanation
        left = [match for match in left if match.layer.tensor not in inside]


def _leave_out_padding(
    evaluator: Evaluator, matches: Sequence[Match], wrong: list[Match], precision: Precision
) -> None:
    """A right port may leave padded queries unmasked. Only the layer's result shows it harmless."""
    for match in wrong:
        ids = _ids(match.explanation)
        if match.layer.is_part and ids > {"mask-ignored"}:
            whole = widened(evaluator, matches, match, precision)
            found = _explanation(whole, precision) if whole else None
            if _ids(found) == ids - {"mask-ignored"}:
                match.explanation = found


def _explain_in_pairs(evaluator: Evaluator, wrong: list[Match], precision: Precision) -> None:
    """One fault may explain a record and the wrong ones that it is computed from, together."""
    for match in _unexplained(wrong):
        if match.option.record.is_output and match.layer.tensor in evaluator.pins:
            continue  # It was compared with its layer's record, and has no span.
        pins = evaluator.span(match.layer.tensor).pins
        earlier = [
            own for own in wrong if own.layer.tensor in pins and not own.option.record.is_output
        ]
        if not earlier:
            continue
        whole = joined(evaluator, earlier, match, precision)
        found = _explanation(whole, precision) if whole else None
        # The same cause again says only that the longer span hides this record's own error.
        if len(_ids(found)) != 1 or any(_ids(found) <= _ids(own.explanation) for own in earlier):
            break  # Each try costs a search, and every layer may be wrong.
        for own in (*earlier, match):
            own.explanation = found


def _unexplained(wrong: list[Match]) -> list[Match]:
    return [match for match in wrong if match.explanation and not match.explanation.faults]


def _ids(explanation: Explanation | None) -> set[str]:
    return {fault.id for fault in explanation.faults} if explanation else set()


def _explanation(match: Match, precision: Precision, likely: FaultSet = ()) -> Explanation | None:
    assert match.to_search is not None
    (evaluator, other_batches, hidden), mismatch = match.to_search, match.judgement.mismatch
    are_labels = evaluator.value(match.layer.tensor).dtype.kind in "biu"
    if are_labels and mismatch and mismatch.count < _TELLING_LABELS:
        return None
    search = partial(
        explain, evaluator, match.layer, match.values(), match.judgement, precision, other_batches
    )
    found = search(likely=likely)
    if len({fault.id for fault in found.faults}) != 1 and hidden is not None:
        unpadded = search(hidden)
        found = unpadded if unpadded.faults else found
    return found
