"""Stripes, tones and padding, which round otherwise than random numbers do."""

import keras
import numpy as np
import pytest

import interop

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional

from tests.precision.test_plain_loops import Module
from tests.torch.training import assert_equivalent, parts, train

RANDOM = np.random.default_rng(0)


def outcome(folder, model, x, y, precision="float32", **records):
    with interop.Recorder(folder / "port.run", precision=precision, overwrite=True) as recorder:
        recorder.predict(x, y, **records)
    return interop.check(folder / "port.run", model).outcome


def stripes():
    return torch.tensor([0.1, 0.9]).repeat(128)[:, None].expand(2, 1, 256, 8) + torch.rand(8) / 99


def tone():
    return torch.sin(torch.arange(4000.0) * torch.tensor([[0.31], [0.047]]))


def padded_ids():
    return torch.tensor(RANDOM.integers(1, 50, (4, 2000)) * (np.arange(2000) < 100))


def spectrum(x):
    window = torch.hann_window(400)
    return torch.stft(x, 400, 160, window=window, center=False, return_complex=True).abs()


def sums_by_index(x):
    return torch.zeros(2, 2).index_add(1, torch.arange(4000) // 2000, x[:, 1:2].expand(2, 4000))


OWN_RUNS = {
    "resize": (
        lambda: Module(lambda x: functional.interpolate(x, (224, 8), mode="bilinear")),
        stripes,
    ),
    "spectrum": (lambda: Module(spectrum), tone),
    "bag": (lambda: nn.EmbeddingBag(50, 16), padded_ids),
    "sums by index": (lambda: Module(sums_by_index), tone),
}


@pytest.mark.parametrize("case", OWN_RUNS)
def test_a_models_own_run_passes_and_a_slight_factor_does_not(tmp_path, case):
    torch.manual_seed(0)
    model, x = (make() for make in OWN_RUNS[case])
    y = model(x).detach()
    assert outcome(tmp_path, model, x, y) == "equivalent"
    assert outcome(tmp_path, model, x, y * 1.001) == "diverged"


@pytest.mark.parametrize(("epsilon", "expected"), [(1e-5, "equivalent"), (2e-5, "diverged")])
def test_the_epsilon_of_a_normalization_shows_beside_its_loops(tmp_path, epsilon, expected):
    x = torch.tensor(np.float32(RANDOM.integers(100, 150, (2, 3, 64, 32)).repeat(2, -1) / 255))
    y = functional.instance_norm(x, eps=epsilon)
    assert outcome(tmp_path, nn.InstanceNorm2d(3), x, y) == expected


def test_an_epsilon_that_a_loop_over_a_flat_page_could_hide_does_not_pass(tmp_path):
    x = torch.full((1, 4, 64, 64), 0.93)
    x[..., 16:32, 16:32] = torch.rand(4, 16, 16, generator=torch.Generator().manual_seed(0))
    model = nn.GroupNorm(2, 4, eps=1e-6).requires_grad_(False)
    assert outcome(tmp_path, model, x, model(x)) == "equivalent"
    assert outcome(tmp_path, model, x, functional.group_norm(x, 2, eps=1e-5)) != "equivalent"


def test_a_deviation_of_unequal_values_shows_a_count_that_is_one_off(tmp_path):
    model, x = Module(lambda x: x.std(1)), torch.tensor(RANDOM.normal(size=(4, 16000))).float()
    assert outcome(tmp_path, model, x, x.std(1, correction=0)) == "diverged"


class Table(nn.Embedding):
    def forward(self, x):
        return self.weight[x].mean(1)


@pytest.mark.parametrize("table", [nn.EmbeddingBag, Table])
def test_pytorchs_own_training_on_padded_ids(tmp_path, table):
    def batch(step):
        random = np.random.default_rng(step)
        return random.integers(1, 50, (8, 512)) * (np.arange(512) < 60), random.integers(3, size=8)

    def build():
        return nn.Sequential(table(50, 8), nn.Linear(8, 3))

    assert_equivalent(interop.check(train(tmp_path / "run", parts(build), batch), **parts(build)))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.branch = nn.Linear(16, 64), nn.Linear(64, 64)

    def forward(self, x):
        stream = self.stem(x)
        return stream + self.branch(stream)


@pytest.mark.parametrize(("precision", "slight"), [("float16", 1.003), ("bfloat16", 1.02)])
def test_records_may_keep_fewer_bits_than_the_layers_hand_on(tmp_path, precision, slight):
    torch.manual_seed(0)
    model, x = Residual().requires_grad_(False), torch.randn(32, 16)
    stream = model.stem(x)
    values = {"stem": stream, "branch": model.branch(stream), "y": model(x)}
    layers = {name: own.to(getattr(torch, precision)).float() for name, own in values.items()}
    y = layers.pop("y")
    assert outcome(tmp_path, model, x, y, precision, layers=layers) == "equivalent"
    assert outcome(tmp_path, model, x, y * slight, precision, layers=layers) == "diverged"


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.002, "diverged")])
def test_training_an_embedding_on_padded_ids(tmp_path, factor, expected):
    import tensorflow as tf

    def classifier():
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        pooled = [keras.layers.Embedding(50, 16), keras.layers.GlobalAveragePooling1D()]
        model = keras.Sequential([keras.Input((256,)), *pooled, keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    def by_path(values):
        return {own.path: np.array(value) for own, value in zip(port.weights, values, strict=True)}

    port, random = classifier(), np.random.default_rng(0)
    x, y = random.integers(1, 50, (32, 256)) * (np.arange(256) < 30), np.ones((32, 1), "f4")
    with interop.Recorder(tmp_path / "port.run") as recorder:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((port(x) - y) ** 2)
        table, *others = map(tf.convert_to_tensor, tape.gradient(loss, port.weights))
        gradients = [factor * table, *others]
        recorder.step(x, y, by_path(port.weights), loss, by_path(gradients))
        port.optimizer.apply(gradients, port.weights)
        recorder.finish(by_path(port.weights))
    assert interop.check(tmp_path / "port.run", classifier()).outcome == expected


def test_an_input_less_its_mean_is_not_taken_for_the_layer_before(tmp_path):
    tf2onnx = pytest.importorskip("tf2onnx")
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    x = np.full((2, 96, 96, 3), 0.93, np.float32)
    x[:, 20:40, 30:50] = np.random.default_rng(0).uniform(size=(2, 20, 20, 3))
    layers = [keras.layers.Conv2D(8, 3), keras.layers.GroupNormalization(2)]
    model = keras.Sequential([keras.Input(x.shape[1:]), *layers])
    for weight in model.weights[1:]:
        weight.assign_add(np.random.default_rng(0).normal(0, 0.1, 8).astype(np.float32))
    signature, file = [tf.TensorSpec((None, *x.shape[1:]))], tmp_path / "port.onnx"
    tf2onnx.convert.from_function(tf.function(model), signature, opset=17, output_path=str(file))
    assert not interop.check(file, model, data=x).wrong_layers
