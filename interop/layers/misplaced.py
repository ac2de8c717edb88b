"""Whether a record was taken for an earlier layer than its own.

A layer may change less than the rounding of the one before it, which then takes its record. And
jumps may move a right record so far that it is taken for a wrong one of the layer before. A wrong
record may equal a value on the way to its layer, as a doubled GELU equals x(1 + erf).
"""

from collections.abc import Iterator
from math import prod

from interop.graph.graph import Layer
from interop.layers.naming import named_layers
from interop.layers.pins import Match, Pins
from interop.layers.records import options

_LAYERS_AHEAD = 8


def other_places(pins: Pins, wrong: Match) -> Iterator[dict[str, str]]:
    """Each has the name of a record near a wrong one, with a later tensor that it fits."""
    span, place = pins.evaluator.span(wrong.layer.tensor), pins.places[wrong.layer.tensor]
    in_span = [layer for layer in pins.layers if layer.tensor in span.computed]
    for tensor in span.pins:
        yield from _later_fits(pins, pins.matches[tensor], in_span, pins.farthest)
    if wrong.layer.tensor in pins.matches:
        ahead = pins.layers[place + 1 : place + 1 + _LAYERS_AHEAD]
        unrecorded = [layer for layer in ahead if layer.tensor not in pins.matches]
        yield from _later_fits(pins, wrong, unrecorded, wrong.option.distance / 2)


def named_places(pins: Pins) -> dict[str, str]:
    """The records that have the very name of a later tensor, which has none, and do not fit it."""
    found = {}
    for tensor, match in pins.matches.items():
        record = match.option.record
        name = record.name
        if name not in pins.places or name in pins.matches or name in pins.reserved:
            continue
        if tensor in pins.evaluator.span(name).pins:
            layer, value = pins.layers[pins.places[name]], pins.evaluator.value(name)
            has_its_size = value.size == prod(record.shape)
            if has_its_size and not pins.judged(layer, options(record, value)[0]).judgement.passes:
                found[name] = layer.tensor
    return found | _displaced(pins)


def _displaced(pins: Pins) -> dict[str, str]:
    """The free records that have a layer's name and all but its values, where it took another's.

    The layers after it may only hand its values on, so that a later record fits it too.
    """
    free = {record.name: record for record in pins.records.free if record.name not in pins.reserved}
    found = {}
    for name, layer in named_layers(pins.evaluator.graph, list(free)).items():
        match, record = pins.matches.get(layer.tensor), free[name]
        if match is None or prod(record.shape) != prod(match.shape):
            continue
        if record.place >= match.option.record.place:
            continue
        option = options(record, match.values())[0]
        if option.distance < pins.farthest and not pins.judged(layer, option).judgement.passes:
            found[name] = layer.tensor
    return found


def _later_fits(
    pins: Pins, early: Match, layers: list[Layer], farthest: float
) -> Iterator[dict[str, str]]:
    record, tensor = early.option.record, early.layer.tensor
    if record.is_output or record.name in pins.reserved or pins.is_named(record, early.layer):
        return
    without, near = pins.evaluator.without_pin(tensor), []
    after = _computed_from(pins, tensor)
    for layer in layers:
        if layer.tensor in after:
            value = without.computed(layer.tensor)
            if value.size == prod(record.shape):
                near.append((options(record, value)[0], layer))
    for option, layer in sorted(near, key=lambda pair: pair[0].distance):
        if option.distance < farthest and pins.judged(layer, option, without).judgement.passes:
            yield {record.name: layer.tensor}


def _computed_from(pins: Pins, pin: str) -> set[str]:
    """The tensors whose spans start from this pin."""
    carriers, found = {pin}, set[str]()
    for node in pins.evaluator.graph.nodes:
        if not carriers.isdisjoint(node.inputs):
            found.update(node.outputs)
            carriers.update(tensor for tensor in node.outputs if tensor not in pins.matches)
    return found
