"""Runs the user's module with other weights, and hands it back as it was."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.frontends.torch.sharing import writes_undone
from interop.frontends.torch.tensors import HALVES, copied
from interop.text.names import BATCH_COUNTER

_LARGEST_SPARSE = 1 << 27


def plain_module(module: nn.Module) -> nn.Module:
    """Without the wrappers that compile it or spread it over devices."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return plain_module(module.module)
    return plain_module(module._orig_mod) if "_orig_mod" in module._modules else module  # type: ignore[arg-type]


def named_weights(module: nn.Module) -> dict[str, Tensor]:
    """The parameters and saved buffers, in the module's order. A tied one has its first name."""
    found: dict[int, tuple[str, Tensor]] = {}
    for prefix, part in module.named_modules():
        unsaved = {*part._non_persistent_buffers_set, BATCH_COUNTER}
        for key, tensor in (*part._parameters.items(), *part._buffers.items()):
            name = f"{prefix}.{key}".lstrip(".")
            if tensor is None or key in unsaved:
                continue
            if nn.parameter.is_lazy(tensor) or tensor.is_meta:
                raise InputError(f"{name} has no values yet; call the model once, or load it")
            if tensor.numel():
                found.setdefault(id(tensor), (name, tensor))
    return dict(found.values())


def held_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Every tensor that the module holds, even as a plain attribute."""
    found: dict[int, tuple[str, Tensor]] = {}
    for prefix, part in module.named_modules():
        for key, attribute in (
            *part._parameters.items(),
            *part._buffers.items(),
            *vars(part).items(),
        ):
            if isinstance(attribute, Tensor):
                found.setdefault(id(attribute), (f"{prefix}.{key}".lstrip("."), attribute))
    return dict(found.values())


@contextmanager
def borrowed(
    module: nn.Module, weights: Tensors, *, training: bool, shared: Mapping[str, Array] = {}
) -> Iterator[None]:
    """Meanwhile its tensors hold copies, on the CPU and in at least float32.

    They stay the same objects, so a loss that has kept hold of a parameter sees the copy too.
    A module that was left in training mode keeps the parts that were put in eval mode there.
    The arrays in `shared` are held without a copy, unless `weights` has others of their names.
    """
    with ExitStack() as undo:
        for part in module.modules():
            undo.callback(_restore, vars(part), dict(vars(part)))
            for held in vars(part).values():
                if isinstance(held, dict | list):
                    undo.callback(_restore, held, copy(held))
        undo.enter_context(torch.inference_mode(False))
        _make_dense(module)
        own = named_weights(module)
        given = {id(tensor): weights.get(name) for name, tensor in own.items()}
        lent = {
            id(own[name]): torch.from_numpy(values)
            for name, values in shared.items()
            if name in own and name not in weights
        }
        for tensor in held_tensors(module).values():
            if tensor.is_leaf:
                undo.callback(_put_back, tensor, tensor.data, tensor.grad)
                key = id(tensor)
                _put_back(tensor, lent[key] if key in lent else _copy(tensor, given.get(key)), None)
        if lent:
            undo.enter_context(writes_undone(lent.values()))
        if not (training and module.training):
            with suppress(NotImplementedError):  # One from `torch.export` has its mode built in.
                module.train(training)
        undo.enter_context(own_randomness())
        undo.enter_context(torch.set_grad_enabled(training))
        if "torch._dynamo" in sys.modules:
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def own_randomness() -> Iterator[None]:
    """What is drawn meanwhile leaves the user's streams where they were."""
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])


def dense(name: str, tensor: Tensor) -> Tensor:
    if tensor.layout == torch.strided:
        return tensor
    if isinstance(tensor, nn.Parameter) or tensor.numel() > _LARGEST_SPARSE:
        raise InputError(
            f"{name} is sparse, which only a buffer of up to {_LARGEST_SPARSE:,} elements may be"
        )
    return tensor.to_dense()


def _make_dense(module: nn.Module) -> None:
    for part in module.modules():
        for holder in (part._buffers, vars(part)):
            for key, held in list(holder.items()):
                if isinstance(held, Tensor) and held.layout != torch.strided:
                    holder[key] = dense(key, held)


def _copy(tensor: Tensor, values: Any) -> Tensor:
    dtype = torch.float32 if tensor.dtype in HALVES else tensor.dtype
    if values is None:
        return tensor.detach().to("cpu", dtype, copy=True).contiguous()
    return copied(values, dtype).reshape(tensor.shape)


def _put_back(tensor: Tensor, data: Tensor, gradient: Tensor | None) -> None:
    tensor.grad = None
    tensor.data = data
    tensor.grad = gradient


def _restore(held: Any, before: Any) -> None:
    held.clear()
    (held.update if isinstance(held, dict) else held.extend)(before)
