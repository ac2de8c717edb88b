"""Outputs whose shape depends on values, such as the boxes whose scores pass a threshold."""

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.base.remarks import Doubt
from interop.graph.evaluator import Evaluator
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.coverage import CEILING
from interop.numerics.noise import Noise
from interop.numerics.precision import Precision

_RERUNS = 6
_LAST_JUMPS = 16
"""A filter is among the last comparisons before the output. To look at each costs a pass."""


def is_as_empty(found: Array, expected: Array) -> bool:
    """Whether an empty output has the model's shape, in some layout, or is flat."""
    found_sizes, sizes = (sorted(values.squeeze().shape) for values in (found, expected))
    return not expected.size and found_sizes in (sizes, [0])


def filter_doubt(
    evaluator: Evaluator, name: str, found: Array, precision: Precision
) -> Doubt | None:
    """If the output may differ from the model's only in items that rounding keeps or drops."""
    tensor = evaluator.graph.outputs[name]
    if tensor in evaluator.pins:
        return None
    expected = evaluator.computed(tensor)
    if found.ndim != expected.ndim:
        return None
    resized = [axis for axis in range(found.ndim) if found.shape[axis] != expected.shape[axis]]
    if len(resized) > 1:
        return None
    for axis, undecided in _undecided(evaluator, tensor, expected, resized, precision).items():
        if _differs_by(_items(found, axis), _items(expected, axis), undecided):
            items = {"found": found.shape[axis], "expected": expected.shape[axis]}
            return Doubt("output-filtered", name=name, undecided=undecided, **items)
    return None


def _undecided(
    evaluator: Evaluator, tensor: str, expected: Array, resized: list[int], precision: Precision
) -> dict[int, int]:
    """By axis, how many items reruns with a port's rounding gain or lose.

    Gains and losses cancel in the output's length, so they are also counted in the mask that
    selects the items.
    """
    jumping = [node for node in evaluator.span(tensor).nodes if node.jumps]
    if not jumping:
        return {}
    noises = [Noise(seed, Arithmetic(precision), extreme=True) for seed in range(_RERUNS)]
    changes = dict.fromkeys(resized or range(expected.ndim), 0)
    for name in (output for node in jumping[-_LAST_JUMPS:] for output in node.outputs):
        if name in evaluator.pins or (mask := evaluator.value(name)).dtype != bool:
            continue
        if axes := [axis for axis in changes if expected.shape[axis] == np.count_nonzero(mask)]:
            reruns = (_rerun(evaluator, name, noise, mask) for noise in noises)
            flips = [rerun != mask for rerun in reruns if rerun.shape == mask.shape]
            for axis in axes:
                changes[axis] = max(changes[axis], int(np.any(flips, axis=0).sum()))
    for axis in resized:
        for noise in noises:
            if (rerun := _rerun(evaluator, tensor, noise, expected)).ndim == expected.ndim:
                changes[axis] = max(changes[axis], abs(rerun.shape[axis] - expected.shape[axis]))
    return {axis: count for axis, count in changes.items() if count}


def _rerun(evaluator: Evaluator, tensor: str, noise: Noise, exact: Array) -> Array:
    try:
        return evaluator.computed(tensor, noise)
    except InputError:  # A shape that tracing fixed no longer fits.
        return exact


def _items(values: Array, axis: int) -> Array:
    """One a row."""
    moved = np.moveaxis(values, axis, 0).astype(float)
    return moved.reshape(len(moved), int(np.prod(moved.shape[1:])))


def _differs_by(found: Array, expected: Array, most: int) -> bool:
    """Whether gaining or losing this many items, and nothing else, can explain the difference."""
    if abs(len(found) - len(expected)) > most:
        return False
    if not len(found) or not len(expected):
        return True
    places = np.arange(len(found))

    def gaps(shift: int) -> Array:
        partners = expected[np.clip(places + shift, 0, len(expected) - 1)]
        return np.asarray(np.linalg.norm(found - partners, axis=1))

    unshifted = nearest = gaps(0)
    for shift in range(-most, most + 1):
        nearest = np.minimum(nearest, gaps(shift))
    is_new = ~(nearest <= CEILING * np.median(np.linalg.norm(expected, axis=1)))
    if np.count_nonzero(is_new) > most:
        return False
    if len(found) != len(expected):
        return True
    # With as many items, the error must lie in those that are new or out of place.
    return bool(nearest[~is_new].sum() < unshifted.sum() / 2)
