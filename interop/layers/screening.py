"""Rules a lower precision out for a long span, with a rerun or two in place of dozens."""

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.layers.responses import responses
from interop.numerics.arithmetic import Arithmetic, layer_profiles
from interop.numerics.coverage import CEILING, MASKED
from interop.numerics.measured import margin
from interop.numerics.noise import Noise
from interop.numerics.precision import BFLOAT16, Precision

LONG = 1000
"""Nodes. A shorter span is cheap to judge in full."""
_FEWEST = 256
"""Elements, for a median of one rerun to be trusted."""
_TAIL = 2.8
"""In standard deviations, the largest of so many rounding errors. It must be in bounds too."""


def is_ruled_out(evaluator: Evaluator, tensor: str, actual: Array, precision: Precision) -> bool:
    """Whether its errors are too large, or its bounds too wide for a pass to count."""
    if len(evaluator.span(tensor).nodes) <= LONG:
        return False
    value = evaluator.computed(tensor)
    live = np.isfinite(value) & (value != 0) & (value > MASKED)
    if value.dtype.kind != "f" or live.sum() < _FEWEST:
        return False

    def typical(other: Array) -> float:
        if other.size != value.size:
            return np.nan
        return float(np.median(np.abs(other.reshape(value.shape)[live] / value[live] - 1)))

    def bound(profile: Arithmetic) -> float:
        return margin(precision) * typical(evaluator.computed(tensor, Noise(0, profile)))

    profiles = layer_profiles(precision)
    widest = bound(profiles[-1])
    if _TAIL * typical(actual) > widest:
        return True
    if precision is BFLOAT16 and responses(evaluator, tensor) is not None:
        return False  # Its elements may be covered together.
    return widest > CEILING and bound(profiles[0]) > CEILING
