"""A port that gives layers and no outputs: it is judged as far as it has come."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import takewhile
from math import isclose, prod

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Layer
from interop.layers.inner.heads import layouts_of
from interop.layers.inner.values import inner_values, opened, steps_recorded
from interop.layers.leftovers import correlation
from interop.layers.naming import named_layers
from interop.layers.pins import sites
from interop.layers.records import NEAR, Record, Records, layouts, options
from interop.layers.walk import Walked
from interop.runs.prediction import StoredTensors

Walk = Callable[[Graph, Mapping[str, Array], Mapping[str, Array]], Walked]
"""Of a graph, with these layers and outputs."""

_SAME, _RELATED = 1e-4, 0.5
"""Distances, as a share of the values' size."""
_REACH = 8
"""A record that resembles no layer is sought among so many more of its size: about a block's."""
_MARGIN = 4
"""A record may fuse a layer with those just after it."""
_SEARCHES = 4
"""A record that resembles nothing is tried as so many values, each with a search for a cause."""
_BY_CHANCE = 0.2
"""A correlation."""


def walk_so_far(graph: Graph, layers: Mapping[str, Array], walk: Walk) -> Walked:
    """No search goes beyond the layers that the records can be of."""
    evaluator, records = Evaluator(graph), Records(layers)
    named = named_layers(graph, list(layers))
    horizon = _horizon(evaluator, records, named)
    if records.free:  # Those that equal no layer may be values inside one.
        inner = inner_values(evaluator)
        unnamed = [record for record in records.free if record.name not in named]
        inner += steps_recorded(evaluator, inner, unnamed)
        detailed = opened(graph, inner)
        titled = named_layers(detailed, list(layers))
        left = Records(layers)
        farther = _horizon(Evaluator(detailed), left, titled)
        # To seek a wrong layer for each record that equals an inner value would be dear.
        equal = {own.name for own in records.free} - {own.name for own in left.free}
        are_inner = all(own.place == len(layers) - 1 for own in left.free)
        if equal and are_inner and equal.isdisjoint(named):
            graph = detailed
        horizon = max(horizon, farther, key=lambda layer: graph.producers.get(layer.tensor, -1))
    else:
        inner = inner_values(evaluator, end=graph.producers.get(horizon.tensor, -1) + 1)
    reached = _up_to(replace(graph, inner=inner), horizon)
    return _ended(walk(reached, layers, {}), reached, layers, walk)


def _ended(walked: Walked, reached: Graph, layers: Mapping[str, Array], walk: Walk) -> Walked:
    """Nothing vouches for the last record, so it is judged as an output is."""
    detailed, records = opened(reached, reached.inner or ()), Records(layers)

    def ending_with(record: Record, tensor: str) -> Walked:
        is_inner = any(layer.tensor == tensor for layer in reached.inner or ())
        ending = replace(detailed if is_inner else reached, outputs={record.name: tensor})
        ended = walk(ending, _without(layers, [record.name]), {record.name: record.load()})
        return replace(ended, layers=[*ended.layers, ended.outputs[record.name]], outputs={})

    evaluator, last = Evaluator(detailed), records.all[-1]
    evaluator.pins = walked.evaluator.pins
    if end := _end(walked, evaluator, records):
        return ending_with(*end)
    if last.name in walked.unmatched and not walked.wrong:
        for tensor in _next_of_its_size(evaluator, last):
            ended = ending_with(last, tensor)
            if (explanation := ended.layers[-1].explanation) and explanation.faults:
                return ended
    return walked


def _end(walked: Walked, evaluator: Evaluator, records: Records) -> tuple[Record, str] | None:
    """A record that the walk could not place, or only guess at, and the tensor that it is of."""
    last = records.all[-1]
    named = named_layers(evaluator.graph, [record.name for record in records.all])
    if wrong := walked.wrong:
        guess = wrong[-1]
        if guess.option.record.name != last.name or last.name in named:
            return None
        # Another form of an activation also looks like one that is added to the layer before.
        within = min(NEAR, guess.option.distance / 2)
        tensor = _resembled_layer(evaluator.without_pin(guess.layer.tensor), last, within)
        return (last, tensor) if tensor else None
    strays = list(takewhile(lambda record: record.name in walked.unmatched, reversed(records.all)))
    for record in reversed(strays):
        tensor = named[record.name].tensor if record.name in named else None
        is_free = tensor in evaluator.graph.producers and tensor not in evaluator.pins
        if tensor and is_free and evaluator.value(tensor).size == prod(record.shape):
            return record, tensor
    tensor = _resembled_layer(evaluator, last, _RELATED) if strays else None
    return (last, tensor) if tensor else None


def _next_of_its_size(evaluator: Evaluator, record: Record) -> list[str]:
    """The values after the last record that it may be a wrong form of, likeliest first."""
    graph, by_correlation = evaluator.graph, dict[float, str]()
    start = max((graph.producers.get(tensor, -1) for tensor in evaluator.pins), default=-1)
    for layer in sites(graph):
        if layer.tensor in graph.varying and graph.producers.get(layer.tensor, -1) > start:
            value = evaluator.value(layer.tensor)
            if value.size == prod(record.shape):
                forms = options(record, value, partial(layouts_of, layer, ()))
                best = max(correlation(form.values(value.shape), value) for form in forms)
                by_correlation.setdefault(best, layer.tensor)  # A dropout repeats its input.
    likeliest = sorted(by_correlation, reverse=True)[:_SEARCHES]
    return [by_correlation[best] for best in likeliest if best > _BY_CHANCE]


def _horizon(evaluator: Evaluator, records: Records, named: dict[str, Layer]) -> Layer:
    """The last layer that a record may be of. It takes the records that equal a layer."""
    layers = sites(evaluator.graph)
    places = {layer.tensor: place for place, layer in enumerate(layers)}
    nearest: dict[Record, tuple[float, int]] = {}
    for place, layer in enumerate(layers):
        if not records.free:
            break
        allowed = partial(layouts_of, layer, evaluator.unflattened(layer.tensor))
        for gap, record, _ in records.alike(evaluator.value(layer.tensor), allowed):
            nearest[record] = min(nearest.get(record, (gap, place)), (gap, place))
            if gap < _SAME:
                records.take(record)
    last = -1
    for record in records.all:
        own = named.get(record.name)
        known = [places[own.tensor]] if own and own.tensor in places else []
        known += [nearest[record][1]] if record in nearest else []
        last = max(last, *known) if known else _within_reach(evaluator, layers, last, record)
    return layers[min(last + _MARGIN, len(layers) - 1)]


def _within_reach(evaluator: Evaluator, layers: list[Layer], start: int, record: Record) -> int:
    last, count = start, 0
    for place in range(start + 1, len(layers)):
        if evaluator.value(layers[place].tensor).size == prod(record.shape):
            last, count = place, count + 1
        if count == _REACH:
            break
    return last


def _up_to(graph: Graph, last: Layer) -> Graph:
    """It keeps its nodes, which are computed only on demand, and which tell where padding is."""
    end = graph.producers.get(last.tensor, -1)

    def is_reached(tensor: str) -> bool:
        return graph.producers.get(tensor, -1) <= end

    return replace(
        graph,
        layers=[layer for layer in graph.layers if is_reached(layer.tensor)],
        outputs={name: tensor for name, tensor in graph.outputs.items() if is_reached(tensor)},
        inner=[layer for layer in graph.inner or () if is_reached(layer.tensor)],
    )


def _gaps(evaluator: Evaluator, record: Record) -> dict[str, float]:
    """Its distance from each value of its size, inside the layers too, that has no record."""
    graph, gaps = evaluator.graph, {}
    places = {layer.tensor: layer for layer in sites(graph)}
    end = max(graph.producers.get(tensor, -1) for tensor in places)
    for node in graph.nodes[: end + 1]:
        for tensor in node.outputs:
            if tensor in graph.varying and tensor not in evaluator.pins:
                value = evaluator.value(tensor)
                if value.size == prod(record.shape) and value.dtype.kind == "f":
                    layer = places.get(tensor)
                    allowed = partial(layouts_of, layer, ()) if layer else layouts
                    gaps[tensor] = options(record, value, allowed)[0].distance
    return gaps


def _resembled_layer(evaluator: Evaluator, record: Record, within: float) -> str | None:
    """The tensor that it is nearest to, if that is a layer's or a part's, and no mere step."""
    gaps = _gaps(evaluator, record)
    least = min(gaps.values(), default=within)
    places = [layer.tensor for layer in sites(evaluator.graph) if layer.tensor in gaps]
    nearest = (tensor for tensor in places if isclose(gaps[tensor], least))
    return next(nearest, None) if least < within else None


def _without(layers: Mapping[str, Array], names: list[str]) -> Mapping[str, Array]:
    if isinstance(layers, StoredTensors):  # They stay on disk.
        places = {name: place for name, place in layers.places.items() if name not in names}
        return StoredTensors(layers.path, places)
    return {name: values for name, values in layers.items() if name not in names}
