"""Integers that floats are rounded to whatever the input, as T5's distance buckets are.

If such a float is a whole number, rounding sends it either way. A bound that covers both ways
would hide real faults. So the port is judged on the side that it has taken.
"""

from functools import partial

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.graph.evaluator import Evaluator
from interop.layers.records import distance
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.noise import Noise

_RERUNS = 24


def tie_sides(evaluator: Evaluator, tensor: str, profile: Arithmetic) -> list[Evaluator]:
    """One for each way that the ties before a tensor fall, if any. The exact way is first."""
    exact = {
        name: values
        for node in evaluator.span(tensor).nodes
        for name in node.outputs
        if node.jumps and name != tensor and name not in evaluator.graph.varying
        if (values := evaluator.value(name)).dtype.kind in "iu"
    }
    sides = [exact]
    for seed in range(_RERUNS if exact else 0):
        side = {name: evaluator.computed(name, Noise(seed, profile)) for name in exact}
        if not any(_are_equal(side, known) for known in sides):
            sides.append(side)
    return [_held(evaluator, side) for side in sides] if len(sides) > 1 else []


def nearest_side(sides: list[Evaluator], tensor: str, actual: Array) -> Evaluator:
    def gap(side: Evaluator) -> float:
        value = side.computed(tensor)
        return distance(actual.reshape(value.shape), value) if value.size == actual.size else np.inf

    return min(sides, key=gap)


def _are_equal(one: Tensors, other: Tensors) -> bool:
    return all(np.array_equal(values, other[name]) for name, values in one.items())


def _held(evaluator: Evaluator, side: Tensors) -> Evaluator:
    return evaluator.fork(pins={name: partial(np.asarray, values) for name, values in side.items()})
