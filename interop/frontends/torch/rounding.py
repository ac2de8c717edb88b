"""Runs one of PyTorch's operators in float64: exactly, or rounding as a port might."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interop.base.arrays import Array
from interop.frontends.torch import normalizations
from interop.frontends.torch.operators import primitive
from interop.frontends.torch.rankings import in_any_order, round_the_squares
from interop.frontends.torch.tensors import (
    DispatchMode,
    bound,
    found_in,
    has_tag,
    mapped,
    plain_name,
    to_array,
    widened,
)
from interop.numerics.long_sums import long_sum_factors
from interop.numerics.noise import ABSORBING, EXTREME_BITS, Noise, sum_roundings
from interop.numerics.precision import FLOAT32, FLOAT64
from interop.ops.dataflow import POINTWISE
from interop.ops.primitives import FUNCTION_ROUNDINGS, pointwise_result


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A port's formula for these always passes through a number near 1.
_CANCELLING = _names("binary_cross_entropy binary_cross_entropy_with_logits")
_RESIZES = ("upsample_linear", "upsample_bilinear", "upsample_trilinear", "upsample_bicubic")
_FACTORS = dict.fromkeys(_names("mm bmm mv dot"), 0)
_FACTORS |= dict.fromkeys(_names("addmm baddbmm addbmm addmv"), 1)
"""Where a product's two factors start among its arguments."""
_OVER_AXES = _names("sum mean nansum")
_PLAIN_SUMS = ("adaptive_avg_pool", "avg_pool", "cumsum", "embedding")
_REDUCTIONS = _names("""
    adaptive_avg_pool2d adaptive_avg_pool3d binary_cross_entropy binary_cross_entropy_with_logits
    huber_loss linalg_vector_norm logsumexp mse_loss nll_loss_forward nll_loss2d_forward norm prod
    smooth_l1_loss std std_mean var var_mean
""")
_SOFTMAXES = _names("softmax safe_softmax log_softmax")
_ALONG_AXIS = {
    "cumsum": 1,
    "cumprod": 1,
    "softmax_backward_data": 2,
    "log_softmax_backward_data": 2,
}
"""Which argument says the axis."""
_BLOCK = 1000
"""A library adds up this many terms at most before it starts a new sum."""


@dataclass(frozen=True)
class Rounding:
    noise: Noise | None = None
    in_float32: bool = True
    """Whether the user's own call is. Its Python numbers then stand for float32's."""

    def __call__(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name, noise = plain_name(operator), self.noise
        if operator.is_view or has_tag(operator, "inplace_view"):
            return operator(*args, **kwargs)
        if name == "nan_to_num":
            largest = (FLOAT32 if self.in_float32 else FLOAT64).largest
            return operator(
                *bound("x nan posinf neginf", args, kwargs, posinf=largest, neginf=-largest)
            )
        if name in ("topk", "sort") and noise and noise.extreme and not kwargs.get("stable"):
            return in_any_order(noise, operator, args, kwargs)
        if name == "grouped_mm":
            return self._grouped_product(*bound("x matrices offs", args, kwargs))
        known = primitive(name)
        if known.rounding == "exact":
            return operator(*mapped(self._number, tuple(args)), **mapped(self._number, kwargs))
        if known.form == "add":
            args = [args[0], self._number(args[1]), *args[2:]]
            return self._rounded(self._sum(operator, args, kwargs), 1)
        if noise is None or kwargs.get("dtype") in (torch.int32, torch.int64):
            return operator(*args, **kwargs)
        if not any(_is_double(tensor) for tensor in found_in(args)):
            return self._rounded(operator(*args, **kwargs), 2)
        if known.form in POINTWISE:
            # The operator may write over its operand.
            x = to_array(args[0]).copy() if known.rounding.endswith("gate") else np.empty(0)
            rule = partial(pointwise_result, known.rounding, x=x, noise=noise)
            return _changed_in_place(rule, operator(*args, **kwargs))
        if name == "convolution_backward":
            return self._convolution_backward(noise, operator, args)
        if name in _SOFTMAXES and args[0].ndim:
            x, axis = args[:2]
            y = operator(_changed(noise.less_the_largest, x, axis), *args[1:], **kwargs)
            return _changed(noise.after_softmax, y, x.shape[axis], name == "log_softmax")
        given, roundings = self._noisy_operands(noise, name, list(args), kwargs)
        if operator._schema.is_mutable:
            given[0] = args[0]
        result = operator(*given, **kwargs)
        if name in _CANCELLING:
            _changed_in_place(noise.cancelled, result)
        if name.startswith(_RESIZES) and name.endswith("backward"):
            result = _changed(partial(noise.resampled, axes=range(2, result.ndim)), result)
        if name == "euclidean_dist" or (name == "cdist_forward" and args[2] == 2):
            round_the_squares(noise, args, result)
        if name == "softmax_backward_data":
            normalizations.round_the_dot_product(noise, args, result)
        if name == "native_batch_norm" and args[5] and not self._sums_in_blocks:
            normalizations.move_the_statistics(noise.in_float32, args, result)
        if name.removesuffix("_backward") in normalizations.NAMES:
            normalizations.add_inner_errors(noise, operator, given, result, roundings)
        return self._rounded(result, roundings)

    def _grouped_product(self, x: Tensor, matrices: Tensor, ends: Tensor) -> Tensor:
        """Each stretch of rows times its own matrix. PyTorch has no float64 kernel for it."""
        stretches = x.tensor_split(ends.tolist())
        products = [
            self(torch.ops.aten.mm.default, [rows, matrix], {})
            for rows, matrix in zip(stretches, matrices, strict=False)
            if len(rows)
        ]
        return torch.cat([*products, x.new_zeros(len(stretches[-1]), matrices.shape[-1])])

    def _sum(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A mask wipes out a score as it does in float32, or a masked row would keep its scores."""
        terms = [
            term for term in args[:2] if isinstance(term, Tensor) and term.dtype == torch.float64
        ]
        has_mask = any(term.numel() and max(-term.min(), term.max()) > ABSORBING for term in terms)
        if not (has_mask and self.in_float32) or "out" in kwargs:
            return operator(*args, **kwargs)
        narrowed = [
            term.to(torch.float32, copy=True) if isinstance(term, Tensor) else term for term in args
        ]
        single, total = operator(*narrowed, **kwargs), operator(*args, **kwargs)
        return total.copy_(torch.where(total < -ABSORBING, single, total))

    def _number(self, value: Any) -> Any:
        """A number that is chosen, compared or added is held as the tensors beside it are."""
        if type(value) is not float:
            return value
        number = np.float32(value) if self.in_float32 else value
        held = np.array(number, np.float64)
        return float(self.noise.loaded(held) if self.noise else held)

    def _rounded(self, result: Any, roundings: float) -> Any:
        if self.noise is None:
            return result
        return _changed_in_place(partial(self.noise.stored, roundings=roundings), result)

    def _noisy_operands(
        self, noise: Noise, name: str, args: list[Any], kwargs: dict[str, Any]
    ) -> tuple[list[Any], float]:
        """A sum's error follows the size of its terms, however they cancel, so they get it too.

        Also gives the roundings of the result.
        """
        x = args[0]
        if name in _FACTORS or name == "convolution":
            at = _FACTORS.get(name, 0)
            first, second = args[at : at + 2]
            terms = first.shape[-1] if name in _FACTORS else _window(second, args[6], args[8])
            # A weight's gradient is a sum over all rows, which shows in a transposed factor.
            # `einsum` gives its matrices a batch of one.
            is_matrix = name in _FACTORS and first.ndim > 1 and first.shape[:-2].numel() == 1
            if is_matrix and first.stride(-2) == 1 < first.stride(-1):
                first = self._one_by_one(noise, first, [first.ndim - 1], is_factor=True)
            both = _of_factors(noise).factors(
                to_array(first), to_array(second), self._roundings(terms)
            )
            args[at : at + 2] = map(torch.from_numpy, both)
            return args, self._roundings(terms)
        if name == "binary_cross_entropy_with_logits":
            args[1] = args[1] + _near_zero(noise, x)
        elif name.startswith(_RESIZES) and not name.endswith("backward"):
            x = _changed(partial(noise.resampled, axes=range(2, x.ndim)), x)
        elif name.startswith("grid_sampler") and not name.endswith("backward"):
            args[1] = _changed(noise.cancelled, args[1])
        if not isinstance(x, Tensor) or not _is_double(x):
            return args, FUNCTION_ROUNDINGS
        terms, long_axes = _terms(name, args, kwargs)
        if terms is None:
            return args, FUNCTION_ROUNDINGS
        roundings = max(self._roundings(terms), 2)
        is_plain_sum = name in _OVER_AXES or name.startswith(_PLAIN_SUMS)
        if long_axes:
            x = self._one_by_one(noise, x, long_axes, is_factor=not is_plain_sum)
        args[0] = _changed(noise.terms if is_plain_sum else noise.worked_on, x, roundings)
        if name == "binary_cross_entropy":  # Noise may have pushed a sigmoid past 1.
            args[0] = args[0].clamp(0, 1)
        if name.startswith("native") and name.endswith("backward"):
            args[1] = _changed(noise.stored, args[1], 2)
        return args, roundings

    def _convolution_backward(self, noise: Noise, operator: Any, args: Sequence[Any]) -> Any:
        gradient, x, kernel, *settings, wanted = args
        x, kernel = (_factor(noise, operand, 1) for operand in (x, kernel))
        rows = [0, *range(2, gradient.ndim)]
        over_rows = self._one_by_one(noise, gradient, rows, is_factor=True)
        sums = (
            (gradient, _window(kernel, not settings[4], settings[6]), [wanted[0], False, False]),
            (over_rows, gradient[:, 0].numel(), [False, *wanted[1:]]),
        )
        results: list[Tensor | None] = [None] * 3
        for terms, count, mask in sums:
            if any(mask):
                noisy = _factor(noise, terms, self._roundings(count))
                for index, result in enumerate(operator(noisy, x, kernel, *settings, mask)):
                    if mask[index]:
                        results[index] = self._rounded(result, self._roundings(count))
        if noise.extreme and noise.precision.is_half:
            half = getattr(torch, noise.precision.name)
            normalizations.add_the_kernels_error(half, operator, args, results, 2**EXTREME_BITS)
        return tuple(results)

    def _roundings(self, terms: float) -> float:
        return sum_roundings(min(terms, _BLOCK) if self._sums_in_blocks else terms)

    @property
    def _sums_in_blocks(self) -> bool:
        return self.noise is None or self.noise.arithmetic.summation == "in blocks"

    def _one_by_one(self, noise: Noise, x: Tensor, axes: list[int], *, is_factor: bool) -> Tensor:
        if self._sums_in_blocks or x.is_complex():
            return x
        return x * torch.from_numpy(long_sum_factors(noise, to_array(x), axes, is_factor=is_factor))


class InFloat64(DispatchMode):
    """Everything under it is computed in float64, whatever type it asks for."""

    def __init__(self, rounding: Rounding) -> None:
        super().__init__()
        self._rounding = rounding
        self.narrowed = False
        """Whether anything asked for half precision."""
        self.was_idle = rounding.noise is None
        """Whether the same operators would give the same without it."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.narrowed |= (kwargs or {}).get("dtype") in (torch.float16, torch.bfloat16)
        self.was_idle = self.was_idle and _needs_no_care(func, (args, kwargs or {}))
        return self._rounding(func, mapped(widened, args), mapped(widened, kwargs or {}))


def _needs_no_care(operator: Any, arguments: Any) -> bool:
    """Whether nothing is widened for it, and `Rounding` without noise only calls it."""
    name = plain_name(operator)
    if name in ("nan_to_num", "grouped_mm") or primitive(name).form == "add":
        return False
    if primitive(name).rounding == "exact" and found_in(arguments, float):
        return False
    return all(widened(value) is value for value in found_in(arguments, (Tensor, torch.dtype)))


def _terms(name: str, args: list[Any], kwargs: dict[str, Any]) -> tuple[int | None, list[int]]:
    """How many terms each of an operator's sums has, and their axes if it may run over all rows."""
    x = args[0]
    if not x.ndim:
        return None, []
    if name == "native_batch_norm":  # Its long sums move only its statistics.
        return (x.numel() // x.shape[1] if args[5] else 16), []
    if name in _OVER_AXES or name == "native_batch_norm_backward":
        axes = [0, *range(2, x.ndim)] if name.startswith("native") else args[1:2] and args[1]
        axes = sorted(axis % x.ndim for axis in axes or range(x.ndim))
        return prod(x.shape[axis] for axis in axes), axes
    if name in _ALONG_AXIS:
        return x.shape[args[_ALONG_AXIS[name]]], []
    if name == "native_layer_norm":
        return prod(args[1]), []
    if name == "native_layer_norm_backward":
        return max(prod(args[2]), x.numel() // prod(args[2])), []
    if name.startswith("native_group_norm"):
        return x[0].numel() // args[8 if name.endswith("backward") else 6], []
    if name.startswith("adaptive_avg_pool") and name in _REDUCTIONS:
        axes = list(range(x.ndim - len(args[1]), x.ndim))
        return prod(x.shape[axis] for axis in axes) // prod(args[1]), axes
    if name in ("avg_pool2d", "avg_pool3d"):
        return prod(args[1]), []
    if name == "embedding_dense_backward":
        return int(args[1].unique(return_counts=True)[1].max()), []
    if name in _REDUCTIONS:
        axes = next(
            (argument for argument in (*args[1:], *kwargs.values()) if isinstance(argument, list)),
            None,
        )
        return prod(x.shape[axis] for axis in axes) if axes else x.numel(), []
    return (16 if name.startswith(("upsample", "grid_sampler", "fft")) else None), []


def _window(kernel: Tensor, transposed: bool, groups: int) -> int:
    return (kernel[:, 0].numel() // groups) if transposed else kernel[0].numel()


def _near_zero(noise: Noise, x: Tensor) -> Tensor:
    """For each element, the error of a number near 1 that was computed from it."""
    plain = np.cos(to_array(x)) / 4
    return torch.from_numpy(np.asarray(noise.in_float32.cancelled(plain) - plain))


def _of_factors(noise: Noise) -> Noise:
    """A number that is stored in half precision is not rounded again to be multiplied."""
    narrows = noise.precision.factor_bits < noise.precision.fraction_bits
    return noise if narrows or noise.to_nearest else noise.in_float32


def _factor(noise: Noise, x: Tensor, roundings: float) -> Tensor:
    return _changed(_of_factors(noise).factor, x, roundings)


def _changed(change: Callable[..., Array], x: Tensor, *settings: Any) -> Tensor:
    values = np.asarray(change(to_array(x), *settings))
    return torch.from_numpy(values)


def _changed_in_place(change: Callable[[Array], Array], result: Any) -> Any:
    for tensor in filter(_is_double, found_in(result)):
        values = to_array(torch.view_as_real(tensor) if tensor.is_complex() else tensor)
        values[...] = change(values)
    return result


def _is_double(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.float64, torch.complex128)
