"""Dropout in inference, where it changes nothing."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.graph.faults import Fault, FaultContext, Faults, edit
from interop.graph.operation import Sample, Unary
from interop.text.amounts import number


@dataclass(frozen=True, eq=False)
class Dropout(Unary):
    rate: float

    def faults(self, context: FaultContext) -> Faults:
        if not (keep := 1 - self.rate):
            return
        for verb, factor in (("multiplies", keep), ("divides", 1 / keep)):
            summary = f"{verb} by {number(keep)} in inference; pass the values on unchanged"
            yield self._fault(verb, summary, factor)
        if self.output == context.tensor and not context.recorded.all():
            summary = "drops values in inference; put the port in inference mode"
            kept = context.recorded != 0
            yield self._fault("drops and scales", summary, kept / keep)
            yield self._fault("drops", summary, kept)

    def _fault(self, variant: str, summary: str, factor: Array | float) -> Fault:
        scaled = edit([self.output], partial(np.multiply, factor))
        return Fault("dropout-differs", variant, summary, scaled)


SAMPLES = {"a quarter": Sample(Dropout("", "x", "y", rate=0.25), x=(5, 6))}
