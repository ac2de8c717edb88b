"""Tapes the functions that a forward pass calls, with a new name for every value."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.frontends.torch.aliases import Aliases, after_writes
from interop.frontends.torch.borrowing import held_tensors
from interop.frontends.torch.calls import Call, Taped
from interop.frontends.torch.layers import Layers
from interop.frontends.torch.operators import MOVES, form_of
from interop.frontends.torch.randomness import draws, outside_pytorch, random_in
from interop.frontends.torch.rerouting import Rerouting, RoutedCall
from interop.frontends.torch.routes import Routes
from interop.frontends.torch.tensors import (
    HALVES,
    DispatchMode,
    Place,
    called_name,
    found_in,
    mapped,
    plain_name,
    to_array,
    written_by,
)
from interop.graph.graph import Layer
from interop.numerics.precision import FLOAT32, PRECISIONS

_TO_ARRAYS = ("numpy", "array", "tolist", "dlpack")
_TO_NUMBERS = ("item", "bool", "int", "float", "index", *_TO_ARRAYS)
_BLANKS = ("empty", "zeros", "ones", "full")
_CONSTANTS = {*(f"{blank}_like" for blank in _BLANKS), *(f"new_{blank}" for blank in _BLANKS)}
"""These take no more from a tensor than its shape and type."""
_FROM_DATA = ("tensor", "as_tensor", "asarray", "new_tensor")


@dataclass
class _Effects:
    """Of the operators that one call dispatches."""

    written: set[Any] = field(default_factory=set)
    operators: set[str] = field(default_factory=set)
    views: set[str] = field(default_factory=set)
    random: bool = False


class Tape:
    def __init__(self, model: nn.Module) -> None:
        self.calls: list[Call] = []
        self.given: Tensors = {}
        self.layers = Layers(model, self._gave)
        self.outputs: list[Layer] = []
        self.problems: dict[str, str] = {}
        """Why a tensor cannot be replayed. That matters only if the result depends on it."""
        self.precision = FLOAT32
        """A lower one if the model uses autocast."""
        self._held = {id(tensor) for tensor in held_tensors(model).values()}
        self._aliases = Aliases()
        self._numbers = count()
        self._effects: _Effects | None = None
        self._left_pytorch: str | None = None
        self._model, self._routes = model, Routes(self._quietly_named, self._add_rerouting)

    @contextmanager
    def recording(self, *, follows_routes: bool = False) -> Iterator[None]:
        routes = self._routes.attached(self._model) if follows_routes else nullcontext()
        with self.layers.attached(), routes, _Operators(self), _Functions(self):
            yield

    def give(self, tensor: Tensor, name: str, values: Array | None = None) -> Taped:
        self.given[name] = to_array(tensor).copy() if values is None else values
        return self._aliases.rename(tensor, name)

    def name(self, tensor: Tensor) -> Taped:
        """Of the value that it has now."""
        if not (history := self._aliases.history(tensor)):
            return self._constant(tensor)
        names, places = zip(*history, strict=True)
        if len(names) == 1:
            return names[0]
        copy_in, output = partial(after_writes, places), self._fresh(tensor, "view")
        self.calls.append(Call(copy_in, names, {}, self.layers.current, (output,), only_moves=True))
        return output

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, operands = plain_name(function), found_in((args, kwargs))
        self._effects = _Effects()
        try:
            taped = mapped(self.name, (args, kwargs), Tensor)
            before = dict(zip(map(id, operands), found_in(taped, Taped), strict=True))
            self._effects = _Effects()
            result, taped_before = function(*args, **kwargs), len(self.calls)
            if name == "set" and len(operands) == 2:  # x.data = y
                self._aliases.rename(operands[0], before[id(operands[1])])
            elif name in _TO_NUMBERS and not isinstance(result, Tensor):
                self._leave_pytorch(name, *before.values())
                self._routes.note_read(operands[0])
            else:
                self._add(
                    function, taped, before, [*found_in(kwargs.get("out")), *operands], result
                )
            call = self.calls[-1] if len(self.calls) > taped_before else None
            self._routes.note(called_name(function), operands, call, result)
        finally:
            self._effects = None
        return result

    def dispatch(self, mode: "_Operators", operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if (effects := self._effects) is None:  # From TorchScript or C++, where no function shows.
            with mode, torch._C.DisableTorchFunction():
                return self.call(operator, args, kwargs)
        written = found_in(written_by(operator, args, kwargs))
        effects.written.update(Place.of(tensor).storage for tensor in written)
        (effects.views if operator.is_view else effects.operators).add(plain_name(operator))
        effects.random |= draws(operator, args, kwargs)
        return operator(*args, **kwargs)

    def _add(
        self,
        function: Any,
        taped: Any,
        before: dict[int, Taped],
        operands: list[Tensor],
        result: Any,
    ) -> None:
        assert self._effects is not None
        name, effects, layer = plain_name(function), self._effects, self.layers.current
        by_storage = {
            Place.of(operand).storage: operand for operand in operands[::-1] if effects.written
        }
        written = [operand for storage, operand in by_storage.items() if storage in effects.written]
        results = found_in(result)
        kept = [index for index, tensor in enumerate(results) if id(tensor) not in before]
        if name in _CONSTANTS or (name in _FROM_DATA and len(before) == (name == "new_tensor")):
            for index in kept:
                self._constant(results[index], from_data=name in _FROM_DATA)
            return
        if not (written or kept):
            return
        outputs = [self._fresh(tensor, name, was_written=True) for tensor in written]
        outputs += [self._fresh(results[index], name) for index in kept]
        half = next((name.dtype for name in outputs if name.dtype in HALVES), None)
        narrows = half is not None and not torch.is_autocast_enabled("cpu")
        if half is not None and not narrows:
            self.precision = PRECISIONS[str(half).removeprefix("torch.")]
        self.calls.append(
            Call(
                function,
                args=taped[0],
                kwargs=taped[1],
                layer=layer,
                outputs=tuple(outputs),
                written=tuple(before[id(tensor)] for tensor in written),
                kept=tuple(kept),
                only_moves=effects.operators.issubset(MOVES) and not narrows,
                narrows=narrows,
                form=form_of(effects.operators, effects.views) if len(outputs) == 1 else "other",
            )
        )
        problem = next(
            (self.problems[operand] for operand in before.values() if operand in self.problems),
            None,
        )
        if effects.random and problem is None:
            problem = random_in(layer, self.layers.kinds.get(layer), name)
            problem += "; take it out on both sides for the check"
        if problem:
            self.problems |= dict.fromkeys(outputs, problem)

    def _add_rerouting(self, rerouting: Rerouting, tensors: list[Tensor]) -> None:
        held = held_tensors(rerouting.module).values()
        names = {id(own): past[0][0] for own in held if (past := self._aliases.history(own))}
        weights = {key: self.given[name] for key, name in names.items() if name in self.given}
        outputs = tuple(self._fresh(tensor, "routed") for tensor in tensors)
        layer, inputs = self.layers.current, rerouting.inputs
        self.calls.append(
            RoutedCall(None, inputs, {}, layer, outputs, rerouting=rerouting, weights=weights)
        )
        for name in self.problems.keys() & rerouting.taped:
            self.problems |= dict.fromkeys(outputs, self.problems[name])

    def _leave_pytorch(self, function: str, *operands: Taped) -> None:
        for operand in operands:
            if operand in self.problems:
                raise InputError(self.problems[operand])
            if (
                function in _TO_ARRAYS
                and operand.dtype.is_floating_point
                and operand not in self.given
            ):
                self._left_pytorch = self.layers.current

    def _constant(self, tensor: Tensor, *, from_data: bool = True) -> Taped:
        name = self._fresh(tensor, "constant")
        self.given[str(name)] = to_array(tensor).copy()
        foreign = from_data and tensor.is_floating_point() and id(tensor) not in self._held
        if foreign and self._left_pytorch:
            self.problems[name] = outside_pytorch(self._left_pytorch)
        return name

    def _fresh(self, tensor: Tensor, function: str, *, was_written: bool = False) -> Taped:
        name = f"{self.layers.current}/{function}:{next(self._numbers)}"
        return self._aliases.rename(tensor, name, was_written=was_written)

    def _quietly_named(self, tensor: Tensor) -> Taped:
        outer, self._effects = self._effects, _Effects()
        try:
            return self.name(tensor)
        finally:
            self._effects = outer

    def _gave(self, layer: str, kind: str, tensor: Tensor) -> None:
        self.outputs.append(Layer(self._quietly_named(tensor), layer, kind))


class _Functions(TorchFunctionMode):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._tape.call(func, args, kwargs or {})


class _Operators(DispatchMode):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._tape.dispatch(self, func, args, kwargs or {})
