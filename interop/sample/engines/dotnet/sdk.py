"""Finds a .NET SDK by looking at folders. Needs nothing but the standard library."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from interop.base.errors import SetupError
from interop.system import checkout

OLDEST = 8
HOW_TO_INSTALL = (
    f"install the .NET SDK {OLDEST} or later from https://dotnet.microsoft.com/download, "
    "then put `dotnet` on the PATH or set DOTNET_ROOT"
)
PUNCTUATION = "because MSBuild misreads the punctuation in that path"

_EXECUTABLE = "dotnet.exe" if os.name == "nt" else "dotnet"
_USUAL_ROOTS = (
    "~/.dotnet",
    "/usr/share/dotnet",
    "/usr/lib/dotnet",
    "/usr/lib64/dotnet",
    "/usr/local/share/dotnet",
    "$ProgramFiles/dotnet",
)
_SETTINGS = {
    # No banner, and nothing sent, fetched or installed behind the user's back.
    "DOTNET_NOLOGO": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "true",
    "DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK": "true",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
    "DOTNET_ADD_GLOBAL_TOOLS_TO_PATH": "false",
    "NuGetAudit": "false",
    # No server that outlives the command, and no debugger socket left by a killed one.
    "MSBUILDDISABLENODEREUSE": "1",
    "DOTNET_CLI_USE_MSBUILD_SERVER": "0",
    "UseSharedCompilation": "false",
    "DOTNET_EnableDiagnostics": "0",
    # Plain English output, which is parsed; and no need for ICU.
    "DOTNET_CLI_UI_LANGUAGE": "en",
    "MSBUILDTERMINALLOGGER": "off",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
}
# MSBuild reads every variable as a property. These are commonly set for other reasons.
_MISREAD = {"CONFIGURATION", "ENGINE", "OUTDIR", "PLATFORM", "TARGETNAME", "TARGETPATH", "VERSION"}


@dataclass(frozen=True)
class Sdk:
    root: Path
    version: str

    @property
    def dotnet(self) -> Path:
        return self.root / _EXECUTABLE

    def environment(self) -> dict[str, str]:
        """The whole environment for a process that uses this SDK or its runtime."""
        kept = {name: value for name, value in os.environ.items() if name.upper() not in _MISREAD}
        return {**kept, **_SETTINGS, "DOTNET_ROOT": str(self.root)}


def find_sdk() -> Sdk:
    """The newest SDK in the first place that has one which will serve."""
    problems = []
    for sdk in filter(None, map(sdk_in, _roots())):
        if _rank(sdk.version)[0] < OLDEST:
            problems.append(f"the .NET SDK {sdk.version} in {sdk.root} is too old")
        elif not can_hold_sdk(sdk.root):
            problems.append(f"the .NET SDK cannot work in {sdk.root}, {PUNCTUATION}")
        else:
            return sdk
    problem = problems[0] if problems else "no .NET SDK was found"
    shortcut = "run `make setup`, or " if checkout.in_checkout() else ""
    raise SetupError(f"{problem}; {shortcut}{HOW_TO_INSTALL}")


def sdk_in(prefix: Path) -> Sdk | None:
    """The newest SDK in a DOTNET_ROOT, or in a conda environment."""
    for root in (prefix, prefix / "lib" / "dotnet", prefix / "dotnet"):
        if os.path.isfile(root / _EXECUTABLE):
            versions = [file.parent.name for file in root.glob("sdk/[0-9]*/dotnet.dll")]
            if versions:
                return Sdk(root.resolve(), max(versions, key=_rank))
    return None


def can_hold_sdk(folder: Path) -> bool:
    """The SDK cannot find its own files in a path that holds a list, an escape or a wildcard."""
    return not any(re.search(r'[;:*?"\\]|%[0-9a-fA-F]{2}|[$@]\(', p) for p in folder.parts[1:])


def _rank(version: str) -> tuple[int, ...]:
    """Orders versions by number, with a preview before its release."""
    release, _, preview = version.partition("-")
    return (*map(int, re.findall(r"\d+", release)), not preview)


def _roots() -> Iterator[Path]:
    if chosen := os.environ.get("DOTNET_ROOT"):
        yield Path(chosen)
    on_path = shutil.which("dotnet")
    if on_path:
        yield Path(on_path).resolve().parent
    if checkout.in_checkout():
        yield checkout.DOTNET
    for usual in _USUAL_ROOTS:
        root = Path(os.path.expandvars(os.path.expanduser(usual)))
        if root.is_absolute():
            yield root
    if on_path:
        yield from _roots_behind(on_path)


def _roots_behind(wrapper: str) -> list[Path]:
    """Homebrew, snap and version managers put a wrapper on the PATH, which has to be asked."""
    try:
        listing = subprocess.run([wrapper, "--list-sdks"], capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    folders = re.findall(r"^\S+ \[(.+)\]", os.fsdecode(listing), re.MULTILINE)
    return [Path(folder).parent for folder in folders]
