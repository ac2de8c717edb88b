"""Whether a run learnt. Two runs that do not learn agree whatever their code does."""

from collections.abc import Sequence

import numpy as np

from interop.arrays import Array
from interop.checks.blocks import Block
from interop.models.protocol import Effort, Reference

_LEAST_FALL = 1e-3


def learning_problem(reference: Reference, first: Array, recent: Sequence[Block]) -> str | None:
    """Why the run did not learn, or None if it did.

    Its last batches are evaluated at its first and at its last weights, so that the noise between
    batches has no say.
    """
    last = recent[-1].after if len(recent[-1].after) else recent[-1].weights
    before, after = (
        [reference.evaluate(block.batches, weights, effort=Effort.VALUES) for block in recent]
        for weights in (first, last)
    )
    start, end = (float(np.mean([it.loss.value for it in side])) for side in (before, after))
    packing = reference.packing
    sizes = np.max([packing.largest(np.abs(it.gradient.value[0])) for it in after], axis=0)
    kernels = [len(shape) > 1 for shape in packing.shapes.values()]
    # A last bias can still learn the share of each class, so the loss may fall a little.
    if any(kernels) and not sizes[kernels].any() and end > start / 100:
        relus = any(it.name == "relu" for it in reference.activations.values())
        why = "its ReLU units are dead" if relus else "its units are saturated"
        return f"{why}, so no kernel gets a gradient and the loss stays at {end:.4g}"
    if not end < start - _LEAST_FALL * abs(start):
        return f"the loss on its last batches was {start:.4g} at the start and is {end:.4g} now"
    return None
