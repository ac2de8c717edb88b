"""`tfmirror check --watch`: a new verdict each time that the port's run is whole again."""

import glob
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from time import sleep
from typing import NoReturn

from interop.base.errors import InputError, TfmirrorError
from interop.base.verdict import Verdict
from interop.commands.reporting import announce
from interop.runs import layout
from interop.runs.manifest_file import read_manifest

Stamps = dict[Path, tuple[int, int, int]]
"""The inode, size and time of change of each file."""

_PAUSE = 0.1
"""Seconds between two looks. Files must have rested for that long."""


def watch(
    port: Path,
    others: Sequence[Path],
    check: Callable[[], Verdict],
    report: Callable[[Verdict], object],
) -> NoReturn:
    """Until it is interrupted. A change to one of the `others` starts a check too."""

    def look() -> Stamps:
        return stamps([port, *others])

    checked, seen, is_waiting = None, look(), False
    announce(f"watching {port}; press Ctrl-C to stop")
    while True:
        sleep(_PAUSE)
        before, seen = seen, look()
        if seen != before or seen == checked:
            continue
        if _is_being_written(port):
            if not is_waiting:
                announce(f"waiting until {port} is written and closed")
            is_waiting = True
            continue
        outcome = _outcome(check)
        if look() != seen:  # The check may have read parts of two runs.
            continue
        checked, is_waiting = seen, False
        if isinstance(outcome, Verdict):
            try:
                report(outcome)
            except TfmirrorError as error:  # The page or the plot could not be written.
                _show(error)
        else:
            _show(outcome)


def stamps(paths: Sequence[Path]) -> Stamps:
    """Of a folder's files, or of a file and those named after it, as ONNX's weights are."""
    found = {}
    for path in paths:
        if not path.is_dir():
            files = [path, *path.parent.glob(f"{glob.escape(path.name)}[._]data")]
        elif (path / layout.MANIFEST).exists():  # A report may be written into the folder.
            files = [file for file in path.glob("*") if layout.is_run_file(file.name)]
        else:
            files = list(path.glob("*"))
        for file in files:
            with suppress(OSError):  # It is gone, or not there yet.
                status = file.stat()
                found[file] = status.st_ino, status.st_size, status.st_mtime_ns
    return found


def _is_being_written(port: Path) -> bool:
    """A manifest that is damaged is not: the check says what is wrong with it."""
    if not port.is_dir():
        return not port.exists()
    if not (port / layout.MANIFEST).exists():
        return True
    with suppress(InputError, OSError):
        return not read_manifest(port).closed
    return False


def _outcome(check: Callable[[], Verdict]) -> Verdict | Exception:
    try:
        return check()
    except Exception as error:  # Files that change under a check can raise anything.
        return error


def _show(error: Exception) -> None:
    if not isinstance(error, TfmirrorError | OSError | MemoryError):
        for line in "".join(traceback.format_exception(error)).splitlines():
            announce(line)
        announce(
            "tfmirror: error: this is a bug in tfmirror; please report it with the lines above"
        )
        return
    for line in f"tfmirror: error: {str(error) or 'out of memory'}".splitlines():
        announce(line)
