"""Finds out whether an optimizer's step pre-hooks clip gradients, by what they do to some."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch.optim import Optimizer

from interop.base.arrays import Array
from interop.frontends.torch.borrowing import borrowed
from interop.frontends.torch.network import TorchNetwork
from interop.frontends.torch.optimizer_copy import Copy
from interop.frontends.torch.tensors import to_array
from interop.frontends.users_code import users_code
from interop.numerics.packing import Packing
from interop.numerics.rounding import Bounded
from interop.optimizers.chain import Flow
from interop.optimizers.transforms import Clip

_EPSILON = 1e-6
"""What `clip_grad_norm_` adds to the norm."""


def read_clipping(
    optimizer: Optimizer, network: TorchNetwork, trained: Sequence[str]
) -> tuple[Clip | None, bool]:
    """The clipping if that is all they do, and whether they do anything else."""
    if not optimizer._optimizer_step_pre_hooks:
        return None, False
    packing = Packing({name: network.start[name].shape for name in trained})
    unit = np.random.default_rng(0).normal(size=(1, packing.size))
    unit /= np.linalg.norm(unit)
    hooked = partial(_after_hooks, optimizer, network, packing)
    large = hooked(1e15 * unit)
    if large is None:
        return None, True
    options = [
        Clip("global norm", _typed(np.linalg.norm(large)), _EPSILON),
        Clip("norm", _typed(packing.norms(large).max()), _EPSILON),
        Clip("value", _typed(np.abs(large).max())),
    ]
    for clip in options:
        trials = (size * unit for size in (1e15, 30 * clip.limit, 2 * clip.limit, clip.limit / 30))
        if 0 < clip.limit < 1e12 and all(_gives(clip, packing, g, hooked(g)) for g in trials):
            return clip, False
    return None, True


def _after_hooks(
    optimizer: Optimizer, network: TorchNetwork, packing: Packing, gradient: Array
) -> Array | None:
    """None if they change more than gradients."""
    tensors = {name: network.weights[name] for name in packing.names}
    with (
        users_code("the optimizer's step pre-hook fails"),
        borrowed(network.module, {}, training=True),
    ):
        copy = Copy(optimizer, None, with_state=False).optimizer
        before = [{**group, "params": None} for group in copy.param_groups]
        for name, values in packing.unpack(gradient).items():
            tensors[name].data = tensors[name].data.double()
            tensors[name].grad = torch.tensor(values[0])
        for hook in optimizer._optimizer_step_pre_hooks.values():
            if hook(copy, (copy,), {}) is not None:
                raise TypeError("it must return None")
        moved = any(
            (to_array(tensor) != network.start[name]).any() for name, tensor in tensors.items()
        )
        found = {
            name: to_array(tensor.grad)
            for name, tensor in tensors.items()
            if tensor.grad is not None
        }
    same = before == [{**group, "params": None} for group in copy.param_groups]
    return packing.pack(found, 1) if same and not moved and len(found) == len(tensors) else None


def _gives(clip: Clip, packing: Packing, gradient: Array, found: Array | None) -> bool:
    value, error = clip.clipped(Flow(Bounded(gradient, 0 * gradient)), packing).direction
    return found is not None and bool((np.abs(found - value) <= error + 1e-9 * np.abs(value)).all())


def _typed(limit: float | np.floating) -> float:
    return float(f"{limit:.12g}")
