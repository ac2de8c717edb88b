"""Which layers the names of a port's records say."""

from math import prod

from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Layer
from interop.layers.records import Record
from interop.text.names import by_name


def named_layers(graph: Graph, records: list[str]) -> dict[str, Layer]:
    """By the name of each record that has a layer's."""
    labels = {layer.label or layer.title: layer for layer in graph.layers}
    labels |= {layer.title: layer for layer in graph.layers if layer.is_part}
    return {port: labels[label] for label, port in by_name(records, labels).items()}


def titles_of(graph: Graph, layer: Layer) -> set[str]:
    """Its own, and those of the layers whose output it only hands on, as a block does."""
    titles, tensors = {layer.title}, [layer.tensor]
    for tensor in tensors:
        titles.update(other.title for other in graph.layers_of.get(tensor, ()))
        node = graph.nodes[graph.producers[tensor]] if tensor in graph.producers else None
        if node and node.only_moves and node.layer in titles and len(tensors) == 1:
            tensors += graph.varying.intersection(node.inputs)
    return titles


def named_parts(evaluator: Evaluator, detailed: Graph, records: list[Record]) -> dict[str, str]:
    """By the name of each record that has the title and the size of an inner value, its tensor."""
    sizes = {record.name: prod(record.shape) for record in records if ": " in record.name}
    return {
        name: layer.tensor
        for name, layer in named_layers(detailed, list(sizes)).items()
        if layer.is_part and evaluator.value(layer.tensor).size == sizes[name]
    }
