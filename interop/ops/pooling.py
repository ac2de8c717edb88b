"""Pools: the largest or the average of each window."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from interop.base.arrays import Array
from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.operation import Sample
from interop.ops import windows
from interop.ops.windows import Geometry, Shape, Window

Form = Literal["max", "max with zeros", "average", "average with padding"]

_OTHER_FORMS: dict[Form, tuple[Form, str]] = {
    "max": ("max with zeros", "counts the padding as zeros in its maximum"),
    "average": ("average with padding", "counts the padding in its average"),
    "average with padding": ("average", "leaves the padding out of its average"),
}


def pooled(window: Geometry, x: Array, form: Form) -> Array:
    if form.startswith("max"):
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        taps = window.taps(x, lowest, constant_values=lowest if form == "max" else 0)
        return reduce(np.maximum, taps)
    counted = window.taps(np.ones((1, 1, *x.shape[2:])), constant_values=form != "average")
    return np.asarray(sum(window.taps(x)) / sum(counted))


@dataclass(frozen=True, eq=False)
class Pooling(Window):
    size: Shape
    form: Form

    @classmethod
    def of(cls, layer: str, x: str, y: str, window: Geometry, form: Form) -> Iterator["Pooling"]:
        """With channels first, unless it is dilated, or counts its padding but not its overhang."""
        counts_a_part = form == "average with padding" and np.any(window.overhang)
        if window.reach == window.size and not counts_a_part:
            pads = tuple(map(tuple, np.add(window.pads, window.overhang or 0).tolist()))
            yield cls(layer, x, y, True, window.strides, pads, window.size, form)

    def geometry(self, image: Shape) -> Geometry:
        pads = (
            windows.same_pads(image, self.size, self.strides) if self.pads == "same" else self.pads
        )
        return Geometry(self.size, self.strides, (1,) * len(image), pads)

    def formula(self, x: Array) -> Array:
        x = self.to_channels_first(x)
        return self.to_own_layout(pooled(self.geometry(x.shape[2:]), x, self.form))

    def faults(self, context: FaultContext) -> Faults:
        def fault(variant: str, summary: str, other: Pooling) -> Fault:
            overrides = instead(self.output, [self.x], other.formula)
            return Fault("padding-differs", variant, summary, overrides)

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
