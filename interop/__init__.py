"""Check a port of TensorFlow training against Python, step by step.

The names in `__all__` are the whole public Python interface. They load on first use, so that
importing this package costs nothing and works before its dependencies are installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from interop.api.check import check
    from interop.api.testing import assert_agrees
    from interop.base.errors import TfmirrorError
    from interop.runs.recorder import Recorder

__all__ = ["Recorder", "TfmirrorError", "assert_agrees", "check"]

_HOMES = {
    "Recorder": "interop.runs.recorder",
    "TfmirrorError": "interop.base.errors",
    "assert_agrees": "interop.api.testing",
    "check": "interop.api.check",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'interop' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
