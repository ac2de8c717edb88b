"""Checks a real pair that others wrote: MiniLM in PyTorch against its published ONNX file.

It downloads about 200 MB, leaves the files in out/minilm, and exits with 1 on a wrong verdict.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import ModelProto, NodeProto, helper, numpy_helper
from transformers import AutoTokenizer

from benchmarks.harness import cost, marks, report
from benchmarks.harness.answers import ask
from benchmarks.harness.marks import Case
from examples import minilm

FOLDER = Path("out/minilm")
PORTS = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A port is right only if every layer is.",
    "Two columns of numbers that look alike prove very little, however long one stares at them.",
    "Mind the padding.",
]
COST_LIMIT = 3.0
_PLAIN = """
import numpy, torch
from examples import minilm
data = numpy.load("out/minilm/data.npz")
with torch.no_grad():
    minilm.build()(**{name[2:]: torch.from_numpy(ids) for name, ids in data.items()})
"""


def _node(model: ModelProto, name: str) -> NodeProto:
    return next(node for node in model.graph.node if node.name == name)


def _constant(model: ModelProto, name: str, value: float) -> str:
    model.graph.initializer.append(numpy_helper.from_array(np.float32(value), name))  # type: ignore[arg-type]
    return name


def other_epsilon(model: ModelProto) -> None:
    node = _node(model, "/encoder/layer.2/attention/output/LayerNorm/Add")
    node.input[1] = _constant(model, "epsilon", 1e-5)


def tanh_gelu(model: ModelProto) -> None:
    """erf(x / √2) becomes tanh(√(2/π) (x + 0.044715 x³))."""
    stem = "/encoder/layer.3/intermediate/intermediate_act_fn/"
    erf, x = _node(model, stem + "Erf"), _node(model, stem + "Div").input[0]
    steps = [
        ("Pow", x, _constant(model, "three", 3)),
        ("Mul", "gelu0", _constant(model, "cubic", 0.044715)),
        ("Add", "gelu1", x),
        ("Mul", "gelu2", _constant(model, "slope", np.sqrt(2 / np.pi))),
    ]
    place = list(model.graph.node).index(erf)
    erf.op_type, erf.input[0] = "Tanh", "gelu3"
    for n, (op, *inputs) in enumerate(steps):
        model.graph.node.insert(place + n, helper.make_node(op, inputs, [f"gelu{n}"]))


def no_mask(model: ModelProto) -> None:
    _node(model, "/encoder/layer.1/attention/self/Add").input[1] = _constant(model, "no mask", 0)


FAULTS: list[tuple[Callable[[ModelProto], None], str, str]] = [
    (other_epsilon, "encoder.layer.2.attention.output.LayerNorm", "norm-epsilon-differs"),
    (tanh_gelu, "encoder.layer.3.intermediate.intermediate_act_fn", "activation-differs"),
    (no_mask, "encoder.layer.1.attention.self", "mask-ignored"),
]


def inputs() -> dict[str, Any]:
    tokenizer = AutoTokenizer.from_pretrained(minilm.NAME)
    return dict(tokenizer(SENTENCES, padding=True, return_tensors="np"))


def _cases(data: Path) -> Iterator[Case]:
    reference = {"model": minilm.build(), "data": data}
    file = FOLDER / "model.onnx"
    file.write_bytes(Path(hf_hub_download(PORTS, "onnx/model.onnx")).read_bytes())
    answer = ask(file, reference)
    yield Case("published", "model", f"{answer.paired_layers} layers", answer)
    for plant, layer, id_ in FAULTS:
        plant(port := onnx.load(FOLDER / "model.onnx"))
        onnx.save(port, file := FOLDER / f"{plant.__name__}.onnx")
        yield Case("planted", plant.__name__, layer, ask(file, reference), id_, layer=layer)


def failures() -> Iterator[str]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    np.savez(data := FOLDER / "data.npz", **{f"x/{name}": ids for name, ids in inputs().items()})
    cases = report.collect([_cases(data)], verbose=True)
    yield from marks.failures(cases, marks.MISSES)
    check = ["check", FOLDER / "model.onnx", "--model", "examples/minilm.py:build", "--data", data]
    measured = cost.of_commands("MiniLM", ["-c", _PLAIN], check, rounds=1)
    yield from cost.judge("Every layer, against one import and call", [measured], COST_LIMIT)


if __name__ == "__main__":
    report.conclude(failures())
