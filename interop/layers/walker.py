"""Goes through a model's layers once, in order, and pins each to its record, right or wrong."""

from dataclasses import replace
from functools import partial
from math import prod

from interop.base.errors import InputError
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Layer
from interop.layers.causes.search import OtherBatches
from interop.layers.inner.heads import layouts_of
from interop.layers.leftovers import Leftover, leftovers
from interop.layers.pins import Match, Pins, Search
from interop.layers.records import Option, Record, options
from interop.layers.repair import Repair
from interop.system.progress import Progress

_STREAK = 3
"""After this many layers in a row that only a guess fits, more are expected."""


class Walker:
    def __init__(self, pins: Pins, other_batches: OtherBatches) -> None:
        self._other_batches = other_batches
        self._pins, self._repair = pins, Repair(pins)
        self._waiting: list[Layer] = []
        """Layers without a record, which no later layer has shown to be right."""
        self.leftovers: list[Leftover] = []
        self._vouchers: dict[str, Match] = {}
        """For a layer without a record, the later one that agreed."""
        self._guesses = 0
        self._follows_a_wrong_block = False
        """With no record since, so that a block's next one should be its output."""
        self._ends: dict[str, Match] = {}
        self.replayed = self._repair.replayed

    def run(self, progress: Progress) -> None:
        pins, place = self._pins, 0
        while pins.records.free and place < len(pins.layers):
            progress(place, len(pins.layers))
            layer, place = pins.layers[place], place + 1
            if wrong := self._visit(layer, at_end=place == len(pins.layers)):
                place = pins.places[wrong.layer.tensor] + 1
                self._waiting = [
                    layer for layer in self._waiting if pins.places[layer.tensor] < place
                ]
                self._pin_wrong(wrong)
        self._look_at_leftovers()

    def _visit(self, layer: Layer, at_end: bool) -> Match | None:
        """It gives a wrong layer that has come to light: this one, or one that was waiting."""
        pins = self._pins
        if layer.tensor not in pins.matches and not self._take(layer):
            if claimant := pins.claimant(layer):
                earlier = self._repair.before(claimant, self._waiting)
                return pins.judged(*earlier) if earlier else claimant
            if not layer.only_if_right:
                self._waiting.append(layer)
                # After one wrong block more are expected, so the walk does not run on past them.
                if self._follows_a_wrong_block and (pair := self._repair.of_a_block([layer])):
                    return pins.judged(*pair)
        stalled = self._waiting and (at_end or len(self._waiting) % self._repair.reach == 0)
        return self._first_wrong(at_end) if stalled else None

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
            return match if match.judgement.passes else self._searchable(match, evaluator)
        known = self._ends.get(tensor)
        match = known if known and known.option.record is record else pins.judged(layer, option)
        if match.judgement.passes:
            return match
        match = self._searchable(match, pins.evaluator, self._other_batches)
        twin = next((free for free in pins.records.free if free.repeats(record)), None)
        if twin is None:
            return match
        pins.pin(replace(match, option=options(twin, match.values(), pins.layouts(layer))[0]))
        return self.output(tensor, record)

    def _option(self, record: Record, tensor: str) -> Option:
        value = self._pins.evaluator.value(tensor)
        if prod(record.shape) != value.size or not value.size:
            subject = f"output {record.name!r}" if record.name else "output"
            raise InputError(
                f"the port's {subject} has shape {record.shape}, and the model's {value.shape}"
            )
        layer = self._pins.layers[self._pins.places[tensor]]
        return options(record, value, partial(layouts_of, layer, ()))[0]

    def _take(self, layer: Layer) -> bool:
        pins = self._pins
        last = pins.layers[pins.places[layer.tensor] - 1]
        follows = last.title == layer.title and last.tensor in pins.matches
        claimant = pins.claimant(layer)
        if claimant and not claimant.judgement.passes:
            return False
        if (
            follows
            and not claimant
            and pins.evaluator.value(last.tensor) is pins.evaluator.value(layer.tensor)
        ):
            # It has no activation, so the record was taken a moment ago.
            return layer.tensor in pins.outputs and self._ends_here(layer)
        match = claimant or pins.find(layer)
        if match and self._may_be_the_next_ones(match):
            match = None
        if match is None:
            return layer.tensor in pins.outputs and self._ends_here(layer)
        self._vouch(match)
        pins.pin(match)
        self._follows_a_wrong_block = False
        return True

    def _may_be_the_next_ones(self, match: Match) -> bool:
        """A sum that lacks a term repeats the record before it, as a dropout's record would."""
        pins, layer, record = self._pins, match.layer, match.option.record
        if not pins.evaluator.graph.inner or pins.is_named(record, layer):
            return False
        following = pins.layers[pins.places[layer.tensor] + 1 :][:1]
        before = (pins.matches[tensor] for tensor in pins.evaluator.span(layer.tensor).pins)
        is_before_a_sum = any("sum" in later.role for later in following)
        return is_before_a_sum and any(record.repeats(own.option.record) for own in before)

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
        if pair := repair.of_a_block(waiting):
            return self._pins.judged(*pair)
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
            match = self._searchable(match, self._pins.evaluator)
        self._vouch(match)
        self._pins.pin(match)
        self._follows_a_wrong_block = match.layer.tensor in self.replayed
        self._repair.forget()
        self._ends.clear()

    def _searchable(
        self, match: Match, evaluator: Evaluator, other_batches: OtherBatches = ()
    ) -> Match:
        as_now, hidden = evaluator.without_pin(match.layer.tensor), self._pins.hidden(match.shape)
        return replace(match, to_search=Search(as_now, other_batches, hidden))

    def _look_at_leftovers(self) -> None:
        for leftover in leftovers(self._pins, self._vouchers):
            if leftover.is_the_layer:
                self._pin_wrong(self._pins.judged(leftover.layer, leftover.option))
                self._acquit_after(leftover.layer)
            else:
                self.leftovers.append(leftover)

    def _acquit_after(self, layer: Layer) -> None:
        """A later layer was judged without this one's record, and may have had only its error."""
        pins = self._pins
        for tensor, match in list(pins.matches.items()):
            if not match.judgement.passes and layer.tensor in pins.evaluator.span(tensor).pins:
                again = pins.judged(match.layer, match.option)
                pins.matches[tensor] = again if again.judgement.passes else match
