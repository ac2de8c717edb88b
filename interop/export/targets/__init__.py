"""One module a target. Each has the two functions of `Target`."""

from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from interop.export.verify import Check, Verifier

NAMES = ("onnx", "ort", "mps", "web")
WITHOUT_EXTRA = ("mps",)


class Target(Protocol):
    def write(self, verifier: Verifier, folder: Path) -> None:
        """Write the files of its source into an empty folder."""

    def verify(self, verifier: Verifier, folder: Path) -> list[Check]:
        """Run the files as they are on disk. A damaged file gives a check that failed."""


def load(name: str) -> Target:
    return cast(Target, import_module(f"{__name__}.{name}"))
