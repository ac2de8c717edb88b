"""PyTorch's activations, under the names that causes know them by."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from interop.frontends.torch.tensors import bound
from interop.ops.activation import Activation

_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": torch.clone,
    "relu": functional.relu,
    "relu6": functional.relu6,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "softplus": functional.softplus,
    "gelu": functional.gelu,
    "gelu's tanh form": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "elu": functional.elu,
    "selu": functional.selu,
    "mish": functional.mish,
    "hard_sigmoid": functional.hardsigmoid,
    "hard_silu": functional.hardswish,
}
_RENAMED = {"hardsigmoid": "hard_sigmoid", "hardswish": "hard_silu"}
_USUAL = {"softplus": "beta", "elu": "alpha"}
"""A setting that must be 1."""


def activation_of(name: str, args: Any, kwargs: dict[str, Any]) -> Activation | None:
    """What a call of the function of this name applies, if it is an activation."""
    if name == "leaky_relu":
        return Activation(name, bound("input negative_slope", args, kwargs, negative_slope=0.01)[1])
    if name == "hardtanh":
        limits = bound("input min_val max_val", args, kwargs)[1:]
        return Activation("relu6") if limits == [0, 6] else None
    if name == "gelu" and kwargs.get("approximate") == "tanh":
        return Activation("gelu's tanh form")
    if name in _USUAL and bound(f"input {_USUAL[name]}", args, kwargs)[1] not in (None, 1):
        return None
    name = _RENAMED.get(name, name)
    return Activation(name) if name in _FUNCTIONS and name != "linear" else None


def activated(activation: Activation, x: Tensor) -> Tensor:
    if activation.name == "leaky_relu":
        return functional.leaky_relu(x, activation.slope)
    return _FUNCTIONS[activation.name](x)
