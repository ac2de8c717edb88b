"""A table of sines that the model holds, and the port computes itself."""

from collections.abc import Sequence

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator, Span
from interop.graph.graph import Node
from interop.numerics.noise import Noise
from interop.numerics.rounding import ROUNDING

_FEWEST_POSITIONS, _SAMPLED_POSITIONS = 8, 64
_BESIDE_A_SINE = 1e-3
"""As a share of the table's largest number."""
_ANGLE_ROUNDINGS = 2
"""Those of the frequency, and of its product with the position."""


def own_tables(evaluator: Evaluator, span: Span) -> list[Node]:
    graph = evaluator.graph
    constants = sorted((span.tensors & graph.given.keys()) - graph.varying)
    return [node for name in constants if (node := _computed_anew(name, graph.given[name]))]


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
