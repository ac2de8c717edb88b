"""Follows `nn.TransformerEncoder`'s fast path, which taping turns off.

In inference with a padding mask, that path drops the padded positions, and gives zeros for them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function
from torch.utils._python_dispatch import _disable_current_modes

from interop.frontends.torch.tensors import bound


@wrap_torch_function(lambda x, padding: (x, padding))
def zeroed_padding(x: Tensor, padding: Tensor) -> Tensor:
    return x.masked_fill(padding.bool()[..., None], 0)


@contextmanager
def following_fast_paths(model: nn.Module) -> Iterator[None]:
    with ExitStack() as undo:
        for module in model.modules():
            if isinstance(module, nn.TransformerEncoder) and len(module.layers):
                encoder = _Encoder(module)
                undo.enter_context(
                    module.register_forward_pre_hook(encoder.enter, with_kwargs=True)
                )
                last = module.layers[-1]
                undo.enter_context(last.register_forward_hook(encoder.leave, prepend=True))
        yield


class _Reached(Exception):
    """Ends a trial call at the encoder's first layer."""

    def __init__(self, is_nested: bool) -> None:
        self.is_nested = is_nested


class _Encoder:
    def __init__(self, module: nn.TransformerEncoder) -> None:
        self._module = module
        self._padding: Tensor | None = None

    def enter(self, module: Any, args: Any, kwargs: dict[str, Any]) -> None:
        padding = bound("src mask src_key_padding_mask", args, kwargs)[2]
        self._padding = padding if padding is not None and self._is_fast(args, kwargs) else None

    def leave(self, module: Any, args: Any, output: Tensor) -> Tensor:
        return output if self._padding is None else zeroed_padding(output, self._padding)

    def _is_fast(self, args: Any, kwargs: dict[str, Any]) -> bool:
        """It has a dozen conditions, so PyTorch is asked: untaped, up to the first layer."""

        def stop(layer: Any, inputs: Any) -> None:
            raise _Reached(inputs[0].is_nested)

        try:
            with (
                self._module.layers[0].register_forward_pre_hook(stop, prepend=True),
                torch._C.DisableTorchFunction(),
                _disable_current_modes(),
            ):
                self._module.forward(*args, **kwargs)
        except _Reached as reached:
            return reached.is_nested
        return False
