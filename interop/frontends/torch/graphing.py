"""From a tape to a graph: the calls that the outputs need, and what causes can say of them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from interop.base.errors import InputError
from interop.frontends.torch.calls import Call
from interop.frontends.torch.descriptors import describe
from interop.frontends.torch.tape import Tape
from interop.graph.graph import Graph, needed
from interop.graph.operation import Operation
from interop.ops.dense import Dense
from interop.ops.recurrence import Gates
from interop.ops.weights import Weights


def graph_of(
    tape: Tape, inputs: dict[str, str], outputs: dict[str, str], parameters: Collection[str]
) -> Graph:
    for tensor in outputs.values():
        if tensor in tape.problems:
            raise InputError(tape.problems[tensor])
    calls = {call.node(): call for call in tape.calls}
    nodes = needed(list(calls), list(outputs.values()))
    wanted = set(outputs.values()).union(*(node.inputs for node in nodes))
    kept = wanted.union(inputs.values())
    return Graph(
        nodes,
        given={name: values for name, values in tape.given.items() if name in kept},
        inputs=inputs,
        outputs=outputs,
        layers=[layer for layer in tape.outputs if layer.tensor in wanted],
        operations=list(_operations([calls[node] for node in nodes], set(parameters))),
        channels_first=True,
        precision=tape.precision,
    )


def _operations(calls: list[Call], parameters: set[str]) -> Iterator[Operation]:
    weights, gated = defaultdict[str, list[str]](list), set[Any]()
    for call in calls:
        weights[call.layer] += [name for name in call.inputs if name in parameters]
    for call in calls:
        if own := list(dict.fromkeys(weights.pop(call.layer, ()))):
            biases = tuple(filter(_is_bias, own))
            yield Weights(call.layer, tuple(name for name in own if name not in biases), biases)
        if call.name in ("matmul", "mm", "addmm") and len(call.args) > 1:
            x, kernel = call.args[-2:]
            if kernel in parameters and len(kernel.shape) == 2:
                yield Dense(call.layer, x, call.output, kernel)
        for operation in describe(call):
            if isinstance(operation, Gates):  # A cell is called once for each step.
                if (cell := (call.layer.partition("#")[0], operation.weights)) in gated:
                    continue
                gated.add(cell)
            yield operation


def _is_bias(name: str) -> bool:
    return "bias" in name.rpartition(".")[2] or name.endswith("beta")
