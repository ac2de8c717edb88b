"""Whether quantized weights are some exact ones, to within their step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Mismatch
from interop.numerics.precision import FLOAT32
from interop.port_files.quantized import Constant

_ROUNDINGS = 8
"""In float32, as a converter folds a normalization in and divides by the step."""
_MOST_CLIPPED, _FEWEST_TO_CLIP = 0.4, 32
"""A range may cut off this share of a tensor that has so many elements. Of fewer, or of more, the
ends would excuse any larger weights."""
_SAME_STEP = _ROUNDINGS * FLOAT32.rounding
"""A new normalization's scale and its folded factor differ by only 5e-6."""
_LEAST_STEP = 1e-6
"""A quantizer may take no smaller one, and so round the tiniest weights to zero."""


@dataclass(frozen=True, eq=False)
class Fit:
    constant: Constant
    exact: Array
    """In the constant's shape."""

    @cached_property
    def gaps(self) -> Array:
        """In steps, beyond float32's rounding. One that its range has clipped counts as none."""
        constant, exact = self.constant, self.exact
        sizes = np.abs(exact)
        if exact.ndim == 1:  # A folded bias is a difference of larger numbers.
            sizes = sizes + sizes.mean()
        slack = _ROUNDINGS * FLOAT32.rounding * sizes
        gaps = np.asarray((np.abs(constant.values - exact) - slack) / constant.step)
        if constant.ends and exact.size >= _FEWEST_TO_CLIP and not gaps.max() <= 0.5:
            low, high = constant.ends
            is_clipped = (constant.values <= low) & (exact < low)
            is_clipped |= (constant.values >= high) & (exact > high)
            if is_clipped.mean() <= _MOST_CLIPPED:
                gaps[is_clipped] = 0
        return gaps

    @cached_property
    def worst(self) -> float:
        return float(np.nan_to_num(self.gaps.max(initial=0), nan=np.inf))

    @property
    def is_nearest(self) -> bool:
        return self.worst <= 0.5

    @property
    def is_within_a_step(self) -> bool:
        return self.worst <= 1

    @property
    def gives_the_step(self) -> bool:
        """Whether a quantizer that spans these weights would choose this very step.

        That tells apart two tensors which are less than a step from each other.
        """
        exact, step = np.atleast_1d(self.exact), self.constant.step
        axes = _sharing_a_step(step, exact.ndim)
        low = exact.min(axes, keepdims=True, initial=0)
        high = exact.max(axes, keepdims=True, initial=0)
        counts = np.concatenate([(high - low) / step, 2 * np.maximum(high, -low) / step], None)
        is_whole = (counts >= 1) & (np.abs(counts - np.rint(counts)) <= _SAME_STEP * counts)
        return bool(is_whole.reshape(2, -1).mean(1).max() > 0.5)

    def mismatch(self) -> Mismatch:
        shape = self.exact.shape
        steps = np.broadcast_to(self.constant.step, shape)
        return Mismatch.at_worst(self.gaps, self.exact, self.constant.values, steps)


def without_idle_steps(constant: Constant) -> Constant:
    """Given only zeros, a quantizer writes some step, such as 1, that would excuse any weights."""
    if constant.ends is None:
        return constant
    values = np.atleast_1d(constant.values)
    is_used = values.any(_sharing_a_step(constant.step, values.ndim), keepdims=True)
    widest = np.where(is_used, constant.step, 0).max() or _LEAST_STEP
    return replace(constant, step=np.minimum(constant.step, widest))


def _sharing_a_step(step: Array, rank: int) -> tuple[int, ...]:
    sizes = (1,) * (rank - step.ndim) + step.shape
    return tuple(axis for axis, size in enumerate(sizes) if size == 1)


def factor_range(constant: Constant, kernel: Array, axis: int) -> tuple[Array, Array]:
    """For each channel, the least and largest factor on the kernel that rounds to the constant.

    They cross if there is none.
    """
    reach = constant.step / 2 + _ROUNDINGS * FLOAT32.rounding * np.abs(constant.values)
    one, other = (constant.values - reach) / kernel, (constant.values + reach) / kernel
    others = tuple(own for own in range(kernel.ndim) if own != axis % kernel.ndim)
    least = np.fmin(one, other).max(others, keepdims=True)
    return least, np.fmax(one, other).min(others, keepdims=True)
