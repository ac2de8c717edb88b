"""Checks a real pair that others wrote: MiniLM in PyTorch against its published ONNX files.

It downloads about 200 MB, leaves the files in out/minilm, and exits with 1 on a wrong verdict.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import ModelProto, NodeProto, helper, numpy_helper
from transformers import AutoTokenizer

import interop
from examples import minilm
from interop.report.table import markdown

FOLDER = Path("out/minilm")
PORTS = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A port is right only if every layer is.",
    "Two columns of numbers that look alike prove very little, however long one stares at them.",
    "Mind the padding.",
]
MOST_COST = 3.0
_PLAIN = """
import numpy, torch
from examples import minilm
data = numpy.load("out/minilm/data.npz")
with torch.no_grad():
    minilm.build()(**{name[2:]: torch.from_numpy(it) for name, it in data.items()})
"""


def _node(model: ModelProto, name: str) -> NodeProto:
    return next(it for it in model.graph.node if it.name == name)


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


def _seconds(*arguments: str) -> float:
    start = perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return perf_counter() - start


def main() -> int:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in ("model", "model_quantized"):
        published = Path(hf_hub_download(PORTS, f"onnx/{name}.onnx"))
        (FOLDER / f"{name}.onnx").write_bytes(published.read_bytes())
    for plant, _, _ in FAULTS:
        plant(port := onnx.load(FOLDER / "model.onnx"))
        onnx.save(port, FOLDER / f"{plant.__name__}.onnx")
    batch = AutoTokenizer.from_pretrained(minilm.NAME)(SENTENCES, padding=True, return_tensors="np")
    np.savez(data := FOLDER / "data.npz", **{f"x/{name}": it for name, it in batch.items()})

    model, rows = minilm.build(), [["port", "verdict", "cause", "as it should be"]]
    wanted = {plant.__name__: [(layer, id)] for plant, layer, id in FAULTS}
    for name in ("model", "model_quantized", *wanted):
        verdict = interop.check(FOLDER / f"{name}.onnx", model, data=data)
        wrong = [(it.layer, it.cause.id) for it in verdict.wrong_layers]
        right = wrong == wanted.get(name) if name in wanted else verdict.agrees
        if name == "model_quantized":
            right = "quantized" in verdict.summary and {id for _, id in wrong} == {
                "weights-rounded"
            }
        cause = verdict.finding.cause.summary if verdict.finding else ""
        rows.append(
            [name, f"{verdict.outcome}: {verdict.summary}", cause, "yes" if right else "NO"]
        )
    print(markdown(rows), end="\n\n", flush=True)

    plain = _seconds("-c", _PLAIN)
    command = f"-m interop check {FOLDER}/model.onnx --model examples/minilm.py:build --data {data}"
    cost = _seconds(*command.split()) / plain
    print(f"The check takes {cost:.1f}× importing, loading and running the model ({plain:.1f} s).")
    return int(cost > MOST_COST or any(it[-1] == "NO" for it in rows))


if __name__ == "__main__":
    sys.exit(main())
