"""Runs a model in ONNX Runtime, quietly and on the CPU."""

import re
from typing import Any

import onnxruntime

VERSION = onnxruntime.__version__
NAME = f"ONNX Runtime {VERSION}"
_FATAL_ONLY = 4


class RuntimeRefusedError(Exception):
    """ONNX Runtime could not load or run a model."""


def open_session(content: bytes, *, optimize: bool = True) -> Any:
    """A session for the bytes of an `.onnx` or `.ort` file."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.enable_cpu_mem_arena = False  # It would keep the memory of every exposed value.
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # Its exceptions share no base class.
        raise RuntimeRefusedError(f"{NAME} cannot load it: {_gist(error)}") from None


def run(content: bytes, feeds: dict[str, Any], *, optimize: bool = True) -> dict[str, Any]:
    session = open_session(content, optimize=optimize)
    try:
        names = [it.name for it in session.get_outputs()]
        return dict(zip(names, session.run(None, feeds), strict=True))
    except Exception as error:
        raise RuntimeRefusedError(f"{NAME} cannot run it: {_gist(error)}") from None


def _gist(error: Exception) -> str:
    """The message, without the status code and the place in the runtime's own source."""
    text = " ".join(str(error).split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    return re.sub(r"\S+\.(cc|h):\d+ .*?\([^()]*\)( const)? ", "", text)[:400]
