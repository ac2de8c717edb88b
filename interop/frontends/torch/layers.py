"""Follows which layer is running, and names each as `Recorder.watch` does."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from interop.runs.nested import leaves

Gave = Callable[[str, str, Tensor], None]
"""Takes a layer's name, its kind and one of its outputs."""

_STOCHASTIC_DEPTH = ("DropPath", "StochasticDepth")
"""As timm and torchvision name it."""


class _Running(NamedTuple):
    name: str
    has_parts: bool
    is_dropout: bool = False
    given: Tensor | None = None
    """Its first argument."""


class Layers:
    """A module's second call is `name#2`, and its second output `name:1`. A function that a
    container calls between its modules is `name.relu()`."""

    def __init__(self, model: nn.Module, gave: Gave) -> None:
        self._model, self._gave = model, gave
        self._calls = Counter[str]()
        self._stack = [_Running("", True)]
        self.kinds: dict[str, str] = {}

    @property
    def current(self) -> str:
        return self._stack[-1].name or type(self._model).__name__

    @property
    def in_dropout(self) -> bool:
        return self._stack[-1].is_dropout

    @property
    def outside(self) -> bool:
        """Whether no module's part is running."""
        return len(self._stack) == 1

    @property
    def given(self) -> Tensor | None:
        return self._stack[-1].given

    @property
    def in_container(self) -> bool:
        return self._stack[-1].has_parts

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as undo:
            for name, module in self._model.named_modules():
                # What a parametrization gives is a weight, and TorchScript takes no hooks.
                is_scripted = isinstance(module, torch.jit.ScriptModule)
                if name and "parametrizations" not in name.split(".") and not is_scripted:
                    enter = partial(self._enter, name)
                    undo.enter_context(module.register_forward_pre_hook(enter, prepend=True))
                    undo.enter_context(module.register_forward_hook(self._leave))
            yield

    def as_layer(self, function: str, call: Callable[[], Any]) -> Any:
        """Call a function as a layer of its own."""
        name = f"{self._stack[-1].name}.{function}()".lstrip(".")
        self._push(_Running(name, False, function == "dropout"), function)
        self._leave(None, None, result := call())
        return result

    def _enter(self, name: str, module: nn.Module, args: Any) -> None:
        parts = bool(module._modules.keys() - {"parametrizations"})
        parts &= not isinstance(module, nn.MultiheadAttention)
        dropout = isinstance(module, nn.modules.dropout._DropoutNd)
        dropout |= not parts and type(module).__name__.endswith(_STOCHASTIC_DEPTH)
        given = args[0] if args and isinstance(args[0], Tensor) else None
        self._push(_Running(name, parts, dropout, given), type(module).__name__)

    def _push(self, layer: _Running, kind: str) -> None:
        self._calls[layer.name] += 1
        count = self._calls[layer.name]
        self._stack.append(layer._replace(name=f"{layer.name}#{count}") if count > 1 else layer)
        self.kinds[self.current] = kind

    def _leave(self, module: Any, args: Any, output: Any) -> None:
        name = self.current
        with torch._C.DisableTorchFunction():
            tensors = [
                leaf for _, leaf in leaves(output) if isinstance(leaf, Tensor) and leaf.numel()
            ]
            for index, tensor in enumerate(tensors):
                self._gave(f"{name}:{index}" if index else name, self.kinds[name], tensor)
        self._stack.pop()
