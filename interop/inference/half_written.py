"""A port that gives layers and no outputs: it is judged as far as it has come."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from math import prod

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Layer
from interop.layers.pins import sites
from interop.layers.records import NEAR, Record, Records, options
from interop.layers.walk import Walked
from interop.runs.prediction import StoredTensors
from interop.text.names import by_name

Walk = Callable[[Graph, Mapping[str, Array], Mapping[str, Array]], Walked]
"""Of a graph, with these layers and outputs."""

_SAME, _RELATED = 1e-4, 0.5
"""Distances, as a share of the values' size."""
_REACH = 8
"""A record that resembles no layer is sought among so many more of its size: about a block's."""
_MARGIN = 4
"""A record may fuse a layer with those just after it."""


def walk_so_far(graph: Graph, layers: Mapping[str, Array], walk: Walk) -> Walked:
    """No search goes beyond the layers that the records can be of."""
    evaluator, records = Evaluator(graph), Records(layers)
    labels = {layer.label or layer.name: layer for layer in graph.layers}
    named = {port: labels[label] for label, port in by_name(layers, labels).items()}
    reached = _up_to(graph, _horizon(evaluator, records, named))
    # No later record can show that these are right, so they would pass for wrong layers.
    inner = [
        record.name
        for record in _trailing(records)
        if record.name not in named and _is_inner(evaluator, reached, record)
    ]
    layers = _without(layers, inner)
    walked = walk(reached, layers, {})
    if end := _end(walked, records, named):
        # Nothing vouches for it, as nothing does for an output, so it is judged as one.
        record, tensor = end
        ending = replace(reached, outputs={record.name: tensor})
        ended = walk(ending, _without(layers, [record.name]), {record.name: record.load()})
        walked = replace(ended, layers=[*ended.layers, ended.outputs[record.name]], outputs={})
    return replace(walked, unmatched=[*walked.unmatched, *inner])


def _end(walked: Walked, records: Records, named: dict[str, Layer]) -> tuple[Record, str] | None:
    """A record that the walk could not place, or only guess at, and the tensor that it is of."""
    evaluator, last = walked.evaluator, records.all[-1]
    wrong = [match for match in walked.layers if not match.judgement.passes]
    if wrong:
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


def _horizon(evaluator: Evaluator, records: Records, named: dict[str, Layer]) -> Layer:
    """The last layer that a record may be of. It takes the records that equal a layer."""
    layers = sites(evaluator.graph)
    places = {layer.tensor: place for place, layer in enumerate(layers)}
    nearest: dict[Record, tuple[float, int]] = {}
    for place, layer in enumerate(layers):
        if not records.free:
            break
        value = evaluator.value(layer.tensor)
        for gap, record, _ in records.alike(value, evaluator.unflattened(layer.tensor)):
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
    )


def _trailing(records: Records) -> Iterator[Record]:
    """Those after the last one that was taken."""
    for record in reversed(records.all):
        if record not in records.free:
            return
        yield record


def _gaps(evaluator: Evaluator, reached: Graph, record: Record) -> dict[str, float]:
    """Its distance from each value of its size, inside the layers too, that has no record."""
    end = reached.producers.get(sites(reached)[-1].tensor, -1)
    gaps = {}
    for node in reached.nodes[: end + 1]:
        for tensor in node.outputs:
            if tensor in reached.varying and tensor not in evaluator.pins:
                value = evaluator.value(tensor)
                if value.size == prod(record.shape) and value.dtype.kind == "f":
                    gaps[tensor] = options(record, value)[0].distance
    return gaps


def _is_inner(evaluator: Evaluator, reached: Graph, record: Record) -> bool:
    """Whether it is a value inside a layer, such as a residual sum."""
    return min(_gaps(evaluator, reached, record).values(), default=1) < _SAME


def _resembled_layer(evaluator: Evaluator, record: Record, within: float) -> str | None:
    """The tensor that it is nearest to, if that is a layer's and no mere step inside one."""
    gaps = _gaps(evaluator, evaluator.graph, record)
    least = min(gaps.values(), default=within)
    nearest = (layer.tensor for layer in sites(evaluator.graph) if gaps.get(layer.tensor) == least)
    return next(nearest, None) if least < within else None


def _without(layers: Mapping[str, Array], names: list[str]) -> Mapping[str, Array]:
    if isinstance(layers, StoredTensors):  # They stay on disk.
        places = {name: place for name, place in layers.places.items() if name not in names}
        return StoredTensors(layers.path, places)
    return {name: values for name, values in layers.items() if name not in names}
