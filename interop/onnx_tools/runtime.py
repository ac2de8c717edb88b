"""Runs a model in ONNX Runtime, quietly and on the CPU."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import onnxruntime

VERSION = onnxruntime.__version__
NAME = f"ONNX Runtime {VERSION}"
_FATAL_ONLY = 4
_EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
_OPTIMIZED_WEIGHTS = "session.optimized_model_external_initializers_file_name"
_REORDERING = ["TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider"]
_SPINNING = "session.intra_op.allow_spinning"


class RuntimeRefusedError(Exception):
    """ONNX Runtime could not load or run a model."""


def open_session(content: bytes, *, optimize: bool = True, folder: Path | None = None) -> Any:
    """A session for the bytes of an `.onnx` or `.ort` file. `folder` has its external weights."""
    options = _options(folder)
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return _session(content, options)


@contextmanager
def optimized(content: bytes, folder: Path) -> Iterator[tuple[onnx.ModelProto, Path]]:
    """What the optimizer makes of a file, short of reordering the axes of its tensors.

    Its large weights are in the folder that comes with it, which lasts as long as the context.
    """
    with TemporaryDirectory(prefix="tfmirror-", ignore_cleanup_errors=True) as temporary:
        path, options = Path(temporary, "optimized.onnx"), _options(folder)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(path)
        options.add_session_config_entry(_OPTIMIZED_WEIGHTS, "weights")
        _session(content, options, disabled_optimizers=_REORDERING)
        yield onnx.load(path, load_external_data=False), path.parent


def _options(folder: Path | None) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.enable_cpu_mem_arena = False  # It would keep the memory of every exposed value.
    options.add_session_config_entry(_SPINNING, "0")  # Its threads would hold up the reference.
    if folder is not None:
        options.add_session_config_entry(_EXTERNAL_FOLDER, str(folder.absolute()))
    return options


def _session(content: bytes, options: Any, **settings: Any) -> Any:
    try:
        return onnxruntime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"], enable_fallback=False, **settings
        )
    except Exception as error:  # Its exceptions share no base class.
        raise RuntimeRefusedError(f"{NAME} cannot load it: {_gist(error)}") from None


def run(content: bytes, feeds: dict[str, Any], *, optimize: bool = True) -> dict[str, Any]:
    return run_session(open_session(content, optimize=optimize), feeds)


def run_session(
    session: Any, feeds: dict[str, Any], names: list[str] | None = None
) -> dict[str, Any]:
    """The outputs of these names, or else all."""
    try:
        names = names or [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, feeds), strict=True))
    except Exception as error:
        raise RuntimeRefusedError(f"{NAME} cannot run it: {_gist(error)}") from None


def _gist(error: Exception) -> str:
    """The message, without the status code and the place in the runtime's own source."""
    text = " ".join(str(error).split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    return re.sub(r"\S+\.(cc|h):\d+ .*?\([^()]*\)( const)? ", "", text)[:400]
