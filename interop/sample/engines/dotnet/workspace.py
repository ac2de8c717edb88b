"""A scratch copy of C# sources in which `dotnet` runs, so that it never writes beside them."""

import json
import os
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from interop.base.errors import SetupError
from interop.sample.engines.dotnet.command import Outcome, run_command
from interop.sample.engines.dotnet.feed import (
    FEED_VARIABLE,
    Silence,
    is_remote,
    name_in,
    nuget_config,
    without_passwords,
)
from interop.sample.engines.dotnet.sdk import PUNCTUATION, Sdk
from interop.system.cache import CACHE_VARIABLE
from interop.system.csharp_sources import PROJECT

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
_SKIPPED_FEED = re.compile(r": warning (NU1801: [^\r\n]*)")


class RestoreError(SetupError):
    """TensorFlow.NET could not be fetched. The message says from where, and why."""


def scratch_folder(near: Path | None = None) -> tempfile.TemporaryDirectory[str]:
    """A temporary folder that MSBuild can work in: inside `near` if its path allows."""
    for parent in (near, Path(tempfile.gettempdir()), Path("/tmp")):
        if parent and parent.is_dir() and _is_plain(parent.resolve()):
            return tempfile.TemporaryDirectory(
                prefix="tfmirror-", dir=parent.resolve(), ignore_cleanup_errors=True
            )
    raise SetupError(
        f"nothing can be built in {tempfile.gettempdir()}, {PUNCTUATION}; "
        f"set {CACHE_VARIABLE} to a folder with a plainer one"
    )


@dataclass(frozen=True)
class Workspace:
    """Paths on the command line are relative: MSBuild splits and unescapes what it finds there."""

    folder: Path
    sdk: Sdk
    engine: str
    origin: Path
    """Where the sources came from. Errors point there."""
    project: str = PROJECT

    @property
    def packages(self) -> Path:
        return self.folder / "packages"

    def fill(self, files: dict[str, bytes]) -> None:
        pinned = {"sdk": {"version": self.sdk.version, "rollForward": "disable"}}
        for name, text in {**_FENCE, "global.json": json.dumps(pinned)}.items():
            (self.folder / name).write_text(text, encoding="utf-8")
        for name, content in files.items():
            copy = self.folder / "src" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)

    def restore(self, feed: str | None, *, private: bool = False) -> None:
        """Only `tfnet` is given a feed; None stands for the user's own.

        Packages go to the folder that the user's projects share only if they came from the user's
        own feeds, and `private` is not set.
        """
        fetches = self.engine == "tfnet"
        arguments = ["restore", f"src/{self.project}"]
        silence = Silence(self.folder / "downloads") if fetches and is_remote(feed) else None
        if feed or not fetches:
            arguments += self._allow_only(feed if fetches else None)
        else:
            arguments.append("--ignore-failed-sources")
        if private or feed or not fetches:
            arguments += ["--packages", self.packages.name]
        outcome = self._run(arguments, silence.too_long if silence else _deadline())
        if outcome.code == 0:
            return
        if silence and outcome.code is None:
            reason = str(silence)
        elif fetches and _NUGET_ERROR.search(outcome.output):
            causes = [_errors(outcome.output)[0].partition(": error ")[2]]
            causes += _SKIPPED_FEED.findall(outcome.output)[:1]
            reason = "; ".join(cause.strip(" :.") for cause in causes)
        else:
            raise self._failure(outcome)
        source = feed or "your NuGet feeds"
        raise RestoreError(
            without_passwords(f"TensorFlow.NET could not be restored from {source}: {reason}")
        )

    def compile(self, *options: str) -> Path:
        """Build what has been restored, and return the folder that holds the result."""
        self.dotnet("build", f"src/{self.project}", "--no-restore", "--output", "out", *options)
        return self.folder / "out"

    def dotnet(self, *arguments: str) -> None:
        outcome = self._run(list(arguments), _deadline())
        if outcome.code != 0:
            raise self._failure(outcome)

    def _allow_only(self, feed: str | None) -> list[str]:
        """Write settings that allow no other feed, and return the flags that go with them."""
        if feed and is_remote(feed):
            listing = self._run(["nuget", "list", "source"], _deadline()).output
            if name := name_in(listing, feed):
                # NuGet lays this file over the user's settings, whose credentials go by that name.
                (self.folder / "nuget.config").write_text(nuget_config(feed, name), "utf-8")
                return []
        config = nuget_config(feed and self._reachable(feed))
        (self.folder / "only.config").write_text(config, "utf-8")
        return ["--configfile", "only.config"]

    def _reachable(self, feed: str) -> str:
        """The feed itself, or a link to it if it is a folder whose path MSBuild would misread."""
        if os.path.isdir(feed) and not _is_plain(Path(feed)):
            link = self.folder / "feed"
            with suppress(OSError):  # Windows may not allow links.
                link.unlink(missing_ok=True)
                link.symlink_to(feed, target_is_directory=True)
                return str(link)
        return feed

    def _run(self, arguments: list[str], give_up: Callable[[], bool]) -> Outcome:
        environment = self.sdk.environment()
        environment.pop(FEED_VARIABLE, None)  # The project would read it in place of the settings.
        # `dotnet format` takes MSBuild properties in no other way.
        environment.update(Engine=self.engine, Configuration="Release")
        environment["NUGET_HTTP_CACHE_PATH"] = str(self.folder / "downloads")
        return run_command([str(self.sdk.dotnet), *arguments], self.folder, environment, give_up)

    def _failure(self, outcome: Outcome) -> SetupError:
        what = f"{self.project} failed for {self.engine} on .NET SDK {self.sdk.version}"
        if outcome.code is None:
            return SetupError(f"{what}: dotnet was stopped after {COMMAND_SECONDS:g} s")
        errors = _errors(outcome.output) or [f"dotnet exited with {outcome.code}"]
        copy = str(self.folder / "src") + os.sep
        lines = [line.replace(copy, str(self.origin) + os.sep) for line in errors]
        if len(lines) > SHOWN_ERRORS:
            lines[SHOWN_ERRORS:] = [f"and {len(lines) - SHOWN_ERRORS} more"]
        return SetupError("\n  ".join([f"{what}:", *lines]))


def _is_plain(path: Path) -> bool:
    """Whether MSBuild takes the path as it is, even as the value of a property."""
    return not any(re.search(r'[,;:%@*?"|<>\\]', part) for part in path.parts[1:])


def _deadline() -> Callable[[], bool]:
    end = time.monotonic() + COMMAND_SECONDS
    return lambda: time.monotonic() > end


def _errors(output: str) -> list[str]:
    """MSBuild's errors, each once and without its project; else whatever was printed."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [re.sub(r" \[[^\[]*\.csproj\]$", "", line) for line in lines if ": error " in line]
    return list(dict.fromkeys(errors or lines))
