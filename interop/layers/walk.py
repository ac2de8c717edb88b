"""Goes through a model's layers in order, and pins each to its record, right or wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import prod

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Layer
from interop.layers.causes.search import OtherBatches, explain
from interop.layers.leftovers import Leftover, leftovers
from interop.layers.misplaced import named_places, other_places
from interop.layers.pins import Match, Pins
from interop.layers.records import NEAR, Option, Record, Records, options
from interop.layers.repair import Repair
from interop.numerics.precision import Precision
from interop.system.progress import Progress, silent

_STREAK = 3
"""After this many layers in a row that only a guess or no cause fits, more are expected."""
_TELLING_LABELS = 4
"""Fewer wrong labels than this, some fault gives by chance."""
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

    @property
    def wrong_count(self) -> int:
        return sum(not match.judgement.passes for match in (*self.layers, *self.outputs.values()))


def walk(
    graph: Graph,
    layers: Mapping[str, Array],
    outputs: Mapping[str, Array],
    precision: Precision,
    *,
    with_causes: bool = True,
    other_batches: OtherBatches = (),
    padding: bool = True,
    reserved: Mapping[str, str] = {},
    progress: Progress = silent,
) -> Walked:
    """`outputs` are under the graph's names. Their cause must explain `other_batches` too."""
    ends = {record.name: record for record in Records(outputs, are_outputs=True).all}
    by_tensor = {graph.outputs[name]: record for name, record in ends.items()}
    pins = Pins(graph, Records(layers), by_tensor, precision, padding, reserved)
    walker = _Walker(pins, with_causes, other_batches)
    walker.run(progress)
    found = {name: walker.output(graph.outputs[name], record) for name, record in ends.items()}
    matches = sorted(pins.matches.values(), key=lambda match: pins.places[match.layer.tensor])
    wrong = [match for match in (*matches, *found.values()) if not match.judgement.passes]
    again = partial(
        walk,
        graph,
        layers,
        outputs,
        precision,
        with_causes=with_causes,
        other_batches=other_batches,
        progress=progress,
    )
    if any(match.but_for_padding for match in matches) and not wrong:
        # The pins carried the port's padding on. Without them, the outputs must agree too.
        free = Evaluator(graph)
        if not all(
            pins.judged(match.layer, match.option, free).judgement.passes
            for match in found.values()
        ):
            return again(padding=False, reserved=reserved)
    taken = {match.option.record: None for match in (*matches, *found.values())}
    by_size: dict[int, list[Record]] = {}
    for record in taken:
        by_size.setdefault(prod(record.shape), []).append(record)
    left = [
        record
        for record in pins.records.free
        if not any(map(record.repeats, by_size.get(prod(record.shape), ())))
    ]
    # One that feeds the next layer may repeat a far record by chance, as a tensor of zeros does.
    standing = [
        leftover
        for leftover in walker.leftovers
        if leftover.option.record in (pins.records.free if leftover.feeds_the_next else left)
    ]
    for moved in islice(other_places(pins, wrong[0]), _OTHER_PLACES) if wrong else ():
        other = again(padding=padding, reserved={**reserved, **moved})
        if other.wrong_count < len(wrong) and len(other.unmatched) <= len(left):
            return other
    if not wrong and (named := named_places(pins)):
        other = again(padding=padding, reserved={**reserved, **named})
        if other.wrong_count:
            return other
    return Walked(pins.evaluator, matches, found, [record.name for record in left], standing)


class _Walker:
    def __init__(self, pins: Pins, with_causes: bool, other_batches: OtherBatches) -> None:
        self._other_batches = other_batches
        self._pins, self._repair, self._with_causes = pins, Repair(pins), with_causes
        self._waiting: list[Layer] = []
        """Layers without a record, which no later layer has shown to be right."""
        self.leftovers: list[Leftover] = []
        self._vouchers: dict[str, Match] = {}
        """For a layer without a record, the later one that agreed."""
        self._guesses = self._unexplained = 0
        self._ends: dict[str, Match] = {}

    def run(self, progress: Progress) -> None:
        pins, place, patience = self._pins, 0, self._repair.reach
        while pins.records.free and place < len(pins.layers):
            progress(place, len(pins.layers))
            layer, place = pins.layers[place], place + 1
            if layer.tensor not in pins.matches and not self._take(layer):
                self._waiting.append(layer)
            at_end = place == len(pins.layers)
            stalled = self._waiting and (at_end or len(self._waiting) % patience == 0)
            if stalled and (wrong := self._first_wrong(at_end)):
                place = pins.places[wrong.layer.tensor] + 1
                self._waiting = [
                    layer for layer in self._waiting if pins.places[layer.tensor] < place
                ]
                self._pin_wrong(wrong)
        self._look_at_leftovers()

    def output(self, tensor: str, record: Record) -> Match:
        pins = self._pins
        layer = pins.layers[pins.places[tensor]]
        option = self._option(record, tensor)
        if own := pins.matches.get(tensor):
            # What the port returns may not be what its last layer gave.
            graph = Graph((), {tensor: own.values()}, {}, {"": tensor}, ())
            evaluator = Evaluator(
                replace(graph, channels_first=pins.evaluator.graph.channels_first)
            )
            match = pins.judged(layer, option, evaluator)
            return match if match.judgement.passes else self._explained(match, evaluator)
        known = self._ends.get(tensor)
        match = known if known and known.option.record is record else pins.judged(layer, option)
        if match.judgement.passes:
            return match
        match = self._explained(match, pins.evaluator, self._other_batches)
        twin = next((free for free in pins.records.free if free.repeats(record)), None)
        if twin is None:
            return match
        pins.pin(replace(match, option=options(twin, match.values())[0]))
        return self.output(tensor, record)

    def _option(self, record: Record, tensor: str) -> Option:
        value = self._pins.evaluator.value(tensor)
        if prod(record.shape) != value.size or not value.size:
            subject = f"output {record.name!r}" if record.name else "output"
            raise InputError(
                f"the port's {subject} has shape {record.shape}, and the model's {value.shape}"
            )
        return options(record, value)[0]

    def _take(self, layer: Layer) -> bool:
        pins = self._pins
        last = pins.layers[pins.places[layer.tensor] - 1]
        follows = last.name == layer.name and last.tensor in pins.matches
        if follows and pins.evaluator.value(last.tensor) is pins.evaluator.value(layer.tensor):
            # It has no activation, so the record was taken a moment ago.
            return layer.tensor in pins.outputs and self._ends_here(layer)
        match = pins.find(layer)
        if match is None:
            return layer.tensor in pins.outputs and self._ends_here(layer)
        self._vouch(match)
        pins.pin(match)
        return True

    def _ends_here(self, layer: Layer) -> bool:
        pins = self._pins
        end = pins.judged(layer, self._option(pins.outputs[layer.tensor], layer.tensor))
        self._ends[layer.tensor] = end
        if end.judgement.passes:
            self._vouch(end)
        return end.judgement.passes

    def _vouch(self, match: Match) -> None:
        span = self._pins.evaluator.span(match.layer.tensor)
        self._vouchers |= {
            layer.tensor: match for layer in self._waiting if layer.tensor in span.tensors
        }
        self._waiting = [layer for layer in self._waiting if layer.tensor not in span.tensors]

    def _first_wrong(self, at_end: bool) -> Match | None:
        self._take_other_branches()
        repair, waiting = self._repair, self._waiting
        # Without a proof, a stretch may only lack records, unless it runs on to a wrong output.
        if self._guesses >= _STREAK and (pair := repair.guessed(waiting)):
            return self._pins.judged(*pair)
        pair = repair.proven(waiting[: 4 * repair.reach])
        if pair is None and at_end:
            pair = repair.guessed(waiting[: 4 * repair.reach]) or repair.proven(waiting)
            pair = pair or repair.guessed(waiting)
            self._guesses += 1
        return pair and self._pins.judged(*pair)

    def _take_other_branches(self) -> None:
        """Their records must not be mistaken for those of a wrong layer, such as a shared one."""
        pins, doubtful = self._pins, {layer.tensor for layer in self._waiting}
        last = pins.places[self._waiting[-1].tensor]
        for node in pins.evaluator.graph.nodes:
            follows = not doubtful.isdisjoint(node.inputs)
            for tensor in (output for output in node.outputs if output not in pins.matches):
                place = pins.places.get(tensor, -1)
                if follows or (place > last and not self._take(pins.layers[place])):
                    doubtful.add(tensor)

    def _pin_wrong(self, match: Match) -> None:
        if not match.judgement.passes:
            match = self._explained(match, self._pins.evaluator)
        self._vouch(match)
        self._pins.pin(match)
        self._repair.forget()
        self._ends.clear()

    def _explained(
        self, match: Match, evaluator: Evaluator, other_batches: OtherBatches = ()
    ) -> Match:
        # A port in a lower precision is slightly off everywhere, and no search would end.
        slight = match.option.distance < NEAR
        if not self._with_causes or (slight and self._unexplained >= 4 * _STREAK):
            return match
        mismatch = match.judgement.mismatch
        are_labels = evaluator.value(match.layer.tensor).dtype.kind in "biu"
        if are_labels and mismatch and mismatch.count < _TELLING_LABELS:
            return match
        pins = self._pins
        search = partial(
            explain,
            evaluator,
            match.layer,
            match.values(),
            match.judgement,
            pins.precision,
            other_batches,
        )
        found = search()
        ids = len({fault.id for fault in found.faults})
        if ids != 1 and (hidden := pins.hidden(match.shape)) is not None:
            unpadded = search(hidden)
            found = unpadded if unpadded.faults else found
        self._unexplained = 0 if found.faults else self._unexplained + slight
        return replace(match, explanation=found)

    def _look_at_leftovers(self) -> None:
        for leftover in leftovers(self._pins, self._vouchers):
            if leftover.is_the_layer:
                self._pin_wrong(self._pins.judged(leftover.layer, leftover.option))
            else:
                self.leftovers.append(leftover)
