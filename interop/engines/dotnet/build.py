"""Builds an engine into the cache, once for each set of sources, SDK and engine.

The sources are copied to a scratch folder and built there. The result enters the cache by one
rename, so a build is there whole or not at all, and using it needs no lock.
"""

import hashlib
import json
import logging
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from interop.cache import CACHE_VARIABLE, cache_dir
from interop.engines.dotnet import sources
from interop.engines.dotnet.command import Outcome, run_command
from interop.engines.dotnet.feed import (
    FEED_VARIABLE,
    Silence,
    chosen_feed,
    is_remote,
    nuget_config,
    without_passwords,
)
from interop.engines.dotnet.sdk import Sdk
from interop.errors import SetupError

log = logging.getLogger(__name__)

ASSEMBLY = "TfMirror.dll"
RUNTIME_CONFIG = "TfMirror.runtimeconfig.json"
COMMAND_SECONDS = 600.0
SHOWN_ERRORS = 3

# MSBuild and the compiler look for these in every folder above a project, and stop at the first.
_FENCE = {
    "Directory.Build.props": "<Project />",
    "Directory.Build.targets": "<Project />",
    "Directory.Packages.props": "<Project />",
    "Directory.Build.rsp": "",
    ".editorconfig": "root = true",
}
_NUGET_ERROR = re.compile(r": error NU\d+|NuGet\.targets\(.*: error ")


class RestoreError(SetupError):
    """TensorFlow.NET could not be fetched. The message says from where, and why."""


class Build:
    """One engine's place in the cache, for the sources as they are now."""

    def __init__(self, sdk: Sdk, engine: str) -> None:
        self.sdk = sdk
        self.engine = engine
        # Two feeds may hold different binaries under one version, so each has its own build.
        self.feed = chosen_feed() if engine == "tfnet" else None
        self._origin = sources.csharp_dir()
        self._files = sources.project_files(self._origin)
        key = fingerprint(sdk.version, self.feed, self._files)
        self.folder = cache_dir() / "builds" / f"{engine}-{key}"
        self.assembly = self.folder / ASSEMBLY

    def is_cached(self) -> bool:
        return self.assembly.is_file() and (self.folder / RUNTIME_CONFIG).is_file()

    def ensure(self) -> Path:
        """The assembly, built now unless it is in the cache."""
        if not self.is_cached():
            with locked(self.folder.with_name(self.engine)):
                if not self.is_cached():
                    self._make()
        return self.assembly

    def _make(self) -> None:
        log.info("Building the %s engine with .NET SDK %s", self.engine, self.sdk.version)
        builds = self.folder.parent
        for abandoned in (self.folder, *builds.glob(f"{self.engine}.partial-*")):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(
            prefix=f"{self.engine}.partial-", dir=builds, ignore_cleanup_errors=True
        ) as name:
            work = Path(name)
            self._lay_out(work)
            self._restore(work)
            built = self._dotnet(work, ["build", "--no-restore", "-o", "out"], _deadline())
            if built.code != 0:
                raise self._failure(work, built)
            (work / "out").rename(self.folder)

    def _lay_out(self, work: Path) -> None:
        pinned = {"sdk": {"version": self.sdk.version, "rollForward": "disable"}}
        for name, text in {**_FENCE, "global.json": json.dumps(pinned)}.items():
            (work / name).write_text(text, encoding="utf-8")
        for name, content in self._files.items():
            copy = work / "src" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)

    def _restore(self, work: Path) -> None:
        arguments = ["restore"]
        if self.feed or self.engine == "capi":
            # Packages from a chosen feed stay out of the folder that the user's projects share.
            config = nuget_config(self.feed) if self.feed else nuget_config()
            (work / "only.config").write_text(config, encoding="utf-8")
            arguments += ["--configfile", "only.config", "--packages", "packages"]
        silence = Silence(work / "downloads")
        remote = self.engine == "tfnet" and is_remote(self.feed)
        restored = self._dotnet(work, arguments, silence.too_long if remote else _deadline())
        if restored.code == 0:
            return
        if self.engine == "capi" or (restored.code and not _NUGET_ERROR.search(restored.output)):
            raise self._failure(work, restored)
        reason = str(silence) if remote else "it took too long"
        if restored.code:
            reason = _errors(restored.output)[0].partition(": error ")[2].strip(" :.")
        origin = self.feed or "your NuGet feeds"
        raise RestoreError(
            without_passwords(f"TensorFlow.NET could not be restored from {origin}: {reason}")
        )

    def _dotnet(self, work: Path, arguments: list[str], give_up: Callable[[], bool]) -> Outcome:
        # Paths on the command line are relative: MSBuild splits and unescapes what it finds there.
        command = [str(self.sdk.dotnet), *arguments, f"src/{sources.PROJECT}", "-maxcpucount:1"]
        command += [f"-p:Engine={self.engine}", "-p:Configuration=Release"]
        environment = {**self.sdk.environment(), "NUGET_HTTP_CACHE_PATH": str(work / "downloads")}
        environment.pop(FEED_VARIABLE, None)  # The project would read it in place of only.config.
        return run_command(command, work, environment, give_up)

    def _failure(self, work: Path, outcome: Outcome) -> SetupError:
        what = f"the {self.engine} engine did not build with .NET SDK {self.sdk.version}"
        if outcome.code is None:
            return SetupError(f"{what}: dotnet was stopped after {COMMAND_SECONDS:g} s")
        errors = _errors(outcome.output) or [f"dotnet exited with {outcome.code}"]
        lines = [line.replace(str(work / "src"), str(self._origin)) for line in errors]
        if len(lines) > SHOWN_ERRORS:
            lines[SHOWN_ERRORS:] = [f"and {len(lines) - SHOWN_ERRORS} more"]
        return SetupError("\n  ".join([f"{what}:", *lines]))


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@contextmanager
def locked(subject: Path) -> Iterator[None]:
    """Keep other commands from `subject`. The system frees the lock if its holder dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(f"{subject}.lock")
    try:
        subject.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another tfmirror command to finish its build")
        lock.acquire()
    except OSError as error:
        raise SetupError(
            f"the cache {cache_dir()} cannot be written to ({error.strerror}); "
            f"set {CACHE_VARIABLE} to another folder"
        ) from None
    try:
        yield
    finally:
        lock.release()


def _deadline() -> Callable[[], bool]:
    end = time.monotonic() + COMMAND_SECONDS
    return lambda: time.monotonic() > end


def _errors(output: str) -> list[str]:
    """MSBuild's errors, each once and without its project; else whatever was printed."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [re.sub(r" \[.*\.csproj\]$", "", line) for line in lines if ": error " in line]
    return list(dict.fromkeys(errors or lines))
