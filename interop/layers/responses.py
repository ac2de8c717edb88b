"""How a tensor moves when one layer between it and the records before it is slightly off."""

from collections.abc import Callable

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Node
from interop.numerics.joint import Response

MOST_LAYERS = 48
"""Each costs a pass."""
_NUDGE = 1e-4


def responses(evaluator: Evaluator, tensor: str) -> list[Response] | None:
    """To a factor on each layer, and to a leak in each ReLU. None if there are too many layers."""
    graph, span = evaluator.graph, evaluator.span(tensor)
    computing = [
        node
        for node in span.nodes
        if not node.only_moves and len(node.outputs) == 1 and node.outputs[0] in graph.varying
    ]
    # A layer may end in a reshape or a cast, so it is its last computing node that is scaled.
    ends = {node.layer: node.outputs[0] for node in computing}
    if len(ends) > MOST_LAYERS:
        return None
    exact = evaluator.computed(tensor)

    def response(inputs: tuple[str, ...], nudged: Callable[..., Array]) -> Array:
        node = Node(inputs, inputs[:1], lambda values, _: [nudged(*values)])
        moved = evaluator.fork([node]).computed(tensor)
        return (moved - exact) / _NUDGE if moved.shape == exact.shape else np.zeros(exact.shape)

    found = [
        Response(response((end,), _scaled), is_scale=True) for end in ends.values() if end != tensor
    ]
    for node in filter(_is_relu, computing):
        if node.outputs[0] != tensor:
            found.append(Response(response((*node.outputs, *node.inputs), _leaking), False))
    return found


def _scaled(y: Array) -> Array:
    return y * (1 + _NUDGE) if y.dtype.kind == "f" else y


def _leaking(y: Array, x: Array) -> Array:
    return y + _NUDGE * np.minimum(x, 0) if y.dtype.kind == "f" else y


def _is_relu(node: Node) -> bool:
    """Or a ReLU6."""
    if node.form != "pointwise" or len(node.inputs) != 1:
        return False
    try:
        [y] = node.compute([np.array([-2.0, -0.25, 0.25, 2.0])], None)
    except InputError:  # It takes only tensors of its own shape.
        return False
    return np.array_equal(y, [0, 0, 0.25, 2])
