"""Which records have been taken for which layers, and the search for one layer's record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from math import prod

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator, Load, Span
from interop.graph.graph import Graph, Layer
from interop.layers.causes.search import Explanation
from interop.layers.judge import Judgement, judge
from interop.layers.padding import padded_positions
from interop.layers.records import Option, Record, Records, Shape, distance, options
from interop.numerics.precision import FLOAT16, FLOAT32, Precision
from interop.text.names import by_name

RECORDS_AHEAD = 16
"""An ONNX file may spell one layer out in a dozen nodes."""

_LOOK_AHEAD = 3


@dataclass(eq=False)
class Match:
    layer: Layer
    shape: tuple[int, ...]
    option: Option
    judgement: Judgement
    explanation: Explanation | None = None
    but_for_padding: bool = False
    """Whether it passes only because padded positions were left out."""

    def values(self) -> Array:
        return self.option.values(self.shape)


class Pins:
    def __init__(
        self,
        graph: Graph,
        records: Records,
        outputs: dict[str, Record],
        precision: Precision,
        padding: bool,
        reserved: Mapping[str, str],
    ) -> None:
        """`outputs` holds the record of each of the graph's outputs, by its tensor.

        With `padding`, a record may hold anything at positions that the model masks.
        `reserved` has, by a record's name, the only tensor that it may be found for. The records
        after it wait for the layers after that.
        """
        self.reserved = reserved
        self.records, self.outputs, self.precision = records, outputs, precision
        self.evaluator = Evaluator(graph)
        self.matches: dict[str, Match] = {}
        """By tensor."""
        self.layers = sites(graph)
        self.places = {layer.tensor: place for place, layer in enumerate(self.layers)}
        labels = {layer.label or layer.name: layer for layer in graph.layers}
        by_label = by_name([record.name for record in records.all], labels)
        self._named = {port: labels[label].name for label, port in by_label.items()}
        self._latest = -1
        self._unflattened: dict[str, Shape] = {}
        self._padded = padded_positions(Evaluator(graph)) if padding and records.all else {}
        # Rounding that has built up over a long span, and rounding in one layer.
        self.farthest = 1e-2 if precision is FLOAT32 else 5e-2
        self._usual = max(1e-5, 2.0**-precision.factor_bits)

    def is_named(self, record: Record, layer: Layer) -> bool:
        is_reserved = self.reserved.get(record.name) == layer.tensor
        return is_reserved or self._named.get(record.name) == layer.name

    def may_take(self, layer: Layer, record: Record) -> bool:
        if record.name in self.reserved:
            return self.reserved[record.name] == layer.tensor
        earlier = (own.name for own in self.records.all[: record.place])
        awaited = (self.reserved[name] for name in earlier if name in self.reserved)
        place = self.places[layer.tensor]
        return not self.reserved or all(self.places[tensor] < place for tensor in awaited)

    def unflattened(self, layer: Layer) -> Shape:
        if layer.tensor not in self._unflattened:
            self._unflattened[layer.tensor] = self.evaluator.unflattened(layer.tensor)
        return self._unflattened[layer.tensor]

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

    def trial(self, layer: Layer, option: Option) -> Evaluator:
        """An evaluator in which this record is taken for this layer's."""
        return self.evaluator.fork(pins={layer.tensor: self._loader(layer, option)})

    def _loader(self, layer: Layer, option: Option) -> Load:
        """What follows gets indices and masks in their own type."""
        own = self.evaluator.value(layer.tensor)
        shape, dtype = own.shape, own.dtype if own.dtype.kind in "biu" else np.float64
        return lambda: option.values(shape).astype(dtype, copy=False)

    def judged(self, layer: Layer, option: Option, evaluator: Evaluator | None = None) -> Match:
        evaluator = evaluator or self.evaluator
        shape = evaluator.value(layer.tensor).shape
        judgement = judge(evaluator, layer.tensor, option.values(shape), self.precision)
        return Match(layer, shape, option, judgement)

    def find(self, layer: Layer) -> Match | None:
        """The record that is within this layer's bound."""
        for record in self.records.free if layer.tensor in self.reserved.values() else ():
            if self.reserved.get(record.name) == layer.tensor:
                value = self.evaluator.value(layer.tensor)
                match = self.judged(layer, options(record, value, self.unflattened(layer))[0])
                return match if match.judgement.passes else None
        for option in self._near(layer):
            if self.may_take(layer, option.record) and not self._suits_a_later_one(layer, option):
                match = self.judged(layer, option)
                if match.judgement.passes:
                    return match
        return self._apart_from_padding(self.evaluator, layer)

    def _near(self, layer: Layer) -> Iterator[Option]:
        """The next record if it is very near, and then the others, nearest first.

        Nearness goes by a sample, which may not tell a ReLU6 from the maximum inside it.
        """
        value, before = self.evaluator.value(layer.tensor), self.unflattened(layer)
        tried: list[Record] = []
        for record in islice(self.records.following(self._latest, value.size), 1):
            if (option := options(record, value, before)[0]).distance <= self._usual:
                tried.append(record)
                yield option
        for option in self.records.alike(value, before):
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
                if (
                    0 < finite.mean() < 1
                    and distance(recorded[finite], value[finite]) < self.farthest
                ):
                    yield option

    def _apart_from_padding(self, evaluator: Evaluator, layer: Layer) -> Match | None:
        value = evaluator.value(layer.tensor)
        if (hidden := self.hidden(value.shape)) is None:
            return None
        cursor = self.cursor(self.evaluator.span(layer.tensor))
        for record in islice(self.records.following(cursor, value.size), RECORDS_AHEAD):
            for option in options(record, value) if self.may_take(layer, record) else ():
                recorded = option.values(value.shape)
                if distance(recorded[~hidden], value[~hidden]) < self._usual:
                    recorded[hidden] = value[hidden]
                    judgement = judge(evaluator, layer.tensor, recorded, self.precision)
                    if judgement.passes:
                        return Match(layer, value.shape, option, judgement, but_for_padding=True)
        return None

    def agreeing(self, evaluator: Evaluator, layer: Layer, apart_from: Record) -> bool:
        """Whether the port is seen to have a record of this layer as the evaluator computes it."""
        value = evaluator.value(layer.tensor)
        found = self.records.alike(value, self.unflattened(layer), [apart_from])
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
