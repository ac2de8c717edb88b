"""Opens a run's safetensors files, and refuses a damaged one by file and cause."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from interop.base.errors import InputError
from interop.runs import limits

FLOATS = {"F32": "<f4", "F64": "<f8"}
INTEGERS = {f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)}
DATA = {**FLOATS, **INTEGERS, "F16": "<f2", "BOOL": "?"}
"""The types that a tensor may have, each with NumPy's name for it."""


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Open a file. The library checks that the header fits the file's length.

    A ValueError inside the block is reported as damage to this file.
    """
    if not path.is_file():
        raise InputError(f"{path} is missing")
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except (SafetensorError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def values_start(path: Path) -> int:
    """The header begins at byte 8, and ends here."""
    with path.open("rb") as stream:
        return 8 + int.from_bytes(stream.read(8), "little")


def require_limits(path: Path, layers: int) -> None:
    if problem := limits.excess(path.stat().st_size - values_start(path), layers):
        raise InputError(f"{path} is too large: {problem}")


def keys_of(file: Any) -> set[str]:
    return set(file.keys())


def expect(
    file: Any, key: str, types: Collection[str], shape: tuple[int, ...] | None = None
) -> tuple[int, ...]:
    """The shape of a tensor that the file must have. Raises ValueError."""
    try:
        tensor = file.get_slice(key)
    except SafetensorError:
        raise ValueError(f"it has no tensor {key!r}") from None
    found = tuple(tensor.get_shape())
    if tensor.get_dtype() not in types:
        raise ValueError(f"{key!r} is {tensor.get_dtype()}, and must be {' or '.join(types)}")
    if shape is not None and found != shape:
        raise ValueError(f"{key!r} has shape {found}, and must have {shape}")
    return found
