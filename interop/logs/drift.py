"""Tells a difference that rounding cannot have caused from one that it may have.

Two correct runs from one start drift apart, and a ReLU that falls the other way can make them
jump. The limits here leave a margin over the correct runs of tests/logs/test_drift.py.
"""

from typing import Literal

import numpy as np

from interop.base.arrays import Array
from interop.logs.pairing import Pairing, first_true

CLOSE = 1e-5
"""As a part of the largest loss so far: curves this near have not begun to part."""
EARLY_STEPS = (1e-4, 1e-3, 5e-3, *[2e-2] * 8)
"""For each of the first steps, the part of the largest loss that is more than rounding."""
EARLY_EPOCHS = (2e-2,) * 3
JUMP = 100
"""A sudden difference is this many times any before it."""
NEXT_STEP = 2e-2
"""From one step to the next, it is also this part of the loss, and half that of the largest."""
NEXT_EPOCH = 5e-2
"""Of the largest loss, from one epoch to the next, or one line where there is no counter."""
NEXT_PRINT = 1e-1
"""Of the largest loss, in a log that leaves steps out."""
FARTHEST = 100
"""Between prints more steps apart than this, rounding can grow to any size."""

Kind = Literal["early", "sudden"]


def first_apart(pairing: Pairing) -> int:
    """The first pair that is not even close, or the number of pairs."""
    return first_true(pairing.errors > pairing.limits + CLOSE * _largest(pairing))


def beyond_rounding(pairing: Pairing) -> Kind | None:
    """Why the curves of two runs from one start part by more than drift, if they do."""
    apart = first_apart(pairing)
    finite = first_true(np.isinf(pairing.errors))
    if apart >= finite:
        return None
    steps, largest = pairing.shared[0].steps[:finite], _largest(pairing)[:finite]
    excess = (pairing.errors - pairing.limits)[:finite]
    early = np.full(finite, np.inf)
    parts = EARLY_STEPS if pairing.counts_steps else EARLY_EPOCHS
    early[steps < len(parts)] = np.take(parts, steps[steps < len(parts)])
    if ((excess > early * largest) & (steps < pairing.sure_before)).any():
        return "early"

    gap = steps[apart] - (steps[apart - 1] if apart else -1)
    if not pairing.counts_steps:
        size = NEXT_EPOCH * largest[apart] if gap == 1 else np.inf
    elif gap == 1:
        size = NEXT_STEP * max(pairing.sizes[apart], largest[apart] / 2)
    else:
        size = NEXT_PRINT * largest[apart] if gap <= FARTHEST else np.inf
    hidden = np.maximum(pairing.errors, pairing.limits / 2)[:apart].max(initial=0)
    jump = JUMP * max(hidden, CLOSE * largest[apart])
    return "sudden" if pairing.errors[apart] > max(size, jump) else None


def _largest(pairing: Pairing) -> Array:
    return np.maximum.accumulate(pairing.sizes)
