"""What a walk through the layers shows: the wrong ones, and how near the rest came."""

from collections.abc import Iterator
from itertools import groupby
from math import isnan

import numpy as np

from interop.base.verdict import Cause, Divergence, Finding, LayerReport, Stage, WrongLayer
from interop.graph.evaluator import Evaluator
from interop.graph.faults import Fault
from interop.layers.judge import judge
from interop.layers.pins import Match
from interop.layers.walk import Walked
from interop.numerics.precision import PRECISIONS, Precision
from interop.ops.dropout import Dropout
from interop.text.names import some_of

_TO_RECORD = 3


def stages(walked: Walked) -> Iterator[tuple[Stage, str, Match]]:
    yield from (("layer", match.layer.name, match) for match in walked.layers)
    yield from (("output", name, match) for name, match in walked.outputs.items())


def layers_in(evaluator: Evaluator, match: Match) -> list[str]:
    """The layers that compute a match from the records before it."""
    graph, span = evaluator.graph, evaluator.span(match.layer.tensor)
    # A layer that changes nothing in the reference, such as a dropout, may do so in the port.
    begun = {layer.name for tensor in span.pins for layer in graph.layers_of.get(tensor, ())}
    names = (
        node.layer
        for node in span.nodes
        if not graph.varying.isdisjoint(node.outputs)
        if not node.only_moves
        or (node.layer not in begun and not graph.layers_of.keys().isdisjoint(node.outputs))
    )
    return [name for name in dict.fromkeys(names) if name] or [match.layer.name]


def wrong_layers(walked: Walked, step: int) -> tuple[Finding | None, list[WrongLayer]]:
    """The first divergence, and every layer or span that is to blame."""
    first, wrong = None, list[WrongLayer]()
    for stage, name, match in stages(walked):
        if match.judgement.passes:
            continue
        after_last = stage == "output" and any(
            recorded.layer is match.layer for recorded in walked.layers
        )
        span = [] if after_last else layers_in(walked.evaluator, match)
        port = match.option.record.name if stage == "layer" else None
        seen = match.judgement.mismatch, match.judgement.error_map
        causes = _causes(match) or {"" if not span else span[-1]: _unknown(walked, match, span)}
        several = tuple(span) if len(span) > 1 and not _causes(match) else ()
        for layer, cause in causes.items():
            if layer and (port or not several):
                wrong.append(
                    WrongLayer(match.layer.name if several else layer, port, cause, several, *seen)
                )
        layer, cause = next(iter(causes.items()))
        tensor = layer if stage == "layer" and layer and not several else name
        first = first or Finding(Divergence(step, stage, tensor or None, seen[0]), cause)
    # A layer with several records is listed once for each cause, and as unknown only without any.
    explained = {blamed.layer for blamed in wrong if blamed.cause.id != "unknown"}
    listed = (
        blamed
        for blamed in reversed(wrong)
        if blamed.cause.id != "unknown" or blamed.layer not in explained
    )
    wrong = [*{(blamed.layer, blamed.cause.id): blamed for blamed in listed}.values()][::-1]
    computed = dict.fromkeys(
        node.layer for node in walked.evaluator.graph.nodes if not node.only_moves
    )
    order = {name: place for place, name in enumerate(computed)}
    return first, sorted(wrong, key=lambda blamed: order.get(blamed.layer, len(order)))


def _causes(match: Match) -> dict[str, Cause]:
    """By layer, in the order computed. A fault in the inputs has the layer ""."""
    if match.explanation is None:
        return {}
    faults, others, _ = match.explanation
    by_layer: dict[str, list[Fault]] = {}
    for fault in faults:
        by_layer.setdefault(fault.layer, []).append(fault)
    causes = {}
    for layer, own in by_layer.items():
        summary = ". It also ".join(dict.fromkeys(fault.summary for fault in own))
        if elsewhere := [fault.layer for fault in others if fault.layer not in (*by_layer, "")]:
            summary += f" (a fault in {some_of(dict.fromkeys(elsewhere), 3)} would look the same)"
        ids = dict.fromkeys(fault.id for fault in (*own, *others))
        causes[layer] = Cause(own[0].id, f"{layer} {summary}".lstrip(), tuple(ids)[1:])
    return causes


def _unknown(walked: Walked, match: Match, span: list[str]) -> Cause:
    if not span:
        return Cause("unknown", f"the port's output is not what its {match.layer.name} gave")
    if len(span) == 1:
        return Cause("unknown", f"no known fault explains {span[0]}; its input is the port's own")
    recordable = {layer.name for layer in walked.evaluator.graph.layers}
    inner = [name for name in span[:-1] if name in recordable] or span[:-1]
    picks = np.unique(np.arange(1, _TO_RECORD + 1) * len(inner) // (_TO_RECORD + 1))
    tried = "of those tried " if match.explanation and match.explanation.cut_short else ""
    summary = (
        f"the fault is in one of the {len(span)} layers from {span[0]} to {span[-1]}, and no "
        f"known fault {tried}explains it; record {some_of(inner[pick] for pick in picks)} next"
    )
    operations = walked.evaluator.graph.operations
    if any(isinstance(op, Dropout) and op.layer in span for op in operations):
        summary += ", and see that the port's dropout is off"
    return Cause("unknown", summary)


def layer_reports(walked: Walked) -> tuple[LayerReport, ...]:
    """Each layer once, with the worst of its records."""
    found = {}
    by_rank = sorted(stages(walked), key=lambda one: (one[0] == "layer", one[2].judgement.share))
    for stage, _, match in by_rank:
        share, resolution = match.judgement.share, match.judgement.resolution
        port = match.option.record.name if stage == "layer" else None
        found[match.layer.name] = (
            port,
            match.shape,
            share,
            None if isnan(resolution) else resolution,
        )
    # A container that only hands on a recorded layer's output is not missing from the record.
    recorded = {match.layer.tensor for match in walked.layers}
    layers = walked.evaluator.graph.layers
    layers = [layer for layer in layers if layer.name in found or layer.tensor not in recorded]
    kinds = {name: [*own][-1].kind for name, own in groupby(layers, lambda layer: layer.name)}
    return tuple(LayerReport(name, kind, *found.get(name, ())) for name, kind in kinds.items())


def lower_precisions(walked: Walked, stated: Precision) -> Iterator[Precision]:
    """Those below the stated one at which every record would be in bounds, finest first."""
    wrong = [match for _, _, match in stages(walked) if not match.judgement.passes]
    evaluator = walked.evaluator
    if any(match.layer.tensor in evaluator.pins and match not in walked.layers for match in wrong):
        return
    stated_bits = stated.factor_bits, stated.fraction_bits
    for precision in PRECISIONS.values():
        if (precision.factor_bits, precision.fraction_bits) < stated_bits:
            judged = (
                judge(evaluator, match.layer.tensor, match.values(), precision, gives_up_early=True)
                for match in wrong
            )
            if all(judgement.passes and judgement.is_sharp for judgement in judged):
                yield precision
