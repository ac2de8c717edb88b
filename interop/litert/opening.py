"""Opens a `.tflite` file. This module can be imported without the `[litert]` extra."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from interop.base.errors import SetupError
from interop.port_files.feeds import FileInput
from interop.port_files.protocol import PortFile


class EntryPoint(NamedTuple):
    """A signature of a file."""

    inputs: list[FileInput]
    port: Callable[[], PortFile]
    """Raises InputError if it has what cannot be checked."""


def require_litert() -> None:
    try:
        import_module("ai_edge_litert.schema_py_generated")
    except ImportError as error:
        raise SetupError(
            f"checking a .tflite file needs LiteRT ({error}). Install it from the tfmirror "
            'checkout with: pip install ".[litert]"'
        ) from None


@contextmanager
def open_litert(path: Path, *, is_float16: bool = False) -> Iterator[dict[str, EntryPoint]]:
    """By name. If the port `is_float16`, weights in that type do not count as quantized."""
    require_litert()
    from interop.litert.flatbuffer import read_content
    from interop.litert.loading import entry_points
    from interop.litert.runtime import Runtime

    content = read_content(path)
    with closing(Runtime(path)) as runtime:
        yield entry_points(runtime, content, is_float16=is_float16)
