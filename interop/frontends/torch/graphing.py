"""From a tape to a graph: the calls that the outputs need, and what causes can say of them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from interop.base.errors import InputError
from interop.frontends.torch.calls import Call, Taped
from interop.frontends.torch.descriptors import describe
from interop.frontends.torch.tape import Tape
from interop.frontends.torch.tensors import mapped
from interop.graph.graph import Graph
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
    calls, wanted = list[Call](), set(outputs.values())
    for call in reversed(tape.calls):
        if not wanted.isdisjoint(call.outputs):
            wanted.update(call.inputs)
            calls.append(call)
    calls.reverse()
    layers = [layer for layer in tape.outputs if layer.tensor in wanted]
    wanted.update(inputs.values())
    return Graph(
        nodes=[call.node() for call in calls],
        given={name: values for name, values in tape.given.items() if name in wanted},
        inputs=_with_plain_names(inputs),
        outputs=_with_plain_names(outputs),
        layers=[layer._replace(tensor=str(layer.tensor)) for layer in layers],
        operations=list(map(_with_plain_names, _operations(calls, set(parameters)))),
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


def _with_plain_names(value: Any) -> Any:
    if isinstance(value, Operation):
        return replace(value, **_with_plain_names(vars(value)))
    return mapped(lambda leaf: str(leaf) if isinstance(leaf, Taped) else leaf, value)
