"""Convolutions that work on a tile of pixels at once, by Winograd's transform or Fourier's."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator, Span
from interop.graph.graph import Node
from interop.numerics.noise import Noise
from interop.numerics.rounding import ROUNDING
from interop.ops.convolution import Convolution

_TILE, _TRANSFORM_ROUNDINGS = 6, 8
"""Of F(6 × 6, 3 × 3), the largest of Winograd's that libraries use."""


def tiled_convolutions(evaluator: Evaluator, span: Span) -> list[Node]:
    convolutions = (own for own in evaluator.graph.operations if isinstance(own, Convolution))
    return [_in_tiles(own) for own in convolutions if _may_be_tiled(own, evaluator, span)]


def _may_be_tiled(convolution: Convolution, evaluator: Evaluator, span: Span) -> bool:
    if not convolution.is_in(span) or convolution.x not in span.tensors:
        return False
    kernel = evaluator.value(convolution.kernel)
    size = [kernel.shape[axis] for axis in convolution.kernel_axes[:-2]]
    return max(convolution.strides) == 1 < max(size)


def _in_tiles(convolution: Convolution) -> Node:
    """A transform mixes a tile's pixels, so each is rounded at the size of the largest."""

    def compute(values: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        if noise is None:
            return values
        largest = np.abs(convolution.to_channels_first(values[0]))
        for axis in range(2, largest.ndim):
            pads = [(_TILE, _TILE) if other == axis else (0, 0) for other in range(largest.ndim)]
            largest = sliding_window_view(np.pad(largest, pads), 2 * _TILE + 1, axis).max(-1)
        slips = np.random.default_rng(noise.seed).uniform(-1, 1, largest.shape) * largest
        return [values[0] + convolution.to_own_layout(slips) * _TRANSFORM_ROUNDINGS * ROUNDING]

    return Node((convolution.x,), (convolution.x,), compute)
