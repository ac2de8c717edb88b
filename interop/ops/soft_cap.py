"""A soft cap on scores or logits: y = cap · tanh(x / cap)."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.graph import Node
from interop.graph.operation import Operation, Sample
from interop.numerics.fitting import Unknown
from interop.ops.activation import Nonlinearity
from interop.ops.dataflow import Dataflow
from interop.text.amounts import number


@dataclass(frozen=True, eq=False)
class SoftCap(Operation):
    output: str
    cap: float
    capped: Callable[[float | None], Sequence[Node]]
    """Gives the output with another cap, or with none."""
    of_scores: bool = False
    is_causal: bool = False
    divided: str = ""
    """x / cap, if the graph has that."""

    def is_in(self, span: Span) -> bool:
        return self.output in span.computed

    def faults(self, context: FaultContext) -> Faults:
        fault = partial(Fault, "soft-cap-differs", spares=int(self.is_causal))
        what, cap = "scores" if self.of_scores else "values", number(self.cap)
        remedy = f"compute {cap} · tanh(x / {cap})"
        summary = f"does not cap its {what}, and the reference does, at {cap}; {remedy}"
        yield fault(f"no cap on {what}", summary, partial(self.capped, None))
        summary = f"caps its {what} at {{0}}, and the reference at {cap}; {remedy}"
        yield fault(what, summary, self.capped, Unknown([1.5 * self.cap]), rarity=3)


def caps(
    flow: Dataflow, curves: Iterable[Nonlinearity], scoring: Collection[Node], is_causal: bool
) -> Iterator[SoftCap]:
    """Each tanh between a division and a multiplication. On scores, the first may also scale."""
    for curve in curves:
        before, after = flow.producer(curve.x), flow.reader(curve.output)
        if curve.activation.name != "tanh" or not (before and after):
            continue
        operands = flow.varying.intersection(before.inputs)
        divisor = flow.factor(before, min(operands)) if len(operands) == 1 else None
        cap, of_scores = flow.factor(after, curve.output), after in scoring
        if cap and divisor and cap > 1 and (of_scores or np.isclose(cap * divisor, 1)):
            output, spares = after.outputs[0], of_scores and is_causal
            capped = partial(_capped, curve.x, output, cap)
            yield SoftCap(after.layer, output, cap, capped, of_scores, spares, divided=curve.x)


def _capped(divided: str, output: str, own: float, cap: float | None) -> Sequence[Node]:
    def formula(x: Array) -> Array:
        return own * x if cap is None else cap * np.tanh(own * x / cap)

    return instead(output, [divided], formula)()


_AT_TWO = SoftCap("", "y", 2.0, partial(_capped, "x", "y", 2.0))
SAMPLES = {
    "logits": Sample(_AT_TWO, x=(6, 8)),
    "scores": Sample(replace(_AT_TWO, of_scores=True), x=(2, 5, 4)),
}
