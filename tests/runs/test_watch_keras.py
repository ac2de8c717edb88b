import keras
import numpy as np
import pytest
import tensorflow as tf

import interop
from interop.base.errors import InputError
from interop.runs.reader import Run

X = np.linspace(-2, 2, 40 * 6, dtype=np.float32).reshape(40, 2, 3)
NAMES = ["inner/a", "inner/drop", "shared", "shared#2", "rnn", "rnn:1", "rnn:2", "head"]


def network():
    layers = keras.layers
    inner = keras.Sequential(
        [layers.Dense(3, name="a"), layers.Dropout(0.5, name="drop")], name="inner"
    )
    shared, x = layers.Dense(3, name="shared"), keras.Input((2, 3))
    y, _, _ = layers.LSTM(2, return_state=True, name="rnn")(shared(shared(inner(x))))
    model = keras.Model(x, layers.Dense(1, name="head")(y))
    model.compile("sgd", "mse")
    return model


@pytest.mark.parametrize(
    "run", [lambda model: model(X), lambda model: model.predict(X, batch_size=40, verbose=0)]
)
def test_layers_are_named_in_order_and_the_model_comes_back_unchanged(tmp_path, run, caplog):
    model = network()
    expected = run(model)  # A function that was traced before must not hide the layers.
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model)
        for _ in range(2):
            recorder.predict(X, run(model))
    read = Run(tmp_path).prediction(1)
    assert list(read.layers) == NAMES
    np.testing.assert_array_equal(read.layers["inner/drop"], model.get_layer("inner")(X))
    np.testing.assert_allclose(read.layers["head"], expected, atol=1e-6)
    assert not model.run_eagerly
    assert not any("call" in vars(layer) for layer in model._flatten_layers())
    assert "tfmirror" not in caplog.text


def test_train_on_batch_gives_the_layers_that_it_trained_on(tmp_path):
    model, y = network(), X[:, 0, :1]
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model)
        weights = {it.path: it.numpy() for it in model.weights}
        recorder.step(X, y, weights, model.train_on_batch(X, y))
    (step,) = Run(tmp_path).blocks()
    assert list(step.layers) == NAMES
    assert 0.3 < np.mean(step.layers["inner/drop"] == 0) < 0.7
    assert np.mean((step.layers["head"][0] - y) ** 2) == pytest.approx(step.loss[0], rel=1e-5)


def test_children_that_a_custom_layer_makes_when_it_is_built_are_recorded(tmp_path):
    class Block(keras.Layer):
        def build(self, shape):
            self.dense = keras.layers.Dense(3, name="dense")

        def call(self, x):
            return x + self.dense(x)

    class Custom(keras.Model):
        def __init__(self):
            super().__init__()
            self.block = Block(name="block")

        def call(self, x):
            return self.block(x)

    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model := Custom())
        recorder.predict(X, model(X))
    layers = Run(tmp_path).prediction(0).layers
    assert list(layers) == ["block/dense", "block"]
    np.testing.assert_array_equal(layers["block"], X + layers["block/dense"])


def test_a_predict_in_several_batches_is_refused(tmp_path):
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model := network())
        with pytest.raises(InputError, match=r"ran 2 times.*batch_size=len\(x\)"):
            recorder.predict(X, model.predict(X, verbose=0))


def test_a_call_in_a_graph_is_refused_every_time(tmp_path):
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model := network())
        model(X)
        compiled = tf.function(model)
        for message in ("ran inside a tf.function", "has not run .* outside any tf.function"):
            with pytest.raises(InputError, match=message):
                recorder.predict(X, compiled(X))
