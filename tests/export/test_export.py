"""The export command, from a source to verified files."""

import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import get_args

import numpy as np
import onnx
import pytest

from interop.experiment.seeded import initial_weights
from interop.experiment.spec import Activation, Experiment
from interop.export import probe
from interop.export.mps.plan import OPERATORS
from interop.onnx_tools import runtime
from interop.runs.recorder import Recorder
from interop.sample.engines.dotnet.worker import Worker
from interop.sample.engines.protocol import Job
from tests.export.support import relu_net, save_run

NATIVE = ("--targets", "onnx,ort,mps")
AGREE = [("onnx", "verified"), ("ort", "verified"), ("mps", "simulated"), ("mps", "simulated")]


@pytest.mark.parametrize("engine", ["capi", pytest.param("tfnet", marks=pytest.mark.tfnet)])
def test_the_sample_trained_in_csharp_goes_through_every_target(engine, request, tfmirror, web):
    job = Job(Experiment(), initial_weights(Experiment()), Path("port.run").absolute())
    with Worker(request.getfixturevalue(engine), job) as worker:
        worker.wait()
    done = tfmirror("export", "port.run", "--to", "out", "--json")
    assert (done.code, done.err) == (0, "")
    assert done.results == [*AGREE, ("web", "verified")]
    assert all(it["difference"] < 1e-5 for it in done.json["checks"] if it["weights"] == "float32")
    logits = runtime.run(Path("out/model.onnx").read_bytes(), {"input": job.experiment.data.inputs})
    assert (logits["output"] > 0).ravel().tolist() == [True, True, False, False]
    for path in Path("out").iterdir():
        for place in (Path.cwd(), Path(tempfile.gettempdir(), "tfmirror-"), sys.prefix):
            assert str(place).encode() not in path.read_bytes(), path


def test_the_output_ends_with_the_table(tfmirror, weights):
    done = tfmirror("export", "net.run", "--to", "out", *NATIVE)
    heading, *rows = done.out.split("\n\n")[-1].splitlines()
    assert heading.split() == ["target", "largest", "difference", "limit", "result"]
    assert [row.split("  ")[0] for row in rows] == ["onnx", "ort", "mps", "mps, float16"]
    assert [row.endswith("agrees (simulation)") for row in rows] == [False, False, True, True]
    assert "on 10 training rows and 256 seeded rows" in done.out


def test_every_activation_of_an_experiment_can_be_exported():
    assert set(get_args(Activation)) <= {"linear", *OPERATORS}


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("linear", [-1, 2]),
        ("relu", [0, 2]),
        ("leaky_relu", [-0.2, 2]),
        ("tanh", [-0.7615942, 0.9640276]),
        ("sigmoid", [0.2689414, 0.8807971]),
        ("softplus", [0.3132617, 2.1269280]),
    ],
)
def test_activations_of_a_run(tfmirror, activation, expected):
    identity = {"output/kernel": np.ones((1, 1), "f4"), "output/bias": np.zeros(1, "f4")}
    save_run(Path("a.run"), [(1, activation)], width=1, edit=lambda it: it.update(identity))
    assert tfmirror("export", "a.run", "--to", "out", "--json", *NATIVE).results == AGREE
    got = runtime.run(Path("out/model.onnx").read_bytes(), {"input": np.float32([[-1], [2]])})
    assert got["output"].ravel() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["model.onnx", "model.ort"])
@pytest.mark.parametrize("rows", [1, 7])
def test_the_batch_size_is_free(tfmirror, weights, name, rows):
    tfmirror("export", "net.run", "--to", "out", "--targets", name.split(".")[1])
    x = np.random.RandomState(1).standard_normal((rows, 2)).astype(np.float32)
    session = runtime.open_session(Path("out", name).read_bytes())
    assert session.run(["output"], {"input": x})[0] == pytest.approx(relu_net(weights, x), abs=1e-5)


def test_the_text_form_is_readable_and_the_same_model(tfmirror, weights):
    tfmirror("export", "net.run", "--to", "out", "--targets", "onnx")
    assert onnx.load("out/model.txtpb") == onnx.load("out/model.onnx")
    assert Path("out/model.txtpb").read_text().count("float_data:") == 2 * 4 + 4 + 4 * 3 + 3


def test_ort_lists_its_operators_and_estimates_core_ml(tfmirror, weights):
    done = tfmirror("export", "net.run", "--to", "out", "--targets", "ort", "--json")
    config = Path("out/required_operators.config").read_text().splitlines()
    assert config[1:] == ["ai.onnx;13;Gemm", "ai.onnx;14;Relu"]
    assert [list(it.values()) for it in done.json["coreml"]] == [
        ["declared", 3, 0, 0, ["free sizes at 3 nodes"]],
        ["fixed", 3, 3, 1, []],
    ]


def test_mps_weights_are_little_endian_and_outputs_first(tfmirror):
    kernel = {"output/kernel": np.float32([[1, 2, 3], [4, 5, 6]])}
    save_run(Path("a.run"), [(3, "tanh")], edit=lambda it: it.update(kernel))
    tfmirror("export", "a.run", "--to", "out", "--targets", "mps")
    assert Path("out/weights_1.dat").read_bytes() == struct.pack("<6f", 1, 4, 2, 5, 3, 6)
    (layer,) = json.loads(Path("out/mps_manifest.json").read_text())["layers"]
    assert (layer["inputs"], layer["outputs"]) == (2, 3)
    assert layer["activations"] == [{"name": "tanh", "neuron": "tanH", "a": 1, "b": 1}]


def test_what_the_model_takes_and_gives_is_said_everywhere(tfmirror):
    names = {"feature_names": ("mass", "größe\x1b[2J"), "output_names": ("a", "b", "c")}
    save_run(Path("a.run"), loss="softmax_cross_entropy", mean=(1, 2), scale=(3, 4), **names)
    done = tfmirror("export", "a.run", "--to", "out", *NATIVE)
    assert "(raw - mean) / scale" in done.out and "logits: apply softmax" in done.out
    assert r"größe\x1b[2J" in done.out
    metadata = {it.key: json.loads(it.value) for it in onnx.load("out/model.onnx").metadata_props}
    files = [json.loads(Path("out", it).read_text()) for it in ("export.json", "mps_manifest.json")]
    for found in (metadata, *files):
        assert found["inputs"] == {
            "names": list(names["feature_names"]),
            "mean": [1, 2],
            "scale": [3, 4],
        }
        assert found["outputs"] == {"names": ["a", "b", "c"], "kind": "logits", "link": "softmax"}


def test_large_outputs_pass_with_a_limit_to_match(tfmirror):
    save_run(Path("a.run"), gain=1000)
    done = tfmirror("export", "a.run", "--to", "out", "--json", *NATIVE)
    assert done.results == AGREE
    assert 1e-3 < done.json["checks"][0]["difference"] < done.json["checks"][0]["limit"] < 100


def test_outputs_that_overflow_never_pass(tfmirror):
    save_run(Path("a.run"), gain=1e25)
    done = tfmirror("export", "a.run", "--to", "out", "--json", *NATIVE)
    assert (done.code, done.json["verdict"]) == (1, "diverged")
    assert {result for _, result in done.results} == {"differs"}
    assert not Path("out").exists()


def test_a_weight_beyond_float16_is_named(tfmirror):
    save_run(Path("a.run"), gain=1e5)
    done = tfmirror("export", "a.run", "--to", "out", "--targets", "mps")
    assert done.code == 1 and "beyond float16's 65,504" in done.out


def test_a_large_training_set_is_thinned_and_says_so(tfmirror, monkeypatch):
    monkeypatch.setattr(probe, "MAX_NUMBERS", 1)
    save_run(Path("a.run"), inputs=np.ones((1000, 2), "f4"), targets=np.ones((1000, 3), "f4"))
    done = tfmirror("export", "a.run", "--to", "out", "--targets", "mps")
    assert "on 250 training rows" in done.out


def _recorded_by_a_port(path):
    with Recorder(path) as recorder:
        recorder.step(inputs=[[1.0]], targets=[[1.0]], weights={"w": [[1.0]]})


def _unfinished(path):
    save_run(path)
    (path / "final.safetensors").unlink()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "there is no such run or model file"),
        (lambda path: path.write_text("x"), "is not a .keras file"),
        (Path.mkdir, "is not a run"),
        (lambda path: save_run(path / "port.run"), "choose one: source/port.run"),
        (_recorded_by_a_port, "does not say what its layers are"),
        (_unfinished, "has no final weights"),
        (lambda path: save_run(path, gain=np.nan), "hidden/kernel has 8 of 8 values"),
    ],
)
def test_a_bad_source_is_refused(tfmirror, make, message):
    make(Path("source"))
    done = tfmirror("export", "source", "--to", "out", *NATIVE)
    assert (done.code, done.out) == (2, "") and message in done.err
    assert not Path("out").exists()


def test_an_unknown_target_is_refused(tfmirror, capfd):
    with pytest.raises(SystemExit, match="2"):
        tfmirror("export", "net.run", "--to", "out", "--targets", "onnx,tflite")
    assert "'tflite' is not a target; choose from onnx, ort, mps, web" in capfd.readouterr().err


def test_without_the_extra_or_tensorflow_or_dotnet(weights):
    script = """
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnx_ir", "onnxruntime", "tensorflow", "pythonnet"]))
from interop.cli import main
print([main(line.split()) for line in sys.argv[1:]])
"""
    commands = [
        "export net.run --to out",
        "onnx model.onnx",
        "export net.run --to out --targets mps",
        "outputs net.run --input 1,2 --got 100,200,300",
    ]
    done = subprocess.run([sys.executable, "-c", script, *commands], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "[2, 2, 0, 1]"
    assert done.stderr.count('pip install ".[export]"') == 2
