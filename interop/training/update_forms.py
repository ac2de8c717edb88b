"""Right ways to apply an update that round a weight more than its optimizer's rule shows."""

import numpy as np

from interop.base.arrays import Array, named
from interop.models.protocol import Evaluation
from interop.numerics.rounding import ROUNDING
from interop.optimizers.chain import Memory, Optimizer
from interop.optimizers.storing import half_ulp
from interop.optimizers.transforms import Momentum, is_plain_sgd
from interop.training.blocks import Block


def allow_for_other_forms(
    error: Array, optimizer: Optimizer, block: Block, evaluation: Evaluation, memory: Memory
) -> None:
    """Widens `error`, the bound on the weights after each step."""
    if evaluation.penalty_gradient is not None and is_plain_sgd(optimizer):
        # An L2 penalty may be applied as a factor just under 1, which is good to half a rounding.
        error += ROUNDING / 2 * np.abs(block.weights) * (evaluation.penalty_gradient != 0)
    for name in optimizer.by_lookup:
        columns, shape = block.packing.columns[name], block.packing.shapes[name]
        lookups = _lookups(block, shape[0])
        momentum = optimizer.find(Momentum)
        if momentum and momentum.momentum:  # A sparse velocity keeps the rows of earlier steps.
            lookups = memory.decayed(("lookups", name), 1.0, lookups) + lookups
        additions = np.repeat(lookups, np.prod(shape[1:], dtype=int), axis=1)
        error[:, columns] += additions * half_ulp(block.weights[:, columns])


def _lookups(block: Block, rows: int) -> Array:
    """[1, rows]: how often the block's integer inputs name each row of a table."""
    counts = np.zeros((1, rows))
    for values in named(block.batches.inputs).values():
        if values.dtype.kind in "iu":
            counts += np.bincount(values[(values >= 0) & (values < rows)], minlength=rows)
    return counts
