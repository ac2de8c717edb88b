"""Padding with zeros, as a layer of its own."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.operation import Sample, Unary
from interop.ops.windows import Pads, pads_otherwise


@dataclass(frozen=True, eq=False)
class Padding(Unary):
    pads: Pads
    """Of every axis."""

    def faults(self, context: FaultContext) -> Faults:
        if any(before != after for before, after in self.pads):
            swapped = tuple((after, before) for before, after in self.pads)
            yield self._fault("both sides alike", swapped, "constant")
        yield self._fault("by reflection", self.pads, "reflect")
        yield self._fault("with its edge", self.pads, "edge")

    def _fault(self, how: str, pads: Pads, mode: Any) -> Fault:
        summary = f"{pads_otherwise(how, tuple(filter(any, self.pads)))}, with zeros"
        other = instead(self.output, [self.x], partial(np.pad, pad_width=pads, mode=mode))
        return Fault("padding-differs", how, summary, other)


SAMPLES = {
    "uneven": Sample(Padding("", "x", "y", ((0, 0), (0, 0), (0, 1), (1, 2))), x=(2, 4, 5, 6)),
}
