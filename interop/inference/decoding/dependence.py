"""What in a graph depends on the tokens, and what only on their positions."""

from typing import NamedTuple

from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph


def following_tokens(graph: Graph, tokens: str) -> set[str]:
    """The tensors that depend on this input. A model may have its own name for a lone one."""
    return graph.computed_from([graph.inputs[tokens]]) if tokens in graph.inputs else graph.varying


class Positional(NamedTuple):
    """The tensors through which positions act."""

    by_slot: dict[str, int]
    """Learned embeddings and the sines of a rotation, each with its axis of slots."""
    biases: dict[str, int]
    """What a table gives for each distance, with its axis of queries."""
    squares: list[str]
    """What the scores meet, [..., query, key]: the masks, and those biases."""


def positional(evaluator: Evaluator, tokens: str, length: int) -> Positional:
    """No axis but one of slots may have this length."""
    graph, found = evaluator.graph, Positional({}, {}, [])
    following = following_tokens(graph, tokens)
    readers = [node for node in graph.nodes if not following.isdisjoint(node.inputs)]
    for name in {name for node in readers for name in node.inputs} - following:
        values = graph.given[name] if name in graph.given else evaluator.value(name)
        if values.shape[-2:] == (length, length):
            found.squares.append(name)
        elif values.dtype.kind == "f" and values.shape.count(length) == 1:
            found.by_slot[name] = values.shape.index(length)
    for node in graph.nodes:
        if following.isdisjoint(node.inputs) and any(
            _is_table(graph, name, length) for name in node.inputs
        ):
            shape = evaluator.value(node.outputs[0]).shape
            if shape.count(length) == 2:
                found.biases[node.outputs[0]] = shape.index(length)
    return found


def _is_table(graph: Graph, name: str, length: int) -> bool:
    values = graph.given.get(name)
    return (
        values is not None
        and values.dtype.kind == "f"
        and values.ndim == 2
        and length not in values.shape
    )
