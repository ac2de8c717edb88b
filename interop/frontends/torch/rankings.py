"""What a right port may do otherwise in a search for the nearest or the largest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interop.frontends.torch.tensors import bound, plain_name, to_array, to_tensor
from interop.numerics.noise import Noise


def in_any_order(
    noise: Noise, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    """PyTorch leaves open how `topk` and `sort` order equal elements."""
    names = "x k dim" if plain_name(operator) == "topk" else "x dim"
    x, *_, axis = bound(names, args, kwargs, dim=-1)
    if not x.ndim:
        return operator(*args, **kwargs)
    order = torch.from_numpy(np.random.default_rng(noise.seed).permutation(x.shape[axis]))
    values, indices = operator(x.index_select(axis, order), *args[1:], **kwargs)
    return values, order[indices]


def round_the_squares(noise: Noise, args: Sequence[Any], distances: Tensor) -> None:
    """Of Euclidean distances that are computed as |a|² − 2a·b + |b|², which cancels."""
    a, b = (points.square().sum(-1) for points in args[:2])
    squares = to_array(a.unsqueeze(-1) + b.unsqueeze(-2))
    slips = noise.worked_on(squares, 2 + args[0].shape[-1] ** 0.5 / 2) - squares
    distances.copy_((distances.square() + to_tensor(slips)).abs().sqrt())
