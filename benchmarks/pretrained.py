"""Downloads public PyTorch models, and checks three ports of each. Exits with 1 on a wrong verdict.

Trained weights have what synthetic ones lack: outliers, dead activations, and few significant bits.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
import transformers

import interop
from interop.base.arrays import Tensors
from interop.export.original import Original
from interop.export.source import Source
from interop.frontends.loading import network_of
from interop.report.table import markdown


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


def _as_onnx(model: Any, inputs: Tensors, file: Path) -> Path:
    file.write_bytes(
        Source(Original(network_of(model), model, []), inputs).onnx.SerializeToString()
    )
    return file


def _with_wrong_epsilon(model: Any, entry: Entry, folder: Path) -> tuple[str, Path]:
    """A momentum in its place, near the start: later layers may see values that dwarf any ε."""
    name, norm = [it for it in model.named_modules() if "Norm" in type(it[1]).__name__][1]
    setting = "eps" if hasattr(norm, "eps") else "variance_epsilon"
    own = getattr(norm, setting)
    setattr(norm, setting, 0.1)
    _recorded(model, entry, folder)
    setattr(norm, setting, own)
    return name, folder


def examine(entry: Entry, folder: Path) -> tuple[list[str], bool]:
    loader = getattr(transformers, f"AutoModelFor{entry.kind}")
    model = loader.from_pretrained(entry.repository, dtype=torch.float32).eval()
    inputs = {name: it.numpy() for name, it in entry.inputs.items()}
    own = interop.check(_recorded(model, entry, folder / "port.run"), model)
    exported = interop.check(_as_onnx(model, inputs, folder / "port.onnx"), model, data=inputs)
    layer, run = _with_wrong_epsilon(model, entry, folder / "port.run")
    wrong = [(it.layer, it.cause.id) for it in interop.check(run, model).wrong_layers]
    named = wrong == [(layer, "norm-epsilon-differs")]
    seen = [
        f"`{it.outcome}`, {sum(bool(x.port) for x in it.layers)} layers" for it in (own, exported)
    ]
    row = [f"`{entry.repository}`", *seen, "named" if named else str(wrong)]
    print(*row, file=sys.stderr, flush=True)
    for verdict in (it for it in (own, exported) if not it.agrees):
        print(verdict.summary, file=sys.stderr)
    return row, own.agrees and exported.agrees and named


def main() -> int:
    entries = _entries()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pretrained", description=__doc__)
    parser.add_argument("--model", action="append", choices=entries, help="only this one")
    with TemporaryDirectory() as folder:
        rows = [examine(entries[it], Path(folder)) for it in parser.parse_args().model or entries]
    heading = ["reference", "its own float32 run", "its ONNX export", "one ε changed"]
    print(markdown([heading, *(row for row, _ in rows)]))
    return int(not all(holds for _, holds in rows))


if __name__ == "__main__":
    sys.exit(main())
