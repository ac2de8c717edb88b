"""Standard output and standard error, whose disk may fill up or whose reader may go."""

import io
import os
from contextlib import suppress
from typing import Any, TextIO


class Stream:
    """Passes text on, and remembers why it could not: logging and argparse ignore such errors."""

    def __init__(self, stream: TextIO | None, title: str, *, stops: bool) -> None:
        """`stream` is None if it was closed at the start. With `stops`, an error is raised too."""
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # The console may not be UTF-8.
        self._stream = stream or io.StringIO()
        self._title = title
        self._stops = stops
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError as error:
            self._give_up(error)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._give_up(error)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _give_up(self, error: OSError) -> None:
        error.filename, self.error = self._title, error
        # Python flushes once more as it exits, and would then change the exit code.
        with suppress(io.UnsupportedOperation), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self._stream.fileno())
        if self._stops:
            raise error
