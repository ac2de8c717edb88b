"""Pins a model's layers to the port's records, in as many walks as it takes to place them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import prod

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Layer
from interop.layers.causes.candidates import FaultSet
from interop.layers.causes.search import OtherBatches
from interop.layers.explaining import explain_wrong
from interop.layers.inner.values import inner_values, opened, steps_recorded
from interop.layers.leftovers import Leftover
from interop.layers.misplaced import named_places, other_places
from interop.layers.naming import named_layers, named_parts
from interop.layers.pins import Match, Pins, Rules
from interop.layers.records import Record, Records
from interop.layers.shared import Shared
from interop.layers.siblings import meant_siblings
from interop.layers.walker import Walker
from interop.numerics.coverage import MASKED
from interop.numerics.precision import Precision
from interop.system.progress import Progress, silent

_OTHER_PLACES = 2
"""Each costs another walk."""


@dataclass(frozen=True, eq=False)
class Walked:
    evaluator: Evaluator
    """With every pin in place."""
    layers: list[Match]
    """In the order computed."""
    outputs: dict[str, Match]
    """By name. One that is a recorded layer too is compared with that record."""
    unmatched: list[str]
    leftovers: list[Leftover]
    """Those of the unmatched records that stand in the place of a layer."""
    replayed: Mapping[str, FaultSet]
    """By tensor, the known fault for which a record was taken as a wrong block's."""

    @property
    def wrong(self) -> list[Match]:
        matches = (*self.layers, *self.outputs.values())
        return [match for match in matches if not match.judgement.passes]

    @cached_property
    def inner(self) -> list[Layer]:
        """The values inside layers that the port can record."""
        return inner_values(self.evaluator)


def walk(
    graph: Graph,
    layers: Mapping[str, Array],
    outputs: Mapping[str, Array],
    precision: Precision,
    *,
    with_causes: bool = True,
    other_batches: OtherBatches = (),
    layers_only: bool = False,
    earlier: Walked | None = None,
    progress: Progress = silent,
) -> Walked:
    """`outputs` are under the graph's names. Their cause must explain `other_batches` too.

    A training step, whose graph gives its loss, can take up only layers, and no inner values.
    `earlier` is the walk of another batch, whose inner values need not be sought again.
    """
    walks = _Walks(layers, outputs, precision, other_batches, progress)
    if layers_only:
        walked, _ = walks.settled(replace(graph, inner=()), Rules())
    else:
        walked = walks.as_in(earlier, graph) or walks.with_inner_values(graph)
    walked.evaluator.memo = None  # It outlives the walks.
    if with_causes:
        matches = [*walked.layers, *walked.outputs.values()]
        explain_wrong(walked.evaluator, matches, walked.replayed, precision)
    for match in walked.wrong:
        match.to_search = None
    return walked


class _Walks:
    def __init__(
        self,
        layers: Mapping[str, Array],
        outputs: Mapping[str, Array],
        precision: Precision,
        other_batches: OtherBatches,
        progress: Progress,
    ) -> None:
        self._records, self._precision, self._progress = Records(layers), precision, progress
        self._ends = {record.name: record for record in Records(outputs, are_outputs=True).all}
        self._other_batches = other_batches
        self._shared = Shared()

    def as_in(self, earlier: Walked | None, graph: Graph) -> Walked | None:
        """With its inner values, if each record then agrees in the place that it had there."""
        if earlier is None or graph.inner is not None:
            return None
        before = earlier.evaluator.graph
        if not before.inner or before.producers != graph.producers:
            return None
        walked = self._placed(opened(graph, before.inner), Rules())
        return None if walked.wrong or _placement(walked) != _placement(earlier) else walked

    def with_inner_values(self, graph: Graph) -> Walked:
        """They are offered only for records that the layers leave over, or explain less well.

        So a wrong layer that equals a value inside it stays wrong, if the next record proves it.
        """
        records = self._records.all
        if any(": " in record.name for record in records):
            evaluator = Evaluator(graph)
            detailed = opened(graph, inner_values(evaluator))
            if claimed := named_parts(evaluator, detailed, records):
                walked = self._placed(detailed, Rules(claimed=claimed))
                return self._with_steps(walked, records, Rules(claimed=claimed))
        return self._with_steps(self._placed(graph, Rules()), records, Rules())

    def _with_steps(self, walked: Walked, records: list[Record], rules: Rules) -> Walked:
        graph, doubtful = walked.evaluator.graph, _doubtful(walked)
        if not doubtful:
            return walked
        named = named_layers(graph, doubtful)
        unnamed = [record for record in records if record.name in set(doubtful) - named.keys()]
        right = Evaluator(graph, self._shared.values)
        right.keep_steps()
        for match in walked.layers:
            if match.option.record.name not in doubtful:
                right.pins[match.layer.tensor] = walked.evaluator.pins[match.layer.tensor]
        inner = inner_values(right)
        inner += steps_recorded(right, inner, unnamed, _end(graph))
        sizes = {prod(record.shape) for record in records if record.name in doubtful}
        offered = (layer for layer in inner if layer.is_part or layer.heads or layer.masked_as)
        if not any(right.value(layer.tensor).size in sizes for layer in offered):
            return walked
        other = self._placed(opened(graph, inner), rules)
        return other if _is_better(other, walked) else walked

    def _placed(self, graph: Graph, rules: Rules) -> Walked:
        """With each record that has a sibling's values judged as the layer that it names."""
        walked, pins = self.settled(graph, rules)
        if not (meant := meant_siblings(pins)):
            return walked
        other, _ = self.settled(graph, replace(rules, claimed={**rules.claimed, **meant}))
        excused = {*meant, *(match.option.record.name for match in walked.wrong)}
        if all(match.option.record.name in excused for match in other.wrong):
            return other
        # What follows shows that only their names are wrong, so they are nobody's.
        kept_out = {**rules.claimed, **dict.fromkeys(meant)}
        unplaced, _ = self.settled(graph, replace(rules, claimed=kept_out))
        return unplaced if len(unplaced.wrong) == len(walked.wrong) else walked

    def settled(self, graph: Graph, rules: Rules) -> tuple[Walked, Pins]:
        """With another walk wherever the first may have misplaced a record."""
        walked, pins = self._walk_once(graph, rules)
        wrong = walked.wrong
        if any(match.but_for_padding for match in walked.layers) and not wrong:
            # The pins carried the port's padding on. Without them, the outputs must agree too.
            free = Evaluator(graph)
            ends = (pins.judged(end.layer, end.option, free) for end in walked.outputs.values())
            if not all(end.judgement.passes for end in ends):
                return self.settled(graph, replace(rules, padding=False))
        for moved in islice(other_places(pins, wrong[0]), _OTHER_PLACES) if wrong else ():
            other, other_pins = self.settled(graph, _reserving(rules, moved))
            if len(other.wrong) < len(wrong) and len(other.unmatched) <= len(walked.unmatched):
                return other, other_pins
        if not wrong and (named := named_places(pins)):
            other, other_pins = self.settled(graph, _reserving(rules, named))
            if other.wrong:
                return other, other_pins
        return walked, pins

    def _walk_once(self, graph: Graph, rules: Rules) -> tuple[Walked, Pins]:
        by_tensor = {graph.outputs[name]: record for name, record in self._ends.items()}
        records = self._records.afresh()
        pins = Pins(graph, records, by_tensor, self._precision, rules, self._shared)
        walker = Walker(pins, self._other_batches)
        walker.run(self._progress)
        ends = {name: walker.output(graph.outputs[name], end) for name, end in self._ends.items()}
        matches = sorted(pins.matches.values(), key=lambda match: pins.places[match.layer.tensor])
        by_size: dict[int, list[Record]] = {}
        for record in dict.fromkeys(match.option.record for match in (*matches, *ends.values())):
            by_size.setdefault(prod(record.shape), []).append(record)
        left = [
            record
            for record in records.free
            if not any(map(record.repeats, by_size.get(prod(record.shape), ())))
        ]
        # One that feeds the next layer may repeat a far record by chance, as zeros do.
        standing = [
            leftover
            for leftover in walker.leftovers
            if leftover.option.record in (records.free if leftover.feeds_the_next else left)
        ]
        unmatched = [record.name for record in left]
        return Walked(pins.evaluator, matches, ends, unmatched, standing, walker.replayed), pins


def _reserving(rules: Rules, more: Mapping[str, str]) -> Rules:
    return replace(rules, reserved={**rules.reserved, **more})


def _placement(walked: Walked) -> dict[str, str | None]:
    """By a record's name, the tensor that it is taken for."""
    taken = {match.option.record.name: match.layer.tensor for match in walked.layers}
    return dict.fromkeys(walked.unmatched) | taken


def _end(graph: Graph) -> int:
    """A half-written port's graph keeps nodes beyond its layers."""
    tensors = (*graph.layers_of, *graph.outputs.values())
    return 1 + max((graph.producers.get(tensor, -1) for tensor in tensors), default=-1)


def _doubtful(walked: Walked) -> list[str]:
    """The records that match nothing, or are taken for a wrong layer with no name or proof."""
    wrong = [match for match in walked.layers if not match.judgement.passes]
    if not wrong:
        return walked.unmatched
    evaluator, matches = walked.evaluator, (*walked.layers, *walked.outputs.values())
    right = (match.layer.tensor for match in matches if match.judgement.passes)
    proven = {pin for tensor in right for pin in (tensor, *evaluator.span(tensor).pins)}
    # A block that a known fault explains was computed from the records before it too.
    proven.update(pin for tensor in walked.replayed for pin in evaluator.span(tensor).pins)
    named = named_layers(evaluator.graph, [match.option.record.name for match in wrong])
    guessed = [
        match.option.record.name
        for match in wrong
        if match.layer.tensor not in proven and match.option.record.name not in named
    ]
    # A port has its own number for a masked score, which only the inner values allow for.
    masked = (match.option.record.name for match in wrong if (match.values() <= MASKED).any())
    return [*dict.fromkeys([*walked.unmatched, *guessed, *masked])]


def _is_better(other: Walked, walked: Walked) -> bool:
    """It leaves fewer records unexplained, or as many with the wrong ones far nearer."""

    def trouble(one: Walked) -> int:
        return len(one.wrong) + len(one.unmatched)

    def distance(one: Walked) -> float:
        return sum(min(match.option.distance, 1) for match in one.wrong)

    # A value inside the next layer may pass for a wrong second record, as x − mean does for x.
    agreeing = {match.layer.title for match in walked.layers}
    if not walked.wrong and any(match.layer.title in agreeing for match in other.wrong):
        return False
    if trouble(other) != trouble(walked):
        return trouble(other) < trouble(walked)
    if len(other.unmatched) != len(walked.unmatched):
        return len(other.unmatched) < len(walked.unmatched)
    return distance(other) < distance(walked) / 2
