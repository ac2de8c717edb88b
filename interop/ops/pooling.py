"""Pools: the largest or the average of each window."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from interop.base.arrays import Array
from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.operation import Sample
from interop.ops import windows
from interop.ops.windows import Geometry, Shape, Window, padded

Form = Literal["max", "max with zeros", "average", "average with padding"]

_OTHER_FORMS: dict[Form, tuple[Form, str]] = {
    "max": ("max with zeros", "counts the padding as zeros in its maximum"),
    "average": ("average with padding", "counts the padding in its average"),
    "average with padding": ("average", "leaves the padding out of its average"),
}


@dataclass(frozen=True, eq=False)
class Pooling(Window):
    size: Shape
    form: Form

    def geometry(self, image: Shape) -> Geometry:
        pads = (
            windows.same_pads(image, self.size, self.strides) if self.pads == "same" else self.pads
        )
        return Geometry(self.size, self.strides, (1,) * len(image), pads)

    def formula(self, x: Array) -> Array:
        x = self.to_channels_first(x)
        window = self.geometry(x.shape[2:])

        def taps(image: Array, padding: float) -> list[Array]:
            return window.taps(padded(image, window.pads, constant_values=padding))

        if self.form.startswith("max"):
            y = reduce(np.maximum, taps(x, -np.inf if self.form == "max" else 0))
        else:
            counts = sum(taps(np.ones_like(x[:1, :1]), 0 if self.form == "average" else 1))
            y = np.asarray(sum(taps(x, 0)) / counts)
        return self.to_own_layout(y)

    def faults(self, context: FaultContext) -> Faults:
        def fault(variant: str, summary: str, other: Pooling) -> Fault:
            pooled = instead(self.output, [self.x], other.formula)
            return Fault("padding-differs", variant, summary, pooled)

        image = self.to_channels_first(context.value(self.x)).shape[2:]
        window, (form, does) = self.geometry(image), _OTHER_FORMS[self.form]
        if np.any(window.pads):
            yield fault(form, f"{does}, unlike the reference", replace(self, form=form))
        for how, pads in windows.other_pads(window, image).items():
            summary = windows.pads_otherwise(how, window.pads) + windows.PAD_BY_HAND
            yield fault(how, summary, replace(self, pads=pads))
            yield fault(how + form, f"{does}, and {summary}", replace(self, pads=pads, form=form))


SAMPLES = {
    form: Sample(Pooling("", "x", "y", True, (2, 2), "same", (3, 3), form), x=(2, 4, 7, 9))
    for form in _OTHER_FORMS
}
