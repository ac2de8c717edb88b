"""Finds TensorFlow's native library inside Python's `tensorflow` package, without importing it."""

import os
from importlib.util import find_spec
from pathlib import Path

from interop.base.errors import SetupError

LIBRARY_VARIABLE = "TFMIRROR_TENSORFLOW_LIB"
HOW_TO_REPLACE = f"set {LIBRARY_VARIABLE} to a TensorFlow 2 library that exports the C API"

_LAYOUTS = (
    "libtensorflow_cc.so.2",  # Linux
    "libtensorflow_cc.2.dylib",  # macOS
    "python/_pywrap_tensorflow_common.dll",  # Windows
)


def find_library() -> Path:
    if chosen := os.environ.get(LIBRARY_VARIABLE):
        library = Path(os.path.abspath(os.path.expanduser(chosen)))
        if not library.is_file():
            raise SetupError(
                f"{LIBRARY_VARIABLE} names {library}, which is not a file; name the library "
                "itself, or unset it to use the one in Python's tensorflow package"
            )
        return library
    spec = find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise SetupError(
            "Python's tensorflow package is not installed; "
            f"run `pip install tensorflow`, or {HOW_TO_REPLACE}"
        )
    return library_in(Path(spec.origin).parent)


def library_in(package: Path) -> Path:
    for layout in _LAYOUTS:
        if (package / layout).is_file():
            return package / layout
    raise SetupError(f"{package} holds no native library under a known name; {HOW_TO_REPLACE}")
