"""The moving average that a Keras optimizer with `use_ema` leaves as the final weights."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from interop.base.arrays import Array
from interop.base.remarks import Doubt
from interop.base.verdict import Cause, Divergence, Finding
from interop.models.protocol import Averaging
from interop.numerics.comparison import Comparison
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded
from interop.training.blocks import Block
from interop.training.replay import Replay

_ROUNDINGS = 4
"""In each step: those of two products and their sum, and that of 1 − momentum."""


def judge_average(
    averaging: Averaging, replay: Replay, blocks: Iterable[Block], final: Array | None
) -> Finding | Doubt | None:
    """`final` is [1, columns], if the run holds the weights that follow its last recorded step."""
    last, packing = replay.predicted, replay.reference.packing
    if final is None or last is None:
        return Doubt("average-unseen")
    average = _average(averaging, blocks, last)
    is_state = packing.mask(packing.state)
    expected = Bounded(*(np.where(is_state, *pair) for pair in zip(last, average, strict=True)))
    comparison = Comparison(packing, expected, final)
    if not (failing := comparison.failing(0)):
        return None
    if not Comparison(packing, last, final).failing(0):  # As after a loop of the user's own.
        return Doubt("average-unseen")
    summary = (
        "the port's final weights are neither its last update nor their moving average, with the "
        f"reference's momentum of {averaging.momentum:g}"
    )
    at = Divergence(replay.steps - 1, "update", failing[0], comparison.mismatch(0, failing[0]))
    return Finding(at, Cause("unknown", summary))


def _average(averaging: Averaging, blocks: Iterable[Block], last: Bounded) -> Bounded:
    """Of the recorded weights, and then of those that the last step should give."""
    momentum, average = averaging.momentum, None
    rows = (Bounded(row, np.zeros(())) for block in blocks for row in block.weights)
    for step, weights in enumerate(chain(rows, [last])):
        if average is None or step <= averaging.first_step:
            average = weights
            continue
        value = momentum * average.value + (1 - momentum) * weights.value
        error = momentum * average.error + (1 - momentum) * weights.error
        size = np.maximum(np.abs(average.value), np.abs(weights.value))
        average = Bounded(value, error + _ROUNDINGS * ROUNDING * size + FLOOR)
    assert average is not None
    return average
