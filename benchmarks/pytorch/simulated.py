"""A PyTorch port in a lower precision, simulated on the CPU.

bfloat16 and float16 are the CPU's own, under autocast. TF32 rounds the factors of each product.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

import interop
from benchmarks.models.pytorch import Batch
from benchmarks.pytorch.planted import INFERENCE, LAYERS, WEIGHTS

_FACTORS = {
    **dict.fromkeys(("mm", "bmm", "convolution"), (0, 1)),
    **dict.fromkeys(("addmm", "baddbmm"), (1, 2)),
    "convolution_backward": (0, 1, 2),
}


class _Tf32(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args = list(args)
        for index in _FACTORS.get(func.overloadpacket.__name__, ()):
            bits = args[index].view(torch.int32)
            args[index] = ((bits + (1 << 12)) & -(1 << 13)).view(torch.float32)
        return func(*args, **(kwargs or {}))


@contextmanager
def products_in(precision: str) -> Iterator[None]:
    with sdpa_kernel(SDPBackend.MATH), _Tf32() if precision == "tf32" else nullcontext():
        yield


def record(
    run: Path,
    port: dict[str, Any],
    batches: Iterable[Batch],
    precision: str,
    mode: str,
    *,
    stated: bool = True,
) -> Path:
    """float16 starts with a loss scale that is too large, so its first step is skipped."""
    model, loss, scheduler = port["model"], port["loss"], port["optimizer"]
    optimizer, half = getattr(scheduler, "optimizer", scheduler), precision.endswith("16")
    autocast = torch.autocast("cpu", getattr(torch, precision) if half else None, half)
    scaler = torch.amp.GradScaler(
        "cpu", 2.0**30, backoff_factor=2.0**-18, enabled=precision == "float16"
    )
    has_dropout = any(isinstance(part, torch.nn.Dropout) and part.p for part in model.modules())
    with interop.Recorder(run, precision=precision if stated else "float32") as recorder:
        if mode in (INFERENCE, LAYERS) or has_dropout:
            recorder.watch(model)
        model.train(mode != INFERENCE)
        for x, y in ((torch.tensor(x), torch.tensor(y)) for x, y in batches):
            if mode == INFERENCE:
                with products_in(precision), autocast:
                    outputs = model(x)
                recorder.predict(x, outputs)
                continue
            weights = {name: weight.clone() for name, weight in model.state_dict().items()}
            optimizer.zero_grad()
            with products_in(precision):
                with autocast:
                    value = loss(model, x, y)
                scaler.scale(value).backward()
            scaler.unscale_(optimizer)
            gradients = {name: weight.grad for name, weight in model.named_parameters()}
            recorder.step(x, y, weights, value, None if mode == WEIGHTS else gradients)
            scaler.step(optimizer)
            scaler.update()
            if scheduler is not optimizer:
                with warnings.catch_warnings(action="ignore"):  # Of the step that was skipped.
                    scheduler.step()
        if mode != INFERENCE:
            recorder.finish(model.state_dict())
    return run
