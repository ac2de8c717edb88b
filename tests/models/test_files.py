"""The ways to name a model on the command line."""

import json

import pytest

import interop
from interop.cli import main
from interop.runs.reader import Run
from tests.models.training import dense, layers, record, regression, sequential, small

SOURCE = """
import keras
from sizes import HIDDEN

def build():
    print("building")
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(HIDDEN, "tanh", name="hidden"), keras.layers.Dense(1, name="out")]
    return keras.Sequential([keras.Input((3,)), *layers])

def loop():
    def loss(model, x, y):
        return keras.ops.mean((model(x) - y) ** 2)
    return {"model": build(), "loss": loss, "optimizer": keras.optimizers.SGD()}

def broken():
    return 1 / 0

def nothing():
    return {"net": build()}

if __name__ == "__main__":
    raise SystemExit("this would train for hours")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "net.py").write_text(SOURCE)
    (folder / "sizes.py").write_text("HIDDEN = 5")
    legacy = small()
    legacy.compile("sgd", "mse", metrics=["mae"])
    legacy.save(folder / "legacy.h5")
    sequential((3,), dense(1), lambda: layers.Lambda(lambda x: x)).save(folder / "code.h5")
    (folder / "text.h5").write_text("not HDF5")
    record(folder / "port.run", small(), regression())
    return folder


@pytest.mark.parametrize("model", ["legacy.h5", "net.py:loop"])
def test_a_legacy_file_or_a_function_gives_the_model(folder, capsys, model):
    assert main(["check", str(folder / "port.run"), "--model", str(folder / model), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report == interop.check(folder / "port.run", folder / model).to_dict()
    assert max(report["resolution"].values()) < 0.01


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("code.h5", "give it as FILE.py:FUNCTION"),
        ("text.h5", "text.h5 cannot be loaded"),
        ("net.py", "name the function"),
        ("net.py:absent", "has no function named 'absent'"),
        ("net.py:broken", "net.py, line 17: ZeroDivisionError"),
        ("net.py:nothing", "must return the model, or a dict"),
        ("net.py:build", "the model is not compiled"),
        ("absent.py:build", "there is no such file"),
    ],
)
def test_a_source_that_gives_no_model_says_why(folder, capsys, model, message):
    assert main(["check", str(folder / "port.run"), "--model", str(folder / model)]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error


def test_weights_takes_a_function_too(folder, tmp_path, capsys):
    assert main(["weights", str(folder / "net.py:build"), "--to", str(tmp_path / "start")]) == 0
    assert "hidden/kernel  float32  (3, 5)" in capsys.readouterr().out


def test_a_tensor_that_the_run_lacks_is_named(folder, tmp_path):
    (steps,) = Run(folder / "port.run").blocks()
    weights = {name: it[0] for name, it in steps.weights.items() if name != "hidden/bias"}
    with interop.Recorder(tmp_path) as recorder:
        recorder.step(steps.inputs[:16], steps.targets[:16], weights)
    with pytest.raises(interop.TfmirrorError, match=r"the run lacks 'hidden/bias' \(5,\)"):
        interop.check(tmp_path, small())


def test_a_verdict_prints_as_the_report(folder):
    text = str(interop.check(folder / "port.run", small()))
    assert "\nresolution: loss " in text
    assert text.splitlines()[-1].startswith("equivalent: ")
