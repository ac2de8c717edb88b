"""A difference or a quotient, whose two operands may change places."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from interop.base.errors import InputError
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, edit
from interop.graph.graph import Node
from interop.graph.operation import Operation, Sample
from interop.ops.dataflow import Dataflow


@dataclass(frozen=True, eq=False)
class Ordered(Operation):
    output: str
    divides: bool

    def is_in(self, span: Span) -> bool:
        return self.output in span.computed

    def faults(self, context: FaultContext) -> Faults:
        sign, swap = ("/", np.reciprocal) if self.divides else ("−", np.negative)
        summary = f"computes b {sign} a, and the reference a {sign} b; swap the two operands"
        yield Fault("operands-swapped", sign, summary, edit([self.output], swap))


def ordered(flow: Dataflow) -> Iterator[Ordered]:
    for node in flow.nodes:
        if node.form in ("add", "multiply") and len(set(node.inputs)) == len(node.inputs) < 3:
            with suppress(InputError):  # It takes no such numbers.
                if _is_ordered(flow, node):
                    layer = _user(flow, node)
                    yield Ordered(layer, node.outputs[0], divides=node.form == "multiply")


def _is_ordered(flow: Dataflow, node: Node) -> bool:
    """x − 2 and x / 2 do not count, since they cannot be told from x + −2 and x · 0.5."""
    tensors = [name for name in node.inputs if name in flow.varying or flow.value(name).size > 1]
    dtype = flow.value(node.outputs[0]).dtype
    if not tensors or dtype.kind not in ("f" if node.form == "multiply" else "fi"):
        return False
    # Of constants, only distances between positions count. The rest prepare a layer's weights.
    if flow.varying.isdisjoint(tensors) and (len(tensors) == 1 or dtype.kind == "f"):
        return False

    def result(*numbers: int) -> float:
        known = {name: np.array(x, dtype) for name, x in zip(tensors, numbers, strict=False)}
        return flow.probe(node, known).sum()

    one, two = result(1, 2), result(2, 1)
    if len(tensors) == 2:
        return bool(one != two and (one + two == 0 if node.form == "add" else one * two == 1))
    return bool(one and np.isclose(two, one - 1 if node.form == "add" else one / 2))


def _user(flow: Dataflow, node: Node) -> str:
    """Its layer. For a constant that many layers share, the first of the nodes' that uses it."""
    reached = set(node.outputs)
    for later in flow.nodes[flow.nodes.index(node) :]:
        if later is node or not reached.isdisjoint(later.inputs):
            if later.outputs[0] in flow.varying:
                return later.layer
            reached.update(later.outputs)
    return node.layer


SAMPLES = {
    "difference": Sample(Ordered("", "y", divides=False), x=(5, 6)),
    "quotient": Sample(Ordered("", "y", divides=True), x=(5, 6)),
}
