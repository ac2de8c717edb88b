"""What in a graph depends on the tokens, and what only on their positions."""

from collections.abc import Iterator

from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph


def following_tokens(graph: Graph, tokens: str) -> set[str]:
    """The tensors that depend on this input. A model may have its own name for a lone one."""
    found = {graph.inputs[tokens]} if tokens in graph.inputs else set(graph.inputs.values())
    for node in graph.nodes:
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def position_tensors(evaluator: Evaluator, tokens: str, length: int) -> Iterator[tuple[str, int]]:
    """Each tensor through which positions act, with its axis of slots. No other axis is so long.

    Those are learned embeddings, the sines of a rotation, and biases by a query's distance.
    """
    graph = evaluator.graph
    following, met = following_tokens(graph, tokens), set[str]()
    for node in graph.nodes:
        if not following.isdisjoint(node.inputs):
            operands, axes = [name for name in node.inputs if name not in following], 1
        elif any(_is_table(graph, name, length) for name in node.inputs):
            operands, axes = list(node.outputs), 2
        else:
            continue
        for name in operands:
            values = graph.given[name] if name in graph.given else evaluator.value(name)
            if values.dtype.kind == "f" and values.shape.count(length) == axes and name not in met:
                met.add(name)
                yield name, values.shape.index(length)


def _is_table(graph: Graph, name: str, length: int) -> bool:
    values = graph.given.get(name)
    return (
        values is not None
        and values.dtype.kind == "f"
        and values.ndim == 2
        and length not in values.shape
    )
