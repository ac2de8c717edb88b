"""`python -m benchmarks.export [MODEL ...]`. It exits with 1 unless every written target holds,
and every whole command is within its limit.

The first costs are wall-clock times of whole commands, on a saved model. The others are CPU seconds
in one warm process, and leave out the imports and loading, which both sides share.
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

from benchmarks.export import models, own
from benchmarks.speed.timing import interleave, time_command
from interop.export import targets
from interop.export.exporter import export
from interop.frontends.loading import is_pytorch
from interop.report.table import markdown

NAMES = ("convnet", "resnet", "gru", "transformer", "mobilenet_v2", "pytorch_resnet")
LIMIT = 2.0


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    before = sum(os.times()[:4])
    result = action()
    return sum(os.times()[:4]) - before, result


def whole_commands(source: str, data: Path | None, to: Path, rounds: int) -> tuple[float, float]:
    """Seconds for the framework's own export to ONNX, and for ours to all targets."""
    commands = {
        "own": [own.__name__, source, to.with_suffix(".onnx")],
        "ours": ["interop", "export", source, "--to", to, *(["--data", data] if data else [])],
    }
    timings = interleave(
        {
            side: partial(time_command, [sys.executable, "-m", *words], os.environ)
            for side, words in commands.items()
        },
        rounds,
    )
    return timings["own"].seconds, timings["ours"].seconds


def measure(name: str, folder: Path, rounds: int) -> tuple[list[str], bool]:
    model, data = getattr(models, name)(), None
    source = f"{models.__file__}:{name}"
    if is_pytorch(model):
        np.savez(data := folder / "data.npz", x=own.PICTURES)
    elif name != "transformer":  # It has code of its own.
        model.save(source := str(folder / f"{name}.keras"))
    theirs = partial(own.exporter(model), folder / "own.onnx")
    with patch("interop.export.original.load", lambda *_, **__: {"model": model}):
        ours = partial(export, source, folder / name, data=data)
        if name == NAMES[0] or is_pytorch(model):  # Each side imports more when first used.
            theirs()
            ours(names=targets.NAMES)
        alone, _ = timed(theirs)
        onnx, _ = timed(partial(ours, names=["onnx"]))
        every, result = timed(partial(ours, names=targets.NAMES))
    script, command = whole_commands(source, data, folder / name, rounds)
    results = {it.target: it.result for it in result.checks}
    holds = all(it.result in ("verified", "simulated", "not written") for it in result.checks)
    costs = [f"{script:.1f} s", f"{command / script:.2f}×"]
    costs += [f"{alone:.1f} s", f"{onnx / alone:.1f}×", f"{every / alone:.1f}×"]
    print(name, *results.values(), *costs, file=sys.stderr, flush=True)
    return [name, *results.values(), *costs], holds and command <= LIMIT * script


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.export", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"some of {', '.join(NAMES)}")
    parser.add_argument("--rounds", type=int, default=3, help="of each whole command (3)")
    args = parser.parse_args()
    chosen = args.models or NAMES
    if unknown := set(chosen) - set(NAMES):
        parser.error(f"there is no model {min(unknown)!r}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        rows = [measure(it, Path(folder), args.rounds) for it in NAMES if it in (NAMES[0], *chosen)]
    costs = "own script", "`tfmirror export`", "own export, warm", "`--targets onnx`", "all targets"
    print(markdown([["model", *targets.NAMES, *costs], *(row for row, _ in rows)]))
    return int(not all(holds for _, holds in rows))


if __name__ == "__main__":
    raise SystemExit(main())
