"""Builds and runs the C# baselines."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.harness.timing import Timing, time_command
from interop.runs.csharp_recorder import RECORDER
from interop.sample.engines.dotnet.feed import chosen_feed
from interop.sample.engines.dotnet.sdk import find_sdk
from interop.sample.engines.dotnet.workspace import Workspace
from interop.system.csharp_sources import project_files
from interop.system.quiet_tensorflow import QUIET_CPU

SOURCES = Path(__file__).with_name("csharp")

# Each project, and the engine whose packages it needs.
NETWORK = ("PlainNetwork/PlainNetwork.csproj", "capi")
TFNET = ("PlainTfNet/PlainTfNet.csproj", "tfnet")


def files() -> dict[str, bytes]:
    """Both projects, by relative path."""
    return {**project_files(SOURCES), "PlainNetwork/Recorder.cs": RECORDER.source()}


def build(project: tuple[str, str], folder: Path) -> Callable[..., Timing]:
    """A function that runs the program with some arguments. Its output is the float32 losses."""
    (path, engine), sdk = project, find_sdk()
    folder.mkdir()
    workspace = Workspace(folder, sdk, engine, SOURCES, path)
    workspace.fill(files())
    workspace.restore(chosen_feed())
    assembly = workspace.compile() / f"{Path(path).stem}.dll"

    def run(*arguments: object) -> Timing:
        whole = time_command([sdk.dotnet, assembly, *arguments], sdk.environment() | QUIET_CPU)
        seconds, *losses = map(float, whole.output.splitlines()[-1].split())
        return Timing(seconds, output=np.array(losses, np.float32).tobytes())

    return run
