"""Output files: checked before the work starts, and written whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from interop.base.errors import InputError


class WriteError(InputError, OSError):
    """Programs that record a run may catch it as either."""


def nearest_existing(path: Path) -> Path:
    """`path`, or else the closest folder above it that exists."""
    return next(place for place in (path, *path.absolute().parents) if place.exists())


def check_folder(folder: Path) -> None:
    """Refuse a folder that can be neither written to nor made."""
    existing = nearest_existing(folder)
    if not existing.is_dir():
        raise InputError(f"cannot write in {folder}: {existing} is a file, not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"cannot write in {folder}: no permission to change {existing}")


def check_file(path: Path) -> None:
    """Refuse a path that `write_file` could not write."""
    if path.exists():
        if not path.is_file():
            kind = "a folder" if path.is_dir() else "not an ordinary file"
            raise InputError(f"cannot write {path}: it is {kind}; give a file's name")
        if not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
    check_folder(_target(path).parent)


def write_file(path: Path, content: bytes, partial_name: str | None = None) -> None:
    """Write `path`, making its folder. If this fails, an earlier file there is untouched.

    Until it is whole, the file lies beside `path`, hidden or else under `partial_name`.
    """
    target = _target(path)
    partial = target.with_name(partial_name or f".tfmirror-{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Name `folder` in an error that names no file, as one from an open file does not."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno in (errno.EFBIG, errno.ENOSPC, errno.EDQUOT):
            raise InputError(f"cannot write in {folder}: {error.strerror}") from None
        raise


def _target(path: Path) -> Path:
    """The file that a link points to, so that the link itself stays."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path
