"""How a constant differs from the model's, to explain a wrong layer that has no other cause."""

from collections.abc import Iterable

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.port_files.quantized import Constant
from interop.quantized.weights.originals import Original
from interop.quantized.weights.steps import factor_range

OTHER_WEIGHTS = "initial-weights-differ"


def unrelated(kernels: Iterable[Original]) -> dict[str, Cause]:
    """By layer, for the model's kernels of the size of one that is like none of them."""
    summary = (
        "has other weights than the reference: none in the file are like its own; "
        "quantize the reference's own checkpoint"
    )
    return {own.layer: Cause(OTHER_WEIGHTS, summary) for own in kernels if own.reader}


def of_a_kernel(constant: Constant, least: Array, largest: Array, *, is_normalized: bool) -> Cause:
    """It is the model's times a factor for each channel, which lies between these."""
    if least.max() <= largest.min():
        factor = (least.max() + largest.min()) / 2
        summary = (
            f"has weights in {constant.name!r} that are {factor:.3g} times the reference's; look "
            "at their scale, and at any factor that was folded into them"
        )
        return Cause(OTHER_WEIGHTS, summary, ("factor-differs",))
    summary = (
        f"has weights in {constant.name!r} that are the reference's times a factor for each "
        "channel; look at their scales, and at the axis of those"
    )
    if is_normalized:  # Any mistake in that would look the same.
        return Cause("unknown", f"{summary}, and at the normalization that is folded into them")
    return Cause(OTHER_WEIGHTS, summary)


def of_a_bias(constant: Constant, biases: Iterable[Original]) -> dict[str, Cause]:
    """By layer, if it is a multiple of one of these."""
    if np.count_nonzero(constant.values) < 2:  # One number is a multiple of any other.
        return {}
    for bias in (own for own in biases if own.values.size == constant.values.size):
        least, largest = factor_range(constant, bias.values.reshape(1, *constant.values.shape), 0)
        if np.isfinite(least).all() and least <= largest:
            summary = (
                f"has a bias in {constant.name!r} that is {(least + largest).item() / 2:.3g} times "
                "the reference's; look at its scale. In an integer kernel that is the input's "
                "times the weights', so layers that share a bias each need a copy of their own"
            )
            return {bias.layer: Cause(OTHER_WEIGHTS, summary)}
    return {}
