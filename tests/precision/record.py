"""Records a tiny model's inference and training in each precision, as zipped runs.

`OUT=folder python record.py` needs a CUDA device, and made the runs in `gpu/`.
"""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import interop

PRECISIONS = ("float32", "tf32", "bfloat16", "float16")


class Tiny(nn.Module):
    """Every width is a multiple of 8, which tensor cores need."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(8, 8, 3, bias=False)
        self.norm = nn.BatchNorm2d(8)
        self.relu = nn.ReLU()
        self.pool = nn.MaxPool2d(2)
        self.before = nn.LayerNorm(8)
        self.attention = nn.MultiheadAttention(8, 1, batch_first=True)
        self.mix = nn.Linear(32, 16)
        self.gelu = nn.GELU()
        self.drop = nn.Dropout(0.25)
        self.head = nn.Linear(16, 8)

    def forward(self, x):
        x = self.pool(self.relu(self.norm(self.conv(x)))).flatten(2).transpose(1, 2)
        y = self.before(x)
        x = x + self.attention(y, y, y, need_weights=False)[0]
        return self.head(self.drop(self.gelu(self.mix(x.flatten(1)))))


def build(device="cpu"):
    """The same on every machine and version of PyTorch."""
    model, random = Tiny(), np.random.RandomState(0)
    for name, it in model.state_dict().items():
        if it.is_floating_point():
            values = random.uniform(-1, 1, it.shape) * (
                it[0].numel() ** -0.5 if it.ndim > 1 else 0.2
            )
            it.copy_(torch.tensor(values + (it.ndim == 1 and name.endswith(("weight", "var")))))
    optimizer = torch.optim.AdamW(model.to(device).parameters(), 0.01)
    return {"model": model, "loss": nn.CrossEntropyLoss(), "optimizer": optimizer}


def batch(step, device):
    random = np.random.RandomState(step)
    x = np.round(random.normal(size=(4, 8, 6, 6)) * 2**13) / 2**13  # Short, so that they zip well.
    y = random.randint(8, size=4)
    return torch.tensor(x, dtype=torch.float32, device=device), torch.tensor(y, device=device)


def autocast(precision, device):
    half = precision.endswith("16")
    return torch.autocast(device, getattr(torch, precision) if half else None, half)


def infer(folder, precision, device):
    model, (x, _) = build(device)["model"].eval(), batch(0, device)
    with interop.Recorder(folder, precision=precision) as recorder, torch.no_grad():
        recorder.watch(model)
        with autocast(precision, device):
            outputs = model(x)
        recorder.predict(x, outputs)
    return outputs.double().cpu()


def train(folder, precision, device):
    """In float16, the first step overflows and is skipped."""
    model, loss, optimizer = build(device).values()
    scaled = precision == "float16"
    scaler = torch.amp.GradScaler(device, 2.0**22, backoff_factor=2.0**-10, enabled=scaled)
    torch.manual_seed(0)
    with interop.Recorder(folder, precision=precision) as recorder:
        recorder.watch(model)
        for step in range(2 + scaled):
            x, y = batch(step, device)
            weights = {name: it.clone() for name, it in model.state_dict().items()}
            optimizer.zero_grad()
            with autocast(precision, device):
                value = loss(model(x), y)
            scaler.scale(value).backward()
            scaler.unscale_(optimizer)
            gradients = {name: it.grad for name, it in model.named_parameters()}
            recorder.step(x, y, weights, value, gradients)
            scaler.step(optimizer)
            scaler.update()
        recorder.finish(model.state_dict())


def main(out, device="cuda"):
    print(torch.__version__, torch.cuda.get_device_name() if device == "cuda" else device)
    outputs = {}
    for precision in PRECISIONS:
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
        with tempfile.TemporaryDirectory() as scratch:
            outputs[precision] = infer(Path(scratch, "inference"), precision, device)
            train(Path(scratch, "training"), precision, device)
            for run in Path(scratch).iterdir():
                shutil.make_archive(Path(out, f"{run.name}-{precision}"), "zip", run)
        gap = (outputs[precision] - outputs["float32"]).abs().max()
        print(f"{precision}: outputs {gap:.1e} from float32")


if __name__ == "__main__":
    main(os.environ["OUT"])
