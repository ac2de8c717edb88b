"""`python -m benchmarks.export [MODEL ...]`. It exits with 1 unless every written target holds.

Times are CPU seconds in one warm process, with the model built beforehand. They leave out the
imports and loading, which both sides share.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.export import models
from interop.export import targets
from interop.export.exporter import export
from interop.models.loading import is_pytorch
from interop.report.table import markdown

NAMES = ("convnet", "resnet", "gru", "transformer", "mobilenet_v2", "pytorch_resnet")
PICTURES = np.random.default_rng(0).normal(size=(2, 3, 32, 32)).astype(np.float32)


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    before = sum(os.times()[:4])
    result = action()
    return sum(os.times()[:4]) - before, result


def own_export(model: Any, file: Path) -> None:
    """With the framework's defaults."""
    if is_pytorch(model):
        import torch

        torch.onnx.export(model, (torch.tensor(PICTURES),), file, verbose=False)
    else:
        model.export(str(file), format="onnx", verbose=False)


def measure(name: str, folder: Path) -> tuple[list[str], bool]:
    model, data = getattr(models, name)(), None
    if is_pytorch(model):
        np.savez(data := folder / "data.npz", x=PICTURES)
    else:  # Keras exports only a model that has been called.
        model(np.ones((1, *model.inputs[0].shape[1:]), model.inputs[0].dtype))
    with patch("interop.export.original.load", lambda *_, **__: {"model": model}):
        ours = partial(export, f"{models.__file__}:{name}", folder / name, data=data)
        if name == NAMES[0] or is_pytorch(model):  # Each side imports more when first used.
            own_export(model, folder / "own.onnx")
            ours(names=["onnx", "ort"])
        own, _ = timed(partial(own_export, model, folder / "own.onnx"))
        onnx, _ = timed(partial(ours, names=["onnx"]))
        every, result = timed(partial(ours, names=targets.NAMES))
    results = {it.target: it.result for it in result.checks}
    holds = all(it.result in ("verified", "simulated", "not written") for it in result.checks)
    costs = [f"{own:.1f} s", f"{onnx / own:.1f}×", f"{every / own:.1f}×"]
    print(name, *results.values(), *costs, file=sys.stderr, flush=True)
    return [name, *results.values(), *costs], holds


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.export", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"some of {', '.join(NAMES)}")
    chosen = parser.parse_args().models or NAMES
    if unknown := set(chosen) - set(NAMES):
        parser.error(f"there is no model {min(unknown)!r}")
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        rows = [measure(it, Path(folder)) for it in NAMES if it in (NAMES[0], *chosen)]
    heading = ["model", *targets.NAMES, "own export", "`--targets onnx`", "all targets"]
    print(markdown([heading, *(row for row, _ in rows)]))
    return int(not all(holds for _, holds in rows))


if __name__ == "__main__":
    raise SystemExit(main())
