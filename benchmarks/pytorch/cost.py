"""What `tfmirror check` costs on a PyTorch model's inference, as whole commands."""

import os
import sys
from functools import partial
from pathlib import Path

import torch

import interop
from benchmarks.pytorch import resnet50
from benchmarks.speed.timing import interleave, time_command

LIMIT = 3.0
_ROUNDS = 5


def record(folder: Path) -> None:
    """Every layer on one image, with moving averages that are set from a batch."""
    torch.manual_seed(0)
    model = resnet50.build()
    with torch.no_grad():
        model(torch.randn(4, 3, 224, 224))
        torch.save(model.eval().state_dict(), folder / "resnet50.pt")
        with interop.Recorder(folder / "resnet50.run") as recorder:
            recorder.watch(model)
            recorder.predict(image := torch.randn(1, 3, 224, 224), model(image))


def measure(folder: Path) -> tuple[float, float]:
    """Seconds to import PyTorch, load the model and run it once; and to check the run."""
    record(folder)
    check = ["-m", "interop", "check", "resnet50.run", "--model", f"{resnet50.__file__}:load"]
    commands = {"plain": [resnet50.__file__], "check": check}
    timings = interleave(
        {
            name: partial(time_command, [sys.executable, *words], os.environ, folder)
            for name, words in commands.items()
        },
        _ROUNDS,
    )
    return timings["plain"].seconds, timings["check"].seconds
