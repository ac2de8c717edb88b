"""A scratch folder whose results move into place all at once.

One that a killed command leaves is removed by the next command that makes one beside it.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

HIDDEN = ".tfmirror-"

_LOCK = ".lock"
"""Held while the folder is in use. The system frees it if its holder dies."""
_CLAIMED = ".claimed"
"""Made once the lock is held: a folder without it is too new, or is not one of these."""
_MOVING = ".moving"
"""While this is there, the folder may hold the only copy of a user's file, and is never removed."""


@contextmanager
def staging(parent: Path, prefix: str = HIDDEN) -> Iterator[Path]:
    """A new folder in `parent`, which is removed however the block ends."""
    from filelock import FileLock

    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent.absolute()))
    try:
        with FileLock(folder / _LOCK):
            (folder / _CLAIMED).touch()
            for other in set(folder.parent.glob(f"{prefix}*")) - {folder}:
                with suppress(OSError):  # It is in use, or has just gone.
                    if other.lstat().st_uid == folder.stat().st_uid and (other / _CLAIMED).exists():
                        with FileLock(other / _LOCK, timeout=0):
                            pass
                        _remove(other)
            yield folder
    finally:
        _remove(folder)


def move_all(folder: Path, moves: list[tuple[Path, Path]]) -> None:
    """Rename each source to its target, into or out of the staging `folder`: all, or none."""
    begun = []
    try:
        (folder / _MOVING).touch()
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.replace(source)
        (folder / _MOVING).unlink(missing_ok=True)
        raise
    (folder / _MOVING).unlink()


def _remove(folder: Path) -> None:
    if not (folder / _MOVING).exists():
        shutil.rmtree(folder, ignore_errors=True)
