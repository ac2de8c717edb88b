"""Reads what a port drew from its recorded layers, given their outputs for draws of 0 and of 1."""

import numpy as np

from interop.base.arrays import Array
from interop.numerics.rounding import ROUNDING

_NEAR_A_KINK, _TAIL = 0.05, 1e-6


def read_gate(recorded: Array, at_0: Array, at_1: Array, shape: tuple[int, ...]) -> Array:
    """Each gate's value: 0, 1, or NaN where the output is the same either way."""
    votes = np.abs(recorded - at_0) - np.abs(recorded - at_1)
    # A dropped value is an exact zero, whatever the kept ones were scaled by.
    for closed, sign in ((at_0, 1), (at_1, -1)):
        if not closed.any():
            votes = sign * np.where(recorded != 0, np.inf, -np.abs(at_1 - at_0))
    total = _summed_to(votes, shape)
    return np.where(total == 0, np.nan, total > 0)


def surely_read(gates: Array, at_0: Array, at_1: Array) -> Array:
    """Without those of values so small that the port may hold a zero there, dropped or not.

    That is so near a ReLU's kink, and in the tail of a GELU or a softmax.
    """
    sizes = _summed_to(np.abs(at_1 - at_0), gates.shape)
    if not (sizes > 0).any():
        return gates
    least = max(_NEAR_A_KINK * np.median(sizes[sizes > 0]), _TAIL * min(np.nanmax(sizes), 1))
    return np.where(sizes > least, gates, np.nan)


def either_way(gates: Array, hidden: Array, seed: int) -> Array:
    """With the hidden gates drawn anew. Each is tried both ways in any two seeds in a row."""
    coin = np.random.default_rng(seed // 2).integers(2, size=gates.shape, dtype="i1")
    return np.where(hidden, coin ^ seed % 2, gates)


def read_noise(
    recorded: Array, at_0: Array, at_1: Array, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """Each draw, or NaN where it does not show; and what rounding may have done to it."""
    scale = at_1 - at_0
    weight = _summed_to(scale * scale, shape)
    size = np.abs(recorded) + np.abs(at_0) + np.sqrt(np.mean(at_0 * at_0))
    values = _summed_to((recorded - at_0) * scale, shape) / weight
    return values, np.nan_to_num(4 * ROUNDING * _summed_to(size * np.abs(scale), shape) / weight)


def _summed_to(values: Array, shape: tuple[int, ...]) -> Array:
    """Sum over the axes along which draws of this shape are shared."""
    padded = (1,) * (values.ndim - len(shape)) + shape
    return values.sum(tuple(axis for axis, size in enumerate(padded) if size == 1)).reshape(shape)
