"""Gives each place where a derivative switches a tensor of its own, which can be read and fed."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interop.base.arrays import Array
from interop.frontends.torch.program import View
from interop.frontends.torch.tensors import plain_name
from interop.frontends.torch.tracing import Tracer
from interop.numerics.kinks import Kink, along

TRAINED = "a trained weight"
"""The tag of what depends on one."""

aten = torch.ops.aten

_SLOPES = {
    "leaky_relu_backward": (0.0,),
    "elu_backward": (0.0,),
    "prelu_kernel_backward": (0.0,),
    "hardswish_backward": (-3.0, 3.0),
    "hardsigmoid_backward": (-3.0, 3.0),
}
"""Their second operand is the activation's input, or an output with the same sign."""
_CURVED = ("elu_backward", "hardswish_backward")
"""Their slope follows that operand between the kinks too, so it must keep its rounding noise."""
_COMPARISONS = ("gt", "ge", "lt", "le")
_POOLS = ("max_pool2d_with_indices", "max_pool3d_with_indices")
_ADAPTIVE_POOLS = ("adaptive_max_pool2d", "adaptive_max_pool3d")


class Kinks:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.kinks: dict[str, Kink] = {}
        self.in_forward = True
        self._before_relu: dict[int, Tensor] = {}
        """By the buffer of a ReLU's output, which does not show how far below zero it was."""
        self._extremes: dict[tuple[int, View], tuple[float, Sequence[int]]] = {}
        """By the buffer of a maximum or minimum and by its operand: its sign, and the axes."""

    def fed(self, tensor: Tensor) -> None:
        """A ReLU's recorded output shows the side taken."""
        self._before_relu.pop(self._tracer.view(tensor).buffer, None)

    def apply(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, tracer = plain_name(operator), self._tracer
        apply = partial(tracer.apply, operator, kwargs=kwargs)
        if name == "threshold_backward":
            x = self._before_relu.get(tracer.view(args[1]).buffer)
            known = x is not None and x.shape == args[1].shape
            return apply((args[0], self._deciding(x, Kink((0.0,))), args[2]) if known else args)
        if name in _SLOPES or name == "hardtanh_backward":
            if name == "elu_backward" and (args[1] == args[3] == 1 or args[4]):
                return apply(args)  # With α = 1 there is no kink.
            at = 5 if name == "elu_backward" else 1
            kink = Kink(_SLOPES.get(name) or tuple(args[2:4]))
            x = self._deciding(args[at], kink)
            if name in _CURVED:
                [x] = tracer.apply_own(partial(_on_the_side_of, _SLOPES[name]), args[at], x)
            return apply((*args[:at], x, *args[at + 1 :]))
        if not any(self._varies(operand) for operand in args[:2]):
            return apply(args)
        x, in_place = args[0], operator._schema.is_mutable
        if name == "relu":
            before = self._run(aten.clone.default, x)
            self._before_relu[tracer.view(result := apply(args)).buffer] = before
            return result
        if name in ("sgn", "sign") and not in_place:
            return apply((self._deciding(x, Kink((0.0,), jumps=self.in_forward)),))
        if name in _COMPARISONS and not in_place and not np.isnan(_sum_of(args)):
            gap = self._deciding(
                self._run(aten.sub.Tensor, *args), Kink((0.0,), jumps=self.in_forward)
            )
            return self._run(getattr(aten, name).Scalar, gap, 0)
        if name in (*_POOLS, *_ADAPTIVE_POOLS):
            values = apply(args)[0]
            tables = _members(name, x.shape, values.shape, args[1:])
            deciding = self._deciding(x, Kink(rivals=partial(_windows, tables)))
            return values, apply((deciding, *args[1:]))[1]
        if name in ("max", "min", "amax", "amin") and x.ndim and not self._is_binary(args):
            return self._extreme(operator, args, kwargs)
        if name == "eq" and isinstance(args[1], Tensor):
            for result, other in (args, args[::-1]):
                if known := self._extremes.get((tracer.view(result).buffer, tracer.view(other))):
                    return self._at_extreme(other, *known)
        return apply(args)

    def _extreme(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        x, result = args[0], self._tracer.apply(operator, args, kwargs)
        sign = -1.0 if "min" in plain_name(operator) else 1.0
        if isinstance(result, Tensor):
            axes = args[1] if args[1:] and args[1] else range(x.ndim)
            key = self._tracer.view(result).buffer, self._tracer.view(x)
            self._extremes[key] = sign, [axis % x.ndim for axis in axes]
            return result
        deciding = self._largest(x, sign, [args[1] % x.ndim])
        return result[0], self._run(aten.max.dim, deciding, *args[1:])[1]

    def _at_extreme(self, x: Tensor, sign: float, axes: Sequence[int]) -> Tensor:
        """The gradient of a maximum over axes goes to the elements that equal it."""
        deciding = self._largest(x, sign, axes)
        return self._run(
            aten.eq.Tensor, deciding, self._run(aten.amax.default, deciding, axes, True)
        )

    def _largest(self, x: Tensor, sign: float, axes: Sequence[int]) -> Tensor:
        signed = x if sign > 0 else self._run(aten.neg.default, x)
        return self._deciding(signed, Kink(rivals=partial(along, axes)))

    def _deciding(self, x: Any, kink: Kink) -> Tensor:
        own = self._run(aten.clone.default, x)
        if own.numel():
            self.kinks[self._tracer.mark(f"kink {len(self.kinks)}", own)] = kink
        return own

    def _run(self, operator: Any, *args: Any) -> Any:
        return self._tracer.apply(operator, args, {})

    def _varies(self, x: Any) -> bool:
        return (
            isinstance(x, Tensor) and x.is_floating_point() and TRAINED in self._tracer.sources(x)
        )

    @staticmethod
    def _is_binary(args: Any) -> bool:
        return len(args) > 1 and isinstance(args[1], Tensor)


def _on_the_side_of(
    edges: Sequence[float], noise: object, x: Array, deciding: Array
) -> tuple[Array]:
    is_alike = [np.sign(x - edge) == np.sign(deciding - edge) for edge in edges]
    return (np.where(np.all(is_alike, 0), x, deciding),)


def _sum_of(args: Any) -> float:
    """NaN if their difference may be, as that of two infinities is."""
    return float((args[0] - args[1]).abs().sum())


def _members(
    name: str, before: Sequence[int], after: Sequence[int], settings: Sequence[Any]
) -> list[Array]:
    """For each spatial axis, [windows, size]: the places in each window, or −1."""
    rank, tables = 3 if "3d" in name else 2, []
    for axis, (length, count) in enumerate(zip(before[-rank:], after[-rank:], strict=True)):
        windows, end = np.arange(count)[:, np.newaxis], np.asarray(length)
        if name in _ADAPTIVE_POOLS:
            start, end = windows * length // count, -(-(windows + 1) * length // count)
            places = start + np.arange((end - start).max())
        else:
            given = [*settings[:4], *[[], [0], [1]][len(settings) - 1 :]]
            size, stride, pad, gap = (
                np.resize(setting or given[0], rank)[axis] for setting in given
            )
            places = windows * stride - pad + gap * np.arange(size)
        tables.append(np.where((places >= 0) & (places < end), places, -1))
    return tables


def _windows(tables: list[Array], index: Array) -> Array:
    lead = index.ndim - len(tables)
    index = np.pad(index, [(0, 0)] * lead + [(0, 1)] * len(tables), constant_values=-1)
    for axis, table in enumerate(tables):
        index = np.moveaxis(index.take(table, lead + axis), lead + axis + 1, -1)
    return index.reshape(*index.shape[: -len(tables)], -1)
