"""Opens up the functions that hold several steps, such as attention, so that each step is taped."""

from collections.abc import Callable
from functools import cache, partial
from math import inf, sqrt
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, wrap_torch_function

from interop.frontends.torch.activations import activation_of
from interop.frontends.torch.layers import Layers
from interop.frontends.torch.tensors import bound, plain_name

_BETWEEN_MODULES = ("conv", "max_pool", "avg_pool", "adaptive_", "linear", "interpolate")
_NORMALIZATIONS = ("batch_norm", "group_norm", "instance_norm", "layer_norm")
_SHARED_AXES = {"dropout": 0, "dropout1d": 1, "dropout2d": 2, "dropout3d": 3}
"""How many of the last axes share one draw."""


class Expansions(TorchFunctionMode):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.layers = layers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = plain_name(func), kwargs or {}
        call: Callable[[], Any] = partial(func, *args, **kwargs)
        if opened := self._opened(func, args, kwargs):
            with self:
                return opened(*args, **kwargs)
        if name in _SHARED_AXES:
            x, rate, training, train = bound("input p training train", args, kwargs, p=0.5)
            if rate and (training or train is True):
                in_place = bool(kwargs.get("inplace")) or func.__name__.endswith("_")
                return self.dropout(call, x, rate, _SHARED_AXES[name], in_place)
            return undropped(x, rate)
        if name == "rms_norm":  # Its default ε depends on the type.
            x, shape, weight, epsilon = bound("input normalized_shape weight eps", args, kwargs)
            call = partial(
                func, x, shape, weight, torch.finfo(x.dtype).eps if epsilon is None else epsilon
            )
        elif name == "embedding" and kwargs.get("sparse"):
            call = partial(func, *args, **kwargs | {"sparse": False})
        elif activation_of(name, args, kwargs):
            call = partial(self.activation, func, args, kwargs)
        elif not name.startswith((*_BETWEEN_MODULES, *_NORMALIZATIONS)):
            return call()
        return self.layers.as_layer(name, call) if self.layers.in_container else call()

    def activation(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)

    def dropout(
        self, call: Callable[[], Any], x: Tensor, rate: float, shared_axes: int, in_place: bool
    ) -> Any:
        """One that is on."""
        return call()

    def _opened(
        self, function: Any, args: Any, kwargs: dict[str, Any]
    ) -> Callable[..., Any] | None:
        name = plain_name(function)
        if name == "multi_head_attention_forward":
            return _multi_head_attention()
        if name == "scaled_dot_product_attention":
            return _attention
        if name == "baddbmm" and "out" not in kwargs:
            return None if function.__name__.endswith("_") else _scores_with_mask
        # A packed sequence has its lengths where the state would be.
        if name in ("lstm", "gru") and not kwargs and isinstance(args[3], bool):
            projects = name == "lstm" and args[1][0].shape != args[1][1].shape
            return None if projects else partial(_recurrent, name)
        return None


@wrap_torch_function(lambda x, rate: (x,))
def undropped(x: Tensor, rate: float) -> Tensor:
    """Dropout that is off, with an output of its own."""
    return x.view_as(x)


@wrap_torch_function(lambda cell, x, *_: (x,))
def one_direction(
    cell: str, x: Tensor, state: list[Tensor], weights: list[Tensor], batch_first: bool
) -> tuple[Tensor, ...]:
    """The sequence, and then each part of the last state."""
    initial = [part[None] for part in state]
    sequence, *last = getattr(torch, cell)(
        x, initial if cell == "lstm" else initial[0], weights, len(weights) > 2,
        1, 0.0, torch.is_grad_enabled(), False, batch_first,
    )  # fmt: skip
    return sequence, *(part[0] for part in last)


def _recurrent(
    cell: str,
    x: Tensor,
    initial: Any,
    weights: list[Tensor],
    has_biases: bool,
    depth: int,
    rate: float,
    training: bool,
    both_ways: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    each, time, states = 2 + 2 * has_biases, int(batch_first), list[list[Tensor]]()
    for level in range(depth):
        x = functional.dropout(x, rate, training) if level and rate else x
        sequences = []
        for backwards in range(1 + both_ways):
            index = len(states)
            state = [part[index] for part in (initial if cell == "lstm" else [initial])]
            own = list(weights[index * each : (index + 1) * each])
            read = x.flip(time) if backwards else x
            sequence, *last = one_direction(cell, read, state, own, batch_first)
            sequences.append(sequence.flip(time) if backwards else sequence)
            states.append(last)
        x = torch.cat(sequences, -1) if both_ways else sequences[0]
    return x, *(torch.stack(parts) for parts in zip(*states, strict=True))


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (
            heads.repeat_interleave(query.size(-3) // heads.size(-3), -3) for heads in (key, value)
        )
    scores = query @ key.transpose(-2, -1) * (1 / sqrt(query.size(-1)) if scale is None else scale)
    if is_causal:
        scores = torch.where(torch.ones(scores.shape[-2:], dtype=torch.bool).tril(), scores, -inf)
    if attn_mask is not None:
        selects = attn_mask.dtype == torch.bool
        scores = torch.where(attn_mask, scores, -inf) if selects else scores + attn_mask
    weights = torch.ops.aten._safe_softmax(scores, -1)  # A row that is all hidden gives zeros.
    return (functional.dropout(weights, dropout_p) if dropout_p else weights) @ value


def _scores_with_mask(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    scores = batch1 @ batch2 if alpha == 1 else batch1 @ batch2 * alpha
    return scores + (input if beta == 1 else input * beta) if beta else scores


@cache
def _multi_head_attention() -> Callable[..., Any]:
    """PyTorch's own code, but without the first line that would hand it over whole."""
    own = functional.multi_head_attention_forward
    names = own.__globals__ | {"has_torch_function": lambda _: False}
    return FunctionType(own.__code__, names, own.__name__, own.__defaults__)
