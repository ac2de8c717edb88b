"""Right ways to compute a span that round otherwise than the reference's own operators do.

Each is a profile, with nodes that give the same exact values and have that rounding too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Node
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.noise import Noise
from interop.numerics.rounding import ROUNDING
from interop.ops.spelled_out import normalizations

_FEWEST_POSITIONS, _SAMPLED_POSITIONS = 8, 64
_BESIDE_A_SINE = 1e-3
"""As a share of the table's largest number."""
_ANGLE_ROUNDINGS = 2
"""Those of the frequency, and of its product with the position."""


def other_forms(
    evaluator: Evaluator, tensor: str, widest: Arithmetic
) -> Iterator[tuple[Arithmetic, list[Node]]]:
    """Each allows all that those before it do."""
    graph, span = evaluator.graph, evaluator.span(tensor)
    constants = sorted((span.tensors & graph.given.keys()) - graph.varying)
    tables = [node for name in constants if (node := _computed_anew(name, graph.given[name]))]
    widest = replace(widest, own_tables=bool(tables))
    if tables:
        yield replace(widest, inner_loops=False), tables
    centring = [own for own in normalizations(evaluator, span) if own.centres]
    if centring or (tables and widest.inner_loops):
        in_one_pass = [node for own in centring for node in own.in_one_pass()]
        yield replace(widest, one_pass=bool(centring), inner_loops=True), tables + in_one_pass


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
