"""Drives headless Chromium, offline, through the DevTools protocol on a pair of pipes.

Pipes need no driver program and open no port, and the browser quits if this process dies.
"""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from interop.base.errors import SetupError

PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--password-store=basic",
    "--use-mock-keychain",
    "--remote-debugging-pipe",
)
ANSWER_SECONDS = 120
QUIT_SECONDS = 10
# Chromium reads commands from descriptor 3 and answers on 4, which Popen cannot assign.
_MOVE_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >&2'


class NoBrowserError(SetupError):
    """There is no browser to ask, so nothing is known about the page."""


class PageError(Exception):
    """The page threw an error, crashed or hung."""


class Browser:
    """One tab."""

    def __init__(self, commands: IO[bytes], answers: int, home: str) -> None:
        self._commands, self._answers, self._home = commands, answers, home
        self._unread = bytearray()
        self._calls = 0
        self._tab: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []
        self.version: str = self.call("Browser.getVersion")["product"].replace("/", " ")
        saving = {"behavior": "allowAndName", "downloadPath": home, "eventsEnabled": True}
        self.call("Browser.setDownloadBehavior", **saving)
        target = self.call("Target.createTarget", url="about:blank")
        self._tab = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Page.enable")
        self.call("Network.enable")
        self._go_offline()

    def _go_offline(self) -> None:
        conditions = {"latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}
        self.call("Network.emulateNetworkConditions", offline=True, **conditions)

    def visit(self, page: Path) -> None:
        if not page.is_file():
            raise PageError("there is no such file")
        self.events.clear()
        if error := self.call("Page.navigate", url=page.absolute().as_uri()).get("errorText"):
            # A confined browser, such as a snap, sees only some folders.
            raise NoBrowserError(f"the browser is not allowed to open the page ({error})")
        deadline = time.monotonic() + ANSWER_SECONDS
        while not self.evaluate(
            "location.protocol == 'file:' && document.readyState == 'complete'"
        ):
            if time.monotonic() > deadline:
                raise PageError(f"it did not load in {ANSWER_SECONDS} s")
            time.sleep(0.05)
        # Chromium 150 goes on refusing requests, but tells each new page that it is online.
        self._go_offline()

    def evaluate(self, script: str) -> Any:
        """The value of a JavaScript expression, or of the promise that it gives."""
        reply = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in reply:
            thrown = reply["result"].get("description") or reply["exceptionDetails"]["text"]
            raise PageError(thrown.splitlines()[0])
        return reply["result"].get("value")

    def download(self, script: str) -> tuple[Any, bytes]:
        """Its value, and the file that it saves. The pipe would take seconds for each 10 MB."""
        self.events.clear()
        value, deadline = self.evaluate(script), time.monotonic() + ANSWER_SECONDS
        events = chain(self.events, map(self._receive, repeat(deadline)))
        reports = (
            event["params"] for event in events if event.get("method") == "Browser.downloadProgress"
        )
        last = next(report for report in reports if report["state"] != "inProgress")
        if last["state"] != "completed":
            raise PageError(f"the browser could not save its results in {self._home}")
        return value, Path(self._home, last["guid"]).read_bytes()

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._tab}
        try:
            self._commands.write(json.dumps(message).encode() + b"\0")
            self._commands.flush()
        except BrokenPipeError:
            raise PageError("the browser quit") from None
        deadline = time.monotonic() + ANSWER_SECONDS
        while (reply := self._receive(deadline)).get("id") != self._calls:
            if reply.get("method") == "Inspector.targetCrashed":
                raise PageError("the tab crashed")
            self.events.append(reply)
        if "error" in reply:
            raise PageError(reply["error"]["message"])
        return reply["result"]

    def _receive(self, deadline: float) -> dict[str, Any]:
        searched = 0
        while (end := self._unread.find(0, searched)) < 0:
            searched = len(self._unread)
            if not select.select([self._answers], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise PageError(f"no answer came in {ANSWER_SECONDS} s")
            if not (chunk := os.read(self._answers, 1 << 20)):
                raise PageError("the browser quit")
            self._unread += chunk
        message = json.loads(self._unread[:end])
        del self._unread[: end + 1]
        return message


def find_browser() -> str | None:
    if sys.platform == "win32":
        return None
    return next(filter(None, map(shutil.which, PROGRAMS)), None)


@contextmanager
def open_browser() -> Iterator[Browser]:
    """A browser with a new profile. Its processes and files are gone when the block ends."""
    if (program := find_browser()) is None:
        where = "is not driven on Windows" if sys.platform == "win32" else "is not on the PATH"
        raise NoBrowserError(f"Chromium or Chrome {where}; open the page to see its self-check")
    # Chromium refuses to start its sandbox as root.
    flags = [*FLAGS, "--no-sandbox"] if os.geteuid() == 0 else FLAGS
    with ExitStack() as stack:
        home = stack.enter_context(TemporaryDirectory("", "tfmirror-", ignore_cleanup_errors=True))
        chatter = stack.enter_context(Path(home, "stderr").open("w+", errors="replace"))
        profile = f"--user-data-dir={home}/profile"
        process = subprocess.Popen(
            ["/bin/sh", "-c", _MOVE_PIPES, "sh", program, *flags, profile],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=chatter,
            env={**os.environ, "XDG_CONFIG_HOME": home, "XDG_CACHE_HOME": home},
            start_new_session=True,
        )
        assert process.stdin is not None and process.stdout is not None
        stack.callback(process.stdout.close)
        stack.callback(_quit, process, process.stdin)
        try:
            browser = Browser(process.stdin, process.stdout.fileno(), home)
        except PageError as error:
            chatter.seek(0)
            reason = (chatter.read().strip().splitlines() or [str(error)])[-1]
            raise NoBrowserError(f"{Path(program).name} did not start: {reason}") from None
        yield browser


def _quit(process: subprocess.Popen[bytes], commands: IO[bytes]) -> None:
    """Closing its pipe asks the browser to quit. Whatever stays of its process group is killed."""
    try:
        with suppress(OSError):
            commands.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(QUIT_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
