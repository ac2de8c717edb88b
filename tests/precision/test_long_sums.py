"""Images with a blank background, whose many equal terms a long sum rounds one way."""

import numpy as np
import pytest

pytest.importorskip("torch")

import keras
import tensorflow as tf
from torch import nn

import interop
from benchmarks.generated.unexplained import without_causes
from tests.torch.training import assert_equivalent, classes, parts, train


def digits(step):
    random = np.random.default_rng(step)
    x = np.zeros((32, 28, 28, 1), "f4")
    x[:, 8:20, 10:18] = random.integers(256, size=(32, 12, 8, 1)) / 255
    return x, random.integers(10, size=32)


def keras_convnet():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    stem = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.MaxPool2D()]
    model = keras.Sequential([keras.Input((28, 28, 1)), *stem, layers.Flatten(), layers.Dense(10)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def checked_in_keras(folder, *, with_layers, steps, factor=1.0):
    port = keras_convnet()

    def by_path(variables, values):
        return {own.path: np.array(value) for own, value in zip(variables, values, strict=True)}

    with interop.Recorder(folder / "run") as recorder:
        if with_layers:
            recorder.watch(port)
        for x, y in map(digits, range(steps)):
            weights, trained = by_path(port.weights, port.weights), port.trainable_weights
            with tf.GradientTape() as tape:
                loss = port.loss(y, port(x, training=True))
            kernel, bias, gamma, *others = tape.gradient(loss, trained)
            gradients = [kernel, bias, factor * gamma, *others]
            recorder.step(x, y, weights, loss, by_path(trained, gradients))
            port.optimizer.apply(gradients, trained)
        recorder.finish(by_path(port.weights, port.weights))
    return interop.check(folder / "run", model=keras_convnet())


@pytest.mark.parametrize("with_layers", [True, False])
def test_keras_agrees_with_its_own_batch_normalization(with_layers, tmp_path):
    assert_equivalent(checked_in_keras(tmp_path, with_layers=with_layers, steps=3))


def test_a_gradient_that_is_half_a_percent_off_shows_beside_those_sums(tmp_path):
    with without_causes():
        verdict = checked_in_keras(tmp_path, with_layers=False, factor=1.005, steps=1)
    assert verdict.outcome == "diverged"
    assert verdict.finding.divergence.tensor.endswith("gamma")


def pytorch_convnet():
    stem = [nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*stem, nn.Flatten(), nn.Linear(784, 10))


def checked(folder, before_step=None):
    def batches(step):
        x, y = digits(step)
        return x.reshape(32, 1, 28, 28), y

    run = train(folder, parts(pytorch_convnet), batches, watch=True, before_step=before_step)
    return interop.check(run, **parts(pytorch_convnet))


def test_a_bias_before_a_normalization_needs_no_resolution(tmp_path):
    assert_equivalent(checked(tmp_path))


def test_a_gradient_in_that_bias_still_shows(tmp_path):
    def spoil(model):
        model[0].bias.grad.copy_(model[1].bias.grad / 5)

    assert not checked(tmp_path, spoil).agrees


def test_a_wrong_epsilon_is_named_beside_the_error_of_a_long_sum(tmp_path):
    def build(epsilon=1e-5):
        return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8, epsilon), nn.Linear(8, 3))

    run = train(tmp_path, parts(lambda: build(1e-3)), classes(2048, 3), steps=1, watch=True)
    assert interop.check(run, **parts(build)).finding.cause.id == "norm-epsilon-differs"
