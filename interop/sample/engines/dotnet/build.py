"""Builds an engine into the cache, once for each set of sources, SDK and engine.

A build enters the cache by one rename, so it is there whole or not at all, and using it needs no
lock. Finding it there starts no process.
"""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from interop.base.errors import SetupError
from interop.sample.engines.dotnet.feed import chosen_feed
from interop.sample.engines.dotnet.sdk import Sdk
from interop.sample.engines.dotnet.workspace import Workspace, scratch_folder
from interop.system import csharp_sources
from interop.system.cache import CACHE_VARIABLE, cache_dir
from interop.system.files import writing_in

log = logging.getLogger(__name__)

ASSEMBLY = "TfMirror.dll"
RUNTIME_CONFIG = "TfMirror.runtimeconfig.json"


class Build:
    """One engine's place in the cache, for the sources as they are now."""

    def __init__(self, sdk: Sdk, engine: str) -> None:
        self.sdk = sdk
        self.engine = engine
        # Two feeds may hold different binaries under one version, so each has its own build.
        self.feed = chosen_feed() if engine == "tfnet" else None
        self._origin = csharp_sources.csharp_dir()
        self._files = csharp_sources.project_files(self._origin)
        key = fingerprint(str(sdk.root), sdk.version, self.feed, self._files)
        self.folder = cache_dir() / "builds" / f"{engine}-{key}"
        self.assembly = self.folder / ASSEMBLY
        self.restore_key = fingerprint(self.feed, self._files.get(csharp_sources.PROJECT))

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
        partial = self.folder.with_name(f"{self.engine}.partial")
        for left_by_a_killed_build in (partial, self.folder):
            shutil.rmtree(left_by_a_killed_build, ignore_errors=True)
        try:
            partial.mkdir(exist_ok=True)
            with scratch_folder(near=partial) as scratch, writing_in(self.folder.parent):
                workspace = Workspace(Path(scratch), self.sdk, self.engine, self._origin)
                workspace.fill(self._files)
                workspace.restore(self.feed)
                # The scratch folder may be on another disk, where a move is not one step.
                shutil.move(workspace.compile(), partial / "out")
            (partial / "out").rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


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
