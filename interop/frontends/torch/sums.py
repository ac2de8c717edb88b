"""Which of PyTorch's operators add up many terms, and the noise that their operands get.

A sum's error follows the size of its terms, however they cancel. Noise on the result alone would
not show that.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interop.frontends.torch.normalizations import add_the_kernels_error
from interop.frontends.torch.tensors import changed, is_double, to_array
from interop.numerics.long_sums import (
    long_sum_factors,
    loop_roundings,
    loop_slips,
    product_roundings,
    running_sum_slips,
    with_partial_sums,
)
from interop.numerics.noise import Noise, sum_roundings
from interop.ops.primitives import FUNCTION_ROUNDINGS

_FIRST_FACTOR = dict.fromkeys(("mm", "bmm", "mv", "dot", "convolution"), 0)
_FIRST_FACTOR |= dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv"), 1)
"""Its place among a product's arguments. The second follows it."""
_OVER_AXES = ("sum", "mean", "nansum")
_PLAIN_SUMS = ("adaptive_avg_pool", "avg_pool", "cumsum", "embedding")
_REDUCTIONS = """binary_cross_entropy binary_cross_entropy_with_logits huber_loss linalg_vector_norm
    logsumexp mse_loss nll_loss_forward nll_loss2d_forward norm prod smooth_l1_loss std std_mean var
    var_mean""".split()  # noqa: SIM905
OF_SQUARES = ("linalg_vector_norm", "norm", "std", "std_mean", "var", "var_mean")
_IN_WINDOWS = ("avg_pool2d", "avg_pool3d", "col2im")
_BY_INDEX = ("embedding", "index_add", "index_put", "scatter_add")
_BY_INDEX_TERMS = {"index_add": 3, "index_put": 2, "scatter_add": 3}
"""Their place among the arguments, if it is not the first."""
_FOR_EACH_REPEAT = 1 / 8
"""Roundings. Padding's terms are equal, and each may lose half a last place of the sum so far.
Ten deviations of this noise are that worst case."""
_AXIS = {"cumsum": 1, "cumprod": 1, "softmax_backward_data": 2, "log_softmax_backward_data": 2}
"""Its place among the arguments."""
_BLOCK = 1000
"""A library adds up this many terms at most before it starts a new sum."""


def noisy_operands(
    noise: Noise, name: str, args: list[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], float]:
    """With the roundings of the result."""
    if name in _FIRST_FACTOR:
        return _noisy_factors(noise, name, args)
    x = args[0]
    terms, long_axes = _terms(name, args, kwargs) if is_double(x) and x.ndim else (None, [])
    if terms is None:
        return args, FUNCTION_ROUNDINGS
    roundings = max(_roundings(noise, terms), 2)
    is_loop = noise.arithmetic.summation == "one by one"
    if is_loop and name == "cumsum" and not x.is_complex():
        sums = to_array(x.cumsum(args[1]))
        x = x + torch.from_numpy(running_sum_slips(noise, to_array(x), sums))
    is_plain_sum = name in _OVER_AXES or name.startswith(_PLAIN_SUMS)
    if long_axes:
        x = _one_by_one(noise, x, long_axes, is_factor=not is_plain_sum)
    args[0] = changed(noise.terms if is_plain_sum else noise.worked_on, x, roundings)
    if name == "binary_cross_entropy":  # Noise may have pushed a sigmoid past 1.
        args[0] = args[0].clamp(0, 1)
    if name.startswith("native") and name.endswith("backward"):
        args[1] = changed(noise.stored, args[1], 2)
    if is_loop and name in _IN_WINDOWS:
        roundings = max(roundings, loop_roundings(terms))
    elif is_loop and name.startswith(_BY_INDEX):
        roundings = max(roundings, terms * _FOR_EACH_REPEAT)
        at = _BY_INDEX_TERMS.get(name, 0)
        args[at] = changed(noise.terms, args[at], roundings)
    return args, roundings


def add_the_loop_of_squares(
    noise: Noise, name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any
) -> None:
    """To a variance, a deviation or a length."""
    x, y = args[0], result[0] if isinstance(result, tuple) else result
    if not noise.arithmetic.has_inner_loops or x.dtype != torch.float64 or not x.ndim:
        return
    axes, values = _reduced_axes(args, kwargs), to_array(x)
    if not name.endswith("norm"):
        values = values - values.mean(tuple(axes), keepdims=True)
    squares = values * values
    shares = np.nan_to_num(
        loop_slips(noise, squares, axes).ravel() / squares.sum(tuple(axes)).ravel()
    )
    y *= 1 + torch.from_numpy(shares).reshape(y.shape) / (1 if name.startswith("var") else 2)


def _noisy_factors(noise: Noise, name: str, args: list[Any]) -> tuple[list[Any], float]:
    at = _FIRST_FACTOR[name]
    first, second = args[at : at + 2]
    if name == "convolution":
        terms, axes = _window(second, args[6], args[8]), list(range(1, second.ndim))
    else:
        terms, axes = first.shape[-1], [max(second.ndim - 2, 0)]
        # A weight's gradient is a sum over all rows, which shows in a transposed factor.
        # `einsum` gives its matrices a batch of one.
        is_matrix = first.ndim > 1 and first.shape[:-2].numel() == 1
        if is_matrix and first.stride(-2) == 1 < first.stride(-1):
            first = _one_by_one(noise, first, [first.ndim - 1], is_factor=True)
            axes = []  # That has counted the equal terms.
    if noise.arithmetic.summation == "in blocks":
        roundings = _roundings(noise, terms)
    else:
        roundings = product_roundings(noise, terms, to_array(second), axes)
    carrier = with_partial_sums(noise, to_array(second), terms)
    both = _of_factors(noise).factors(to_array(first), carrier, roundings)
    args[at : at + 2] = map(torch.from_numpy, both)
    return args, roundings


def convolution_backward(noise: Noise, operator: Any, args: Sequence[Any]) -> Any:
    """The input's gradient is a sum over a window, and the weights' are sums over all rows."""
    gradient, x, kernel, *settings, wanted = args
    factor = _of_factors(noise).factor
    x, kernel = changed(factor, x), changed(factor, kernel)
    over_rows = _one_by_one(noise, gradient, [0, *range(2, gradient.ndim)], is_factor=True)
    results: list[Tensor | None] = [None] * 3
    for terms, count, mask in (
        (gradient, _window(kernel, not settings[4], settings[6]), [wanted[0], False, False]),
        (over_rows, gradient[:, 0].numel(), [False, *wanted[1:]]),
    ):
        if any(mask):
            roundings = _roundings(noise, count)
            noisy = changed(factor, changed(noise.in_float32.terms, terms, roundings))
            found = operator(noisy, x, kernel, *settings, mask)
            for index, result in enumerate(found):
                if mask[index]:
                    results[index] = changed(noise.stored, result, roundings)
    if noise.extreme and noise.precision.is_half:
        add_the_kernels_error(noise, operator, args, results)
    return tuple(results)


def _terms(name: str, args: list[Any], kwargs: dict[str, Any]) -> tuple[int | None, list[int]]:
    """How many terms each of an operator's sums has, and their axes if it may run over all rows."""
    x = args[0]
    if name == "native_batch_norm":  # Its long sums move only its statistics.
        return (x.numel() // x.shape[1] if args[5] else 16), []
    if name in _OVER_AXES or name == "native_batch_norm_backward":
        axes = [0, *range(2, x.ndim)] if name.startswith("native") else args[1:2] and args[1]
        axes = sorted(axis % x.ndim for axis in axes or range(x.ndim))
        return prod(x.shape[axis] for axis in axes), axes
    if name in _AXIS:
        return x.shape[args[_AXIS[name]]], []
    if name == "native_layer_norm":
        return prod(args[1]), []
    if name == "native_layer_norm_backward":
        return max(prod(args[2]), x.numel() // prod(args[2])), []
    if name.startswith("native_group_norm"):
        return x[0].numel() // args[8 if name.endswith("backward") else 6], []
    if name in ("adaptive_avg_pool2d", "adaptive_avg_pool3d"):
        axes = list(range(x.ndim - len(args[1]), x.ndim))
        return prod(x.shape[axis] for axis in axes) // prod(args[1]), axes
    if name in ("avg_pool2d", "avg_pool3d"):
        return prod(args[1]) ** (int(name[-2]) // len(args[1])), []  # One size may stand for all.
    if name in ("embedding_dense_backward", "embedding_bag_backward"):
        return _most_repeats(args[1]), []
    if name in ("index_add", "scatter_add"):
        return _most_repeats(args[2]), []
    if name == "index_put":
        return min(_most_repeats(index) for index in args[1] if index is not None), []
    if name in ("embedding_bag", "embedding_bag_forward_only"):
        return max(args[2].diff(append=torch.tensor([len(args[1])])).tolist(), default=1), []
    if name == "embedding_bag_per_sample_weights_backward":
        return x.shape[-1], []
    if name == "col2im":
        return prod(args[2]), []
    if name.startswith("fft"):
        return prod(x.shape[axis] for axis in args[1]), []
    if name in _REDUCTIONS:
        return prod(x.shape[axis] for axis in _reduced_axes(args, kwargs)), []
    return (16 if name.startswith(("upsample", "grid_sampler")) else None), []


def _reduced_axes(args: Sequence[Any], kwargs: dict[str, Any]) -> list[int]:
    lists = (given for given in (*args[1:], *kwargs.values()) if isinstance(given, list))
    return next(lists, None) or list(range(args[0].ndim))


def _most_repeats(indices: Tensor) -> int:
    return int(indices.unique(return_counts=True)[1].max()) if indices.numel() else 1


def _window(kernel: Tensor, transposed: bool, groups: int) -> int:
    return (kernel[:, 0].numel() // groups) if transposed else kernel[0].numel()


def _roundings(noise: Noise, terms: float) -> float:
    return sum_roundings(min(terms, _BLOCK) if noise.arithmetic.summation == "in blocks" else terms)


def _one_by_one(noise: Noise, x: Tensor, axes: list[int], *, is_factor: bool) -> Tensor:
    if noise.arithmetic.summation == "in blocks" or x.is_complex():
        return x
    return x * torch.from_numpy(long_sum_factors(noise, to_array(x), axes, is_factor=is_factor))


def _of_factors(noise: Noise) -> Noise:
    """A number that is stored in half precision is not rounded again to be multiplied."""
    narrows = noise.precision.factor_bits < noise.precision.fraction_bits
    return noise if narrows or noise.to_nearest else noise.in_float32
