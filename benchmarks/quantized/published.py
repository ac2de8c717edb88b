"""A quantized file that others made: MiniLM's, against its PyTorch model."""

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

from benchmarks.harness.command import scratch
from benchmarks.harness.marks import Case
from benchmarks.minilm import PORTS, SENTENCES
from benchmarks.quantized.cases import ask
from examples import minilm
from interop.api.reference import Reference

_FILE = "onnx/model_quantized.onnx"


def cases() -> list[Case]:
    batch = AutoTokenizer.from_pretrained(minilm.NAME)(SENTENCES, padding=True, return_tensors="np")
    reference = Reference(minilm.build(), {}, without_dropout=False)
    with scratch() as folder:
        path = Path(shutil.copy(hf_hub_download(PORTS, _FILE), folder))
        answer, is_costly = ask(path, reference, dict(batch), "quantized")
    return [Case("honest, onnx", "MiniLM", _FILE, answer, may_be_unresolved=is_costly)]
