"""A constant factor on a tensor: one that the reference has, or a place where a port may have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import sqrt

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, edit
from interop.graph.graph import Node
from interop.graph.operation import Operation, Sample
from interop.numerics.fitting import Unknown
from interop.ops.blocks import within_block
from interop.ops.dataflow import Dataflow
from interop.ops.dense import Dense
from interop.ops.embedding import Embedding
from interop.ops.sums import BRANCH, Sum
from interop.text.amounts import number

AT_THE_END = "at the end"
"""The variant that only multiplies the tensor which is off."""
_MASKING = 1e4
"""So large a factor makes a mask."""
_ON_A_BRANCH = (1e-3, 1e3)
"""Past these, one term of the sum is as good as missing, and that is the cause."""
_ALL_BUT = 0.05
_ADDED = "gives {0} times what the reference gives; divide its result by {0}"


@dataclass(frozen=True, eq=False)
class Factor(Operation):
    output: str
    own: float = 1.0
    guess: float = 0.5
    """At the factor that a port has in its place."""
    variant: str = ""
    role: str = ""
    rarity: int = 0

    def is_in(self, span: Span) -> bool:
        return self.output in span.computed

    def faults(self, context: FaultContext) -> Faults:
        fault, own = partial(Fault, "factor-differs", role=self.role), number(self.own)
        summary, rarity = _ADDED, self.rarity
        if self.own != 1:
            missing = f"does not multiply by {own}, and the reference does; multiply by {own}"
            yield fault(f"no {own}", missing, partial(self.scaled, 1))
            summary, rarity = f"multiplies by {{0}}, and the reference by {own}; set it to {own}", 6
        unknown = Unknown([self.guess])
        if self.variant == BRANCH:
            unknown = Unknown([self.guess], limits=_ON_A_BRANCH)
        yield fault(self.variant, summary, self.scaled, unknown, rarity=rarity)

    def scaled(self, factor: float) -> list[Node]:
        return edit([self.output], partial(np.multiply, factor / self.own))()


def at_the_end(layer: str, tensor: str, computed: Array, recorded: Array) -> Faults:
    """If the record is all but a multiple of what was computed. It takes no pass to see that."""
    computed, recorded = computed.ravel(), recorded.ravel()
    factor = float(np.divide(recorded @ computed, computed @ computed))

    def left(value: float) -> float:
        return float(np.linalg.norm(recorded - value * computed))

    if factor > 0 and left(factor) < _ALL_BUT * left(1):
        typed = (float(f"{factor:.{digits}g}") for digits in range(1, 9))
        factor = next((value for value in typed if left(value) <= 1.2 * left(factor)), factor)
        summary = _ADDED if layer else f"the port {_ADDED}"
        scaled = Factor(layer, tensor).scaled
        yield Fault("factor-differs", AT_THE_END, summary, scaled, layer=layer).at(factor)


def stated(flow: Dataflow) -> Iterator[Factor]:
    """Each multiplication by a number."""
    for node in flow.nodes:
        operands = [name for name in node.inputs if name in flow.varying]
        if node.form == "multiply" and len(operands) == 1:
            [x] = operands
            own = flow.factor(node, x) if flow.is_float(x) else None
            is_linear = own and np.allclose(flow.value(node.outputs[0]), own * flow.value(x))
            if own and is_linear and own != 1 and 0 < own < _MASKING:
                yield Factor(node.layer, node.outputs[0], own, own / 2, variant=number(own))


def absent(flow: Dataflow, operations: Sequence[Operation]) -> Iterator[Factor]:
    """Where some models have one: on embeddings, residual branches and logits."""
    for own in operations:
        if isinstance(own, Embedding) and own.first is None and own.output in flow.varying:
            root = sqrt(flow.value(own.output).shape[-1])
            yield Factor(own.layer, own.output, guess=root, variant=within_block(own.layer))
        elif isinstance(own, Sum) and own.branch:
            [result] = (term.tensor for term in own.terms if term.kind == BRANCH)
            layer = flow.source_layer(result)
            yield Factor(layer, result, variant=BRANCH, role=own.branch, rarity=6)
    products = [own for own in operations if isinstance(own, Dense)]
    if products and (reader := flow.reader(products[-1].output)) and reader.form == "multiply":
        yield Factor(products[-1].layer, products[-1].output, variant="last product", rarity=3)


SAMPLES = {"of three": Sample(Factor("", "y", own=3.0), x=(5, 6))}
