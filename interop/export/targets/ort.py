"""`model.ort`, and the list of operators that a reduced build of ONNX Runtime needs for it."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from interop.export.verify import Check, Verifier
from interop.onnx_tools import runtime
from interop.onnx_tools.exposing import exposed_ort, layers_of
from interop.onnx_tools.ort_tools import tool

MODEL, CONFIG = "model.ort", "required_operators.config"


def write(verifier: Verifier, folder: Path) -> None:
    with _workshop() as work:
        onnx.save(verifier.source.onnx, work / "model.onnx")
        # The Fixed style would fuse nodes for the CPU, and so close them to Core ML.
        converter = tool("convert_onnx_models_to_ort")
        styles = [converter.OptimizationStyle.Runtime]
        converter.convert_onnx_models_to_ort(work / "model.onnx", work, styles)
        (model,), (config,) = work.glob("*.ort"), work.glob("*.config")
        (folder / MODEL).write_bytes(model.read_bytes())
        # Its comments hold absolute paths.
        lines = [line for line in config.read_bytes().splitlines() if not line.startswith(b"#")]
    heading = f"# The operators that {MODEL} needs, for --include_ops_by_config".encode()
    (folder / CONFIG).write_bytes(b"\n".join([heading, *lines, b""]))


def verify(verifier: Verifier, folder: Path) -> list[Check]:
    source = verifier.source
    try:
        content = (folder / MODEL).read_bytes()
        if content[4:8] != b"ORTM":
            return [Check("ort", "failed", f"{MODEL} is not in the ORT format")]
        session = runtime.open_session(content)
        shipped = [runtime.run_session(session, source.feeds(batch)) for batch in source.batches]
        exposed, nodes = exposed_ort(content)
        unfused = runtime.run(exposed, source.layer_feeds, optimize=False)
        with _workshop() as work:
            create_config = tool("ort_format_model").create_config_from_models
            create_config([folder / MODEL], work / CONFIG, False)
            missing = _operators(work / CONFIG) - _operators(folder / CONFIG)
    except (OSError, ValueError, runtime.RuntimeRefusedError) as error:
        return [Check("ort", "failed", f"{MODEL}: {error}")]
    if missing:
        return [Check("ort", "failed", f"{CONFIG} lacks {', '.join(sorted(missing))}")]
    how = f"{MODEL} in {runtime.NAME}"
    return [verifier.check("ort", how, shipped, unfused, layers_of(unfused, nodes))]


def _operators(config: Path) -> set[str]:
    required, _ = tool("reduced_build_config_parser").parse_config(str(config))
    return {
        f"{domain};{opset};{operator}"
        for domain, opsets in required.items()
        for opset, operators in opsets.items()
        for operator in operators
    }


@contextmanager
def _workshop() -> Iterator[Path]:
    """A scratch folder for ONNX Runtime's tools, with their running commentary silenced."""
    tool("ort_format_model.utils").log.setLevel(logging.WARNING)
    with TemporaryDirectory(prefix="tfmirror-") as work, redirect_stdout(io.StringIO()):
        yield Path(work)
