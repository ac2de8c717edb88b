"""Which experts of a mixture the records have shown. A fault in any other would pass."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.remarks import Doubt
from interop.graph.graph import Node, needed
from interop.layers.findings import stages
from interop.layers.pins import Match
from interop.layers.walk import Walked
from interop.ops.dataflow import Dataflow


@dataclass(frozen=True, eq=False)
class _Mixture:
    router: str
    """The layer that chooses."""
    tensor: str
    chosen: Array
    """That tensor, as [token, rank]."""
    experts: int
    weights: set[str]
    """The model's that may be an expert's, by their shapes."""


class ExpertsSeen:
    """Over all batches."""

    def __init__(self) -> None:
        self._unseen: dict[str, set[int]] = {}
        """By router."""

    def add(
        self, walked: Walked, weights: Tensors, recorded: Collection[str], is_real: Array | None
    ) -> None:
        """`recorded` names those of the model's weights that the run holds.

        `is_real` says which tokens are no padding, where padding is not compared.
        """
        mixtures = list(_mixtures(walked, weights))
        for mixture in mixtures:
            unseen = self._unseen.setdefault(mixture.router, set(range(mixture.experts)))
            if mixture.weights.issubset(recorded):
                unseen.clear()
            chosen = mixture.chosen
            if is_real is not None and is_real.size == len(chosen):
                chosen = chosen[is_real.ravel()]
            reached = unseen.intersection(chosen.ravel().tolist())
            unseen -= _shown(walked, mixture, reached) if mixture is mixtures[-1] else reached

    def doubt(self) -> Doubt | None:
        unseen = {router: sorted(experts) for router, experts in self._unseen.items() if experts}
        return Doubt("experts-unseen", unseen=unseen) if unseen else None


def _mixtures(walked: Walked, weights: Tensors) -> Iterator[_Mixture]:
    """Each chooses the best channels of a product with weights, and has weights for each."""
    graph = walked.evaluator.graph
    nodes = needed(graph.nodes, [match.layer.tensor for _, _, match in stages(walked)])
    flow = Dataflow(walked.evaluator, nodes)
    for node in nodes:
        operands = flow.varying.intersection(node.inputs)
        if not node.jumps or len(operands) != 1 or not flow.reader(tensor := node.outputs[-1]):
            continue
        [scores] = operands
        if (chosen := _as_choices(flow.value(scores), flow.value(tensor))) is None:
            continue
        scoring, experts = flow.producer(flow.way_back(scores)[-1]), flow.value(scores).shape[-1]
        if scoring is None or scoring.form != "product" or not _steers(flow, scoring, tensor):
            continue
        is_by_channel = any(experts in flow.value(name).shape for name in flow.constants(scoring))
        if is_by_channel and (own := _weights_of_experts(flow, scoring, experts, weights)):
            yield _Mixture(node.layer, tensor, chosen, experts, own)


def _as_choices(scores: Array, chosen: Array) -> Array | None:
    """As [token, rank], if they are indices along the last axis of the scores."""
    if scores.dtype.kind != "f" or chosen.dtype.kind not in "iu" or scores.ndim < 2:
        return None
    is_per_token = scores.shape[:-1] in (chosen.shape, chosen.shape[:-1])
    if not is_per_token or not 0 < chosen.size < scores.size:
        return None
    return chosen.reshape(prod(scores.shape[:-1]), -1)


def _steers(flow: Dataflow, scoring: Node, chosen: str) -> bool:
    """Whether the choice meets other data than its scores. A classifier's label does not."""
    from_scores, from_choice = set(scoring.outputs), {chosen}
    for node in flow.graph.nodes[flow.place(scoring.outputs[0]) + 1 :]:
        if not from_choice.isdisjoint(node.inputs):
            if flow.varying.intersection(node.inputs) - from_scores:
                return True
            from_choice.update(node.outputs)
        if not from_scores.isdisjoint(node.inputs):
            from_scores.update(node.outputs)
    return False


def _weights_of_experts(flow: Dataflow, scoring: Node, experts: int, weights: Tensors) -> set[str]:
    """They are stacked, or each has its own. A graph may lack those of the idle experts."""
    graph = flow.graph
    start = max(flow.place(name) for name in flow.varying.intersection(scoring.inputs))
    later = {
        values.shape
        for name, values in graph.given.items()
        if graph.first_use.get(name, -1) > start and name not in scoring.inputs
    }
    counts = Counter(values.shape for values in weights.values() if values.shape in later)
    stacked = {shape for shape in counts if len(shape) > 1 and shape[0] == experts}
    apart = {shape for shape, count in counts.items() if count >= experts}
    if not any(len(shape) > 2 for shape in stacked) and not any(len(shape) > 1 for shape in apart):
        return set()
    return {name for name, values in weights.items() if values.shape in stacked | apart}


def _shown(walked: Walked, mixture: _Mixture, reached: set[int]) -> set[int]:
    """After the last mixture, records may keep only some tokens, such as the last or the first."""
    evaluator = walked.evaluator
    matches = [match for _, _, match in stages(walked)]
    record = next(
        match
        for match in reversed(matches)
        if mixture.tensor in evaluator.span(match.layer.tensor).tensors
    )
    if prod(record.shape[:-1]) == len(mixture.chosen):
        return reached
    return {expert for expert in reached if _is_missed(walked, mixture, expert, record)}


def _is_missed(walked: Walked, mixture: _Mixture, expert: int, record: Match) -> bool:
    """Whether the record moves if this expert's tokens go to the next one."""
    evaluator, tensor = walked.evaluator, record.layer.tensor
    chosen = evaluator.value(mixture.tensor)
    other = np.where(chosen == expert, (expert + 1) % mixture.experts, chosen)
    exact = evaluator.computed(tensor)
    moved = evaluator.fork(pins={mixture.tensor: other.copy}).computed(tensor)
    return moved.shape != exact.shape or bool((abs(moved - exact) > record.judgement.bound).any())
