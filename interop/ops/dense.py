"""A product with a matrix of weights."""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from interop.graph.faults import Fault, FaultContext, Faults, edit
from interop.graph.operation import Sample, Unary


@dataclass(frozen=True, eq=False)
class Dense(Unary):
    kernel: str
    outputs_first: bool = False

    def faults(self, context: FaultContext) -> Faults:
        yield from self._transposed(context.shape(self.kernel))
        if image := context.evaluator.unflattened(self.x)[1:]:
            yield from self._flattened_otherwise(image, context.evaluator.graph.channels_first)

    def _transposed(self, shape: tuple[int, ...]) -> Faults:
        if shape[0] == shape[1] > 1:
            summary = "uses its kernel transposed; swap its two axes"
            yield Fault("weights-transposed", "", summary, edit([self.kernel], np.transpose))
        elif min(shape) > 1:
            summary = (
                "reads its kernel's numbers with the two axes exchanged; transpose, do not reshape"
            )
            for variant, read in {
                "transposed first": lambda kernel: kernel.T.reshape(shape),
                "reshaped first": lambda kernel: kernel.reshape(shape[::-1]).T,
            }.items():
                yield Fault("weights-transposed", variant, summary, edit([self.kernel], read))

    def _flattened_otherwise(self, image: tuple[int, ...], channels_first: bool) -> Faults:
        rows = np.arange(prod(image)).reshape(image)
        order = (np.moveaxis(rows, 0, -1) if channels_first else np.moveaxis(rows, -1, 0)).ravel()
        other, own = ("last", "first") if channels_first else ("first", "last")
        for has, wants, index in ((other, own, np.argsort(order)), (own, other, order)):
            summary = (
                f"gets its input flattened channels {has}, with a kernel made for channels "
                f"{wants}; permute before flattening, or reorder the kernel's rows"
            )
            reordered = partial(np.take, indices=index, axis=int(self.outputs_first))
            yield Fault("flatten-order-differs", has, summary, edit([self.kernel], reordered))


_DENSE = Dense("", "x", "y", "kernel")
SAMPLES = {
    "square": Sample(_DENSE, x=(5, 6), kernel=(6, 6), bias=(6,)),
    "oblong": Sample(_DENSE, x=(5, 6), kernel=(6, 4), bias=(4,)),
}
