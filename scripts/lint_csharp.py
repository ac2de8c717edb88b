"""Runs `dotnet format` on all the C#, and builds `PROJECTS` with warnings as errors."""

import sys
from pathlib import Path

from benchmarks.speed import plain_csharp
from interop.base.errors import SetupError
from interop.sample.engines.dotnet.feed import chosen_feed
from interop.sample.engines.dotnet.sdk import find_sdk
from interop.sample.engines.dotnet.workspace import RestoreError, Workspace, scratch_folder
from interop.system import checkout
from interop.system.csharp_sources import PROJECT, csharp_dir, project_files
from scripts.nuget_project import TENSORFLOW_NET, project_with

# Each project, and the engine whose packages it needs. The examples compile Recorder.cs too.
# The other examples are built by their tests, which allow no warning either.
PROJECTS = (
    (PROJECT, "capi"),
    ("Example/Example.csproj", "capi"),
    ("Convnet/Convnet.csproj", "capi"),
    plain_csharp.NETWORK,
    (PROJECT, "tfnet"),
    ("Recorder/Recorder.csproj", "tfnet"),
    plain_csharp.TFNET,
)


def lint() -> None:
    files = project_files(csharp_dir(), everything=True) | plain_csharp.files()
    # The recorder is dropped into a user's project, and has none of its own.
    # TorchSharp is too large to fetch for a lint, so its attachment is checked for layout only.
    files["Recorder/Recorder.csproj"] = project_with(TENSORFLOW_NET).replace(
        b"<ItemGroup>", b'<ItemGroup><Compile Remove="TorchSharp/*.cs" />'
    )
    files[".editorconfig"] = (checkout.ROOT / ".editorconfig").read_bytes()
    with scratch_folder() as scratch:
        spaces = [Workspace(Path(scratch), find_sdk(), e, csharp_dir(), p) for p, e in PROJECTS]
        spaces[0].fill(files)
        # Layout needs no project, so this reaches every file even where a package is missing.
        spaces[0].dotnet("format", "whitespace", "src", "--folder", "--verify-no-changes")
        for space in spaces:
            space.restore(chosen_feed())
            space.compile("-warnaserror")
            space.dotnet("format", f"src/{space.project}", "--no-restore", "--verify-no-changes")
            print(f"C#: {space.project} is clean for {space.engine}", flush=True)


def main() -> int:
    try:
        lint()
    except RestoreError as error:
        print(f"C#: the code for TensorFlow.NET was checked for layout only.\n{error}")
    except SetupError as error:
        print(f"C#: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
