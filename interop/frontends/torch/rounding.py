"""Runs one of PyTorch's operators in float64: exactly, or rounding as a port might."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interop.base.arrays import Array
from interop.frontends.torch import normalizations, sums
from interop.frontends.torch.operators import primitive
from interop.frontends.torch.rankings import in_any_order, round_the_squares
from interop.frontends.torch.tensors import (
    bound,
    changed,
    found_in,
    has_tag,
    is_double,
    mapped,
    plain_name,
    to_array,
)
from interop.numerics.noise import ABSORBING, Noise
from interop.numerics.precision import FLOAT32, FLOAT64
from interop.ops.dataflow import POINTWISE
from interop.ops.primitives import pointwise_result
from interop.ops.softmax import softmax_result

# A port's formula for these always passes through a number near 1.
_CANCELLING = ("binary_cross_entropy", "binary_cross_entropy_with_logits")
_RESIZES = ("upsample_linear", "upsample_bilinear", "upsample_trilinear", "upsample_bicubic")
_SOFTMAXES = ("softmax", "safe_softmax", "log_softmax")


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
        accumulates = name == "index_put" and any(args[3:4]) and noise is not None
        if known.rounding == "exact" and not accumulates:
            return operator(*mapped(self._number, tuple(args)), **mapped(self._number, kwargs))
        if known.form == "add":
            args = [args[0], self._number(args[1]), *args[2:]]
            return _rounded(noise, self._sum(operator, args, kwargs), 1)
        if noise is None or kwargs.get("dtype") in (torch.int32, torch.int64):
            return operator(*args, **kwargs)
        if not any(map(is_double, found_in(args))):
            return _rounded(noise, operator(*args, **kwargs), 2)
        if known.form in POINTWISE:
            # The operator may write over its operand.
            x = to_array(args[0]).copy() if known.rounding.endswith("gate") else np.empty(0)
            rule = partial(pointwise_result, known.rounding, x=x, noise=noise)
            return _changed_in_place(rule, operator(*args, **kwargs))
        if name == "convolution_backward":
            return sums.convolution_backward(noise, operator, args)
        if name in _SOFTMAXES and args[0].ndim:
            x, axis = args[:2]
            y = operator(changed(noise.less_the_largest, x, axis), *args[1:], **kwargs)
            return changed(softmax_result, y, noise, axis, name == "log_softmax")
        return _fused(noise, operator, args, kwargs)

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


def _fused(noise: Noise, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """An operator of several steps. Noise goes on its operands, and on what cancels inside it."""
    name, given = plain_name(operator), list(args)
    x, is_backward = args[0], name.endswith("backward")
    if name == "binary_cross_entropy_with_logits":
        given[1] = given[1] + _near_zero(noise, x)
    elif name.startswith(_RESIZES) and not is_backward:
        given[0] = changed(noise.resampled, x, range(2, x.ndim))
    elif name.startswith("grid_sampler") and not is_backward:
        given[1] = changed(noise.cancelled, given[1])
    given, roundings = sums.noisy_operands(noise, name, given, kwargs)
    if operator._schema.is_mutable:
        given[0] = x
    result = operator(*given, **kwargs)
    if name in _CANCELLING:
        _changed_in_place(noise.cancelled, result)
    elif name.startswith(_RESIZES) and is_backward:
        result = changed(noise.resampled, result, range(2, result.ndim))
    elif name == "euclidean_dist" or (name == "cdist_forward" and args[2] == 2):
        round_the_squares(noise, args, result)
    elif name in sums.OF_SQUARES:
        sums.add_the_loop_of_squares(noise, name, args, kwargs, result)
    elif name == "softmax_backward_data":
        normalizations.round_the_dot_product(noise, args, result)
    elif name.removesuffix("_backward") in normalizations.NAMES:
        if not is_backward and noise.arithmetic.has_inner_loops:
            normalizations.move_the_statistics(noise, name, args, result)
        normalizations.add_inner_errors(noise, operator, given, result, roundings)
    return _rounded(noise, result, roundings)


def _near_zero(noise: Noise, x: Tensor) -> Tensor:
    """For each element, the error of a number near 1 that was computed from it."""
    plain = np.cos(to_array(x)) / 4
    return torch.from_numpy(np.asarray(noise.in_float32.cancelled(plain) - plain))


def _rounded(noise: Noise | None, result: Any, roundings: float) -> Any:
    if noise is None:
        return result
    return _changed_in_place(partial(noise.stored, roundings=roundings), result)


def _changed_in_place(change: Callable[[Array], Array], result: Any) -> Any:
    for tensor in filter(is_double, found_in(result)):
        values = to_array(torch.view_as_real(tensor) if tensor.is_complex() else tensor)
        values[...] = change(values)
    return result
