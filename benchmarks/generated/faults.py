"""The faults that a copy of a program may have in one of its steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.generated.operations import Context, Tensor

Change = Callable[[Any, Tensor, float], Tensor]
"""Takes a framework's `ops`, a step's result, and the size of its smaller elements."""


def _one_channel(ops: Any, y: Tensor, small: float) -> Tensor:
    factors = np.ones(y.shape[-1])
    factors[len(factors) // 2] = 1.05
    return y * ops.constant(factors, y)


def _last_row(ops: Any, y: Tensor, small: float) -> Tensor:
    return ops.concatenate([y[:-1], y[-1:] * 1.1], 0)


def _gradient_scaled(ops: Any, y: Tensor, small: float) -> Tensor:
    return y + (y - ops.stop_gradient(y)) * 0.1


OF_RESULT: dict[str, Change] = {
    "5% larger": lambda ops, y, small: y * 1.05,
    "2% smaller": lambda ops, y, small: y * 0.98,
    "doubled": lambda ops, y, small: y * 2,
    "offset": lambda ops, y, small: y + small / 10,
    "one channel 5% larger": _one_channel,
    "last row 10% larger": _last_row,
    "small elements 5% larger": lambda ops, y, small: ops.where(ops.abs(y) < small, y * 1.05, y),
    "small elements zero": lambda ops, y, small: ops.fill(y, ops.abs(y) < small, 0.0),
    "gradient 10% larger": _gradient_scaled,
}
OFF_BY_ONE, OTHER_WEIGHTS, MASK_IGNORED = "off by one", "channels rotated", "mask ignored"


def spoiled_operand(fault: str | None, ops: Any, x: Tensor) -> Tensor:
    """A layer that gets its channels rotated computes as one with other weights does."""
    return ops.concatenate([x[..., 1:], x[..., :1]], -1) if fault == OTHER_WEIGHTS else x


def spoiled_context(fault: str | None, context: Context) -> Context:
    return replace(context, mask=context.mask * 0 + 1) if fault == MASK_IGNORED else context


def spoiled_result(fault: str | None, ops: Any, y: Tensor, small: float) -> Tensor:
    if fault == OFF_BY_ONE:
        return y + 1
    return OF_RESULT[fault](ops, y, small) if fault in OF_RESULT else y
