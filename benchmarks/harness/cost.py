"""What tfmirror's work costs, as a multiple of a plain program's."""

import os
import resource
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness.answers import Answer
from benchmarks.harness.report import show
from benchmarks.harness.timing import interleave, time_command
from interop.system import checkout


class Cost(NamedTuple):
    name: str
    plain: float
    ours: float
    answer: Answer | None = None
    """It must agree, since a check that gave up early would look fast."""


def of_commands(
    name: str, plain: list[Any], ours: list[Any], rounds: int, folder: Path = checkout.ROOT
) -> Cost:
    """Times `python` with the `plain` arguments, and `tfmirror` with ours. Each must succeed."""
    python = {"plain": [sys.executable, *plain], "ours": [sys.executable, "-m", "interop", *ours]}
    timers = {side: partial(time_command, python[side], os.environ, folder) for side in python}
    timings = interleave(timers, rounds)
    return Cost(name, timings["plain"].seconds, timings["ours"].seconds)


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # Here `getrusage` starts from the peak of the parent process.
        status = Path("/proc/self/status").read_text(encoding="utf-8")
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def judge(title: str, costs: Sequence[Cost], limit: float) -> Iterator[str]:
    """Shows the costs, and gives the ways in which they fall short."""
    rows = [["", "plain, s", "tfmirror, s", "ratio"]]
    for name, plain, ours, answer in costs:
        rows.append([name, f"{plain:.2f}", f"{ours:.2f}", f"{ours / plain:.2f}"])
        if answer and not answer.agrees:
            yield f"{name}: the timed run is {answer.outcome}: {answer.summary}"
        elif ours > limit * plain:
            yield f"{name} costs {ours / plain:.2f} times the plain program, over {limit:g}"
    show(title, rows)
