"""What a run holds beyond its replayed steps: later losses, final weights, and unused values."""

import numpy as np

from interop.base.remarks import Doubt
from interop.runs.reader import Run
from interop.runs.steps import Steps


def not_finite_in(first: int, batches: Steps) -> Doubt | None:
    """What in these steps is not finite, though the reference may not have computed it.

    A batch may well mark a missing value with NaN, and a layer a masked score with −∞.
    """
    layers = (np.maximum(values, 0) for values in batches.layers.values())
    for stage, arrays in (("layer", layers), ("gradient", batches.gradients.values())):
        if not all(np.isfinite(values).all() for values in arrays):
            return Doubt("record-not-finite", stage=stage, step=first)
    return None


def not_finite_later(run: Run) -> Doubt | None:
    losses = run.losses()
    if losses is not None and not np.isfinite(losses).all():
        return Doubt("loss-not-finite", step=int(np.isfinite(losses).argmin()))
    final = run.final_weights() or {}
    if names := [name for name, weight in final.items() if not np.isfinite(weight).all()]:
        return Doubt("weights-not-finite", names=names, steps=run.trained_steps)
    return None
