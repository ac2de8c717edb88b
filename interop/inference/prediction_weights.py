"""The weights that a prediction is judged with: the model's, or those recorded with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.remarks import Doubt
from interop.base.verdict import Finding
from interop.inference.batch import Batch, Judged
from interop.matching.start import start_finding
from interop.matching.tensors import best_matchings, same_start
from interop.matching.tied import require_ties
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT32, Precision
from interop.training.blocks import one_step


@dataclass(frozen=True, eq=False)
class BatchResult:
    judged: Judged | None
    """None if the weights that the port had cannot be known."""
    compared_weights: bool = False
    wrong_weights: Finding | None = None
    doubt: Doubt | None = None
    """Why it is not known whether the port had the right weights."""


JudgeBatch = Callable[[Batch], BatchResult]
"""Judges a batch with the weights that it should have."""


def with_model_weights(batch: Batch, *, any_start: bool = False) -> BatchResult:
    """For a run that does not train. With `any_start`, it may have recorded other weights."""
    if not batch.prediction.weights:
        return BatchResult(batch.judge([{}]))
    start = batch.settings.network.start
    layouts = recorded_layouts(batch, start)
    if any_start:
        return BatchResult(batch.judge(layouts))
    finding = weights_finding(batch, layouts[0], start)
    return BatchResult(batch.judge(layouts), compared_weights=True, wrong_weights=finding)


def recorded_layouts(batch: Batch, expected: Tensors) -> list[Tensors]:
    """A prediction's weights in the model's terms, in each layout that they may have.

    The one that is nearest to `expected`, which holds all of the model's, comes first.
    """
    recorded = one_step(dict(batch.prediction.weights))
    shapes = {name: values.shape for name, values in expected.items()}
    # Any of them may be left out, as state may in training.
    matchings = best_matchings(recorded, Packing(shapes, state=shapes), expected)
    require_ties(matchings[0].copies, batch.settings.network.tied)
    return [
        {name: values[0] for name, values in matching.convert(recorded).items()}
        for matching in matchings
    ]


def weights_finding(batch: Batch, recorded: Tensors, expected: Tensors) -> Finding | None:
    """How the recorded weights are off. A port in half precision may hold them in that."""
    differing = {
        name: values
        for name, values in recorded.items()
        if not same_start(values, expected[name])
        and not is_stored_in(batch.settings.precision, values, expected[name])
    }
    if not differing:
        return None
    packing = Packing({name: values.shape for name, values in differing.items()})
    finding = start_finding(packing, expected, packing.pack(differing, 1))
    return finding and replace(finding, divergence=replace(finding.divergence, step=batch.index))


def is_stored_in(precision: Precision, values: Array, exact: Array) -> bool:
    """Whether each value is a number of that precision, and a neighbour of the exact one."""
    if precision.fraction_bits >= FLOAT32.fraction_bits:
        return False
    _, exponents = np.frexp(exact.astype(float))
    spacing = np.maximum(2.0 ** (exponents - 1 - precision.fraction_bits), precision.smallest)
    return bool((values % spacing == 0).all() and (np.abs(values - exact) < spacing).all())
