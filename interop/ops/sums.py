"""A sum of two tensors, such as a residual and its branch, or two embeddings."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, with_input
from interop.graph.graph import Node
from interop.graph.operation import Operation, Sample
from interop.ops.attention import attending
from interop.ops.blocks import within_block
from interop.ops.dataflow import Dataflow

RESIDUAL, BRANCH = "residual", "branch"


class Term(NamedTuple):
    tensor: str
    kind: str
    """`RESIDUAL`, `BRANCH`, or else the layer or weight that it comes from."""


@dataclass(frozen=True, eq=False)
class Sum(Operation):
    output: str
    terms: tuple[Term, ...]
    branch: str = ""
    """What is in the branch, if it is a residual sum."""

    def is_in(self, span: Span) -> bool:
        return self.output in span.computed

    def faults(self, context: FaultContext) -> Faults:
        graph = context.evaluator.graph
        node = graph.nodes[graph.producers[self.output]]
        phrases = {
            RESIDUAL: f"the residual around its {self.branch}",
            BRANCH: f"the result of its {self.branch}",
        }
        for tensor, kind in self.terms:
            phrase = phrases.get(kind, f"the term from {kind}")
            yield Fault(
                "term-missing",
                kind if self.branch else f"{kind} {tensor in graph.varying}",
                f"leaves {phrase} out of a sum; add it",
                partial(list, [with_input(node, tensor, np.zeros_like)]),
                role=self.branch,
                rarity=10 if kind == BRANCH else 0,
            )


def sums(flow: Dataflow, biases: Collection[str]) -> Iterator[Sum]:
    """Not those with a bias, which is a layer's own."""
    for node in flow.nodes:
        if node.form != "add" or len(set(node.inputs)) != 2 or node.outputs[0] not in flow.varying:
            continue
        if not all(_is_term(flow, name, biases) for name in node.inputs):
            continue
        earlier, later = sorted(node.inputs, key=lambda name: flow.place(flow.origin(name)))
        if branch := _branch(flow, flow.origin(earlier), later):
            terms = Term(earlier, RESIDUAL), Term(later, BRANCH)
            yield Sum(node.layer, node.outputs[0], terms, branch)
        else:
            own = (Term(name, _source(flow, name)) for name in node.inputs)
            yield Sum(node.layer, node.outputs[0], tuple(own))


def _is_term(flow: Dataflow, tensor: str, biases: Collection[str]) -> bool:
    values = flow.value(tensor)
    has_axes = tensor in flow.varying or np.squeeze(values).ndim > 1
    is_bias = flow.origin(tensor) in biases
    return has_axes and flow.is_float(tensor) and not is_bias and bool(values.any())


def _source(flow: Dataflow, tensor: str) -> str:
    return within_block(flow.source_layer(tensor) or flow.origin(tensor))


def _branch(flow: Dataflow, residual: str, result: str) -> str:
    """What computes the result from the residual, or "" if it does not follow from that."""
    between, needed = list[Node](), {result}
    for node in reversed(flow.graph.nodes[flow.place(residual) + 1 : flow.place(result) + 1]):
        if any(
            name in needed and name in flow.varying and flow.is_float(name) for name in node.outputs
        ):
            between.append(node)
            needed.update(node.inputs)
    if residual not in needed or residual not in flow.varying:
        return ""
    if not attending(flow.graph, between):
        return "branch" if not any(node.form == "product" for node in between) else "feed-forward"
    following = {residual}
    for node in reversed(between):
        if not following.isdisjoint(node.inputs):
            following.update(node.outputs)
        elif node.form == "product" and node.outputs[0] in flow.varying:
            return "cross-attention"
    return "attention"


SAMPLES = {"residual": Sample(Sum("", "y", (Term("x", RESIDUAL),)), x=(5, 6), kernel=(6, 6))}
