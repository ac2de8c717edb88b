"""Calls a module again, in float64, when a ranking sends its Python another way than was taped."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.frontends.torch.borrowing import borrowed
from interop.frontends.torch.calls import Call, Taped
from interop.frontends.torch.expansions import Expansions
from interop.frontends.torch.float64 import in_float64
from interop.frontends.torch.layers import Layers
from interop.frontends.torch.tensors import (
    called_name,
    found_in,
    mapped,
    to_array,
    to_tensor,
    widened,
)
from interop.frontends.users_code import users_code
from interop.graph.graph import Node
from interop.numerics.noise import Noise
from interop.runs.nested import leaves

Occurrence = tuple[str, int]
"""A function's name, and which of the module's calls of it is meant."""

_PLAIN = (str, int, float, list, tuple, dict, type(None))


@dataclass(eq=False)
class Rerouting:
    """One call of a module whose Python depends on a ranking."""

    module: nn.Module
    arguments: Any
    taped: list[Taped]
    """Its outputs, by the way that was taped."""
    numbers: dict[Taped, Array]
    sizes: list[Taped]
    """That way holds while these have the values and the sizes that they had."""
    settled: dict[Occurrence, list[Taped]]
    """What it computed before the ways part. A record or a fault may stand in for any of it."""

    @cached_property
    def inputs(self) -> tuple[Taped, ...]:
        named = self.taped, self.arguments, list(self.numbers), self.sizes, self.settled
        return tuple(dict.fromkeys(found_in(named, Taped)))

    def holds(self, values: Tensors) -> bool:
        return (
            all(np.array_equal(values[name], read) for name, read in self.numbers.items())
            and all(values[name].shape == name.shape for name in (*self.sizes, *self.taped))
            # A taped call that no longer fits its operands gives NaN.
            and not any(np.isnan(values[name]).any() for name in self.taped)
        )

    def again(
        self, values: Tensors, weights: dict[int, Array], noise: Noise | None, layer: str
    ) -> list[Array]:
        """`weights` has the values of the module's tensors, by their `id`."""
        problem = f"layer {layer!r} routes otherwise than it did when traced, and cannot be rerun"
        kinds = list[type]()
        mapped(lambda argument: kinds.append(type(argument)), self.arguments)
        if not all(issubclass(kind, _PLAIN) for kind in kinds):
            raise InputError(f"{problem}; give its experts a module that takes only tensors")
        args, kwargs = mapped(lambda name: to_tensor(values[name]).clone(), self.arguments, Taped)
        settled = {key: [values[name] for name in names] for key, names in self.settled.items()}
        in_float32 = all(name.dtype != torch.float64 for name in self.inputs)
        with (
            users_code(problem),
            borrowed(self.module, {}, training=False),
            in_float64(noise, in_float32),
            _Resumed(weights, settled, noise),
            Expansions(Layers(self.module, lambda *_: None)),
        ):
            output = self.module.forward(*args, **kwargs)
        return [to_array(widened(leaf)) for _, leaf in leaves(output) if isinstance(leaf, Tensor)]


@dataclass(eq=False, kw_only=True)
class RoutedCall(Call):
    rerouting: Rerouting
    weights: dict[int, Array]

    def node(self) -> Node:
        rerouting, inputs = self.rerouting, tuple(map(str, self.inputs))

        def compute(arrays: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
            values = dict(zip(inputs, arrays, strict=True))
            if rerouting.holds(values):
                return [values[name] for name in rerouting.taped]
            return rerouting.again(values, self.weights, noise, self.layer)

        return Node(inputs, tuple(map(str, self.outputs)), compute, self.layer)


class _Resumed(TorchFunctionMode):
    """Gives functions the graph's weights, and puts the graph's values in their settled results."""

    def __init__(
        self, weights: dict[int, Array], settled: dict[Occurrence, list[Array]], noise: Noise | None
    ) -> None:
        super().__init__()
        self._weights, self._settled, self._noise = weights, settled, noise
        self._counts = Counter[str]()
        self._held: dict[int, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = mapped(self._operand, (args, kwargs or {}), Tensor)
        result, name = func(*args, **kwargs), called_name(func)
        self._counts[name] += 1
        settled = self._settled.get((name, self._counts[name]), ())
        for tensor, values in zip(found_in(result), settled, strict=False):
            if tensor.shape == values.shape:
                tensor.copy_(to_tensor(values))
        return result

    def _operand(self, tensor: Tensor) -> Tensor:
        key = id(tensor)
        if key in self._weights and key not in self._held:
            values = self._weights[key]
            values = values.astype(np.float64 if values.dtype.kind == "f" else values.dtype)
            noisy = self._noise.if_not_mixed.stored(values) if self._noise else values
            self._held[key] = to_tensor(noisy)
        return self._held.get(key, tensor)
