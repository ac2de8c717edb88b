"""A quantized file that others made: MiniLM's, against its PyTorch model."""

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.harness.command import scratch
from benchmarks.harness.marks import Case
from benchmarks.minilm import PORTS, inputs
from benchmarks.quantized.cases import ask, is_over_ceiling
from examples import minilm
from interop.api.reference import Reference

_FILE = "onnx/model_quantized.onnx"


def cases() -> list[Case]:
    reference = Reference(minilm.build(), {}, without_dropout=False)
    with scratch() as folder:
        path = Path(shutil.copy(hf_hub_download(PORTS, _FILE), folder))
        answer = ask(path, reference, inputs())
    return [
        Case("honest, onnx", "MiniLM", _FILE, answer, may_be_unresolved=is_over_ceiling(answer))
    ]
