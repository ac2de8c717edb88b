"""Runs a `dotnet` command so that none of its processes outlives this one."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Standard input is a pipe that closes when this process dies, however it dies. A shell beside
# the command waits for that, and then kills the process group that the two share.
_LIFELINE = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" </dev/null 3<&-'
_TICK_SECONDS = 0.2


@dataclass(frozen=True)
class Outcome:
    code: int | None
    """None if the command was given up on."""
    output: str


def run_command(
    arguments: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    give_up: Callable[[], bool],
) -> Outcome:
    """Run until the command ends or `give_up()`, which is asked a few times a second."""
    if sys.platform != "win32":
        arguments = ["/bin/sh", "-c", _LIFELINE, "sh", *arguments]
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            arguments,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process:
            code = None
            try:
                while code is None and not give_up():
                    with suppress(subprocess.TimeoutExpired):
                        code = process.wait(_TICK_SECONDS)
            finally:
                _kill_tree(process)
        output.seek(0)
        return Outcome(code, output.read().decode(errors="replace"))


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    process.wait()
