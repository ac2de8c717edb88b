"""Errors that a user can mend. The command line prints their message and exits with 2."""


class TfmirrorError(Exception):
    """Base class. The message names the file, the place and the cause."""


class InputError(TfmirrorError):
    """A file, flag or argument is wrong."""


class SetupError(TfmirrorError):
    """The machine lacks something, or a build failed."""


class EngineError(TfmirrorError):
    """An engine failed, crashed or hung while it trained."""
