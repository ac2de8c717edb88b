"""The error of a plain loop's sums. Few steps need it, so the graph calls NumPy for it."""

from collections.abc import Callable
from functools import partial

import numpy as np
from tensorflow.python.ops import script_ops

from interop.base.arrays import Array
from interop.frontends.tensorflow.function import Function, Node
from interop.frontends.tensorflow.retype import DOUBLE
from interop.frontends.tensorflow.sums import LongSum
from interop.numerics.long_sums import long_sum_factors, loop_slips, running_sum_slips
from interop.numerics.noise import Noise


def _called_from_graphs(function: Callable[..., Array]) -> str:
    """Its token. The graph hands it a key and a flag in place of the noise."""

    @np.errstate(all="ignore")
    def called(key: Array, is_extreme: Array, *operands: Array) -> Array:
        return function(Noise(abs(int(key)), extreme=bool(is_extreme)), *operands)

    _KEPT_ALIVE.append(called)
    return str(script_ops._py_funcs.insert(called))


def _sum_factors(noise: Noise, x: Array, axes: Array, flags: Array) -> Array:
    (are_kept, is_factor), listed = flags, set(np.ravel(axes) % max(x.ndim, 1))
    summed = [axis for axis in range(x.ndim) if (axis in listed) != are_kept]
    factors = long_sum_factors(noise, x, summed, is_factor=is_factor)
    # TensorFlow broadcasts along at most five axes.
    return np.broadcast_to(factors, x.shape).copy() if x.ndim > 5 else factors


def _running_slips(noise: Noise, x: Array, axis: Array, is_reversed: Array) -> Array:
    along = int(axis)
    sums = np.flip(np.flip(x, along).cumsum(along), along) if is_reversed else x.cumsum(along)
    return running_sum_slips(noise, x, sums)


def _softmax_slips(noise: Noise, probabilities: Array) -> Array:
    return loop_slips(noise, probabilities, [-1])


_KEPT_ALIVE: list[Callable[..., Array]] = []
"""TensorFlow holds them only weakly."""
_SUM_FACTORS = _called_from_graphs(_sum_factors)
_RUNNING_SLIPS = _called_from_graphs(_running_slips)
_SOFTMAX_SLIPS = _called_from_graphs(_softmax_slips)


class LoopNodes:
    """Each method adds nodes to the function, and gives `noisy` with a loop's error."""

    def __init__(self, function: Function, key_tensor: str, kind: Noise) -> None:
        self._function, self._key, self._kind = function, key_tensor, kind

    def long_sum(self, x: str, noisy: str, long: LongSum) -> str:
        flags = self._function.constant([long.are_kept, long.is_factor], bool)
        factors = self._call(_SUM_FACTORS, x, long.axes, flags)
        return self._function.add("Mul", noisy, factors, T=DOUBLE)

    def running_sum(self, cumsum: Node, noisy: str) -> str:
        is_reversed = self._function.constant(cumsum.attr["reverse"].b, bool)
        slips = self._call(_RUNNING_SLIPS, *cumsum.input[:2], is_reversed)
        return self._function.add("AddV2", noisy, slips, T=DOUBLE)

    def softmax(self, node: Node, index: int, noisy: str) -> str:
        """For that result of a softmax, of its logarithm, or of a cross-entropy with its slope."""
        add = partial(self._function.add, T=DOUBLE)
        probabilities = add("Softmax", node.input[0])
        slips = self._call(_SOFTMAX_SLIPS, probabilities)
        if node.op == "LogSoftmax":
            return add("Sub", noisy, slips)
        if "CrossEntropy" in node.op and index == 0:
            return add("AddV2", noisy, add("Squeeze", slips, squeeze_dims=(-1,)))
        return add("Sub", noisy, add("Mul", probabilities, slips))

    def _call(self, token: str, *operands: str) -> str:
        function = self._function
        operands = self._key, function.constant(self._kind.extreme, bool), *operands
        types = tuple(map(function.dtype, operands))
        return function.add("PyFunc", *operands, token=token, Tin=types, Tout=(DOUBLE,))
