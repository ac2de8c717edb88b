"""Notes the parts of a forward pass that a cause can speak of, and makes a `Change` to them."""

from typing import Any

import torch
from torch import Tensor

from interop.base.arrays import Array, Tensors
from interop.frontends.torch import losses
from interop.frontends.torch.activations import activated, activation_of
from interop.frontends.torch.draws import RecordedDraws
from interop.frontends.torch.kinks import TRAINED
from interop.frontends.torch.layers import Layers
from interop.frontends.torch.program import BATCH
from interop.frontends.torch.tensors import bound, copied, plain_name
from interop.frontends.torch.tracing import Tracer
from interop.models.protocol import Change, MovingAverage
from interop.ops.activation import Activation

LOGITS, TARGETS = "the logits", "the targets"
_HIDDEN = -1e4
"""A score this low is how a mask hides a position."""


class Changes(RecordedDraws):
    def __init__(
        self, layers: Layers, records: Tensors, off: bool, change: Change, tracer: Tracer
    ) -> None:
        super().__init__(layers, records, off, change)
        self._tracer = tracer
        self.activations: dict[str, Activation] = {}
        self.epsilons: dict[str, float] = {}
        self.masked: dict[str, None] = {}
        self.penalized = self.uses_autocast = False
        self.averages: dict[int, MovingAverage] = {}
        """By the id of each tensor."""
        self.losses: list[losses.Known] = []
        self.to_arrays: str | None = None
        """A layer that took a computed tensor out of PyTorch."""
        self.buffers_then = 0
        """How many buffers there were when it did."""
        self._squashed: dict[int, tuple[str, Tensor, Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = plain_name(func), kwargs or {}
        self.uses_autocast |= torch.is_autocast_enabled("cpu")
        if known := losses.recognize(name, args, kwargs, self._squashed):
            self._note_loss(known)
            if self.change.loss:
                return losses.in_its_place(self.change.loss, known, self._tracer.apply_own)
        elif name.endswith("_norm") and isinstance(kwargs.get("eps"), float):
            self.epsilons[self.layers.current] = kwargs["eps"]
            if self.change.epsilon and self.layers.current in self.change.layers:
                kwargs = kwargs | {"eps": self.change.epsilon}
            if name == "batch_norm":
                self._note_averages(args, kwargs)
        elif name == "scaled_dot_product_attention":
            names = "query key value attn_mask dropout_p is_causal"
            *_, mask, _, causal = bound(names, args, kwargs)
            if (mask is not None or causal) and self._ignores_mask():
                args, kwargs = (*args[:3], None, *args[4:5]), kwargs | {"is_causal": False}
                kwargs.pop("attn_mask", None)
        elif name == "masked_fill":
            x, _, value = bound("input mask value", args, kwargs)
            hides = isinstance(value, int | float) and value <= _HIDDEN and x.requires_grad
            if hides and self._ignores_mask():
                return x
        elif name in ("add", "radd", "iadd") and len(args) == 2:
            args = self._with_penalty(args)
        elif name in ("numpy", "array", "tolist") and self._is_computed(args[0]):
            self.to_arrays, self.buffers_then = self.layers.current, self._tracer.buffers
        result = super().__torch_function__(func, types, args, kwargs)
        if name in losses.SQUASHES and args and result is not args[0]:
            self._squashed[id(result)] = name, args[0], result
        return result

    def activation(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        layer, change = self.layers.current, self.change
        own = activation_of(plain_name(function), args, kwargs)
        if own and args and layer not in self.activations:
            self.activations[layer] = own
            if layer in change.layers and (change.activation or change.skips_derivative):
                x = args[0]
                y = activated(change.activation or own, x.clone())
                y = _StraightThrough.apply(x, y.detach()) if change.skips_derivative else y
                in_place = kwargs.get("inplace") or function.__name__.endswith("_")
                return x.copy_(y) if in_place else y
        return function(*args, **kwargs)

    def values(self, x: Tensor) -> Array:
        with self._tracer.paused():
            return super().values(x)

    def drawn(self, layer: str, values: Array, dtype: torch.dtype) -> Tensor:
        with self._tracer.paused():
            tensor = copied(values, dtype)
            self._tracer.give(tensor, values, draws_of(layer))
        return tensor

    def _is_computed(self, x: Tensor) -> bool:
        floats = not self.to_arrays and x.is_floating_point()
        return floats and bool(self._tracer.sources(x) - {BATCH})

    def _with_penalty(self, terms: Any) -> Any:
        """A penalty is a number that depends on weights alone, and is added to the batch's loss."""
        if not all(isinstance(term, Tensor) and term.numel() == 1 for term in terms):
            return terms
        sources = [self._tracer.sources(term) for term in terms]
        penalties = [TRAINED in origins and BATCH not in origins for origins in sources]
        if not (
            self.layers.outside and any(penalties) and any(BATCH in origins for origins in sources)
        ):
            return terms
        self.penalized = True
        if not self.change.without_penalties:
            return terms
        return [term * 0 if drops else term for term, drops in zip(terms, penalties, strict=True)]

    def _ignores_mask(self) -> bool:
        self.masked[self.layers.current] = None
        return self.layers.current in self.change.unmasked

    def _note_loss(self, known: losses.Known) -> None:
        self.losses.append(known)
        if len(self.losses) == 1:
            self._tracer.mark(LOGITS, known.logits)
            self._tracer.mark(TARGETS, known.targets)

    def _note_averages(self, args: Any, kwargs: dict[str, Any]) -> None:
        names = "input running_mean running_var weight bias training momentum"
        x, mean, variance, _, _, training, momentum = bound(names, args, kwargs, momentum=0.1)
        if training and mean is not None and momentum:
            self.averages[id(mean)] = MovingAverage(1 - momentum)
            self.averages[id(variance)] = MovingAverage(1 - momentum, x.shape[2:].numel(), True)


def draws_of(layer: str) -> str:
    return f"the draws of {layer}"


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        return y.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0], None
