"""What a program was given for one row: a text, or a file whose bytes the run holds."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from interop.runs import limits


class StoredSource(NamedTuple):
    file_name: str | None
    """None for a text. It is only ever shown: a run is data, and may hold any name."""
    content: bytes
    """A text is in UTF-8."""


def read_sources(sources: Any) -> list[StoredSource]:
    """From what the recorder is given. Raises ValueError."""
    if isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable):
        raise ValueError("sources must be a list with a text or a Path for each row")
    listed = list(sources)
    if not 0 < len(listed) <= limits.MAX_SOURCES:
        raise ValueError(
            f"there are {len(listed):,} sources, and a batch needs 1 to {limits.MAX_SOURCES:,}"
        )
    return [_read(f"sources[{row}]", source) for row, source in enumerate(listed)]


def _read(what: str, source: Any) -> StoredSource:
    if isinstance(source, str):
        try:
            content = source.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"{what} is not valid Unicode at index {error.start}") from None
        limits.require_source_size(what, len(content), is_text=True)
        return StoredSource(None, content)
    if not isinstance(source, os.PathLike):
        raise ValueError(f"{what} must be a str or a Path, and is {type(source).__name__}")
    path = Path(source)
    if not path.is_file():
        raise ValueError(f"{what} is {path}, and there is no such file")
    limits.require_source_size(f"{what}, {path},", path.stat().st_size, is_text=False)
    return StoredSource(path.name, path.read_bytes())
