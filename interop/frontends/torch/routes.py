"""Notes where a model's Python depends on a ranking, as a loop over the chosen experts does.

A tape holds only the way that Python took. So such a module's outputs get one more node, which
passes them on while Python would take the same way, and otherwise calls the module again.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from interop.base.arrays import Array
from interop.frontends.torch.calls import Call, Taped
from interop.frontends.torch.rerouting import Occurrence, Rerouting
from interop.frontends.torch.tensors import found_in, mapped, to_array
from interop.runs.nested import leaves

_RANKINGS = ("topk", "sort", "argsort", "argmax", "argmin", "max", "min")
_SIZED_BY_VALUES = ("nonzero", "argwhere", "masked_select", "unique", "unique_consecutive")
_SIZED_AS_THE_FIRST = ("index_add", "index_put", "index_copy", "scatter", "scatter_add", "setitem")
_READS_A_SIZE = ("shape", "size", "len", "numel", "nelement", "unbind", "split", "chunk")


@dataclass
class _Running:
    """One call of a module."""

    arguments: Any
    start: int
    """Its place in the log."""
    is_routed: bool = False
    numbers: dict[Taped, Array] = field(default_factory=dict)
    """The tensors whose values its Python has read."""
    sizes: list[Taped] = field(default_factory=list)
    """Those whose sizes it has read."""


class Routes:
    def __init__(
        self, name: Callable[[Tensor], Taped], add: Callable[[Rerouting, list[Tensor]], None]
    ) -> None:
        """`add` tapes a call that gives these tensors anew."""
        self._name, self._add = name, add
        self._stack: list[_Running] = []
        self._ranked = set[str]()
        """The tensors that depend on a ranking of floats."""
        self._ragged = set[Taped]()
        """Those whose shapes do."""
        self._log: list[tuple[str, list[Taped]]] = []
        """Each function that was called, with the results that it computed."""
        self._forks: list[int] = []
        """The places in the log at which another ranking may take another way."""

    @contextmanager
    def attached(self, model: nn.Module) -> Iterator[None]:
        with ExitStack() as undo:
            for part in model.modules():
                if not isinstance(part, torch.jit.ScriptModule):
                    enter = part.register_forward_pre_hook(self._enter, with_kwargs=True)
                    undo.enter_context(enter)
                    undo.enter_context(part.register_forward_hook(self._leave, prepend=True))
            yield

    def note(self, function: str, operands: list[Tensor], call: Call | None, result: Any) -> None:
        """Of a function that was called. `call` is what was taped of it, if anything."""
        if not self._stack:
            return
        if self._ragged and function in _READS_A_SIZE:
            measured = self._name(operands[0])
            if measured in self._ragged:
                self._fork().sizes.append(measured)
        if call is not None:
            self._follow(call)
        computes = call is not None and not call.only_moves
        self._log.append((function, list(map(self._name, found_in(result))) if computes else []))

    def note_read(self, tensor: Tensor) -> None:
        """Python has read its values."""
        if self._stack and (name := self._name(tensor)) in self._ranked:
            self._fork().numbers[name] = to_array(tensor).copy()

    def _follow(self, call: Call) -> None:
        if self._ranked.isdisjoint(call.inputs):
            if call.name in _RANKINGS and call.jumps:
                self._ranked.update(call.outputs)
            return
        self._ranked.update(call.outputs)
        sized_by = call.inputs[:1] if call.name in _SIZED_AS_THE_FIRST else call.inputs
        if self._is_sized_by_values(call):
            self._fork()
            self._ragged.update(call.outputs)
        elif not self._ragged.isdisjoint(sized_by):
            self._ragged.update(call.outputs)

    def _is_sized_by_values(self, call: Call) -> bool:
        if call.name == "getitem":
            masks = (name for name in call.inputs[1:] if name.dtype == torch.bool)
            return not self._ranked.isdisjoint(masks)
        return call.name in _SIZED_BY_VALUES or (call.name == "where" and len(call.args) == 1)

    def _fork(self) -> _Running:
        self._forks.append(len(self._log))
        self._stack[-1].is_routed = True
        return self._stack[-1]

    def _enter(self, module: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        with torch._C.DisableTorchFunction():
            arguments = mapped(self._name, (args, kwargs), Tensor)
        self._stack.append(_Running(arguments, len(self._log)))

    def _leave(self, module: nn.Module, args: Any, output: Any) -> None:
        running = self._stack.pop()
        if not running.is_routed:
            return
        tensors = [leaf for _, leaf in leaves(output) if isinstance(leaf, Tensor)]
        with torch._C.DisableTorchFunction():
            taped = list(map(self._name, tensors))
            is_whole = self._ragged.isdisjoint(taped) and not found_in(output, (int, float))
            if is_whole and any(name.dtype.is_floating_point for name in taped):
                settled = self._before_the_first_fork(running.start)
                rerouting = Rerouting(
                    module, running.arguments, taped, running.numbers, running.sizes, settled
                )
                self._add(rerouting, tensors)
                self._ranked.update(map(self._name, tensors))
            elif self._stack:  # What it has read may reach its caller.
                caller = self._stack[-1]
                caller.is_routed = True
                caller.numbers |= running.numbers
                caller.sizes += running.sizes

    def _before_the_first_fork(self, start: int) -> dict[Occurrence, list[Taped]]:
        end = next(place for place in self._forks if place >= start)
        counts, found = Counter[str](), {}
        for function, results in self._log[start:end]:
            counts[function] += 1
            if results:
                found[function, counts[function]] = results
        return found
