"""`model.onnx`, and the same model as text."""

from pathlib import Path

import onnx

from interop.base.errors import InputError
from interop.export.verify import Check, Verifier
from interop.onnx_tools import runtime, structure
from interop.onnx_tools.exposing import layers_of, onnx_suffix
from interop.onnx_tools.reading import load_onnx
from interop.onnx_tools.text_form import to_text

BINARY, TEXT = "model.onnx", "model.txtpb"


def write(verifier: Verifier, folder: Path) -> None:
    onnx.save(verifier.source.onnx, folder / BINARY)
    (folder / TEXT).write_bytes(to_text(verifier.source.onnx))


def verify(verifier: Verifier, folder: Path) -> list[Check]:
    source = verifier.source
    try:
        model, text = (load_onnx(folder / name) for name in (BINARY, TEXT))
        if problems := structure.check(model):
            return [Check("onnx", "failed", f"the checker refuses {BINARY}: {problems[0]}")]
        content, (suffix, nodes) = (folder / BINARY).read_bytes(), onnx_suffix(model)
        session = runtime.open_session(content)
        shipped = [runtime.run_session(session, source.feeds(batch)) for batch in source.batches]
        unfused = runtime.run(content + suffix, source.layer_feeds, optimize=False)
    except (InputError, runtime.RuntimeRefusedError) as error:
        return [Check("onnx", "failed", str(error).replace(f"{folder / 'm'}", "m"))]
    how = f"the full checker, then {runtime.NAME}"
    check = verifier.check("onnx", how, shipped, unfused, layers_of(unfused, nodes))
    if not check.bad and text.SerializeToString() != model.SerializeToString():
        return [Check("onnx", "failed", f"{TEXT} does not hold the same model as {BINARY}")]
    return [check]
