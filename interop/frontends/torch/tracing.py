"""Writes down a `Program` while a step runs, and follows what each buffer depends on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.frontends.torch.program import Given, Mark, Operator, Own, Program, View
from interop.frontends.torch.randomness import draws
from interop.frontends.torch.tensors import (
    DispatchMode,
    Place,
    copied,
    found_in,
    has_tag,
    mapped,
    plain_name,
    to_array,
    written_by,
)

Sources = frozenset[str]
"""Whatever the caller has tagged given tensors with, and random operators."""

_NONE: Sources = frozenset()


class Tracer(DispatchMode):
    def __init__(self, random: Callable[[str], str]) -> None:
        """`random` gives the tag for what an operator of this name draws."""
        super().__init__()
        self.program = Program()
        self.intercept: Callable[[Any, Any, dict[str, Any]], Any] = self.apply
        self.in_python: set[str] = set()
        """The sources of the numbers that Python has read, and may have branched on."""
        self._random = random
        self._buffers: dict[Any, int] = {}
        self._sources: dict[int, Sources] = {}
        self._blanks: dict[int, tuple[int, View]] = {}
        """By buffer, the empty tensors that nothing has used: each one's instruction and view."""
        self._paused = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._paused or func.is_view:
            return func(*args, **(kwargs or {}))
        with torch._C.DisableTorchFunction():
            return self.intercept(func, args, kwargs or {})

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._paused = self._paused, True
        try:
            with torch._C.DisableTorchFunction(), torch.no_grad():
                yield
        finally:
            self._paused = before

    def apply(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run an operator and write it down. Only for use while one is intercepted."""
        name = plain_name(operator)
        if has_tag(operator, "inplace_view") and name != "resize":
            return operator(*args, **kwargs)
        taped = mapped(self.view, (args, kwargs), Tensor)
        read = _without_moving_averages(name, taped[0]), taped[1]
        sources = _NONE.union(*(self._sources[view.buffer] for view in found_in(read, View)))
        if draws(operator, args, kwargs):
            sources |= {self._random(name)}
        written = [
            self.view(tensor).buffer for tensor in found_in(written_by(operator, args, kwargs))
        ]
        for operand in found_in((args, kwargs)):
            self._note_use(operand, written)
        result = operator(*args, **kwargs)
        fresh = tuple(self._started(tensor, sources) for tensor in found_in(result))
        for buffer in written:
            self.program.written.add(buffer)
            self._sources[buffer] |= sources
        if name.startswith("empty") and fresh[0]:
            self._blanks[fresh[0].buffer] = len(self.program.instructions), fresh[0]
        if written or any(fresh):
            self.program.instructions.append(Operator(operator, taped[0], taped[1], fresh))
        elif not fresh:
            self.in_python |= sources
        return result

    def _note_use(self, operand: Tensor, written: list[int]) -> None:
        """An empty tensor that is read first has been filled unseen, as from a Python list."""
        buffer = self.view(operand).buffer
        if (blank := self._blanks.pop(buffer, None)) and buffer not in written:
            place, view = blank
            whole = operand.as_strided(view.shape, view.strides, view.offset)
            values = to_array(whole).copy()
            self.program.instructions[place] = Own(lambda noise: (values.copy(),), (), (view,))

    def apply_own(self, function: Callable[..., tuple[Array, ...]], *args: Tensor) -> list[Tensor]:
        """`function` takes the noise and arrays. Its results have the first operand's type."""
        with self.paused():
            views = tuple(map(self.view, args))
            sources = _NONE.union(*(self._sources[view.buffer] for view in views))
            arrays = function(None, *map(to_array, args))
            results = [copied(array, args[0].dtype) for array in arrays]
            fresh = tuple(filter(None, (self._started(result, sources) for result in results)))
        self.program.instructions.append(Own(function, views, fresh))
        return results

    def give(self, tensor: Tensor, values: Array, name: str, *tags: str) -> None:
        """`tensor` has all of its storage to itself."""
        if view := self._started(tensor, frozenset(tags)):
            self.program.given[view.buffer] = Given(view, values, name)

    def mark(self, name: str, tensor: Tensor, *, rounds: bool = False) -> str:
        self.program.instructions.append(Mark(name, self.view(tensor), rounds))
        return name

    @property
    def buffers(self) -> int:
        return len(self._buffers)

    def sources(self, tensor: Tensor) -> Sources:
        return self._sources[self.view(tensor).buffer]

    def view(self, tensor: Tensor) -> View:
        if tensor.layout != torch.strided or tensor.is_nested:
            raise InputError("the step uses a sparse or nested tensor; make it dense for the check")
        place = Place.of(tensor)
        if place.storage not in self._buffers:
            with self.paused():
                whole = tensor.new_empty(0).set_(tensor.untyped_storage())
                self.give(whole, to_array(whole).copy(), "")
        return View(self._buffers[place.storage], *place[1:], tensor.dtype, tensor.is_conj())

    def _started(self, tensor: Tensor, sources: Sources) -> View | None:
        storage = Place.of(tensor).storage
        if storage in self._buffers:
            return None
        self._buffers[storage] = buffer = len(self._buffers)
        self._sources[buffer] = sources
        return self.view(tensor)


def _without_moving_averages(name: str, args: Any) -> Any:
    """In training, a batch normalization is given them but does not compute with them.

    The `flag` is the place of the argument that says that it trains.
    """
    flag = {"native_batch_norm": 5, "native_batch_norm_backward": 7}.get(name)
    return (*args[:3], *args[5:]) if flag and args[flag] else args
