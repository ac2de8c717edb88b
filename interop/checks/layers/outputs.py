"""Pairs a port's outputs with the reference's."""

from dataclasses import replace

from interop.arrays import Arrays, Tensors, named
from interop.errors import InputError
from interop.models.evaluator import Evaluator
from interop.models.graph import Graph, needed
from interop.text.names import by_name, some_of


def pair_outputs(graph: Graph, recorded: Arrays) -> tuple[Graph, Tensors, list[str]]:
    """By name, else in order. Gives the part of the graph that they need, the port's outputs under
    its names, and phrases for the outputs that only one side has."""
    port = named(recorded)
    pairs = by_name([it for it in port if not it.isdigit()], graph.outputs)
    free = [it for it in port if it not in pairs.values()]
    wanted = [it for it in graph.outputs if it not in pairs]
    if len(free) == len(wanted):
        pairs |= zip(wanted, free, strict=True)
    elif free:
        evaluator = Evaluator(graph)
        for name in wanted:
            size = evaluator.value(graph.outputs[name]).size
            if (found := next((it for it in free if port[it].size == size), None)) is not None:
                pairs[name] = found
                free.remove(found)
    if not pairs:
        raise InputError("none of the port's outputs has the size of one of the model's")
    left_out = []
    if extra := [repr(it) for it in port if it not in pairs.values()]:
        left_out.append(f"the port's output {some_of(extra)}, which the model lacks")
    if missing := [repr(it) for it in graph.outputs if it not in pairs]:
        left_out.append(f"the output {some_of(missing)}, which the port lacks")
        outputs = {name: it for name, it in graph.outputs.items() if name in pairs}
        graph = replace(graph, nodes=needed(graph.nodes, [*outputs.values()]), outputs=outputs)
        graph = replace(graph, layers=[it for it in graph.layers if it.tensor in graph.producers])
    return graph, {name: port[pairs[name]] for name in graph.outputs}, left_out
