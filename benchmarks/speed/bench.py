"""What every measurement shares: its sizes, a scratch folder, and the built engines."""

import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from benchmarks.harness.timing import CannotRun
from interop.sample.engines.dotnet.choose import Engine, prepare_engine

FACTOR = 10
"""How much larger the second size of each growth check is."""


@dataclass(frozen=True)
class Sizes:
    """The sizes for growth are the smaller of each pair."""

    rounds: int = 5
    steps: int = 10_000
    recorder_steps: int = 200
    log_lines: int = 1_000
    growth_steps: int = 10_000
    growth_rows: int = 500
    growth_units: int = 100
    growth_run_steps: int = 50
    """The length of the runs whose rows or parameters grow."""
    wide_steps: int = 200
    checked_bytes: int = 10**9


QUICK = Sizes(
    rounds=1,
    steps=50,
    recorder_steps=3,
    log_lines=20,
    growth_steps=20,
    growth_rows=8,
    growth_units=2,
    growth_run_steps=4,
    wide_steps=3,
    checked_bytes=5 * 10**6,
)


@dataclass
class Bench:
    sizes: Sizes
    scratch: Path
    wanted: Collection[str] = ()
    """The names of the rows to measure."""
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    """For commands: the user's own, from before this process imported TensorFlow."""

    @cached_property
    def capi(self) -> Engine:
        return prepare_engine("capi")

    @cached_property
    def default_engine(self) -> Engine:
        """What a command uses without `--engine`. Asking for it fills the build cache."""
        return prepare_engine("auto")

    def require_disk(self, needed: int) -> None:
        if shutil.disk_usage(self.scratch).free < 1.1 * needed:
            raise CannotRun(f"needs {1.1 * needed / 1e9:.1f} GB free in the temporary folder")
