"""Turns `--engine` into an engine that is built and ready to train."""

from dataclasses import dataclass
from pathlib import Path

from interop.base.errors import InputError
from interop.sample.engines.dotnet.build import Build, locked
from interop.sample.engines.dotnet.feed import FEED_VARIABLE
from interop.sample.engines.dotnet.native import find_library
from interop.sample.engines.dotnet.sdk import Sdk, find_sdk
from interop.sample.engines.dotnet.workspace import RestoreError
from interop.system.cache import cache_dir
from interop.system.files import write_file

CHOICES = ("auto", "tfnet", "capi")


@dataclass(frozen=True)
class Engine:
    name: str
    assembly: Path
    sdk: Sdk
    library: Path
    warnings: tuple[str, ...] = ()
    """Why `auto` did not give `tfnet`. The caller shows them."""


def prepare_engine(choice: str) -> Engine:
    """`auto` is `tfnet`, or `capi` if the restore fails or failed before with this feed."""
    if choice not in CHOICES:
        raise InputError(f"there is no engine {choice!r}; choose from {', '.join(CHOICES)}")
    sdk, library = find_sdk(), find_library()
    warnings: tuple[str, ...] = ()
    if choice != "capi":
        try:
            return Engine("tfnet", build_tfnet(sdk, retry=choice == "tfnet"), sdk, library)
        except RestoreError as error:
            if choice == "tfnet":
                raise RestoreError(
                    f"{error}. Set {FEED_VARIABLE} to a feed that has it, or use --engine capi"
                ) from None
            warnings = (f"using capi, because {error}. `--engine tfnet` tries again",)
    return Engine("capi", Build(sdk, "capi").ensure(), sdk, library, warnings)


def build_tfnet(sdk: Sdk, *, retry: bool) -> Path:
    """The assembly. Unless `retry` is set, a restore that failed before fails again at once."""
    build = Build(sdk, "tfnet")
    if build.is_cached():
        return build.assembly
    memory = cache_dir() / "failed-restores" / build.restore_key
    if not retry:
        _recall(memory)
    with locked(memory):
        if not retry:
            _recall(memory)  # Another command may have failed while this one waited.
        try:
            assembly = build.ensure()
        except RestoreError as error:
            write_file(memory, str(error).encode(errors="replace"))
            raise
        memory.unlink(missing_ok=True)
    return assembly


def _recall(memory: Path) -> None:
    try:
        reason = memory.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return
    raise RestoreError(f"{reason} (remembered from an earlier try)")
