"""The references: small PyTorch models, each with its loss, optimizer and batches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn, optim
from torch.nn import functional

from benchmarks.ports.rules import SCHEDULES
from interop.base.arrays import Array

WIDTH, HEADS, WORDS, LENGTH, CLASSES = 16, 2, 13, 6, 3


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 4, 3, 1, 1, bias=False), nn.BatchNorm2d(4)
        self.layer1, self.layer2 = Residual(4, 4, 1), Residual(4, 8, 2)
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(8, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = self.layer2(self.layer1(functional.relu(self.bn1(self.conv1(x)))))
        return self.fc(self.avgpool(x).flatten(1))


class LeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 4, 3), nn.Conv2d(4, 6, 3)
        self.fc1, self.fc2 = nn.Linear(54, 10), nn.Linear(10, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(functional.relu(self.conv1(x)), 2)
        x = functional.relu(self.conv2(x)).flatten(1)
        return self.fc2(torch.tanh(self.fc1(x)))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln_1, self.c_attn = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.c_proj, self.ln_2 = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        self.c_fc, self.gelu = nn.Linear(WIDTH, 2 * WIDTH), nn.GELU("tanh")
        self.c_out = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.c_attn(self.ln_1(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.c_proj(y.transpose(1, 2).flatten(2))
        return x + self.c_out(self.gelu(self.c_fc(self.ln_2(x))))


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(WORDS, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.h, self.ln_f = nn.Sequential(Block(), Block()), nn.LayerNorm(WIDTH)
        self.lm_head = nn.Linear(WIDTH, WORDS, bias=False)
        self.wte.weight = self.lm_head.weight

    def forward(self, ids: Tensor) -> Tensor:
        return self.lm_head(self.ln_f(self.h(self.wte(ids) + self.wpe(torch.arange(ids.size(1))))))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 24, 0.0, "gelu", batch_first=True)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.layer(self.embed(ids), src_key_padding_mask=ids == 0)[:, 0])


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.gru = nn.Embedding(WORDS, 5), nn.GRU(5, 7, batch_first=True)
        self.head = nn.Linear(7, CLASSES)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.gru(self.embed(ids))[0][:, -1])


def mlp() -> nn.Module:
    hidden = nn.Linear(6, 32), nn.ReLU(), nn.Dropout(0.25), nn.Linear(32, 8), nn.Tanh()
    return nn.Sequential(*hidden, nn.Linear(8, CLASSES))


def autoencoder() -> nn.Module:
    down = nn.Conv2d(3, 6, 3, 1, 1), nn.GroupNorm(2, 6), nn.SiLU(), nn.AvgPool2d(2)
    return nn.Sequential(*down, nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(6, 3, 1))


def _gpt_optimizer(model: nn.Module) -> Any:
    matrices = [w for w in model.parameters() if w.ndim > 1]
    others: Any = {"params": [w for w in model.parameters() if w.ndim < 2], "weight_decay": 0.0}
    optimizer = optim.AdamW([{"params": matrices}, others], 0.01, (0.9, 0.95), weight_decay=0.1)

    def clip(*_: Any) -> None:
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)

    optimizer.register_step_pre_hook(clip)
    return optim.lr_scheduler.LambdaLR(optimizer, SCHEDULES["warm_cosine"])


def _next_word(model: nn.Module, ids: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(model(ids).flatten(0, 1), targets.flatten())


def _classes(model: nn.Module, x: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(model(x), targets)


Batch = tuple[Array, Array]
Random = np.random.Generator


def _labelled(rows: int, *shape: int) -> Callable[[Random], Batch]:
    return lambda rng: (
        rng.normal(size=(rows, *shape)).astype("f4"),
        rng.integers(CLASSES, size=rows),
    )


def _text(random: Random) -> Batch:
    ids = random.integers(1, WORDS, (6, LENGTH + 1))
    return ids[:, :-1], ids[:, 1:]


def _padded(random: Random) -> Batch:
    shown = np.arange(LENGTH) < random.integers(2, LENGTH + 1, (6, 1))
    return _text(random)[0] * shown, random.integers(CLASSES, size=6)


def _images(random: Random) -> Batch:
    x = random.random((4, 3, 8, 8), "f4")
    return x, x


@dataclass(frozen=True)
class Entry:
    model: Callable[[], nn.Module]
    batch: Callable[[Random], Batch]
    optimizer: Callable[[nn.Module], Any]
    loss: Callable[[nn.Module, Tensor, Tensor], Tensor] = _classes

    def parts(self, seed: int) -> dict[str, Any]:
        """The arguments of a check. No scale, offset or average is at its neutral value."""
        torch.manual_seed(seed)
        model = self.model()
        for values in model.state_dict().values():
            if values.ndim == 1:
                values += 0.2 * torch.rand_like(values)
        return {"model": model, "loss": self.loss, "optimizer": self.optimizer(model)}

    def batches(self, seed: int, count: int) -> list[Batch]:
        random = np.random.default_rng(seed)
        return [self.batch(random) for _ in range(count)]


REFERENCES = {
    "mlp": Entry(mlp, _labelled(32, 6), lambda net: optim.Adam(net.parameters(), 0.01)),
    "lenet": Entry(
        LeNet,
        _labelled(8, 1, 12, 12),
        lambda net: optim.lr_scheduler.StepLR(optim.SGD(net.parameters(), 0.05, 0.9), 2, 0.5),
    ),
    "resnet": Entry(
        ResNet,
        _labelled(6, 3, 8, 8),
        lambda net: optim.SGD(net.parameters(), 0.05, 0.9, weight_decay=5e-4, nesterov=True),
    ),
    "gpt": Entry(Gpt, _text, _gpt_optimizer, _next_word),
    "encoder": Entry(Encoder, _padded, lambda net: optim.Adam(net.parameters(), 0.01)),
    "gru": Entry(Reader, _padded, lambda net: optim.RMSprop(net.parameters(), 0.01)),
    "autoencoder": Entry(
        autoencoder,
        _images,
        lambda net: optim.Adagrad(net.parameters(), 0.05),
        lambda model, x, y: functional.mse_loss(model(x), y),
    ),
}
