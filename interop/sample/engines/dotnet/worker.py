"""Trains a C# engine in a fresh process, so that it runs beside Python and can crash alone.

The job goes down the worker's standard input and its messages come up its standard output, as
pickles that only these two processes ever see. `worker_main` is the other end.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from math import prod
from typing import Any, Self

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import EngineError
from interop.experiment.spec import Experiment
from interop.sample.engines.dotnet.choose import Engine
from interop.sample.engines.dotnet.native import HOW_TO_REPLACE
from interop.sample.engines.protocol import CHUNK_BYTES, Job, OnLosses
from interop.system.quiet_tensorflow import QUIET_CPU

SILENCE_SECONDS = 60.0
_TICK_SECONDS = 0.25
_SLOWEST_FLOPS = 1e9

_SETTINGS = {
    **QUIET_CPU,
    # NumPy only copies arrays there, so it need not start a pool of threads.
    "OPENBLAS_NUM_THREADS": "1",
    # Collect garbage every 4 MB, in hexadecimal. .NET's own budget grows with the CPU's cache.
    "DOTNET_GCgen0size": "400000",
}

# Unlike multiprocessing's spawn, this does not run the user's __main__ again.
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from interop.sample.engines.dotnet.worker_main import main; main()"
)


class Worker:
    """Training starts on entering the `with` block. Leaving it ends the process."""

    def __init__(self, engine: Engine, job: Job) -> None:
        self._engine = engine
        self._job = job
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._losses = np.empty(job.experiment.iterations, np.float32)
        self._done = 0
        self._finished = False

    def __enter__(self) -> Self:
        request = pickle.dumps((self._engine, self._job), pickle.HIGHEST_PROTOCOL)
        self._chatter = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, *map(str, sys.path)],
            env={**self._engine.sdk.environment(), **_SETTINGS},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._chatter,
            start_new_session=True,  # Ctrl-C is for this process to handle.
        )
        self._courier = threading.Thread(target=self._relay, args=(request,), daemon=True)
        self._courier.start()
        return self

    def __exit__(self, *_: object) -> None:
        # Leaving the process closes its pipes, and waits for it.
        with self._chatter, suppress(OSError), self._process:
            self._process.kill()
            self._courier.join()

    @property
    def pid(self) -> int:
        return self._process.pid

    def wait(self, on_losses: OnLosses | None = None) -> Array:
        """Every loss, once the run is whole. `on_losses` is called here, as they arrive."""
        while not self._finished:
            kind, content = self._next_message()
            if kind == "losses":
                first, self._done = self._done, self._done + len(content)
                self._losses[first : self._done] = content
                if on_losses is not None:
                    on_losses(first, content)
            elif kind == "finished":
                self._finished = True
            else:
                raise content if kind == "failed" else self._crash()
        return self._losses

    def _relay(self, request: bytes) -> None:
        """Send the job, then keep the pipe empty while the main thread does other things."""
        down, up = self._process.stdin, self._process.stdout
        assert down and up
        try:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                down.write(request)
                down.flush()
                del request
                while True:
                    self._messages.put(pickle.load(up))
        finally:
            self._messages.put(("ended", None))

    def _next_message(self) -> tuple[str, Any]:
        patience = _patience(self._job.experiment)
        # Counting ticks leaves out any time for which this process was itself suspended.
        for _ in range(round(patience / _TICK_SECONDS)):
            with suppress(queue.Empty):
                return self._messages.get(timeout=_TICK_SECONDS)
        self._process.kill()
        raise self._error("hung", f"it gave no result for {patience:.0f} s, and was stopped")

    def _crash(self) -> EngineError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        self._process.kill()
        code = self._process.wait()
        cause = (code < 0 and signal.strsignal(-code)) or f"exit code {code}"
        if code == -9:
            cause += "; the system may have run out of memory"
        self._chatter.seek(max(self._chatter.seek(0, os.SEEK_END) - 65536, 0))
        if last_words := _last_words(self._chatter.read().decode(errors="replace")):
            cause += f"\n  {last_words}"
        if self._done == 0:
            cause += f"\n  If {self._engine.library} is at fault, {HOW_TO_REPLACE}."
        return self._error("crashed", cause)

    def _error(self, what: str, cause: str) -> EngineError:
        when = f"after {self._done:,} steps" if self._done else "before its first result"
        return EngineError(f"the {self._engine.name} engine {what} {when}: {cause}")


def _patience(experiment: Experiment) -> float:
    """The seconds to wait for one chunk of steps: longer where a chunk is much arithmetic."""
    parameters = sum(prod(shape) for shape in experiment.shapes.values())
    # A chunk is one step, or as many as fit their weights and gradients in CHUNK_BYTES.
    flops = 6 * experiment.batch_rows * max(parameters, CHUNK_BYTES // 8)
    return SILENCE_SECONDS + flops / _SLOWEST_FLOPS


def _last_words(chatter: str) -> str:
    """The last line that is not part of a stack trace."""
    lines = [line for line in chatter.splitlines() if line[:1] not in ("", " ", "\t", "-")]
    return "".join(filter(str.isprintable, lines[-1][:300])) if lines else ""
