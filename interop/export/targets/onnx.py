"""`model.onnx`, and the same model as text."""

from pathlib import Path

import onnx

from interop.errors import InputError
from interop.export import onnx_file, runtime
from interop.export.graph import INPUT, build_model
from interop.export.probe import Check, Probe
from interop.models.onnx.file import load_onnx

BINARY, TEXT = "model.onnx", "model.txtpb"


def write(probe: Probe, folder: Path) -> None:
    model = build_model(probe.network)
    onnx.save(model, folder / BINARY)
    onnx.save(model, folder / TEXT)


def verify(probe: Probe, folder: Path) -> list[Check]:
    try:
        model, text = (load_onnx(folder / name) for name in (BINARY, TEXT))
        if problems := onnx_file.check(model):
            return [Check("onnx", "failed", f"the checker refuses {BINARY}: {problems[0]}")]
        got = runtime.run((folder / BINARY).read_bytes(), {INPUT: probe.inputs})[0]
    except (InputError, runtime.RuntimeRefusedError) as error:
        return [Check("onnx", "failed", str(error))]
    check = probe.judge("onnx", got, f"the full checker, then {runtime.NAME}")
    if not check.bad and text.SerializeToString() != model.SerializeToString():
        return [Check("onnx", "failed", f"{TEXT} does not hold the same model as {BINARY}")]
    return [check]
