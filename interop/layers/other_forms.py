"""Right ways to compute a span that round otherwise than the reference's own operators do.

Each is a profile, with nodes that give the same exact values and have that rounding too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator, Span
from interop.graph.graph import Node
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.noise import Noise
from interop.numerics.rounding import ROUNDING
from interop.ops.convolution import Convolution
from interop.ops.spelled_out import normalizations

_FEWEST_POSITIONS, _SAMPLED_POSITIONS = 8, 64
_BESIDE_A_SINE = 1e-3
"""As a share of the table's largest number."""
_TILE, _TRANSFORM_ROUNDINGS = 6, 8
"""Of F(6 × 6, 3 × 3), the largest of Winograd's that libraries use."""
_ANGLE_ROUNDINGS = 2
"""Those of the frequency, and of its product with the position."""


def other_forms(
    evaluator: Evaluator, tensor: str, widest: Arithmetic
) -> Iterator[tuple[Arithmetic, list[Node]]]:
    """A table of the port's own goes with each of the others."""
    graph, span = evaluator.graph, evaluator.span(tensor)
    constants = sorted((span.tensors & graph.given.keys()) - graph.varying)
    tables = [node for name in constants if (node := _computed_anew(name, graph.given[name]))]
    widest = replace(widest, own_tables=bool(tables))
    if tables:
        yield replace(widest, inner_loops=False), tables
    convolutions = (own for own in graph.operations if isinstance(own, Convolution))
    if tiled := [_in_tiles(own) for own in convolutions if _may_be_tiled(own, evaluator, span)]:
        yield replace(widest, in_tiles=True, inner_loops=False), tables + tiled
    centring = [own for own in normalizations(evaluator, span) if own.centres]
    if centring or (tables and widest.inner_loops):
        in_one_pass = [node for own in centring for node in own.in_one_pass()]
        yield replace(widest, one_pass=bool(centring), inner_loops=True), tables + in_one_pass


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


def _computed_anew(name: str, table: Array) -> Node | None:
    """If it is a table of sines. In float32 each angle was rounded, and a large one loses much."""
    if table.dtype.kind != "f" or table.squeeze().ndim != 2:
        return None
    long_axes = (axis for axis, size in enumerate(table.shape) if size >= _FEWEST_POSITIONS)
    axis = next((axis for axis in long_axes if _holds_sines(table, axis)), None)
    if axis is None:
        return None
    steps = np.abs(np.diff(table, axis=axis))
    positions = np.ones(table.shape).cumsum(axis)
    angles = positions * np.median(steps, axis, keepdims=True) * np.sqrt(2)

    def compute(values: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        if noise is None:
            return values
        slips = np.random.default_rng(noise.seed).uniform(-1, 1, table.shape)
        return [values[0] + slips * angles * _ANGLE_ROUNDINGS * ROUNDING]

    return Node((name,), (name,), compute)


def _holds_sines(table: Array, axis: int) -> bool:
    """Along a sine, each value is a fixed share of the sum of its neighbours."""
    rows = np.moveaxis(table, axis, 0)[:_SAMPLED_POSITIONS].astype(float).squeeze()
    if not np.isfinite(rows).all() or (rows == np.rint(rows)).all():
        return False
    middle, neighbours = rows[1:-1], rows[:-2] + rows[2:]
    # Medians, since a table may have a row of zeros for the padding.
    shares = np.divide(neighbours, middle, out=np.zeros(middle.shape), where=middle != 0)
    misses = np.median(np.abs(neighbours - np.median(shares, 0) * middle), 0)
    return bool(misses.max() < _BESIDE_A_SINE * np.abs(rows).max())
