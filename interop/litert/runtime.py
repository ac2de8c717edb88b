"""LiteRT's interpreter, in a process of its own: a damaged file can make it crash or hang."""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

from interop.base.arrays import Array
from interop.base.errors import InputError, SetupError
from interop.port_files.protocol import PortFailedError

SECONDS, SECONDS_PER_MEGABYTE = 60.0, 3.0
"""A request may take this long, and so much longer for each megabyte of the file."""
_LONGEST_REFUSAL = 400


class Runtime:
    """One process for all the sessions of a file. `close` ends it."""

    def __init__(self, path: Path) -> None:
        self.path, self.versions = path, {"ai-edge-litert": metadata.version("ai-edge-litert")}
        self._limit = SECONDS + SECONDS_PER_MEGABYTE * path.stat().st_size / 1e6
        self._keys, self._unused = count(), list[int]()
        self._has_started = self._has_hung = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "interop.litert.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # Its pipe may be broken.
            pass

    def open(self, content: bytes, *, with_xnnpack: bool, has_state: bool) -> "Session":
        """A session that `has_state` starts each run as if it were the first."""
        while self._unused:
            self.request("close", self._unused.pop())
        session = Session(self, next(self._keys))
        self.request("open", session.key, content, with_xnnpack, has_state)
        weakref.finalize(session, self._unused.append, session.key)
        return session

    def request(self, method: str, *arguments: object) -> Any:
        timer = threading.Timer(self._limit, self._give_up)
        timer.start()
        try:
            refusal, result = self._exchange((method, arguments))
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self._failure() from None
        finally:
            timer.cancel()
        if refusal is not None:
            reason = " ".join(refusal.split())[:_LONGEST_REFUSAL]
            error = PortFailedError if method == "run" else InputError
            raise error(f"{self.path}: LiteRT cannot {method} it: {reason}")
        return result

    def _exchange(self, request: object) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        if not self._has_started:
            pickle.load(answers)  # An empty one says that it is ready.
            self._has_started = True
        pickle.dump(request, requests, pickle.HIGHEST_PROTOCOL)
        requests.flush()
        return pickle.load(answers)

    def _give_up(self) -> None:
        self._has_hung = True
        self._process.kill()

    def _failure(self) -> Exception:
        self._process.kill()
        status = self._process.wait()
        if not self._has_started:
            return SetupError(
                'LiteRT does not start. To see why, run: python -c "import '
                'ai_edge_litert.interpreter"'
            )
        what = f"crashes on it (exit status {status})"
        if self._has_hung:
            what = f"does not finish with it in {self._limit:.0f} seconds"
        return InputError(f"{self.path} may be damaged: LiteRT {what}")


class Session:
    def __init__(self, runtime: Runtime, key: int) -> None:
        self._runtime, self.key = runtime, key

    def require_sound(self) -> None:
        """Refuses a file whose operators do not fit together, in the shapes that it declares."""
        self._runtime.request("prepare", self.key)

    def run(self, fed: dict[int, Array], wanted: Iterable[int]) -> dict[int, Array]:
        """By the numbers of tensors. Only inputs and outputs keep their values to the end."""
        return self._runtime.request("run", self.key, fed, list(dict.fromkeys(wanted)))
