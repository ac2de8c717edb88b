"""The C# sources: beside the package in a checkout, inside it when installed from a wheel."""

import os
from pathlib import Path

from interop.base.errors import SetupError
from interop.system import checkout

PROJECT = "TfMirror.csproj"

_OTHER_PROJECTS = {"Recorder", "Example", "Convnet", "Tokenizer", "Libraries", "Transformer"}
_BUILD_OUTPUT = {"bin", "obj"}
_SUFFIXES = {".cs", ".csproj", ".props", ".targets"}


def csharp_dir() -> Path:
    for folder in (checkout.ROOT / "interop" / "csharp", checkout.ROOT / "csharp"):
        if (folder / PROJECT).is_file():
            return folder
    raise SetupError(f"the C# sources are missing from {checkout.ROOT}; install tfmirror again")


def project_files(folder: Path, *, everything: bool = False) -> dict[str, bytes]:
    """What the engines are built from, or every project's files, by relative path in order."""
    others = set() if everything else _OTHER_PROJECTS
    files = {}
    for parent, folders, names in os.walk(folder):
        skipped = _BUILD_OUTPUT | (others if Path(parent) == folder else set())
        folders[:] = [name for name in folders if name not in skipped and name[0] != "."]
        for name in names:
            path = Path(parent, name)
            if path.suffix in _SUFFIXES and name[0] != ".":
                files[path.relative_to(folder).as_posix()] = path.read_bytes()
    return dict(sorted(files.items()))
