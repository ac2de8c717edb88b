"""The bare operations that programs are made of, each written once for every framework.

Each takes a framework's `ops`, a tensor whose channels come last, and its `Context`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from interop.base.arrays import Array

Tensor = Any
SENTINEL = -999.9


@dataclass(frozen=True)
class Context:
    """What a step may read beside its operand."""

    seed: int
    largest: float
    """The most that a constant may be."""
    mask: Tensor = None
    """[rows, 64] of ones and zeros."""
    other: Tensor = None
    """An earlier value of the operand's shape."""

    @property
    def random(self) -> np.random.Generator:
        """A fresh stream, so that every call of the step draws the same constants."""
        return np.random.default_rng(self.seed)

    def one_of(self, *options: Any) -> Any:
        return options[self.random.integers(len(options))]

    def sizes(self, count: int) -> Array:
        """From 1e-6 up to the largest, with a third of them left at 1."""
        random = self.random
        sizes = 10.0 ** random.uniform(-6, np.log10(self.largest), count)
        return np.where(random.random(count) < 1 / 3, 1.0, sizes)

    def channel_mask(self, x: Tensor) -> Tensor:
        mask = self.mask[:, : x.shape[-1]]
        while len(mask.shape) < len(x.shape):
            mask = mask[:, None]
        return mask

    @property
    def hidden_score(self) -> float:
        return -min(self.one_of(1e4, 1e9, 1e9), max(self.largest, 1e4))


Function = Callable[[Any, Tensor, Context], Tensor]


@dataclass(frozen=True)
class Operation:
    function: Function
    ranks: tuple[int, ...] = (2, 3, 4)
    reads: str = ""
    """`mask` or `other`, if it needs one."""
    is_last: bool = False
    """Whether it gives integers or infinities, which only an output may hold."""
    frequency: float = 1.0


def _activation(name: str) -> Operation:
    return Operation(lambda ops, x, context: ops.activation(name, x))


def _widely_scaled(ops: Any, x: Tensor, context: Context) -> Tensor:
    return x * ops.constant(context.sizes(x.shape[-1]), x)


def _shifted(ops: Any, x: Tensor, context: Context) -> Tensor:
    return x + ops.constant(context.random.normal(size=x.shape[-1]), x)


def _added_mask(ops: Any, x: Tensor, context: Context) -> Tensor:
    return x + (1 - ops.cast_like(context.channel_mask(x), x)) * context.hidden_score


def _filled_mask(ops: Any, x: Tensor, context: Context) -> Tensor:
    return ops.fill(x, context.channel_mask(x) == 0, context.hidden_score)


def _infinite_mask(ops: Any, x: Tensor, context: Context) -> Tensor:
    return ops.fill(x, context.channel_mask(x) == 0, -np.inf)


def _masked_softmax(ops: Any, x: Tensor, context: Context) -> Tensor:
    masking = context.one_of(_added_mask, _filled_mask, _infinite_mask)
    return ops.softmax(masking(ops, x, context), -1)


def _masked_mean(ops: Any, x: Tensor, context: Context) -> Tensor:
    mask = ops.cast_like(context.mask[:, : x.shape[1], None], x)
    return ops.sum(x * mask, 1) / (ops.sum(mask, 1) + 1e-3)


def _unit_length(ops: Any, x: Tensor, context: Context) -> Tensor:
    return x / ops.sqrt(ops.sum(x * x, -1)[..., None] + 1e-4)


def _levels(ops: Any, x: Tensor, context: Context) -> Tensor:
    return ops.round(ops.activation("sigmoid", x) * 255)


def _rounded_with_gradient(ops: Any, x: Tensor, context: Context) -> Tensor:
    rounded = context.one_of(ops.round, ops.floor)(x * 8) / 8
    return x + ops.stop_gradient(rounded - x)


def _largest_channel_only(ops: Any, x: Tensor, context: Context) -> Tensor:
    channels = ops.cast(ops.constant(np.arange(x.shape[-1]), x), "int64")
    return x * ops.cast_like(ops.cast(ops.argmax(x, -1), "int64")[..., None] == channels, x)


def _through_half(ops: Any, x: Tensor, context: Context) -> Tensor:
    return ops.cast_like(ops.cast(ops.clip(x, -6e4, 6e4), "float16"), x)


def _wrapped(ops: Any, x: Tensor, context: Context) -> Tensor:
    return ops.cast(x + context.one_of(100, 200), "float") / 255


def _without_sentinel(ops: Any, x: Tensor, context: Context) -> Tensor:
    return ops.fill(x, x == ops.literal(SENTINEL), 0.0)


OPERATIONS: dict[str, Operation] = {
    **{
        name: _activation(name)
        for name in "relu relu6 leaky_relu gelu silu tanh sigmoid softplus elu hard_silu".split()  # noqa: SIM905
    },
    "softmax": Operation(lambda ops, x, context: ops.softmax(x, -1)),
    "saturated softmax": Operation(lambda ops, x, context: ops.softmax(x * 40, -1)),
    "log softmax": Operation(lambda ops, x, context: ops.log_softmax(x, -1)),
    "scaled": Operation(lambda ops, x, context: x * context.one_of(1e-3, 0.1, 30.0, 1e3)),
    "widely scaled": Operation(_widely_scaled, frequency=2),
    "shifted": Operation(_shifted),
    "squared": Operation(lambda ops, x, context: x * x, frequency=0.5),
    "root": Operation(lambda ops, x, context: ops.sqrt(ops.abs(x) + 1e-3)),
    "logarithm": Operation(lambda ops, x, context: ops.log1p(ops.abs(x))),
    "decay": Operation(lambda ops, x, context: ops.exp(-ops.abs(x)), frequency=0.5),
    "sine": Operation(lambda ops, x, context: ops.sin(ops.clip(x, -100.0, 100.0)), frequency=0.5),
    "soft sign": Operation(lambda ops, x, context: x / (1 + ops.abs(x)), frequency=0.5),
    "clipped": Operation(lambda ops, x, context: ops.clip(x, -0.7, 0.3)),
    "unit length": Operation(_unit_length),
    "running sum": Operation(lambda ops, x, context: ops.cumsum(x, 1)),
    "mean": Operation(lambda ops, x, context: ops.mean(x, 1), ranks=(3, 4), frequency=2),
    "largest": Operation(lambda ops, x, context: ops.amax(x, 1), ranks=(3, 4)),
    "sum": Operation(lambda ops, x, context: x + context.other, reads="other", frequency=3),
    "product": Operation(lambda ops, x, context: x * context.other, reads="other"),
    "maximum": Operation(lambda ops, x, context: ops.maximum(x, context.other), reads="other"),
    "joined": Operation(
        lambda ops, x, context: ops.concatenate([x, context.other], -1), reads="other", frequency=2
    ),
    "chosen": Operation(
        lambda ops, x, context: ops.where(x > 0.1, x, context.other), reads="other"
    ),
    "added mask": Operation(_added_mask, reads="mask"),
    "filled mask": Operation(_filled_mask, reads="mask"),
    "multiplied mask": Operation(
        lambda ops, x, context: x * ops.cast_like(context.channel_mask(x), x), reads="mask"
    ),
    "masked softmax": Operation(_masked_softmax, reads="mask", frequency=2),
    "masked mean": Operation(_masked_mean, ranks=(3,), reads="mask", frequency=2),
    "stepped": Operation(lambda ops, x, context: x + ops.cast_like(x > 0.3, x)),
    "rounded": Operation(_rounded_with_gradient),
    "largest channel only": Operation(_largest_channel_only),
    "through half": Operation(_through_half),
    "infinite mask": Operation(_infinite_mask, reads="mask", is_last=True),
    "levels": Operation(_levels, is_last=True),
    "argmax": Operation(lambda ops, x, context: ops.argmax(x, -1), is_last=True),
    "integers": Operation(
        lambda ops, x, context: ops.cast(ops.clip(x, -500.0, 500.0) * 100, "int32"), is_last=True
    ),
    "positive": Operation(lambda ops, x, context: x > 0.01, is_last=True),
    # Each of these comes first, in a program whose input needs it.
    "wrapped": Operation(_wrapped, frequency=0),
    "without sentinel": Operation(_without_sentinel, frequency=0),
    "without nan": Operation(lambda ops, x, context: ops.nan_to_num(x), frequency=0),
}
