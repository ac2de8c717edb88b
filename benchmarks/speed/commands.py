"""The rows that time a whole command, from the start of its process to the end."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness.timing import CannotRun, interleave, time_command
from benchmarks.speed.bench import Bench
from benchmarks.speed.table import Goal, Row

_SCRIPT = shutil.which("tfmirror", path=Path(sys.executable).parent)
_TFMIRROR = [_SCRIPT] if _SCRIPT else [sys.executable, "-m", "interop"]
_NUMPY = '`python -c "import numpy"`'
COMPARE = Row(
    "compare", "`tfmirror compare`", '`python -c "import tensorflow"`', Goal("×", 1.5, 1.2)
)
HELP = Row("help", "`tfmirror --help`", _NUMPY, Goal("×", 3))
LOGS = Row("logs", "`tfmirror logs`", _NUMPY, Goal("×", 3))
MAKE = Row("train-cs", "`make train-cs`", "`make train-py`", Goal("× faster", 2))

SHORT_COMMAND_ROUNDS = 3
"""A command that takes a tenth of a second gets this many times the rounds."""


def compare(bench: Bench) -> Iterator[Row]:
    row = replace(COMPARE, note=f"on `{bench.default_engine.name}`")
    yield _pair(bench, row, [*_TFMIRROR, "compare"], _importing("tensorflow"))


def show_help(bench: Bench) -> Iterator[Row]:
    yield _pair(bench, HELP, [*_TFMIRROR, "--help"], _importing("numpy"), SHORT_COMMAND_ROUNDS)


def logs(bench: Bench) -> Iterator[Row]:
    count = bench.sizes.log_lines
    losses = [0.6931 / (1 + step / 50) for step in range(count)]
    shapes = {"reference.log": "iter {:03d}: Loss={:.4f}\n", "port.log": "step {} - loss: {:.6f}\n"}
    for name, line in shapes.items():
        (bench.scratch / name).write_text("".join(map(line.format, range(count), losses)))
    command = [*_TFMIRROR, "logs", *(bench.scratch / name for name in shapes)]
    row = replace(LOGS, note=f"{count:,} lines each")
    yield _pair(bench, row, command, _importing("numpy"), SHORT_COMMAND_ROUNDS)


def make(bench: Bench) -> Iterator[Row]:
    if not shutil.which("make"):
        raise CannotRun("`make` is not on the PATH")
    row = replace(MAKE, note=f"on `{bench.default_engine.name}`")
    # Under `make bench ARGS=...`, these would inherit the benchmark's flags.
    yield _pair(bench, row, ["make", "train-cs", "ARGS="], ["make", "train-py", "ARGS="])


def _importing(module: str) -> list[str]:
    return [sys.executable, "-c", f"import {module}"]


def _pair(
    bench: Bench, row: Row, ours: Sequence[object], baseline: Sequence[object], repeats: int = 1
) -> Row:
    programs = [partial(time_command, command, bench.environment) for command in (ours, baseline)]
    timed, plain = interleave(dict(enumerate(programs)), repeats * bench.sizes.rounds).values()
    return replace(row, figures=(timed.seconds, plain.seconds))
