"""What a run holds beyond its replayed steps: later losses, final weights, and unused values."""

import numpy as np

from interop.runs.reader import Run
from interop.runs.steps import Steps
from interop.text.names import some_of


def not_finite_in(first: int, batches: Steps) -> str | None:
    """What in these steps is not finite, though the reference may not have computed it.

    A batch may well mark a missing value with NaN, and a layer a masked score with −∞.
    """
    layers = (np.maximum(values, 0) for values in batches.layers.values())
    for what, arrays in (("layers", layers), ("gradients", batches.gradients.values())):
        if not all(np.isfinite(values).all() for values in arrays):
            return f"the {what} from step {first} hold values that are not finite"
    return None


def not_finite_later(run: Run) -> str | None:
    losses = run.losses()
    if losses is not None and not np.isfinite(losses).all():
        step = int(np.isfinite(losses).argmin())
        return f"a loss is not finite at step {step}, after the last step that was replayed"
    final = run.final_weights() or {}
    if names := [name for name, weight in final.items() if not np.isfinite(weight).all()]:
        return (
            f"the final weights are not finite in {some_of(names, 4)}; no recorded step fails, "
            f"so record all {run.trained_steps:,} to find the one that does"
        )
    return None
