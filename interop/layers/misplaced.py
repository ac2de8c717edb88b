"""Before a layer is blamed: whether a record near it was taken for an earlier layer than its own.

A layer may change less than the rounding of the one before it, which then takes its record. And
jumps may move a right record so far that it is taken for a wrong one of the layer before.
"""

from collections.abc import Iterator
from math import prod

from interop.graph.graph import Layer
from interop.layers.pins import Match, Pins
from interop.layers.records import options

_LAYERS_AHEAD = 8


def other_places(pins: Pins, wrong: Match) -> Iterator[dict[str, str]]:
    """Each has a record's name, with a later tensor within whose bound that record is."""
    span, place = pins.evaluator.span(wrong.layer.tensor), pins.places[wrong.layer.tensor]
    in_span = [layer for layer in pins.layers if layer.tensor in span.computed]
    for tensor in span.pins:
        yield from _later_fits(pins, pins.matches[tensor], in_span, pins.farthest)
    if wrong.layer.tensor in pins.matches:
        ahead = pins.layers[place + 1 : place + 1 + _LAYERS_AHEAD]
        unrecorded = [layer for layer in ahead if layer.tensor not in pins.matches]
        yield from _later_fits(pins, wrong, unrecorded, wrong.option.distance / 2)


def _later_fits(
    pins: Pins, early: Match, layers: list[Layer], farthest: float
) -> Iterator[dict[str, str]]:
    record, tensor = early.option.record, early.layer.tensor
    if record.is_output or record.name in pins.reserved or pins.is_named(record, early.layer):
        return
    without, near = pins.evaluator.without_pin(tensor), []
    for layer in layers:
        if tensor in pins.evaluator.span(layer.tensor).pins:
            value = without.computed(layer.tensor)
            if value.size == prod(record.shape):
                near.append((options(record, value)[0], layer))
    for option, layer in sorted(near, key=lambda pair: pair[0].distance):
        if option.distance < farthest and pins.judged(layer, option, without).judgement.passes:
            yield {record.name: layer.tensor}
