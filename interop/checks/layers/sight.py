"""Whether the layers and outputs that agree were seen well enough for that to count."""

from dataclasses import dataclass

import numpy as np

from interop.checks.layers.findings import layers_in, stages
from interop.checks.layers.leftovers import is_suspect
from interop.checks.layers.pins import Match
from interop.checks.layers.walk import Walked
from interop.numerics.arithmetic import Arithmetic, widest
from interop.numerics.coverage import CEILING, Coverage
from interop.text.percent import percent


@dataclass
class _Seen:
    """One record, over all batches."""

    arithmetic: Arithmetic
    is_long: bool
    """Whether several layers lie between it and the records before it."""
    coverage: Coverage = Coverage()  # noqa: RUF009
    hides_layers: bool = True


class Sight:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], _Seen] = {}

    def add(self, walked: Walked, *, is_varied: bool) -> None:
        """`is_varied` says that the batch's examples differ from each other."""
        recorded = {match.layer for match in walked.layers}
        for stage, name, match in stages(walked):
            if stage == "output" and match.layer in recorded:
                continue
            judgement, is_long = match.judgement, len(layers_in(walked.evaluator, match)) > 1
            key = name, match.option.record.name
            seen = self._seen.setdefault(key, _Seen(judgement.arithmetic, is_long))
            seen.arithmetic = widest([seen.arithmetic, judgement.arithmetic])
            seen.coverage += judgement.coverage
            seen.hides_layers &= is_long and _hides_layers(walked, match, is_varied)

    def doubt(self) -> str | None:
        for (name, _), seen in self._seen.items():
            subject = f"the output of {name}" if name else "the output"
            precision = seen.arithmetic.precision
            if seen.arithmetic.overflows:
                return (
                    f"{subject} is off where the model's own values leave the range of "
                    f"{precision.name}; scale them down, or check the port in a wider type"
                )
            if not seen.coverage.is_enough(precision):
                remedy = "check the port in a finer precision, or on inputs of a more usual size"
                if seen.is_long:
                    remedy = "record more layers before it"
                return (
                    f"{subject} could not be resolved, since rounding alone may move "
                    f"{percent(1 - seen.coverage.share, 2)} of it by over {CEILING:.0%}; {remedy}"
                )
            if seen.hides_layers:
                return (
                    f"{subject} hardly depends on the input, so it shows nothing of the layers "
                    "before it; record those, or use trained weights"
                )
        return None


def suspect_record(walked: Walked) -> str | None:
    """Why a record that matches no layer leaves the run in doubt."""
    for leftover in walked.leftovers:
        if is_suspect(leftover, walked.evaluator):
            return (
                f"the record {leftover.option.record.name!r} stands where the output of "
                f"{leftover.layer.name} would, and is not that, although what follows agrees; "
                "record the layer's own output, or leave this one out"
            )
    return None


def _is_still(match: Match, is_varied: bool) -> bool:
    if (values := match.values()).size <= 1:
        return False
    values = np.nan_to_num(values, posinf=0, neginf=0)
    moved = np.ptp(values, axis=0).max() if is_varied and len(values) > 1 else np.ptp(values)
    return bool(moved * CEILING <= match.judgement.bound)


def _hides_layers(walked: Walked, match: Match, is_varied: bool) -> bool:
    """A mask may well be still, having no weights. So may a head whose layers another shows."""
    if not _is_still(match, is_varied):
        return False
    graph, tensor = walked.evaluator.graph, match.layer.tensor
    unseen = set(layers_in(walked.evaluator, match))
    siblings = graph.nodes[graph.producers[tensor]].outputs
    for _, _, other in stages(walked):
        shared = unseen.intersection(layers_in(walked.evaluator, other))
        if shared and not _is_still(other, is_varied):
            unseen -= unseen if other.layer.tensor in siblings else shared
    nodes = (node for node in walked.evaluator.span(tensor).nodes if node.layer in unseen)
    read = {name for node in nodes for name in node.inputs} - graph.varying
    weights = (graph.given[name] for name in read if name in graph.given)
    return len(unseen) > 1 and any(kept.dtype.kind == "f" and kept.size > 1 for kept in weights)
