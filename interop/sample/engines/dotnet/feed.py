"""The NuGet feed that TensorFlow.NET is restored from, and how long to wait for it."""

import html
import os
import re
import time
from contextlib import suppress
from pathlib import Path

FEED_VARIABLE = "TFMIRROR_NUGET_SOURCE"

FIRST_ANSWER_SECONDS = 17.0
"""Leaves time to start and to clean up within the 20 s that the manual promises."""
NEXT_ANSWER_SECONDS = 60.0

# The parts of a user's settings that could add to the one feed, or rule it out.
_OTHER_SOURCES = ("disabledPackageSources", "packageSourceMapping", "fallbackPackageFolders")


def chosen_feed() -> str | None:
    """A URL or an absolute folder. None stands for the feeds in the user's NuGet settings."""
    feed = os.environ.get(FEED_VARIABLE)
    if not feed:
        return None
    return feed if "://" in feed else os.path.abspath(os.path.expanduser(feed))


def is_remote(feed: str | None) -> bool:
    return feed is None or feed.lower().startswith(("http://", "https://"))


def nuget_config(feed: str | None = None, name: str = FEED_VARIABLE) -> str:
    """Settings that allow this feed and no other, or no feed at all."""
    source = ""
    if feed:
        key, place = html.escape(name), html.escape(feed)
        source = f'<add key="{key}" value="{place}" allowInsecureConnections="true" />'
    sections = f"<packageSources><clear />{source}</packageSources>"
    sections += "".join(f"<{section}><clear /></{section}>" for section in _OTHER_SOURCES)
    return f"<configuration>{sections}</configuration>"


def name_in(listing: str, feed: str) -> str | None:
    """What the output of `dotnet nuget list source` calls this feed."""
    for name, place in re.findall(r"^ *\d+\. +(.+) \[\w+\]\s+(.+?)\s*$", listing, re.MULTILINE):
        if place.rstrip("/").lower() == feed.rstrip("/").lower():
            return name
    return None


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


class Silence:
    """Tells a feed that does not answer from a slow one, by the bytes that NuGet has saved."""

    def __init__(self, downloads: Path) -> None:
        self._downloads = downloads
        self._bytes = 0
        self._since = time.monotonic()
        self._limit = FIRST_ANSWER_SECONDS

    def too_long(self) -> bool:
        with suppress(FileNotFoundError):  # NuGet renames each file when it is whole.
            saved = sum(p.stat().st_size for p in self._downloads.rglob("*") if p.is_file())
            if saved != self._bytes:
                self._bytes, self._since, self._limit = saved, time.monotonic(), NEXT_ANSWER_SECONDS
        return time.monotonic() - self._since > self._limit

    def __str__(self) -> str:
        if self._bytes:
            return f"the download stood still for {self._limit:g} s"
        return f"no answer came within {self._limit:g} s"
