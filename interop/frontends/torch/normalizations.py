"""The rounding inside PyTorch's normalizations, which noise on their operands does not show."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from interop.frontends.torch.tensors import plain_name, to_array, to_tensor
from interop.numerics.long_sums import loop_slips
from interop.numerics.noise import EXTREME_BITS, Noise

NAMES = ("native_batch_norm", "native_group_norm", "native_layer_norm")


def add_inner_errors(
    noise: Noise, operator: Any, args: Sequence[Any], results: Sequence[Any], roundings: float
) -> None:
    """To the results of one of those operators, or of its backward pass."""
    name = plain_name(operator)
    if not name.endswith("backward"):
        _round_the_mean(noise.if_not_mixed, name, args, results, roundings)
        return
    if (noise.extreme and noise.precision.is_half) or noise.arithmetic.summation == "one by one":
        add_the_kernels_error(noise, operator, args, results)
    _round_the_terms(noise.if_not_mixed, name, args, results[0], roundings)


def move_the_statistics(
    noise: Noise, name: str, args: Sequence[Any], results: Sequence[Tensor]
) -> None:
    """By the errors of their long sums, which no noise on the operand gives."""
    (y, mean, inverse_deviation), x = results, to_array(args[0])
    if not mean.numel():  # It has used its moving averages.
        return
    rows = x.swapaxes(0, 1) if name == "native_batch_norm" else x
    rows = rows.reshape(mean.numel(), -1)
    of_mean, of_variance = (
        to_tensor(loop_slips(noise, terms, [1]) / rows.shape[1]).reshape(mean.shape)
        for terms in (rows, (rows - rows.mean(1, keepdims=True)) ** 2)
    )
    offset = args[3 if name == "native_layer_norm" else 2]
    stretch = -of_variance * inverse_deviation**2 / 2
    y += (y if offset is None else y - _spread(name, offset, y)) * _spread(name, stretch, y)
    inverse_deviation *= 1 + stretch
    if name == "native_batch_norm" and (moving_variance := args[4]) is not None:
        moving_variance += args[6] * of_variance
    _move_the_mean(name, args, results, -of_mean)


def round_the_dot_product(noise: Noise, args: Sequence[Any], result: Tensor) -> None:
    """A softmax's gradient is y(g − g·y), and for a y near 1 the difference may round to zero."""
    gradient, y, axis = args[:3]
    slip = y * _slip(noise.in_float32, (gradient * y).sum(axis, keepdim=True), 2)
    result += slip.clamp(-2 * result.abs(), 2 * result.abs())


def _round_the_mean(
    noise: Noise, name: str, args: Sequence[Any], results: Sequence[Tensor], roundings: float
) -> None:
    """Equal numbers get equal noise, which leaves their difference from their mean at zero.

    Opposite ones get opposite noise, but a running mean rounds before they have cancelled.
    """
    _, mean, inverse_deviation = results
    if mean.numel():  # It has none if it has used its moving averages.
        slip = _slip(noise, mean, roundings) + _slip(noise.in_float32, 1 / inverse_deviation, 1)
        _move_the_mean(name, args, results, slip)


def _move_the_mean(name: str, args: Sequence[Any], results: Sequence[Tensor], slip: Tensor) -> None:
    """Down, by so much."""
    (y, mean, inverse_deviation), x = results, args[0]
    scale = args[2] if name == "native_layer_norm" else args[1]
    y += _spread(name, slip * inverse_deviation, x) * _spread(name, scale, x)
    mean -= slip
    if name == "native_batch_norm" and args[3] is not None:
        moving_mean, moving_variance = args[3:5]
        moving_mean -= args[6] * slip
        moving_variance += args[6] * slip**2  # The variance is taken about that mean.


def _round_the_terms(
    noise: Noise, name: str, args: Sequence[Any], result: Tensor | None, roundings: float
) -> None:
    """The input's gradient is a difference, which removes much of its operand's noise."""
    gradient, x = args[:2]
    if name == "native_batch_norm_backward":
        is_training = args[7]
        scale, inverse_deviation = args[2], args[6] if is_training else None
    else:
        inverse_deviation, scale = args[4:6] if name == "native_layer_norm_backward" else args[3:5]
    if result is not None and inverse_deviation is not None:
        factor = _spread(name, inverse_deviation, x) * _spread(name, scale, x)
        result += _slip(noise, gradient, 2) * factor
        if name == "native_batch_norm_backward":  # The error of its mean is common to a channel.
            axes = [0, *range(2, x.ndim)]
            of_terms = _slip(noise.in_float32, gradient, roundings).mean(axes, keepdim=True)
            of_sum = _slip(noise.in_float32, gradient.mean(axes, keepdim=True), roundings)
            result += (of_terms + of_sum) * factor


def add_the_kernels_error(
    noise: Noise, operator: Any, args: Sequence[Any], results: Sequence[Any]
) -> None:
    """On a CPU, the real kernel adds up its weights' gradients one by one, in its own type."""
    dtype, times = torch.float32, 1
    if noise.extreme and noise.precision.is_half:
        dtype, times = getattr(torch, noise.precision.name), 2**EXTREME_BITS
    scale = 2.0 ** int(torch.frexp(args[0].abs().max()).exponent)  # As a loss scale would.
    if dtype == torch.float16 and noise.seed % 2:
        scale = max(scale, 1.0)  # Without one, the steps inside the kernel underflow.
    operands = [args[0] / scale, *args[1:]]
    narrowed = [x.to(dtype) if isinstance(x, Tensor) else x for x in operands]
    for result, own in zip(results, operator(*narrowed), strict=True):
        if result is not None and own is not None:
            result += times * (own.double() * scale - result).nan_to_num(0, 0, 0)


def _slip(noise: Noise, x: Tensor, roundings: float) -> Tensor:
    return to_tensor(noise.worked_on(to_array(x), roundings)) - x


def _spread(name: str, numbers: Tensor | None, x: Tensor) -> Tensor | float:
    """One for each row, channel or group, in a shape that broadcasts to x."""
    if numbers is None:
        return 1.0
    if name.startswith("native_layer_norm"):
        return numbers
    by_channel = numbers.repeat_interleave(x.shape[1] // numbers.shape[-1], -1)
    return by_channel.reshape(-1, x.shape[1], *[1] * (x.ndim - 2))
