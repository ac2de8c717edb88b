"""The tools that come with ONNX Runtime. They are internal, which is why its version is bounded."""

import sys
from importlib import import_module
from typing import Any


def tool(name: str) -> Any:
    """A module of `onnxruntime.tools`. That package would take seconds to import PyTorch."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            import_module("onnxruntime.tools")
        finally:
            del sys.modules["torch"]
    return import_module(f"onnxruntime.tools.{name}")
