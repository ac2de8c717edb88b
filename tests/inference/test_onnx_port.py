"""An `.onnx` file as the port, from the command line."""

import json

import numpy as np
import pytest

from interop.cli import main
from tests.inference.support import IMAGES, convnet

pytest.importorskip("torch")

import onnx
import onnxruntime
from onnxruntime.quantization import quantize_dynamic

from benchmarks.layers import runs
from benchmarks.layers.port import Port


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("onnx"), convnet()
    model.save(folder / "model.keras")
    np.savez(folder / "data.npz", x=np.concatenate([IMAGES, IMAGES[:, ::-1], IMAGES[:1]]))
    runs.export(Port(model), IMAGES, folder / "port.onnx")
    runs.export(Port(model, {model.get_layer("inner"): "flipped"}), IMAGES, folder / "wrong.onnx")
    return folder


@pytest.fixture
def check(files, monkeypatch, capsys):
    monkeypatch.chdir(files)

    def run(name, *flags):
        code = main(["check", name, "--model", "model.keras", "--json", *flags])
        printed = capsys.readouterr()
        return code, json.loads(printed.out) if printed.out else printed.err

    return run


def test_a_correct_file_with_external_data_agrees(check):
    onnx.save(onnx.load("port.onnx"), "split.onnx", save_as_external_data=True, size_threshold=0)
    code, found = check("split.onnx", "--data", "data.npz")
    assert (code, found["checked"]["predictions"]) == (0, 2)
    assert "the data after its first 8 rows, apart from the outputs for 1 " in str(found)


def test_the_wrong_layer_and_its_node_are_named(check):
    code, found = check("wrong.onnx", "--data", "data.npz")
    (wrong,) = found["wrong_layers"]
    assert (code, wrong["layer"], wrong["cause"]["id"]) == (1, "inner", "kernel-flipped")
    nodes = {it.name: it.op_type for it in onnx.load("wrong.onnx").graph.node}
    assert nodes[wrong["port"]] == "Conv"


def test_a_quantized_file_is_called_so(check):
    options = onnxruntime.SessionOptions()  # Only initializers are quantized, not constants.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = "folded.onnx"
    onnxruntime.InferenceSession("port.onnx", options)
    quantize_dynamic("folded.onnx", "small.onnx", op_types_to_quantize=["MatMul"])
    code, found = check("small.onnx", "--data", "data.npz")
    assert (code, "the port is quantized" in found["summary"]) == (1, True)
    blamed = {it["layer"]: it["cause"]["id"] for it in found["wrong_layers"]}
    assert blamed == {"hidden": "weights-rounded", "logits": "weights-rounded"}


def test_a_file_needs_data(check):
    code, message = check("port.onnx")
    assert (code, "--data" in message) == (2, True)
