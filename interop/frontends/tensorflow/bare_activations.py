"""Finds and swaps the activations of a model without Keras layers, in its traced graph."""

from interop.frontends.tensorflow.function import Function, Node, outputs
from interop.models.protocol import Change
from interop.ops.activation import Activation

_OPS = {
    "relu": "Relu",
    "leaky_relu": "LeakyRelu",
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "softplus": "Softplus",
}
_NAMES = {op: name for name, op in _OPS.items()}
_OUTPUT_FIRST = ("Tanh", "Sigmoid")
"""Their gradients take (output, incoming gradient). The others take (incoming gradient, input)."""


def find(function: Function) -> dict[str, Activation]:
    """By the name of the operation."""
    return {
        node.name: Activation("leaky_relu", round(node.attr["alpha"].f, 7))
        if node.op == "LeakyRelu"
        else Activation(_NAMES[node.op])
        for node, _ in _with_gradients(function)
    }


def swap(function: Function, change: Change) -> None:
    for forward, backward in _with_gradients(function):
        if forward.name not in change.layers:
            continue
        nodes, dtype = list(function.nodes.values()), forward.attr["T"].type
        z, y = forward.input[0], next(iter(outputs(forward)))
        incoming = slope = backward.input[forward.op in _OUTPUT_FIRST]
        replacements = {}
        if other := change.activation:
            replacements[y] = z
            if op := _OPS.get(other.name):
                settings = {"alpha": other.slope} if op == "LeakyRelu" else {}
                replacements[y] = y = function.add(op, z, T=dtype, **settings)
                operands = (
                    (y, incoming) if op in _OUTPUT_FIRST else (incoming, y if op == "Relu" else z)
                )
                slope = function.add(f"{op}Grad", *operands, T=dtype, **settings)
        replacements[next(iter(outputs(backward)))] = slope
        function.reroute(replacements, nodes)


def _with_gradients(function: Function) -> list[tuple[Node, Node]]:
    consumers = function.consumers()
    return [
        (node, consumer)
        for node in function.nodes.values()
        if node.op in _NAMES
        for consumer in (*consumers[node.name], *consumers[node.input[0].partition(":")[0]])
        if consumer.op == f"{node.op}Grad"
    ]
