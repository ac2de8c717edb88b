"""Which records have been taken for which layers, and the search for one layer's record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from math import prod
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator, Load, Span
from interop.graph.graph import Graph, Layer
from interop.layers.causes.search import Explanation, OtherBatches
from interop.layers.inner.heads import layouts_of
from interop.layers.judge import judge
from interop.layers.judgement import Judgement
from interop.layers.naming import named_layers, titles_of
from interop.layers.records import (
    Layouts,
    Option,
    Record,
    Records,
    Shape,
    distance,
    options,
)
from interop.layers.shared import Loader, Shared
from interop.numerics.precision import FLOAT16, FLOAT32, Precision
from interop.numerics.rounding import FLOOR

RECORDS_AHEAD = 16
"""An ONNX file may spell one layer out in a dozen nodes."""

_LOOK_AHEAD = 3


class Search(NamedTuple):
    """What the search for a wrong layer's cause starts from."""

    evaluator: Evaluator
    """With the pins that there were when it was judged."""
    other_batches: OtherBatches
    hidden: Array | None
    """Its padded positions."""


@dataclass(eq=False)
class Match:
    layer: Layer
    shape: tuple[int, ...]
    option: Option
    judgement: Judgement
    explanation: Explanation | None = None
    but_for_padding: bool = False
    """Whether it passes only because padded positions were left out."""
    to_search: Search | None = None
    """For a wrong one, where to seek its cause. Only the walk that is kept does that."""

    def values(self) -> Array:
        return self.option.values(self.shape)


@dataclass(frozen=True)
class Rules:
    """How records may be taken for layers. Each mapping has a tensor by a record's name."""

    padding: bool = True
    """Whether a record may hold anything at positions that the model masks."""
    reserved: Mapping[str, str] = field(default_factory=dict)
    """The only one that it may be found for. The records after it wait for the layers after."""
    claimed: Mapping[str, str | None] = field(default_factory=dict)
    """The one that it is taken for, right or wrong. None keeps it from all."""


class Pins:
    def __init__(
        self,
        graph: Graph,
        records: Records,
        outputs: dict[str, Record],
        precision: Precision,
        rules: Rules,
        shared: Shared,
    ) -> None:
        """`outputs` holds the record of each of the graph's outputs, by its tensor."""
        self.reserved, self.claimed, self._shared = rules.reserved, rules.claimed, shared
        self.records, self.outputs, self.precision = records, outputs, precision
        self.evaluator = Evaluator(graph, shared.values)
        self.matches: dict[str, Match] = {}
        """By tensor."""
        self.layers = sites(graph)
        self.places = {layer.tensor: place for place, layer in enumerate(self.layers)}
        named = named_layers(graph, [record.name for record in records.all])
        self._named = {port: titles_of(graph, layer) for port, layer in named.items()}
        self._latest = -1
        self._unflattened: dict[str, Shape] = {}
        self._padded = shared.padded(graph) if rules.padding and records.all else {}
        # Rounding that has built up over a long span, and rounding in one layer.
        self.farthest = 1e-2 if precision is FLOAT32 else 5e-2
        self._usual = max(1e-5, 2.0**-precision.factor_bits)

    def is_named(self, record: Record, layer: Layer) -> bool:
        is_meant = layer.tensor in (self.reserved.get(record.name), self.claimed.get(record.name))
        return is_meant or layer.title in self._named.get(record.name, ())

    def may_take(self, layer: Layer, record: Record) -> bool:
        for meant in (self.claimed, self.reserved):
            if record.name in meant:
                return meant[record.name] == layer.tensor
        if layer.is_part and self._says_another_of_its_size(record, layer):
            return False
        earlier = (own.name for own in self.records.all[: record.place])
        awaited = (self.reserved[name] for name in earlier if name in self.reserved)
        place = self.places[layer.tensor]
        return not self.reserved or all(self.places[tensor] < place for tensor in awaited)

    def _says_another_of_its_size(self, record: Record, layer: Layer) -> bool:
        """A layer that lacks its last step equals a value inside it, and is still wrong."""
        titles = self._named.get(record.name, ())
        own = (other for other in self.layers if other.title in titles) if titles else ()
        sizes = (self.evaluator.value(other.tensor).size for other in own)
        return layer.title not in titles and prod(record.shape) in sizes

    def layouts(self, layer: Layer) -> Layouts:
        if layer.tensor not in self._unflattened:
            self._unflattened[layer.tensor] = self.evaluator.unflattened(layer.tensor)
        return partial(layouts_of, layer, self._unflattened[layer.tensor])

    def hidden(self, shape: Shape) -> Array | None:
        """The padded positions of a tensor of this shape, if it has any."""
        return self._padded.get(shape[:2]) if len(shape) > 2 else None

    def pin(self, match: Match) -> None:
        record, layer = match.option.record, match.layer
        self.matches[layer.tensor] = match
        self.records.take(record)
        self.evaluator.pin(layer.tensor, self._loader(layer, match.option))
        self._latest = record.place
        if (
            record.name in self._named
            and not self.is_named(record, layer)
            and not match.judgement.exact
        ):
            self._named = {}  # Generated names, such as dense_1, shift between programs.

    def trial(self, layer: Layer, option: Option, base: Evaluator | None = None) -> Evaluator:
        """An evaluator in which this record is taken for this layer's."""
        return (base or self.evaluator).fork(pins={layer.tensor: self._loader(layer, option)})

    def _loader(self, layer: Layer, option: Option) -> Load:
        """What follows gets indices and masks in their own type."""
        own = self.evaluator.value(layer.tensor)
        dtype = own.dtype if own.dtype.kind in "biu" else np.float64
        return Loader(option.record, option.layout.simplest(own.shape), own.shape, dtype)

    def judged(self, layer: Layer, option: Option, evaluator: Evaluator | None = None) -> Match:
        shape = (evaluator or self.evaluator).value(layer.tensor).shape
        if evaluator:
            judgement = judge(evaluator, layer.tensor, option.values(shape), self.precision)
            return Match(layer, shape, option, judgement)
        key = layer.tensor, self._loader(layer, option), self.evaluator.pins_before(layer.tensor)
        if key not in (judgements := self._shared.judgements):
            judgements[key] = self.judged(layer, option, self.evaluator).judgement
        return Match(layer, shape, option, judgements[key])

    def claimant(self, layer: Layer) -> Match | None:
        """The record that is this layer's, right or wrong."""
        match = self._meant_for(layer, self.claimed)
        if match is None or match.judgement.passes:
            return match
        return self._apart_from_padding(layer) or match

    def _meant_for(self, layer: Layer, tensors: Mapping[str, str | None]) -> Match | None:
        for record in self.records.free if layer.tensor in tensors.values() else ():
            if tensors.get(record.name) == layer.tensor:
                value = self.evaluator.value(layer.tensor)
                return self.judged(layer, options(record, value, self.layouts(layer))[0])
        return None

    def find(self, layer: Layer) -> Match | None:
        """The record that is within this layer's bound."""
        if match := self._meant_for(layer, self.reserved):
            return match if match.judgement.passes else None
        for option in self._near(layer):
            if self.may_take(layer, option.record) and not self._suits_a_later_one(layer, option):
                match = self.judged(layer, option)
                if match.judgement.passes:
                    return match
        return self._apart_from_padding(layer)

    def _near(self, layer: Layer) -> Iterator[Option]:
        """The next record if it is very near, and then the others, nearest first.

        Nearness goes by a sample, which may not tell a ReLU6 from the maximum inside it.
        """
        value, allowed = self.evaluator.value(layer.tensor), self.layouts(layer)
        tried: list[Record] = []
        for record in islice(self.records.following(self._latest, value.size), 1):
            if (option := options(record, value, allowed)[0]).distance <= self._usual:
                tried.append(record)
                yield option
        for option in self.records.alike(value, allowed):
            is_near = option.distance <= (self._usual if tried else self.farthest)
            if is_near and not any(map(option.record.repeats, tried)):
                tried.append(option.record)
                yield option
        if self.precision is FLOAT16:
            yield from self._near_but_for_overflow(value)

    def _near_but_for_overflow(self, value: Array) -> Iterator[Option]:
        for record in islice(self.records.following(self._latest, value.size), 1):
            for option in options(record, value):
                recorded = option.values(value.shape)
                finite = np.isfinite(recorded)
                if finite.all():
                    continue
                if not finite.any() or distance(recorded[finite], value[finite]) < self.farthest:
                    yield option

    def _apart_from_padding(self, layer: Layer) -> Match | None:
        value = self.evaluator.value(layer.tensor)
        if (hidden := self.hidden(value.shape)) is None:
            return None
        cursor = self.cursor(self.evaluator.span(layer.tensor))
        shown, first = value[~hidden], np.unravel_index(hidden.argmin(), hidden.shape)
        reach = self._usual * max(float(np.linalg.norm(shown)), FLOOR)
        for record in islice(self.records.following(cursor, value.size), RECORDS_AHEAD):
            may_take = self.may_take(layer, record)
            for option in options(record, value, self.layouts(layer)) if may_take else ():
                held = option.layout.convert(record.load(), value.shape)
                if reach < np.linalg.norm(held[first] - value[first]) < np.inf:
                    continue  # One position is enough to rule most out.
                if distance(held[~hidden], shown) < self._usual:
                    recorded = option.values(value.shape)
                    recorded[hidden] = value[hidden]
                    judgement = judge(self.evaluator, layer.tensor, recorded, self.precision)
                    if judgement.passes:
                        return Match(layer, value.shape, option, judgement, but_for_padding=True)
        return None

    def agreeing(self, evaluator: Evaluator, layer: Layer, apart_from: Record) -> bool:
        """Whether the port is seen to have a record of this layer as the evaluator computes it."""
        value = evaluator.value(layer.tensor)
        found = self.records.alike(value, self.layouts(layer), [apart_from])
        if (output := self.outputs.get(layer.tensor)) and prod(output.shape) == value.size:
            found += options(output, value)[:1]
        found = [option for option in found if option.distance < self.farthest]
        found = [option for option in found if not option.record.repeats(apart_from)]
        if not found:
            return False
        recorded = found[0].values(value.shape)
        judgement = judge(evaluator, layer.tensor, recorded, self.precision, gives_up_early=True)
        return judgement.passes and judgement.is_sharp

    def cursor(self, span: Span) -> int:
        """The place of the last record that this span starts from."""
        return max((self.matches[tensor].option.record.place for tensor in span.pins), default=-1)

    def _suits_a_later_one(self, layer: Layer, option: Option) -> bool:
        """A normalization may change so little that a fused record fits the layer before it."""
        if option.distance < 2 * FLOAT32.rounding * 8 or self.is_named(option.record, layer):
            return False
        size, start = prod(option.record.shape), self.places[layer.tensor] + 1
        for later in self.layers[start : start + _LOOK_AHEAD]:
            value = self.evaluator.value(later.tensor)
            if (
                value.size == size
                and options(option.record, value)[0].distance < 0.7 * option.distance
            ):
                return True
        return False


def sites(graph: Graph) -> list[Layer]:
    """Each tensor that a port may have recorded, once, with the outputs among them."""
    found = {
        layer.tensor: layer for layer in reversed(graph.layers) if layer.tensor in graph.producers
    }
    for name, tensor in graph.outputs.items():
        owner = graph.nodes[graph.producers[tensor]].layer if tensor in graph.producers else ""
        found.setdefault(tensor, Layer(tensor, owner or name or "the output", "output"))
    return sorted(found.values(), key=lambda layer: graph.producers.get(layer.tensor, -1))
