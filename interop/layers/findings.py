"""What a walk through the layers shows: the wrong ones, and how near the rest came."""

from collections.abc import Iterator
from itertools import groupby
from math import isnan

from interop.base.verdict import Cause, Divergence, Finding, LayerReport, Stage, WrongLayer
from interop.graph.evaluator import Evaluator
from interop.graph.faults import Fault
from interop.layers.advice import Steps, in_words, record_name
from interop.layers.judge import judge
from interop.layers.pins import Match
from interop.layers.screening import is_ruled_out
from interop.layers.walk import Walked
from interop.numerics.precision import PRECISIONS, Precision
from interop.text.names import some_of

_GROSS = 0.1
"""An error of this share of a tensor is past any precision that could pass."""


def stages(walked: Walked) -> Iterator[tuple[Stage, str, Match]]:
    yield from (("layer", match.layer.title, match) for match in walked.layers)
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
        port = match.option.record.name if stage == "layer" else None
        seen = match.judgement.mismatch, match.judgement.error_map
        causes, several = _causes(match), tuple[str, ...]()
        if not causes and after_last:
            summary = f"the port's output is not what its {match.layer.title} gave"
            causes = {"": Cause("unknown", summary)}
        elif not causes:
            layer, several, cause = _unknown(walked, match)
            causes = {layer: cause}
        for layer, cause in causes.items():
            if layer and (port or not several):
                wrong.append(WrongLayer(layer, port, cause, several, *seen))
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
    graph, order = walked.evaluator.graph, dict[str, int]()
    for place, node in enumerate(graph.nodes):
        if not node.only_moves:
            order.setdefault(node.layer, place)
    for layer_or_part in graph.layers:
        if layer_or_part.is_part:
            order[layer_or_part.title] = graph.producers.get(layer_or_part.tensor, -1)
    return first, sorted(wrong, key=lambda blamed: order.get(blamed.layer, len(graph.nodes)))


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


def _unknown(walked: Walked, match: Match) -> tuple[str, tuple[str, ...], Cause]:
    """The layer to blame, the span that ends with it if there are several, and what to do."""
    others = (own.option.record.name for own in walked.layers if own is not match)
    steps = Steps(walked.evaluator, walked.inner, match.layer.tensor, {*walked.unmatched, *others})
    end = steps.place(match.layer)
    if len(steps.names) <= 1:
        is_own = end.is_part or not steps.names
        name = end.title if is_own else steps.names[0]
        subject = in_words(end, name) if name == end.title else name
        summary = f"no known fault explains {subject}; its input is the port's own"
        return name, (), Cause("unknown", summary)
    tried = "of those tried " if match.explanation and match.explanation.cut_short else ""
    summary = (
        f"the fault is in one of the {len(steps.names)} steps from {steps.names[0]} to "
        f"{steps.names[-1]}, and no known fault {tried}explains it"
    )
    if halfway := steps.halfway():
        subject = in_words(halfway, f'"{record_name(halfway)}"')
        shape = walked.evaluator.value(halfway.tensor).shape
        summary += f"; record {subject} next, under that name: its shape is {shape}"
    if len(steps.layers) == 1 and not end.is_part:
        return next(iter(steps.layers)), (), Cause("unknown", summary)
    return end.title, tuple(steps.names), Cause("unknown", summary)


def layer_reports(walked: Walked) -> tuple[LayerReport, ...]:
    """Each layer once, with the worst of its records."""
    found = {}
    by_rank = sorted(stages(walked), key=lambda one: (one[0] == "layer", one[2].judgement.share))
    for stage, _, match in by_rank:
        share, resolution = match.judgement.share, match.judgement.resolution
        port = match.option.record.name if stage == "layer" else None
        found[match.layer.title] = (
            port,
            match.shape,
            share,
            None if isnan(resolution) else resolution,
        )
    # A container that only hands on a recorded layer's output is not missing from the record.
    recorded = {match.layer.tensor for match in walked.layers}
    layers = walked.evaluator.graph.layers
    layers = [
        layer
        for layer in layers
        if layer.title in found or not (layer.is_part or layer.tensor in recorded)
    ]
    kinds = {name: [*own][-1].kind for name, own in groupby(layers, lambda layer: layer.title)}
    return tuple(LayerReport(name, kind, *found.get(name, ())) for name, kind in kinds.items())


def lower_precisions(walked: Walked, stated: Precision) -> Iterator[Precision]:
    """Those below the stated one at which every record would be in bounds, finest first."""
    wrong = [match for _, _, match in stages(walked) if not match.judgement.passes]
    evaluator = walked.evaluator
    if any(match.layer.tensor in evaluator.pins and match not in walked.layers for match in wrong):
        return
    if any(map(_is_beyond_rounding, wrong)):
        return
    stated_bits = stated.factor_bits, stated.fraction_bits
    for precision in PRECISIONS.values():
        if (precision.factor_bits, precision.fraction_bits) < stated_bits:
            records = ((match.layer.tensor, match.values()) for match in wrong)
            if any(is_ruled_out(evaluator, *record, precision) for record in records):
                continue
            judged = (
                judge(evaluator, match.layer.tensor, match.values(), precision, gives_up_early=True)
                for match in wrong
            )
            if all(judgement.passes and judgement.is_sharp for judgement in judged):
                yield precision


def _is_beyond_rounding(match: Match) -> bool:
    """A replay has shown another cause, or no precision that is sharp strays so far."""
    faults = match.explanation.faults if match.explanation else ()
    return any(fault.id != "weights-rounded" for fault in faults) or match.option.distance > _GROSS
