"""A training step as the operators that it dispatched, backward pass included, to run again.

An operand is known by where it lies in its storage. So views and operations in place need no
care: they act on the replay's buffers as they did on the originals.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from interop.base.arrays import Array, Tensors
from interop.frontends.torch.operators import primitive
from interop.frontends.torch.rounding import Rounding
from interop.frontends.torch.tensors import (
    WIDER,
    default_float,
    found_in,
    mapped,
    plain_name,
    rounded_to,
    storage_size,
    to_array,
    to_tensor,
    widened,
)

BATCH = "the batch"
"""The tag of the inputs, targets and sample weights, and what their names start with."""
_FULL_FLOATS = (None, torch.float32, torch.float64)
_BAGS = (torch.ops.aten._embedding_bag.default, torch.ops.aten._embedding_bag_forward_only.default)


@dataclass(frozen=True)
class View:
    buffer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype
    conjugate: bool = False


class Operator(NamedTuple):
    function: Any
    args: Any
    kwargs: dict[str, Any]
    fresh: tuple[View | None, ...]
    """For each tensor that it returns, where that lies if it starts a buffer."""


class Mark(NamedTuple):
    """A tensor that can be read. If it is fed, what uses it later gets the fed value."""

    name: str
    view: View
    rounds: bool = False
    """Whether a port may hold more bits of it than are fed."""


class Own(NamedTuple):
    """A computation in NumPy, which adds its own noise."""

    function: Callable[..., tuple[Array, ...]]
    args: tuple[View, ...]
    fresh: tuple[View, ...]


class Given(NamedTuple):
    view: View
    """All of its buffer."""
    values: Array
    name: str = ""
    """Under which it can be fed. What has none is a constant, which only half precision rounds."""


@dataclass(eq=False)
class Program:
    instructions: list[Operator | Mark | Own] = field(default_factory=list)
    given: dict[int, Given] = field(default_factory=dict)
    """By buffer."""
    written: set[int] = field(default_factory=set)
    narrows: bool = False
    """Whether results in half precision are rounded to that, as the model's own code asks."""

    def run(
        self,
        fetches: Collection[str],
        feeds: Mapping[str, Array] = {},
        rounding: Rounding | None = Rounding(),  # noqa: B008
    ) -> Tensors:
        """Without `rounding`, it keeps its own types."""
        run, wanted = _Run(self, feeds, rounding), set(fetches)
        found: Tensors = {}
        with torch.no_grad(), default_float(torch.float64 if rounding else torch.float32):
            for index, instruction in enumerate(self.instructions):
                if len(found) == len(wanted):
                    break
                if not isinstance(instruction, Mark):
                    run.apply(instruction)
                else:
                    if instruction.name in wanted:
                        found[instruction.name] = to_array(run.tensor(instruction.view)).copy()
                    if instruction.name in feeds:
                        run.feed(instruction)
                for buffer in self._last_used[index]:
                    run.buffers.pop(buffer, None)
        return found

    def jumps(self) -> bool:
        """Whether a rounding can move one of its values so far by a whole step."""
        for operator in (step for step in self.instructions if isinstance(step, Operator)):
            name, operands = plain_name(operator.function), found_in(operator.args, View)
            if any(x.dtype.is_floating_point and x.buffer not in self.given for x in operands):
                is_cast = name == "to_copy" and operator.kwargs.get("dtype") not in _FULL_FLOATS
                if is_cast or primitive(name).jumps or name == "sort":
                    return True
        return False

    @cached_property
    def _last_used(self) -> list[list[int]]:
        last = {
            view.buffer: index
            for index, instruction in enumerate(self.instructions)
            for view in found_in(tuple(instruction), View)
        }
        found: list[list[int]] = [[] for _ in self.instructions]
        for buffer, index in last.items():
            found[index].append(buffer)
        return found


class _Run:
    def __init__(
        self, program: Program, feeds: Mapping[str, Array], rounding: Rounding | None
    ) -> None:
        self._program, self._feeds, self._rounding = program, feeds, rounding
        self._noise = rounding.noise if rounding else None
        self.buffers: dict[int, tuple[View, Tensor]] = {}

    def apply(self, instruction: Operator | Own) -> None:
        args = mapped(self._operand, instruction.args)
        if isinstance(instruction, Own):
            arrays = instruction.function(self._noise, *map(to_array, args))
            results = [to_tensor(np.asarray(array)) for array in arrays]
        else:
            function, kwargs = instruction.function, mapped(self._operand, instruction.kwargs)
            rounding = self._rounding
            result = rounding(function, args, kwargs) if rounding else function(*args, **kwargs)
            results = found_in(result)
            if function in _BAGS and (bag_of_each_id := instruction.fresh[1]):
                # The float32 kernel for a sum leaves it empty, for the backward pass to work out.
                results[1] = results[1][: bag_of_each_id.shape[0]]
        for view, tensor in zip(instruction.fresh, results, strict=True):
            if view is not None:
                tensor = rounded_to(view.dtype, tensor) if self._program.narrows else tensor
                self._start(view, tensor)

    def feed(self, mark: Mark) -> None:
        values = self._feeds[mark.name]
        if self._noise and mark.rounds:
            values = self._noise.stored(values.astype(np.float64))
        self.tensor(mark.view).copy_(to_tensor(values))

    def tensor(self, view: View) -> Tensor:
        if view.buffer not in self.buffers:
            self._load(self._program.given[view.buffer])
        whole, tensor = self.buffers[view.buffer]
        if view == whole:
            return tensor
        if view.dtype != whole.dtype:  # Between complex numbers and pairs of real ones.
            flat = torch.empty(0, dtype=self._type(view))
            tensor = flat.set_(tensor.untyped_storage())
        tensor = tensor.as_strided(view.shape, view.strides, view.offset)
        return tensor.conj() if view.conjugate else tensor

    def _operand(self, value: Any) -> Any:
        if isinstance(value, View):
            return self.tensor(value)
        return widened(value) if self._rounding else value

    def _type(self, view: View) -> torch.dtype:
        return WIDER.get(view.dtype, view.dtype) if self._rounding else view.dtype

    def _start(self, view: View, tensor: Tensor) -> None:
        """A kernel may lay out its result otherwise in float64."""
        if tensor.shape != view.shape:
            raise ValueError("a tensor's shape depends on values that rounding can change")
        dtype, layout = self._type(view), (view.shape, view.strides, view.offset)
        if (tensor.stride(), tensor.storage_offset()) != layout[1:] or tensor.dtype != dtype:
            room = torch.empty(storage_size(*layout), dtype=dtype)
            tensor = room.as_strided(*layout).copy_(tensor)
        self.buffers[view.buffer] = view, tensor

    def _load(self, given: Given) -> None:
        values = self._feeds.get(given.name, given.values)
        changes = given.view.buffer in self._program.written
        tensor = to_tensor(values).to(self._type(given.view), copy=changes)
        if self._noise and given.name:
            # Mixed precision keeps state such as moving averages in float32.
            noise = self._noise.in_float32 if changes else self._noise
            held = noise.loaded if given.name.startswith(BATCH) else noise.stored
            tensor = to_tensor(held(to_array(tensor)))
        elif self._noise and self._noise.precision.is_half and not changes:
            tensor = to_tensor(self._noise.loaded(to_array(tensor)))
        self._start(given.view, tensor.reshape(given.view.shape))
