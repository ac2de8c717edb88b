"""Reports the calls of a `torch.nn.Module` and of every module in it."""

from typing import Any

from interop.runs.watch.passes import Passes


class TorchHooks:
    advice = "call it as model(x), not through forward() or a compiled copy, before each record"

    def __init__(self, model: Any, passes: Passes) -> None:
        for name, module in model.named_modules():
            if _is_compiled(module):
                what = f"its module {name!r}" if name else "it"
                raise ValueError(
                    f"{what} is compiled or scripted, so hooks would miss its layers; "
                    "watch and call the plain module"
                )
        self._model = model
        self._passes = passes
        self._names: dict[Any, str] = {}
        self._handles = [
            model.register_forward_pre_hook(self._begin, with_kwargs=True),
            model.register_forward_hook(self._end),
        ]

    def __deepcopy__(self, memo: Any) -> "TorchHooks":
        """A copy of the model, such as a moving average, keeps these hooks. They ignore it."""
        return self

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()

    def begin_early(self) -> None:
        self._hook_new_modules()
        self._passes.begin_early()

    def _begin(self, module: Any, args: Any, kwargs: Any) -> None:
        if module is self._model:
            self._hook_new_modules()
            self._passes.begin((args, kwargs))

    def _end(self, module: Any, args: Any, output: Any) -> None:
        if module is self._model:
            self._passes.end(output)

    def _hook_new_modules(self) -> None:
        for name, module in self._model.named_modules():
            # A parametrization is a module too, but what it gives is a weight.
            if name and module not in self._names and "parametrizations" not in name.split("."):
                self._names[module] = name
                self._handles.append(module.register_forward_pre_hook(self._enter))
                self._handles.append(module.register_forward_hook(self._leave))

    def _enter(self, module: Any, args: Any) -> None:
        if module in self._names:
            self._passes.enter(self._names[module])

    def _leave(self, module: Any, args: Any, output: Any) -> None:
        if module in self._names:
            self._passes.leave(self._names[module], output)


def _is_compiled(module: Any) -> bool:
    import torch

    return (
        isinstance(module, torch.jit.ScriptModule)
        or hasattr(module, "_orig_mod")
        or getattr(module, "_compiled_call_impl", None) is not None
    )
