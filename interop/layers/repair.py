"""Finds the record of a wrong layer, which its values cannot identify.

The proof is the layer after it: computed from that record, it gives what the port recorded next.
Where several layers in a row are wrong there is no such proof, and a record is taken for its
name, its nearness, or a known fault that gives it.
"""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, islice, takewhile

import numpy as np

from interop.graph.evaluator import Evaluator
from interop.graph.graph import Layer
from interop.layers.causes.candidates import FaultSet
from interop.layers.causes.recognizing import ends_a_block, gives_one_of
from interop.layers.pins import RECORDS_AHEAD, Match, Pins
from interop.layers.records import NEAR, Option, Record, options

Pair = tuple[Layer, Option]

_NEAREST, _EARLIEST = 3, 2
_MOST_OPTIONS = 16
"""Each two of them cost a pass."""
_RELATED = 0.5
"""Beyond this distance, nearness is chance."""


class Repair:
    def __init__(self, pins: Pins) -> None:
        self._pins = pins
        self.reach = 4 + 3 * len(pins.layers) // (len(pins.records.all) + 1)
        """How many layers may pass without a record in a port that is right."""
        self._options: dict[str, list[Option]] = {}
        self._unproven, self._tried_blocks = set[str](), set[str]()
        self.replayed: dict[str, FaultSet] = {}
        """By the tensor that ends a block, the fault with which it gives its record."""

    def forget(self) -> None:
        """Call it when a wrong layer has been pinned, which changes all that follows."""
        self._options.clear()
        self._unproven.clear()

    def of_a_block(self, waiting: list[Layer]) -> Pair | None:
        """The first block of a transformer among these, if a known fault gives a record of it."""
        evaluator = self._pins.evaluator
        ends = (layer for layer in waiting if ends_a_block(evaluator, layer.tensor))
        for layer in islice(ends, 1):
            if layer.tensor not in self._tried_blocks and (found := self._likely(layer)):
                self._tried_blocks.add(layer.tensor)
                arrays = [option.values(evaluator.value(layer.tensor).shape) for option in found]
                if given := gives_one_of(evaluator, layer, arrays):
                    index, self.replayed[layer.tensor] = given
                    return layer, found[index]
        return None

    def proven(self, waiting: list[Layer]) -> Pair | None:
        """The first wrong layer among these, if some layer's record is proven."""
        for layer in waiting:
            if layer.tensor not in self._unproven:
                for option in self._likely(layer):
                    if any(self._proofs(layer, option)):
                        return self._first_behind(self._best_proven(layer, option), waiting)
                self._unproven.add(layer.tensor)
        return None

    def _best_proven(self, layer: Layer, option: Option) -> Pair:
        """A layer without weights may be spelled out elsewhere too, and so prove a record there."""
        option = self._best_layout(layer, option)
        if self._pins.is_named(option.record, layer):
            return layer, option
        return self._passed_over(layer, option) or (layer, self._proving_more(layer, option))

    def _passed_over(self, layer: Layer, option: Option) -> Pair | None:
        """A later layer with a proven record from before this one, which this does not explain."""
        pins = self._pins
        for later in self._after(layer):
            for other in () if later.only_if_right else self._likely(later):
                if other.record.place < option.record.place and any(self._proofs(later, other)):
                    if pins.agreeing(pins.trial(layer, option), later, apart_from=option.record):
                        return None
                    return later, self._best_layout(later, other)
        return None

    def _proving_more(self, layer: Layer, option: Option) -> Option:
        """A variance is the mean of some squares, so a mean after a normalization proves those."""
        proofs = list(self._proofs(layer, option))
        for rival in () if all(proofs) else self._ahead(layer):
            if rival.record.repeats(option.record):
                continue
            pairs = zip(self._proofs(layer, rival), proofs, strict=True)
            kept = [own for own, _ in takewhile(lambda pair: pair[0] or not pair[1], pairs)]
            if len(kept) == len(proofs) and sum(kept) > sum(proofs):
                option, proofs = rival, kept
        return option

    def _first_behind(self, proven: Pair, waiting: list[Layer]) -> Pair:
        """The error of a proven record may have begun in a layer that it is computed from."""
        layer, option = proven
        span, end = self._pins.evaluator.span(layer.tensor), self._last_alike(layer, option)
        before = [own for own in waiting if own is not layer and own.tensor in span.tensors]
        first = self._first_of_two(before, (end, option)) or self._source(before, (end, option))
        return first or self.guessed(before, option.record) or (end, option)

    def _source(self, waiting: list[Layer], later: Pair) -> Pair | None:
        """A layer that is spelled out has many records, and its own need not be a likely one."""
        end, proof = later
        for layer in waiting:
            for option in self._ahead(layer):
                if option.record.place >= proof.record.place or option.record.repeats(proof.record):
                    continue
                if self._gives(self._pins.trial(layer, option), end, proof):
                    return self._first_behind((layer, option), waiting)
        return None

    def _gives(self, trial: Evaluator, layer: Layer, wrong: Option) -> bool:
        """Whether that wrong record of the layer is right in this trial."""
        pins = self._pins
        option = options(wrong.record, trial.value(layer.tensor), pins.layouts(layer))[0]
        is_near = option.distance < min(pins.farthest, wrong.distance / 2)
        return is_near and pins.judged(layer, option, trial).judgement.passes

    def _ahead(self, layer: Layer) -> Iterator[Option]:
        """Each of the next records that may be its own, in the nearest layout."""
        pins, value = self._pins, self._pins.evaluator.value(layer.tensor)
        for record in self._next_records(layer):
            if pins.may_take(layer, record):
                yield options(record, value, pins.layouts(layer))[0]

    def _next_records(self, layer: Layer) -> list[Record]:
        pins, size = self._pins, self._pins.evaluator.value(layer.tensor).size
        cursor = pins.cursor(pins.evaluator.span(layer.tensor))
        return list(islice(pins.records.following(cursor, size), RECORDS_AHEAD))

    def before(self, wrong: Match, waiting: list[Layer]) -> Pair | None:
        """The first wrong layer among those that wait and that this one is computed from."""
        span = self._pins.evaluator.span(wrong.layer.tensor)
        earlier = [layer for layer in waiting if layer.tensor in span.tensors]
        pair = self.proven(earlier) or self._first_of_two(earlier, (wrong.layer, wrong.option))
        return pair or self.guessed(earlier)

    def _first_of_two(self, waiting: list[Layer], later: Pair) -> Pair | None:
        """Queries and keys are often wrong alike, and only both records together give the next."""
        pins, (end, proof) = self._pins, later
        likely = [
            (layer, option)
            for layer in waiting
            if layer.heads and layer.heads.may_be_permuted
            for option in self._likely(layer)
            if option.record.place < proof.record.place
        ]
        likely.sort(key=lambda pair: pair[1].distance)
        for pairs in combinations(likely[:_MOST_OPTIONS], 2):
            (one, first), (other, second) = sorted(
                pairs, key=lambda pair: pins.places[pair[0].tensor]
            )
            if one is not other and first.record is not second.record:
                trial = pins.trial(other, second, pins.trial(one, first))
                if self._gives(trial, end, proof):
                    return one, first
        return None

    def guessed(self, waiting: list[Layer], taken: Record | None = None) -> Pair | None:
        pins = self._pins
        for place, layer in enumerate(waiting):
            span = pins.evaluator.span(layer.tensor)
            known = [pins.matches[tensor].option.record for tensor in span.pins] + (
                [taken] if taken else []
            )
            found = [
                option
                for option in self._likely(layer)
                if not any(map(option.record.repeats, known))
            ]
            rivals = waiting[place + 1 : place + self.reach]
            for option in found[:1]:
                named = pins.is_named(option.record, layer)
                others = [rival for rival in rivals if not named or rival.title == layer.title]
                if (named or option.distance < NEAR) and self._is_nearest(option, others):
                    return layer, option
            shape = pins.evaluator.value(layer.tensor).shape
            arrays = [option.values(shape) for option in found]
            if found and (given := gives_one_of(pins.evaluator, layer, arrays)):
                option = found[given[0]]
                return self._last_alike(layer, option), option
        return None

    def _likely(self, layer: Layer) -> list[Option]:
        """The record with its name, the nearest few, and the next few in order."""
        pins = self._pins
        if layer.tensor not in self._options:
            value = pins.evaluator.value(layer.tensor)
            records = self._next_records(layer)
            named = [
                record
                for record in pins.records.following(-1, value.size)
                if pins.is_named(record, layer)
            ]
            by_record = {
                record: options(record, value, pins.layouts(layer)) for record in (*named, *records)
            }
            nearest = sorted(records, key=lambda record: by_record[record][0].distance)[:_NEAREST]
            alike = [record for record in nearest if by_record[record][0].distance < _RELATED]
            # Only nearness tells layouts apart, so a record that is far off is tried in each.
            self._options[layer.tensor] = [
                option
                for record in dict.fromkeys([*named, *alike, *records[:_EARLIEST], *nearest])
                for option in by_record[record][
                    : 1 if by_record[record][0].distance < _RELATED else 3
                ]
            ]
        return [
            option
            for option in self._options[layer.tensor]
            if option.record in pins.records.free and pins.may_take(layer, option.record)
        ]

    def _best_layout(self, layer: Layer, proven: Option) -> Option:
        """An activation proves a record in any layout. The layers after it tell them apart."""
        others = [option for option in self._likely(layer) if option.record is proven.record]
        if len(others) < 2:
            return proven
        return max(others, key=lambda option: sum(self._proofs(layer, option)))

    def _proofs(self, layer: Layer, option: Option) -> Iterator[bool]:
        """A later layer that agrees without this record too, as an argmax may, proves nothing."""
        pins, trial = self._pins, self._pins.trial(layer, option)
        for later in self._after(layer):
            agrees = partial(pins.agreeing, layer=later, apart_from=option.record)
            yield agrees(trial) and not agrees(pins.evaluator)

    def _after(self, layer: Layer) -> Iterator[Layer]:
        """The next layers that are computed from this one."""
        pins, start = self._pins, self._pins.places[layer.tensor] + 1
        later = (
            candidate
            for candidate in pins.layers[start : start + 8 * self.reach]
            if candidate.tensor not in pins.matches
            and layer.tensor in pins.evaluator.span(candidate.tensor).tensors
        )
        return islice(later, self.reach)

    def _last_alike(self, layer: Layer, option: Option) -> Layer:
        """A record from after a ReLU fits before it too. The longer span surely holds the fault."""
        pins, trial = self._pins, self._pins.trial(layer, option)
        values = trial.value(layer.tensor)
        for later in self._after(layer):
            copied = pins.records.alike(values, without=[option.record])
            if not np.array_equal(trial.value(later.tensor), values) or (
                later.title != layer.title
                and any(copy.record.repeats(option.record) for copy in copied)
            ):
                break
            layer = later
        return layer

    def _is_nearest(self, option: Option, rivals: list[Layer]) -> bool:
        return not any(
            candidate.record is option.record and candidate.distance < option.distance
            for rival in rivals
            for candidate in self._likely(rival)
        )
