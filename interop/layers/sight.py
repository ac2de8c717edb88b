"""Whether the layers and outputs that agree were seen well enough for that to count."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

from interop.base.arrays import Arrays, named
from interop.base.remarks import Doubt, Unchecked
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph
from interop.layers.findings import layers_in, stages
from interop.layers.leftovers import is_suspect
from interop.layers.pins import Match
from interop.layers.sensitivity import is_saturated, moved_elements, weights_before
from interop.layers.variation import Variation
from interop.layers.walk import Walked
from interop.numerics.arithmetic import Arithmetic, widest
from interop.numerics.coverage import CEILING, LEAST_COVERED, Coverage
from interop.numerics.precision import BFLOAT16
from interop.ops.attention import Attention, wholes
from interop.ops.dataflow import Dataflow
from interop.ops.routing import routers

_ENOUGH_MOVED = 3
"""If one error in the weights changes this many labels, another hardly changes none."""


@dataclass
class _Seen:
    """One record, over all batches."""

    name: str
    arithmetic: Arithmetic
    coverage: Coverage = Coverage()  # noqa: RUF009
    bound: float = 0.0
    variation: Variation = field(default_factory=Variation)
    layers: set[str] = field(default_factory=set)
    """Those between it and the records before it."""
    weights: dict[str, list[str]] = field(default_factory=dict)
    """Of those layers."""
    inputs: set[str] = field(default_factory=set)
    """Those that it is computed from, by the model's names."""
    moved: int = 0
    """How many of its elements an error in weights that nothing else shows would change."""
    rare_jumps: list[bool] = field(default_factory=list)
    """For each batch, whether it has them."""
    levels: Coverage = Coverage()  # noqa: RUF009
    needs_coarse_loops: bool = False

    @property
    def is_blurred(self) -> bool:
        """Whether it is whole numbers, most of which rounding may move by 1."""
        return self.levels.share < LEAST_COVERED

    @property
    def jumps_oddly(self) -> bool:
        return 2 * sum(self.rare_jumps) > len(self.rare_jumps)


class Sight:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], _Seen] = {}
        self._inputs = defaultdict[str, Variation](Variation)
        self._model_inputs = defaultdict[str, Variation](Variation)
        """The same, by the model's names."""
        self._shown = set[str]()
        """The layers in whose weights an error would show."""
        self._attends = False
        self._has_one_token = True
        """Whether each row of each input has been one integer."""

    def add(self, walked: Walked, inputs: Arrays) -> None:
        for name, values in named(inputs).items():
            self._inputs[name].add(values)
            self._has_one_token &= values.dtype.kind in "biu" and prod(values.shape[1:]) == 1
        graph = walked.evaluator.graph
        if self._has_one_token and not self._attends:
            self._attends = _has_only_lone_keys(walked.evaluator)
        for name, tensor in graph.inputs.items():
            if tensor in graph.given:
                self._model_inputs[name].add(graph.given[tensor])
        sources = _inputs_behind(graph)
        recorded, records = {match.layer for match in walked.layers}, []
        for stage, name, match in stages(walked):
            if stage == "layer" or match.layer not in recorded:
                records.append((self._note(walked.evaluator, name, match), match))
        for seen, match in records:
            seen.inputs.update(sources.get(match.layer.tensor, ()))
            if hidden := self._hidden(seen):
                weights = (name for layer in hidden for name in seen.weights[layer])
                seen.moved += moved_elements(walked.evaluator, match, weights)
                if seen.moved >= _ENOUGH_MOVED:
                    self._shown.update(hidden)

    def doubt(self) -> Doubt | None:
        records = self._seen.values()
        vary = (own.between_rows or own.between_elements for own in self._inputs.values())
        is_long = any(own.between_elements is not None for own in self._inputs.values())
        if is_long and not any(vary) and any(seen.weights for seen in records):
            return Doubt("inputs-constant")
        return next(filter(None, map(self._doubt_about, records)), None)

    def doubt_about_attention(self) -> Doubt | None:
        """A lone key gets all the weight, whatever the queries, keys, positions and mask are."""
        return Doubt("one-token") if self._has_one_token and self._attends else None

    def unchecked(self) -> list[Unchecked]:
        """A record vouches for 5% of itself, and each layer behind it is only a part of that."""
        coarse = (seen for seen in self._seen.values() if seen.arithmetic.precision is BFLOAT16)
        spans = ([layer for layer in seen.weights if layer in seen.layers] for seen in coarse)
        layers = [layer for span in spans if len(span) > 1 for layer in reversed(span)]
        return [Unchecked("small-faults", layers=list(dict.fromkeys(layers)))] if layers else []

    def _note(self, evaluator: Evaluator, name: str, match: Match) -> _Seen:
        judgement, tensor = match.judgement, match.layer.tensor
        key = name, match.option.record.name
        seen = self._seen.setdefault(key, _Seen(name, judgement.arithmetic))
        seen.arithmetic = widest([seen.arithmetic, judgement.arithmetic])
        seen.coverage += judgement.coverage
        seen.levels += judgement.levels
        seen.needs_coarse_loops |= judgement.needs_coarse_loops
        seen.rare_jumps.append(judgement.has_rare_jumps)
        seen.bound = max(seen.bound, judgement.bound)
        seen.layers.update(layers_in(evaluator, match))
        seen.weights, smooth = weights_before(evaluator, tensor)
        if len(seen.layers) > 1 or tensor in evaluator.graph.outputs.values():
            seen.variation.add(values := match.values())
            if is_saturated(values, judgement.bound):
                return seen
        self._shown |= smooth
        return seen

    def _doubt_about(self, seen: _Seen) -> Doubt | None:
        precision = seen.arithmetic.precision
        if seen.arithmetic.overflows:
            return Doubt("output-overflows", name=seen.name, range=precision.name)
        if count := seen.coverage.unexplained:
            return Doubt("near-tie", name=seen.name, count=count)
        if seen.needs_coarse_loops:
            return Doubt("coarse-loops", name=seen.name)
        if not seen.coverage.is_enough(precision):
            unseen_share, layers = 1 - seen.coverage.share, len(seen.layers)
            return Doubt("output-unresolved", name=seen.name, share=unseen_share, layers=layers)
        if self._stands_alone(seen, self._is_still):
            return Doubt("output-still", name=seen.name)
        if self._stands_alone(seen, lambda own: own.jumps_oddly):
            return Doubt("rare-jumps", name=seen.name)
        if self._stands_alone(seen, lambda own: own.is_blurred):
            return Doubt("levels-blurred", name=seen.name)
        if hidden := self._hidden(seen):
            return Doubt("weights-hidden", name=seen.name, layers=hidden[::-1])
        return None

    def _stands_alone(self, seen: _Seen, is_weak: Callable[[_Seen], bool]) -> bool:
        """Whether it is weak evidence, of several layers with weights that no better record shows.

        A mask may well be weak, having no weights. So may a head whose layers another shows.
        """
        if not is_weak(seen):
            return False
        others = (other.layers for other in self._seen.values() if not is_weak(other))
        unseen = seen.layers.difference(*others)
        return len(unseen) > 1 and not unseen.isdisjoint(seen.weights)

    def _hidden(self, seen: _Seen) -> list[str]:
        return [layer for layer in seen.weights if layer not in self._shown]

    def _is_still(self, seen: _Seen) -> bool:
        moved = seen.variation.between_rows
        if moved is None or not self._rows_differ(seen):
            moved = seen.variation.between_elements
        return moved is not None and CEILING * moved <= seen.bound

    def _rows_differ(self, seen: _Seen) -> bool:
        """In the inputs that it is computed from. Blank ones excuse no record for being still."""
        own = [self._model_inputs[name] for name in seen.inputs]
        are_blank = not any(one.between_rows or one.between_elements for one in own)
        return any(one.between_rows for one in (self._inputs.values() if are_blank else own))


def _has_only_lone_keys(evaluator: Evaluator) -> bool:
    """Whether it has attention, and each has one key for a row. Several fields give more."""
    graph = evaluator.graph
    flow = Dataflow(evaluator, graph.nodes)
    found = [own for own in (*graph.operations, *wholes(flow)) if isinstance(own, Attention)]
    softmaxes = [node for node in graph.nodes if node.form == "softmax"]
    layers = {own.layer for own in found}
    keys = (flow.value(node.outputs[0]).shape[-1] for node in softmaxes if node.layer in layers)
    return bool(found) and all(count == 1 for count in keys)


def _inputs_behind(graph: Graph) -> dict[str, set[str]]:
    """For each tensor, the names of the inputs that it is computed from."""
    found = {tensor: {name} for name, tensor in graph.inputs.items()}
    for node in graph.nodes:
        names = {name for tensor in node.inputs for name in found.get(tensor, ())}
        found.update(dict.fromkeys(node.outputs, names))
    return found


def suspect_record(walked: Walked) -> Doubt | None:
    """Why a record that matches no layer leaves the run in doubt."""
    routed = _inside_experts(walked.evaluator) if walked.leftovers else set()
    leftovers = (own for own in walked.leftovers if own.layer.tensor not in routed)
    suspects = (own for own in leftovers if is_suspect(own, walked.evaluator))
    if (first := next(suspects, None)) is None:
        return None
    # Along a residual stream, one record resembles several layers.
    record = first.option.record
    places = [own for own in walked.leftovers if own.option.record is record]
    likeliest = max(places, key=lambda own: (own.is_named, own.correlation))
    return Doubt("record-suspect", record=record.name, layer=likeliest.layer.name)


def _inside_experts(evaluator: Evaluator) -> set[str]:
    """These tensors hold tokens by expert, in an order that each port and each call chooses."""
    found = routers(Dataflow(evaluator, evaluator.graph.nodes))
    nodes = (node for own in found for node in own.experts[:-1] if node.layer != own.layer)
    return {tensor for node in nodes for tensor in node.outputs}
