"""Turns whatever a user's model raises into one line, with the place in their own file."""

import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from interop.base.errors import InputError, TfmirrorError

_LIBRARIES = ("interop", "keras", "numpy", "tensorflow", "tf_keras", "torch")
_NOT_WRITTEN_BY_HAND = ("<", "contextlib.py", "__autograph_generated")


@contextmanager
def users_code(problem: str = "the model cannot evaluate a batch") -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (MemoryError, TfmirrorError):
        raise
    except Exception as error:  # Layers and kernels raise what they like.
        if type(error).__name__ == "OperatorNotAllowedInGraphError":
            problem = (
                "the step branches or loops in Python on a tensor's value, so it cannot be traced; "
                "write that with keras.ops.cond or while_loop"
            )
        else:
            problem = f"{problem}: {gist(error)}"
        raise InputError(problem + _place(error)) from None


def _place(error: Exception) -> str:
    roots = [
        Path(sys.modules[library].__path__[0]) for library in _LIBRARIES if library in sys.modules
    ]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if not (any(map(file.is_relative_to, roots)) or file.name.startswith(_NOT_WRITTEN_BY_HAND)):
            return f" ({file.name}, line {frame.lineno})"
    return ""


def gist(error: BaseException) -> str:
    """The start of the innermost message. Keras wraps it in whole configs and call stacks."""
    while isinstance(error, TypeError) and error.__context__ is not None:
        error = error.__context__
    # A failed operation's message is a call stack, a blank line, and then the cause.
    whole = getattr(error, "message", "").strip().rpartition("\n\n")[2].split("\n\t [[")[0]
    text = " ".join((whole or str(error)).replace("\x1b[1m", "").replace("\x1b[0m", "").split())
    for tail in ("Full object config", "Arguments received by", "If you trust"):
        text = text.split(tail)[0]
    return text.strip()[:400] or type(error).__name__
