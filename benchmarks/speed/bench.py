"""What every measurement shares: its sizes, a scratch folder, and the built engines."""

import os
import shutil
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from benchmarks.speed.timing import CannotRun
from interop.base.errors import SetupError
from interop.sample.engines.dotnet.choose import Engine, prepare_engine
from interop.sample.engines.dotnet.sdk import find_sdk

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
    warm_up_steps: int = 20_000
    """The steps over which the memory of TensorFlow.NET's process settles."""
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
    warm_up_steps=10,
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
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    """For commands: the user's own, from before this process imported TensorFlow."""

    @property
    def has_sdk(self) -> bool:
        try:
            find_sdk()
        except SetupError:
            return False
        return True

    @cached_property
    def capi(self) -> Engine:
        return prepare_engine("capi")

    @cached_property
    def default_engine(self) -> Engine:
        """What a command uses without `--engine`. Asking for it fills the build cache."""
        return prepare_engine("auto")

    @property
    def tfnet(self) -> Engine:
        if self.default_engine.name != "tfnet":
            raise CannotRun("TensorFlow.NET could not be restored; `tfmirror doctor` says more")
        return self.default_engine

    @property
    def tfmirror(self) -> list[str]:
        script = shutil.which("tfmirror", path=Path(sys.executable).parent)
        return [script] if script else [sys.executable, "-m", "interop"]

    def require_disk(self, needed: int) -> None:
        if shutil.disk_usage(self.scratch).free < 1.1 * needed:
            raise CannotRun(f"needs {1.1 * needed / 1e9:.1f} GB free in the temporary folder")

    def clear(self) -> None:
        shutil.rmtree(self.scratch)
        self.scratch.mkdir()
