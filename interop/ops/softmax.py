"""Softmax, and its logarithm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from interop.base.arrays import Array
from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.operation import Sample, Unary
from interop.numerics.long_sums import loop_slips
from interop.numerics.noise import Compute, Noise

Axes = int | tuple[int, ...]


def softmax(z: Array, axis: Axes = -1) -> Array:
    powers = np.exp(z - z.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def log_softmax(z: Array, axis: Axes = -1) -> Array:
    shifted = z - z.max(axis, keepdims=True)
    # The largest power is 1, beside which the others may be lost even in float64.
    is_largest = shifted == 0
    others = np.exp(shifted).sum(axis, keepdims=True, where=~is_largest)
    return shifted - np.log1p(others + (is_largest.sum(axis, keepdims=True) - 1))


def softmax_rounding(
    function: Callable[[Array], Sequence[Array]], axis: Axes, *, gives_logarithms: bool
) -> Compute:
    def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        [x] = inputs
        if noise is None:
            return function(x)
        [y] = function(noise.less_the_largest(x, axis))
        return [softmax_result(y, noise, axis, gives_logarithms)]

    return compute


def softmax_result(y: Array, noise: Noise, axis: Axes, is_logarithm: bool) -> Array:
    """As a port may compute it. A loop over a vocabulary loses the least of its terms."""
    axes = np.ravel(axis).tolist()
    if y.dtype == np.float64 and noise.arithmetic.has_inner_loops:
        slip = loop_slips(noise, np.exp(y) if is_logarithm else y, axes)
        y = y - slip if is_logarithm else y / (1 + slip)
    return noise.after_softmax(y, prod(y.shape[own] for own in axes), is_logarithm)


@dataclass(frozen=True, eq=False)
class Softmax(Unary):
    axis: int

    def faults(self, context: FaultContext) -> Faults:
        rank = context.value(self.x).ndim
        own = self.axis % max(rank, 1)
        for axis in set(range(rank)) - {own}:
            summary = f"takes its softmax along axis {axis}, and the reference along axis {own}"
            other = instead(self.output, [self.x], partial(softmax, axis=axis))
            yield Fault("axis-differs", str(axis - rank), summary, other)


SAMPLES = {"last axis": Sample(Softmax("", "x", "y", axis=-1), x=(3, 4, 5))}
