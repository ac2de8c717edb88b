"""Times programs in turns, so that a change in the machine's load falls on all of them."""

import gc
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

from interop.system import checkout

Key = TypeVar("Key")


class WrongResult(Exception):
    """A measured program failed, or did not do the work that it was timed for."""


class CannotRun(Exception):
    """This machine lacks something that the row needs."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    setup: float = 0.0
    """The seconds before the clock started: building the graph, and one step to warm it up."""
    output: bytes = b""
    """What the program computed, to be compared with the other side's."""


@dataclass(frozen=True)
class Timings:
    rounds: Sequence[Timing]

    @property
    def seconds(self) -> float:
        return median(timing.seconds for timing in self.rounds)

    @property
    def with_setup(self) -> float:
        return median(timing.seconds + timing.setup for timing in self.rounds)

    @property
    def outputs(self) -> set[bytes]:
        return {timing.output for timing in self.rounds}


def interleave(programs: Mapping[Key, Callable[[], Timing]], rounds: int) -> dict[Key, Timings]:
    """Each round runs every program once; every other round runs them backwards."""
    found: dict[Key, list[Timing]] = {key: [] for key in programs}
    for number in range(rounds):
        for key in list(programs)[:: -1 if number % 2 else 1]:
            gc.collect()
            found[key].append(programs[key]())
    return {key: Timings(timings) for key, timings in found.items()}


def time_command(
    command: Sequence[object], environment: Mapping[str, str], folder: Path = checkout.ROOT
) -> Timing:
    """From its start to its end. It must exit with 0."""
    words = [str(word) for word in command]
    begun = time.perf_counter()
    done = subprocess.run(
        words, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
    seconds = time.perf_counter() - begun
    if done.returncode != 0:
        said = (done.stdout[:300] + b" " + done.stderr[-300:]).decode(errors="replace")
        raise WrongResult(f"`{' '.join(words)}` exited with {done.returncode}: {said}")
    return Timing(seconds, output=done.stdout)
