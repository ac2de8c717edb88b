"""Downloads public PyTorch models, and checks three ports of each. Exits with 1 on a wrong verdict.

Trained weights have what synthetic ones lack: outliers, dead activations, and few significant bits.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import transformers

import interop
from benchmarks.harness import marks, report
from benchmarks.harness.answers import ask
from benchmarks.harness.command import parser_of, scratch
from benchmarks.harness.marks import Case
from interop.export.original import Original
from interop.export.source import Source
from interop.frontends.loading import network_of


class Entry(NamedTuple):
    repository: str
    kind: str
    inputs: dict[str, torch.Tensor]


def _entries() -> dict[str, Entry]:
    torch.manual_seed(0)
    ids = torch.randint(1000, 9000, (2, 12))
    mask = (torch.arange(12) < torch.tensor([[12], [7]])).long()
    text, start = {"input_ids": ids, "attention_mask": mask}, {"decoder_input_ids": ids[:, :5]}
    picture = {"pixel_values": torch.randn(1, 3, 224, 224)}
    sound = {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": ids[:1, :5]}
    return {
        "distilgpt2": Entry("distilbert/distilgpt2", "CausalLM", text),
        "smollm2": Entry("HuggingFaceTB/SmolLM2-135M-Instruct", "CausalLM", text),
        "t5": Entry("google-t5/t5-small", "Seq2SeqLM", text | start),
        "whisper": Entry("openai/whisper-tiny", "SpeechSeq2Seq", sound),
        "resnet": Entry("microsoft/resnet-50", "ImageClassification", picture),
        "vit": Entry("google/vit-base-patch16-224", "ImageClassification", picture),
    }


def _recorded(model: Any, entry: Entry, folder: Path) -> Path:
    with interop.Recorder(folder, overwrite=True) as recorder, torch.no_grad():
        recorder.watch(model)
        recorder.predict(entry.inputs, model(**entry.inputs))
    return folder


def examine(entry: Entry, folder: Path) -> Iterator[Case]:
    loader = getattr(transformers, f"AutoModelFor{entry.kind}")
    model = loader.from_pretrained(entry.repository, dtype=torch.float32).eval()
    answer = ask(_recorded(model, entry, folder / "port.run"), {"model": model})
    yield Case("its own run", entry.repository, f"{answer.paired_layers} layers", answer)

    inputs = {name: values.numpy() for name, values in entry.inputs.items()}
    exported = Source(Original(network_of(model), model, []), inputs).onnx
    (folder / "port.onnx").write_bytes(exported.SerializeToString())
    answer = ask(folder / "port.onnx", {"model": model, "data": inputs})
    yield Case("its ONNX export", entry.repository, f"{answer.paired_layers} layers", answer)

    # A momentum in ε's place, near the start: later layers may see values that dwarf any ε.
    layer, norm = [pair for pair in model.named_modules() if "Norm" in type(pair[1]).__name__][1]
    with patch.object(norm, "eps" if hasattr(norm, "eps") else "variance_epsilon", 0.1):
        run = _recorded(model, entry, folder / "port.run")
    answer = ask(run, {"model": model})
    yield Case("ε = 0.1", entry.repository, layer, answer, "norm-epsilon-differs", layer=layer)


def failures() -> list[str]:
    entries = _entries()
    names = parser_of("pretrained", __doc__, model=entries).parse_args().model or entries
    with scratch() as folder:
        cases = report.collect((examine(entries[name], folder) for name in names), verbose=True)
    return marks.failures(cases, marks.MISSES)


if __name__ == "__main__":
    report.conclude(failures())
