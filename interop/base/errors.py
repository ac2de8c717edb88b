"""Errors that a user can mend. The command line prints their message and exits with 2."""

from collections.abc import Iterator
from contextlib import contextmanager


class TfmirrorError(Exception):
    """Base class. The message names the file, the place and the cause."""


class InputError(TfmirrorError):
    """A file, flag or argument is wrong."""


class SetupError(TfmirrorError):
    """The machine lacks something, or a build failed."""


class EngineError(TfmirrorError):
    """An engine failed, crashed or hung while it trained."""


@contextmanager
def errors_in(file: object | None) -> Iterator[None]:
    """Puts the file, if there is one, before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if file is None else f"{file}: {error}") from None
