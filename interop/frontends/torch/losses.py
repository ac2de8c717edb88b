"""Recognizes the usual losses as they are called, and puts another in their place."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from interop.base.arrays import Array
from interop.frontends.torch.tensors import bound
from interop.models.losses import Loss, loss_of_rows, noisy_slope
from interop.models.measuring.passes import as_one_step
from interop.numerics.noise import Noise

SQUASHES = ("sigmoid", "softmax", "log_softmax")

_KINDS = {
    "cross_entropy": ("softmax", None),
    "nll_loss": ("softmax", "log_softmax"),
    "binary_cross_entropy_with_logits": ("sigmoid", None),
    "binary_cross_entropy": ("sigmoid", "sigmoid"),
    "mse_loss": ("mean squared error", None),
    "l1_loss": ("mean absolute error", None),
}
"""Each as a loss on logits, and what its input must have come through to be that."""
_SETTINGS = ("weight", "pos_weight", "label_smoothing", "size_average", "reduce")


class Known(NamedTuple):
    loss: Loss
    logits: Tensor
    """With the outputs along the last axis."""
    targets: Tensor


def recognize(
    name: str, args: Any, kwargs: dict[str, Any], squashed: dict[int, tuple[str, Tensor, Tensor]]
) -> Known | None:
    """`squashed` has the function, input and output of each earlier squash, by its output's id."""
    if name not in _KINDS or len(args) > 2 or kwargs.get("reduction", "mean") != "mean":
        return None
    if any(isinstance(setting := kwargs.get(key), Tensor) or setting for key in _SETTINGS):
        return None
    (kind, needed), (x, targets) = _KINDS[name], bound("input target", args, kwargs)
    squash, logits, _ = squashed.get(id(x), (None, x, x))
    if (needed and squash != needed) or not x.ndim or targets.requires_grad:
        return None
    if kind != "softmax":
        if x.shape != targets.shape:
            return None
        if kind == "sigmoid":
            return Known(Loss(kind), logits if needed else x, targets)
        if squash == "sigmoid":
            return Known(Loss(kind, "sigmoid"), logits, targets)
        return Known(Loss(kind), x, targets)
    if x.ndim < 2:
        return None
    if targets.is_floating_point():
        targets = targets.movedim(1, -1)
    elif (ignored := kwargs.get("ignore_index", -100)) >= 0:
        targets = torch.where(targets == ignored, -1, targets)
    return Known(Loss(kind), (logits if needed else x).movedim(1, -1), targets)


def in_its_place(loss: Loss, known: Known, apply_own: Callable[..., list[Tensor]]) -> Tensor:
    def compute(noise: Noise | None, logits: Array, targets: Array) -> tuple[Array, ...]:
        total, slope = loss_of_rows(loss, as_one_step(logits), targets)
        return total.value[0], noisy_slope(slope, noise).reshape(logits.shape)

    return _WithSlope.apply(known.logits, apply_own(compute, known.logits, known.targets))


class _WithSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, results: list[Tensor]) -> Tensor:
        value, ctx.slope = results
        return value

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0] * ctx.slope, None
