"""`tfmirror init-recorder` and `tfmirror weights`."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from interop.cli import main
from interop.experiment.seeded import initial_weights
from interop.experiment.spec import Experiment
from interop.frontends.keras_file import import_keras, named_weights
from interop.runs.csharp_recorder import RECORDER, TFNET, TORCHSHARP


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source(name="Recorder.cs"):
    return next(part for part in (RECORDER, TFNET, TORCHSHARP) if part.file == name).source()


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["Recorder.cs"]),
        (["--tfnet"], ["Recorder.cs", "Recorder.TensorFlowNet.cs"]),
        (["--torchsharp"], ["Recorder.cs", "Recorder.TorchSharp.cs"]),
    ],
)
def test_init_recorder_writes_its_files(tmp_path, flags, names):
    assert main(["init-recorder", "new/port", *flags]) == 0
    assert files(tmp_path / "new/port") == {name: source(name) for name in names}


def test_an_edited_recorder_is_replaced_only_on_request(tmp_path, capsys):
    edited = tmp_path / "Recorder.TensorFlowNet.cs"
    edited.write_bytes(b"// mine")
    assert main(["init-recorder", ".", "--tfnet"]) == 2
    assert "Recorder.TensorFlowNet.cs differs" in capsys.readouterr().err
    assert files(tmp_path) == {edited.name: b"// mine"}
    assert main(["init-recorder", ".", "--tfnet", "--overwrite"]) == 0
    assert edited.read_bytes() == source(edited.name)


def test_windows_line_endings_are_not_an_edit(tmp_path, capsys):
    saved = b"\xef\xbb\xbf" + source().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    (tmp_path / "Recorder.cs").write_bytes(saved)
    assert main(["init-recorder", "."]) == 0
    assert "Recorder.cs is up to date" in capsys.readouterr().out
    assert files(tmp_path) == {"Recorder.cs": saved}


def test_init_recorder_needs_a_folder(tmp_path, capsys):
    (tmp_path / "Port.csproj").write_bytes(b"mine")
    assert main(["init-recorder", "Port.csproj", "--overwrite"]) == 2
    assert "Port.csproj is a file, not a folder" in capsys.readouterr().err


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    keras = import_keras()
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((6,), dtype="int32"),
            layers.Embedding(7, 2, name="words"),
            layers.Reshape((3, 4, 1)),
            layers.Conv2D(5, (2, 3), name="conv"),
            layers.LayerNormalization(axis=(2, 3), name="norm"),
            layers.Reshape((4, 5)),
            layers.LSTM(3, name="memory"),
            layers.Dense(3, name="dense", dtype="float64"),
        ]
    )
    path = tmp_path_factory.mktemp("model") / "model.keras"
    model.save(path)
    return str(path), {name: it.numpy() for name, it in named_weights(model).items()}


def assert_holds(path, expected):
    with safe_open(path, framework="numpy") as file:
        assert json.loads(file.metadata()["tfmirror.order"]) == list(expected)
    found = load_file(path)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, strict=True)


def test_weights_saves_a_models_own_names_types_and_values(saved_model):
    path, weights = saved_model
    assert main(["weights", path, "--to", "new/start.safetensors"]) == 0
    assert_holds("new/start.safetensors", weights)


def test_outputs_first_turns_the_kernels_alone(saved_model):
    path, weights = saved_model
    assert main(["weights", path, "--to", "w", "--outputs-first"]) == 0
    matrices = ("dense/kernel", "memory/kernel", "memory/recurrent_kernel")
    turned = {name: weights[name].T for name in matrices}
    turned["conv/kernel"] = np.einsum("hwio->oihw", weights["conv/kernel"])
    assert_holds("w", weights | turned)


def test_weights_gives_an_experiments_start_and_replaces_its_own_file(tmp_path):
    for seed in (1, 2):
        (tmp_path / "e.toml").write_text(f"seed = {seed}")
        assert main(["weights", "e.toml", "--to", "w"]) == 0
        assert_holds("w", initial_weights(Experiment(seed=seed)))


@pytest.mark.parametrize("target", ["e.toml", "trained.safetensors", "empty"])
def test_weights_replaces_no_other_file(tmp_path, capsys, target):
    (tmp_path / "e.toml").write_text("seed = 1")
    (tmp_path / "empty").touch()
    save_file({"w": np.ones(2)}, "trained.safetensors")
    before = files(tmp_path)
    assert main(["weights", "e.toml", "--to", target]) == 2
    assert f"{target} exists" in capsys.readouterr().err
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "problem"),
    [("gone.keras", "no such file"), ("m.h5", "cannot be loaded"), ("bare.keras", "no weights")],
)
def test_weights_refuses_what_has_none(tmp_path, capsys, name, problem):
    keras = import_keras()
    keras.Sequential([keras.Input((1,)), keras.layers.ReLU()]).save("bare.keras")
    (tmp_path / "m.h5").write_text("text")
    assert main(["weights", name, "--to", "w"]) == 2
    assert problem in capsys.readouterr().err
    assert not (tmp_path / "w").exists()
