"""The machine and the versions that the figures belong to."""

import os
import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from interop.base.errors import SetupError
from interop.sample.engines.dotnet.sdk import find_sdk

PACKAGES = ("tfmirror", "tensorflow", "keras", "numpy", "pythonnet")


def describe() -> str:
    """Two items of a Markdown list. Call it first: the load is that from before the benchmark."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    hardware = [_processor(), f"{cores} cores", f"{platform.system()} {platform.machine()}"]
    with suppress(AttributeError, OSError, ValueError):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        hardware += [f"{memory / 1e9:.0f} GB", f"load {os.getloadavg()[0]:.1f} at the start"]
    versions = [f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in PACKAGES]
    if sdk := sdk_version():
        versions.append(f".NET SDK {sdk}")
    return f"- Machine: {', '.join(hardware)}.\n- Versions: {', '.join(versions)}."


def sdk_version() -> str | None:
    with suppress(SetupError):
        return find_sdk().version
    return None


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or "an unknown processor"
