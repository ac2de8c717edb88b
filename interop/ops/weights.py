"""A layer's weights, whatever it does with them. The samples of other kinds have some."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, edit
from interop.graph.operation import Operation

_REMEDY = "store them in float32, or give the reference the same weights"


@dataclass(frozen=True, eq=False)
class Weights(Operation):
    """All that one layer has, apart from moving averages."""

    kernels: tuple[str, ...]
    biases: tuple[str, ...]

    def is_in(self, span: Span) -> bool:
        return not span.tensors.isdisjoint(self.kernels + self.biases)

    def faults(self, context: FaultContext) -> Faults:
        import ml_dtypes  # It is slow to import, and a port that agrees never needs it.

        if biases := [name for name in self.biases if context.value(name).any()]:
            summary = "leaves its bias out; add it"
            yield Fault("bias-missing", "", summary, edit(biases, np.zeros_like))
        parts = {"": self.kernels + self.biases, "kernel": self.kernels}
        for dtype, part in product((np.float16, ml_dtypes.bfloat16), parts):
            if parts[part]:
                name = np.dtype(dtype).name
                summary = f"has its weights in {name}; {_REMEDY}"
                rounded = edit(parts[part], partial(_rounded, dtype))
                yield Fault("weights-rounded", name + part, summary, rounded)
        if kernels := [name for name in self.kernels if len(context.shape(name)) > 1]:
            for axis, levels in product((None, 0, -1), (127, 255)):
                summary = f"has its weights quantized to 8 bits; {_REMEDY}"
                quantized = edit(kernels, partial(_quantized, axis, levels))
                yield Fault("weights-rounded", f"{axis} {levels}", summary, quantized)


def _rounded(dtype: Any, x: Array) -> Array:
    return x.astype(dtype).astype(float)


def _quantized(axis: int | None, levels: int, x: Array) -> Array:
    """With one scale, or one for each slice along `axis`; about zero, or over the whole range."""
    others = tuple(other for other in range(x.ndim) if axis is None or other != axis % x.ndim)
    low, high = x.min(others, keepdims=True, initial=0), x.max(others, keepdims=True, initial=0)
    step = (np.maximum(high, -low) if levels == 127 else high - low) / levels
    return np.nan_to_num(np.round(x / step) * step)
