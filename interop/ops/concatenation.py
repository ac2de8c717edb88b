"""Joining tensors along an axis."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.operation import Operation, Sample


@dataclass(frozen=True, eq=False)
class Concatenation(Operation):
    parts: tuple[str, ...]
    output: str
    axis: int

    def is_in(self, span: Span) -> bool:
        return self.output in span.computed

    def faults(self, context: FaultContext) -> Faults:
        shape = context.value(self.output).shape
        own = self.axis % len(shape)

        def join(axis: int, *parts: Array) -> Array:
            return np.concatenate(parts, axis).reshape(shape)

        if len({context.value(part).shape for part in self.parts}) == 1:
            for axis in set(range(len(shape))) - {own}:
                summary = f"joins its inputs along axis {axis}, and the reference along axis {own}"
                joined = instead(self.output, self.parts, partial(join, axis))
                yield Fault("axis-differs", str(axis), summary, joined)
        summary = f"joins its inputs in the opposite order along axis {own}"
        backwards = instead(self.output, self.parts[::-1], partial(join, own))
        yield Fault("axis-differs", "order", summary, backwards)


SAMPLES = {"two parts": Sample(Concatenation("", ("x", "squares"), "y", axis=2), x=(3, 4, 5))}
