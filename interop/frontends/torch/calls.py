"""One taped call of a PyTorch function, and the node that makes it again in float64."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.frontends.torch.float64 import in_float64
from interop.frontends.torch.operators import primitive
from interop.frontends.torch.tensors import (
    bound,
    found_in,
    mapped,
    plain_name,
    rounded_to,
    to_array,
    to_tensor,
    widened,
)
from interop.frontends.users_code import users_code
from interop.graph.graph import Form, Node
from interop.graph.rows import LARGE, Lookup, Projection
from interop.numerics.noise import Noise


class Taped(str):
    """A tensor's name, with what was known of it."""

    shape: tuple[int, ...]
    dtype: torch.dtype

    def __new__(cls, name: str, shape: Sequence[int], dtype: torch.dtype) -> "Taped":
        made = super().__new__(cls, name)
        made.shape, made.dtype = tuple(shape), dtype
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is only the name."""
        return str, (str(self),)


@dataclass(eq=False)
class Call:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    layer: str
    outputs: tuple[Taped, ...]
    """What the operands in `written` hold afterwards, and then the results in `kept`."""
    written: tuple[Taped, ...] = ()
    kept: tuple[int, ...] = (0,)
    only_moves: bool = False
    narrows: bool = False
    """Whether the model's own code, and not autocast, has it give half precision."""
    form: Form = "other"

    @property
    def name(self) -> str:
        return plain_name(self.function)

    @property
    def inputs(self) -> tuple[Taped, ...]:
        return tuple(dict.fromkeys(found_in((self.args, self.kwargs), Taped)))

    @property
    def output(self) -> Taped:
        return self.outputs[len(self.written) if self.kept else 0]

    def bound(self, names: str, **defaults: Any) -> list[Any]:
        return bound(names, self.args, self.kwargs, **defaults)

    def arguments(self, names: str, **defaults: Any) -> SimpleNamespace:
        """By name, where their order depends on the function."""
        given = zip(names.split(), self.bound(names, **defaults), strict=True)
        return SimpleNamespace(**defaults | dict(given))

    @property
    def jumps(self) -> bool:
        if not any(tensor.dtype.is_floating_point for tensor in self.inputs):
            return False
        decides = not all(tensor.dtype.is_floating_point for tensor in self.outputs)
        rounds = primitive(self.name).jumps or self.kwargs.get("rounding_mode") is not None
        return decides or rounds or self.narrows

    @cached_property
    def _is_plain(self) -> bool:
        """Whether it is one operator on floats, so that no default type decides its result's."""
        is_known = self.only_moves or self.form != "other"
        on_floats = bool(self.inputs) and all(x.dtype.is_floating_point for x in self.inputs)
        return is_known and on_floats and not (self.written or self.narrows)

    def node(self) -> Node:
        inputs = self.inputs
        in_float32 = all(tensor.dtype != torch.float64 for tensor in (*inputs, *self.outputs))

        needs_no_mode = False
        """Once a replay has shown that. The mode takes longer than most small operators do."""

        def compute(values: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
            if needs_no_mode and noise is None:
                with suppress(InputError), users_code():  # The replay says what is wrong.
                    return directly(values)
            try:
                return replay(values, noise)
            except (InputError, IndexError):
                if all(x.shape == name.shape for name, x in zip(inputs, values, strict=True)):
                    raise
                # Other values have picked other rows than were taped, as a router's may.
                return list(map(_unknown, self.outputs))

        def directly(values: Sequence[Array]) -> Sequence[Array]:
            tensors = {name: widened(to_tensor(x)) for name, x in zip(inputs, values, strict=True)}
            args, kwargs = mapped(tensors.get, (self.args, self.kwargs), Taped)
            results = found_in(self.function(*args, **kwargs))
            return [to_array(widened(results[index])) for index in self.kept]

        def replay(values: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
            nonlocal needs_no_mode
            tensors = {name: widened(to_tensor(x)) for name, x in zip(inputs, values, strict=True)}
            tensors |= {name: tensors[name].clone() for name in self.written}
            args, kwargs = mapped(tensors.get, (self.args, self.kwargs), Taped)
            with (
                users_code(f"{self.name} in layer {self.layer!r} cannot be computed in float64"),
                in_float64(noise, in_float32) as mode,
            ):
                results = found_in(self.function(*args, **kwargs))
            needs_no_mode |= mode.was_idle and self._is_plain
            outputs = [
                *(tensors[name] for name in self.written),
                *(results[index] for index in self.kept),
            ]
            if self.narrows:
                outputs = list(map(rounded_to, (name.dtype for name in self.outputs), outputs))
            return [to_array(widened(output)) for output in outputs]

        names = tuple(map(str, inputs)), tuple(map(str, self.outputs))
        fields = *names, compute, self.layer, self.only_moves, self.jumps, self.form
        if self.name == "linear" and not self.written:
            x, matrix, bias = self.bound("input weight bias")
            if _is_large(matrix) and x != matrix and (not bias or bias.shape == matrix.shape[:1]):
                return Projection(*fields, matrix=str(matrix), bias=bias and str(bias))
        if self.function is functional.embedding and not self.written:
            ids, matrix = self.bound("input weight")
            if _is_large(matrix):
                return Lookup(*fields, matrix=str(matrix), ids=str(ids))
        return Node(*fields)


def _is_large(matrix: Taped) -> bool:
    return len(matrix.shape) == 2 and prod(matrix.shape) > LARGE


def _unknown(tensor: Taped) -> Array:
    if tensor.dtype.is_floating_point:
        return np.full(tensor.shape, np.nan)
    return to_array(torch.zeros(tensor.shape, dtype=tensor.dtype))
