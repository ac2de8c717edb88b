"""Records the real TorchSharp, and holds the runs to those of the same module in PyTorch.

TFMIRROR_TEST_TORCHSHARP names a folder that holds TorchSharp.dll and the libraries that it loads.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import interop
from interop.base.arrays import named
from interop.cli import main
from interop.frontends.keras_file import import_keras
from interop.runs.reader import Run
from tests.recorder.building import MODERN, build

LIBRARY = os.environ.get("TFMIRROR_TEST_TORCHSHARP")
if not LIBRARY:
    pytest.skip("TFMIRROR_TEST_TORCHSHARP is not set", allow_module_level=True)
torch = pytest.importorskip("torch")
nn = torch.nn

X = torch.linspace(0, 90, 2 * 3 * 3 * 3).sin().reshape(2, 3, 3, 3)
Y = torch.linspace(-1, 1, 2 * 4 * 2).reshape(2, 4, 2)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.shared, self.rnn = nn.Linear(4, 4), nn.LSTM(4, 2)

    def forward(self, x):
        flow = self.stem(x).flatten(2).transpose(1, 2)
        sequence, (last, _) = self.rnn(self.shared(self.shared(flow)))
        return sequence, last


def state(model):
    return {name: it.clone() for name, it in model.state_dict().items() if "tracked" not in name}


@pytest.fixture(scope="module")
def keras_model():
    keras, random = import_keras(), np.random.RandomState(0)
    layers = keras.layers
    body = layers.Conv2D(3, 2), layers.BatchNormalization(), layers.GlobalAveragePooling2D()
    model = keras.Sequential([keras.Input((3, 3, 3)), *body, layers.Dense(2)])
    model.set_weights([random.uniform(0.1, 1, weight.shape) for weight in model.weights])
    return model


@pytest.fixture(scope="module")
def folder(sdk, keras_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchsharp")
    save_file({"x": X.numpy(), "y": Y.numpy()}, folder / "data.safetensors")
    start = {name: it.float().numpy() for name, it in Net().state_dict().items()}
    save_file(start, folder / "named.safetensors")
    keras_model.save(saved := folder / "model.keras")
    to = str(folder / "keras.safetensors")
    assert main(["weights", str(saved), "--to", to, "--outputs-first"]) == 0
    assembly = Path(LIBRARY, "TorchSharp.dll").absolute()
    program = build(sdk, folder / "program", ["Torch.cs"], torchsharp=assembly, properties=MODERN)
    for file in assembly.parent.iterdir():
        shutil.copy(file, folder / "program" / "out", follow_symlinks=False)
    (folder / "printed").write_text("".join(program.run(folder)))
    return folder


def assert_same(arrays, expected, tolerance=1e-6):
    assert list(arrays) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(arrays[name], values, atol=tolerance, err_msg=name, strict=True)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_inference_gives_the_run_that_python_gives(folder, tmp_path, precision):
    kind = getattr(torch, precision)
    model = Net().to(kind).eval()
    with interop.Recorder(tmp_path, precision=precision) as recorder:
        recorder.watch(model)
        recorder.predict(X.to(kind), model(X.to(kind)), weights=state(model))
    run, expected = Run(folder / f"{precision}.run"), Run(tmp_path).prediction(0)
    read = run.prediction(0)
    assert (run.predictions, run.manifest.precision, len(read.layers)) == (1, precision, 8)
    assert_same(named(read.inputs), named(expected.inputs), 0)
    assert_same(read.weights, expected.weights, 0)
    assert_same(read.layers, expected.layers, 4 * torch.finfo(kind).eps)
    assert_same(read.outputs, expected.outputs, 4 * torch.finfo(kind).eps)


def test_training_gives_the_run_that_python_gives(folder, tmp_path):
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model)
        for _ in range(2):
            weights = state(model)
            optimizer.zero_grad()
            (loss := (model(X)[0] - Y).square().mean()).backward()
            gradients = {name: it.grad for name, it in model.named_parameters()}
            recorder.step(X, Y, weights, loss, gradients)
            optimizer.step()
        recorder.finish(state(model))
    run, expected = Run(folder / "training.run"), Run(tmp_path)
    (steps,), (wanted,) = run.blocks(), expected.blocks()
    for group in ("inputs", "targets", "weights", "loss", "gradients", "layers"):
        assert_same(named(getattr(steps, group)), named(getattr(wanted, group)))
    assert_same(run.final_weights(), expected.final_weights())


def test_the_weights_of_a_keras_model_load_by_order(folder, keras_model):
    read = Run(folder / "keras.run").prediction(0)
    assert (list(read.inputs), read.weights) == (["images"], {})
    assert_same(read.outputs, {"0": keras_model(X.permute(0, 2, 3, 1).numpy()).numpy()}, 1e-5)


@pytest.mark.parametrize(
    "message",
    [
        "has not run since the last record; use model.call(x)",
        "ran 2 times since the last record",
        "1 module(s), such as 'shared', gave no output",
    ],
)
def test_stale_or_missing_layers_are_not_recorded_in_silence(folder, message):
    assert (folder / "printed").read_text().count(message) == 1
