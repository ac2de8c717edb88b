"""Tiny modules that between them do what real ones do."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


def seeded(build, seed=0):
    """With weights and averages that are not at their neutral values."""
    torch.manual_seed(seed)
    model = build()
    for name, it in model.state_dict().items():
        if it.is_floating_point() and it.ndim == 1:
            it += 0.2 * torch.rand_like(it) * (1 if "var" in name else torch.randn_like(it).sign())
    return model


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def tokens(*shape, seed=0):
    return np.random.default_rng(seed).integers(1, 11, shape)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(4)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.relu(self.norm(self.conv(x))).clone()
        out += x
        return self.relu(out)


class ConvNet(nn.Module):
    def __init__(self, rate=0.25):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, 2, 1)
        self.block = Block()
        self.drop = nn.Dropout(rate)
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        x = F.max_pool2d(self.block(F.leaky_relu(self.stem(x.float()), 0.1)), 2)
        return self.head(self.drop(x.flatten(1)))


class SpelledGelu(nn.Module):
    def forward(self, x):
        return 0.5 * x * (1 + torch.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


class SpelledRms(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(8))

    def forward(self, x):
        x = x.to(torch.float32)
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


class SpelledAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(8, 24)
        self.register_buffer("seen", torch.ones(6, 6).tril())

    def forward(self, x):
        q, k, v = (it.unflatten(2, (2, 4)).transpose(1, 2) for it in self.qkv(x).split(8, 2))
        scores = (q @ k.transpose(-2, -1)) / 2
        scores = scores.masked_fill(self.seen[: x.size(1), : x.size(1)] == 0, float("-inf"))
        return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)


@dataclass
class Output:
    logits: torch.Tensor
    hidden: torch.Tensor
    cache: None = None


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 8)
        self.norm = SpelledRms()
        self.attend = SpelledAttention()
        self.gelu = SpelledGelu()
        self.encoder = nn.TransformerEncoderLayer(8, 2, 12, 0.0, batch_first=True)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids, mask=None):
        x = self.embed(ids) + torch.sin(torch.arange(8) / 7)
        x = self.gelu(x + self.attend(self.norm(x)))
        x = self.encoder(x, src_key_padding_mask=None if mask is None else mask == 0)
        return Output(self.head(x), x)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 4, batch_first=True)
        self.lstm = nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True)
        self.attention = nn.MultiheadAttention(6, 2, batch_first=True)

    def forward(self, x):
        x, (h, _) = self.lstm(self.gru(x)[0])
        return {"mixed": self.attention(x, x, x)[0], "last": h[-1]}


class Aliases(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(4, 4)

    def forward(self, x):
        x *= 2
        y = self.dense(x)
        left, turned = y[:, :2], y.T
        y[:, 1] = y[:, 3] * 3
        left.data.mul_(x[:, :2])
        made = torch.empty(len(x), 4)
        torch.add(y.detach(), 1, out=made)
        return turned.T * y, left.sum(1), made


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.ConvTranspose2d(2, 4, 3, 2, 1, output_padding=1)
        self.groups = nn.GroupNorm(2, 4)
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 3, padding="same"))
        self.each = nn.InstanceNorm2d(8)

    def forward(self, x):
        x = F.silu(self.groups(self.up(F.pad(x, (1, 0, 0, 1)))))
        x = self.each(torch.cat([x, self.conv(x)], 1))
        return F.interpolate(F.avg_pool2d(x, 3, 2, 1), scale_factor=2, mode="bilinear").softmax(1)


MASK = np.arange(5) < np.array([[5], [3], [4]])

CASES = {
    "convnet": (ConvNet, normal(3, 3, 8, 8)),
    "language": (Language, {"ids": tokens(3, 5), "mask": MASK.astype(np.int32)}),
    "recurrent": (Recurrent, normal(3, 5, 3)),
    "aliases": (Aliases, normal(24, 4)),
    "decoder": (Decoder, normal(3, 2, 3, 3)),
}
