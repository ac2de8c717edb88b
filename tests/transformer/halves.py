"""Ports in bfloat16, made by PyTorch itself from a copy of the model."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from interop.base.arrays import Tensors
from interop.runs.nested import leaves
from interop.runs.prediction import Prediction

Change = Callable[[Tensor], Tensor]


def predicted(
    model: nn.Module,
    inputs: Tensors,
    way: str,
    records: str,
    changes: dict[str, Change] | None = None,
) -> Prediction:
    """`records` is `layers`, `blocks` or `outputs`. `changes` alter the outputs of some modules.

    `way` is `cast`, as a whole, as transformers does. Or it is `fused`, as in MLX: each of the
    innermost modules and each attention works in float32 and rounds once, and the rotation's
    frequencies are not rounded.
    """
    port, layers = deepcopy(model), dict[str, Any]()
    if way == "cast":
        port.to(torch.bfloat16)
    else:
        _fuse(port)
    for name, change in (changes or {}).items():
        port.get_submodule(name).register_forward_hook(partial(_changed, change))
    for name, module in port.named_modules():
        is_block = name.rpartition(".")[2].isdigit()
        if (records == "layers" and name) or (records == "blocks" and is_block):
            module.register_forward_hook(partial(_keep, layers, name))
    with torch.no_grad(), _FusedAttention() if way == "fused" else torch.no_grad():
        result = port(**{name: torch.from_numpy(values) for name, values in inputs.items()})
    return Prediction(inputs, _first(result).float().numpy(), layers)


def _fuse(port: nn.Module) -> None:
    for weight in port.parameters():
        weight.data = weight.data.bfloat16()
    for module in port.modules():
        if not list(module.children()):
            module.forward = partial(_in_float32, deepcopy(module).float())


def _in_float32(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    wide = {name: _cast(value, torch.float32) for name, value in kwargs.items()}
    return _cast(function(*_cast(args, torch.float32), **wide), torch.bfloat16)


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, tuple):
        return tuple(_cast(part, dtype) for part in value)
    return value.to(dtype) if isinstance(value, Tensor) and value.is_floating_point() else value


class _FusedAttention(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.scaled_dot_product_attention:
            return _in_float32(func, *args, **kwargs or {})
        return func(*args, **kwargs or {})


def _first(output: Any) -> Any:
    return next(leaves(output))[1]


def _changed(change: Change, module: nn.Module, args: Any, output: Tensor) -> Tensor:
    return change(output.float()).to(output.dtype)


def _keep(layers: Tensors, name: str, module: nn.Module, args: Any, output: Any) -> None:
    while name in layers:  # It is called again.
        name += "'"
    layers[name] = _first(output).float().numpy().copy()
