"""The layers that programs are made of: each a PyTorch module, and the same one in Keras.

They take a tensor whose channels come last, and one more input if they read one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.generated.operations import Context
from interop.base.arrays import Array

Shape = tuple[int, ...]
VOCABULARY = 3000
KerasLayer = tuple[str, dict[str, Any], list[Array]]
"""The name of its class, its settings and its weights."""


class Layer(nn.Module):
    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__()

    def in_keras(self) -> KerasLayer:
        raise NotImplementedError

    def call_in_keras(self, layer: Any, x: Any, extra: Any) -> Any:
        return layer(x)


def _arrays(*tensors: Any) -> list[Array]:
    return [tensor.detach().numpy() for tensor in tensors]


def _channels_first(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    between = range(1, x.ndim - 1)
    y = function(x.permute(0, x.ndim - 1, *between))
    return y.permute(0, *(axis + 1 for axis in between), 1)


class Dense(Layer):
    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__(shape, context)
        self.linear = nn.Linear(shape[-1], context.one_of(shape[-1], shape[-1], 3, 5, 16, 32))

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x)

    def in_keras(self) -> KerasLayer:
        weights = _arrays(self.linear.weight.T, self.linear.bias)
        return "Dense", {"units": self.linear.out_features}, weights


class Convolution(Layer):
    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__(shape, context)
        kind = nn.Conv1d if len(shape) == 3 else nn.Conv2d
        self.convolution = kind(shape[-1], context.one_of(shape[-1], 4, 8), 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return _channels_first(self.convolution, x)

    def in_keras(self) -> KerasLayer:
        kernel = self.convolution.weight
        weights = _arrays(kernel.permute(*range(2, kernel.ndim), 1, 0), self.convolution.bias)
        settings = {"filters": len(kernel), "kernel_size": 3, "padding": "same"}
        return f"Conv{kernel.ndim - 2}D", settings, weights


class LayerNormalization(Layer):
    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__(shape, context)
        self.norm = nn.LayerNorm(shape[-1], context.one_of(1e-3, 1e-5))

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x)

    def in_keras(self) -> KerasLayer:
        weights = _arrays(self.norm.weight, self.norm.bias)
        return "LayerNormalization", {"epsilon": self.norm.eps}, weights


class BatchNormalization(Layer):
    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__(shape, context)
        kind = nn.BatchNorm2d if len(shape) == 4 else nn.BatchNorm1d
        self.norm = kind(shape[-1])
        self.norm.running_mean = torch.randn(shape[-1]) / 3
        self.norm.running_var = torch.rand(shape[-1]) + 0.3

    def forward(self, x: Tensor) -> Tensor:
        return _channels_first(self.norm, x)

    def in_keras(self) -> KerasLayer:
        norm = self.norm
        weights = _arrays(norm.weight, norm.bias, norm.running_mean, norm.running_var)
        return "BatchNormalization", {"epsilon": norm.eps}, weights


class Embedding(Layer):
    """It adds each row's embedding to all of that row's positions."""

    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__(shape, context)
        self.table = nn.Embedding(VOCABULARY, shape[-1])
        self.row = (*[1] * (len(shape) - 2), shape[-1])

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        return x + self.table(ids).reshape(-1, *self.row)

    def in_keras(self) -> KerasLayer:
        settings = {"input_dim": VOCABULARY, "output_dim": self.row[-1]}
        return "Embedding", settings, _arrays(self.table.weight)

    def call_in_keras(self, layer: Any, x: Any, extra: Any) -> Any:
        from keras import layers

        row = layers.Reshape(self.row, dtype=layer.dtype_policy)(layer(extra))
        return layers.Add(dtype=layer.dtype_policy)([x, row])


class Attention(Layer):
    """Its scores may run into the thousands."""

    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__(shape, context)
        self.heads = 2 - shape[-1] % 2
        self.attention = nn.MultiheadAttention(shape[-1], self.heads, batch_first=True)
        with torch.no_grad():
            self.attention.in_proj_weight[: 2 * shape[-1]] *= context.one_of(1, 1, 3, 40)

    def forward(self, x: Tensor) -> Tensor:
        return self.attention(x, x, x)[0]

    def in_keras(self) -> KerasLayer:
        attention, width = self.attention, self.attention.embed_dim
        by_head = self.heads, width // self.heads
        weights = []
        parts = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
        for kernel, bias in zip(*parts, strict=True):
            weights += [kernel.T.reshape(width, *by_head), bias.reshape(by_head)]
        weights += [attention.out_proj.weight.T.reshape(*by_head, width), attention.out_proj.bias]
        settings = {"num_heads": self.heads, "key_dim": by_head[1]}
        return "MultiHeadAttention", settings, _arrays(*weights)

    def call_in_keras(self, layer: Any, x: Any, extra: Any) -> Any:
        return layer(x, x)


class Recurrent(Layer):
    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__(shape, context)
        self.lstm: Any = nn.LSTM(shape[-1], context.one_of(4, 8), batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        # Autocast has no half-precision LSTM on most processors.
        with torch.autocast("cpu", enabled=False):
            return self.lstm(x.to(self.lstm.weight_ih_l0.dtype))[0]

    def in_keras(self) -> KerasLayer:
        lstm = self.lstm
        bias = lstm.bias_ih_l0 + lstm.bias_hh_l0
        weights = _arrays(lstm.weight_ih_l0.T, lstm.weight_hh_l0.T, bias)
        return "LSTM", {"units": lstm.hidden_size, "return_sequences": True}, weights


class Pooling(Layer):
    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__(shape, context)
        self.takes_largest, self.size = context.one_of(True, False), min(2, *shape[1:3])

    def forward(self, x: Tensor) -> Tensor:
        pool = functional.max_pool2d if self.takes_largest else functional.avg_pool2d
        return _channels_first(lambda image: pool(image, self.size), x)

    def in_keras(self) -> KerasLayer:
        kind = "MaxPooling2D" if self.takes_largest else "AveragePooling2D"
        return kind, {"pool_size": self.size}, []


class Resizing(Layer):
    def __init__(self, shape: Shape, context: Context) -> None:
        super().__init__(shape, context)
        self.size = context.one_of((7, 5), (16, 16), (3, 64), (11, 9))

    def forward(self, x: Tensor) -> Tensor:
        return _channels_first(
            lambda image: functional.interpolate(image, self.size, mode="bilinear"), x
        )

    def in_keras(self) -> KerasLayer:
        return "Resizing", {"height": self.size[0], "width": self.size[1]}, []


@dataclass(frozen=True)
class LayerKind:
    make: type[Layer]
    ranks: tuple[int, ...] = (2, 3, 4)
    reads: str = ""
    is_last: bool = False
    frequency: float = 3.0


LAYERS = {
    "dense": LayerKind(Dense, frequency=16),
    "convolution": LayerKind(Convolution, ranks=(3, 4), frequency=6),
    "layer normalization": LayerKind(LayerNormalization),
    "batch normalization": LayerKind(BatchNormalization),
    "embedding": LayerKind(Embedding, reads="ids", frequency=1.5),
    "attention": LayerKind(Attention, ranks=(3,), frequency=5),
    "recurrent": LayerKind(Recurrent, ranks=(3,), frequency=2),
    "pooling": LayerKind(Pooling, ranks=(4,), frequency=5),
    "resizing": LayerKind(Resizing, ranks=(4,), frequency=5),
}


def made(kind: LayerKind, shape: Shape, context: Context) -> Layer:
    """With weights like trained ones: no bias is zero, and no scale is one."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(context.seed)
        layer = kind.make(shape, context)
        for weight in layer.parameters():
            weight.mul_(3**0.5)
            if weight.ndim == 1:
                weight.add_(torch.randn(weight.shape) / 5)
    return layer
