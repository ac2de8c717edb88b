"""Keras models as people write them. Keras itself computes what the targets must match."""

from pathlib import Path

import numpy as np
import pytest

from interop.export import runtime
from interop.export.activations import KINDS
from interop.models.keras_file import import_keras


@pytest.fixture
def keras():
    keras = import_keras()
    keras.utils.set_random_seed(0)
    return keras


def _dense(keras, units, activation=None, **options):
    return keras.layers.Dense(units, activation, bias_initializer="random_normal", **options)


def _chain(keras, *layers, shape=(3,), **options):
    return keras.Sequential([keras.Input(shape, **options), *layers])


def _functional(keras, body, wrap=lambda it: it):
    x = keras.Input((3,), name="x")
    return keras.Model(wrap(x), wrap(body(x)))


def test_a_2_4_3_relu_network_goes_through_every_target(tfmirror, keras, web):
    _chain(keras, _dense(keras, 4, "relu"), _dense(keras, 3), shape=(2,)).save("m.keras")
    done = tfmirror("export", "m.keras", "--to", "out", "--json")
    assert (done.code, done.err) == (0, "")
    exact = [it for it in done.json["checks"] if it["weights"] == "float32"]
    assert [it["target"] for it in exact] == ["onnx", "ort", "mps", "web"]
    assert all(it["difference"] <= it["limit"] < 1e-5 for it in exact)


def test_every_activation_goes_through_every_target(tfmirror, keras, web):
    wide = keras.initializers.RandomNormal(stddev=1)
    layers = [_dense(keras, 6, name, kernel_initializer=wide) for name in ("linear", *KINDS)]
    _chain(keras, *layers).save("m.keras")
    done = tfmirror("export", "m.keras", "--to", "out", "--json")
    assert {result for _, result in done.results} == {"verified", "simulated"}
    assert done.json["outputs"]["kind"] == "probabilities"


MODELS = {
    **{name: lambda k, L, name=name: _chain(k, _dense(k, 4, name)) for name in KINDS},
    "no bias": lambda k, L: _chain(k, L.Dense(2, use_bias=False)),
    "activation layers": lambda k, L: _chain(
        k,
        *(_dense(k, 5), L.Activation("tanh"), _dense(k, 5), L.LeakyReLU(0.05)),
        *(_dense(k, 5), L.ReLU(negative_slope=0.4), _dense(k, 5), L.ELU(0.5)),
        *(_dense(k, 5), L.ReLU(), L.Softmax()),
    ),
    "one activation twice": lambda k, L: _chain(k, _dense(k, 2, "tanh"), L.Activation("tanh")),
    "dropout": lambda k, L: _chain(k, L.GaussianNoise(1), _dense(k, 8), L.Dropout(0.5)),
    "images": lambda k, L: _chain(k, L.Flatten(), _dense(k, 2), shape=(3, 4)),
    "fixed batch": lambda k, L: _chain(k, _dense(k, 2), batch_size=100),
    "functional": lambda k, L: _functional(
        k, lambda x: _dense(k, 2, name="input")(L.Dropout(0.5)(_dense(k, 4, name="output")(x)))
    ),
    "lists": lambda k, L: _functional(k, _dense(k, 2), lambda it: [it]),
    "dicts": lambda k, L: _functional(k, _dense(k, 2), lambda it: {"x": it}),
    "nested": lambda k, L: _chain(
        k, _chain(k, _dense(k, 3, "relu", name="a")), _functional(k, _dense(k, 2, name="a"))
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_supported_models(tfmirror, keras, name):
    MODELS[name](keras, keras.layers).save("m.keras")
    done = tfmirror("export", "m.keras", "--to", "out", "--targets", "onnx", "ort", "mps")
    assert (done.code, done.err) == (0, ""), done.out


def test_the_file_computes_what_the_saved_model_does(tfmirror, keras):
    model = MODELS["images"](keras, keras.layers)
    model.save("m.keras")
    tfmirror("export", "m.keras", "--to", "out", "--targets", "onnx")
    x = np.random.RandomState(5).standard_normal((2, 3, 4)).astype(np.float32)
    got = runtime.run(Path("out/model.onnx").read_bytes(), {"input": x.reshape(2, 12)})[0]
    assert got == pytest.approx(np.asarray(model(x)), abs=1e-5)


def _twice(layer):
    return lambda x: layer(layer(x))


REFUSED = {
    "'conv' (Conv1D) is not supported": lambda k, L: _chain(
        k, L.Conv1D(2, 2, name="conv"), L.Flatten(), L.Dense(1), shape=(4, 1)
    ),
    "'norm' (BatchNormalization) is not supported": lambda k, L: _chain(
        k, L.Dense(2), L.BatchNormalization(name="norm")
    ),
    "'d' (Dense) has the activation gelu": lambda k, L: _chain(k, L.Dense(2, "gelu", name="d")),
    "(ReLU) has a max_value": lambda k, L: _chain(k, L.Dense(2), L.ReLU(6)),
    "(Softmax) works along axis 0": lambda k, L: _chain(k, L.Dense(2), L.Softmax(0)),
    "(ReLU) comes before the first Dense": lambda k, L: _chain(k, L.ReLU(), L.Dense(2)),
    "computes in mixed_float16": lambda k, L: _chain(k, L.Dense(2, dtype="mixed_float16")),
    "along the last axis of an input of shape (5, 3)": lambda k, L: _chain(
        k, L.Dense(2), shape=(5, 3)
    ),
    "(Add) is not supported": lambda k, L: _functional(k, lambda x: L.Add()([x, L.Dense(3)(x)])),
    "(Multiply) is not supported": lambda k, L: _functional(k, lambda x: L.Dense(3)(x) * 2),
    "(Dense) is used more than once": lambda k, L: _functional(k, _twice(L.Dense(3))),
    "(Dropout) is called with training=True": lambda k, L: _functional(
        k, lambda x: L.Dropout(0.5)(L.Dense(3)(x), training=True)
    ),
    "1 input(s) and 2 output(s)": lambda k, L: _functional(
        k, lambda x: [L.Dense(1)(x), L.Dense(1)(x)]
    ),
    "it has no Dense layer": lambda k, L: _chain(k, L.Dropout(0.5)),
    "safe mode": lambda k, L: _chain(k, L.Dense(2), L.Lambda(lambda x: x + 1)),
    "does not hold a built": lambda k, L: k.Sequential([L.Dense(2)]),
}


@pytest.mark.filterwarnings("ignore:You are saving a model that has not yet been built")
@pytest.mark.parametrize("message", REFUSED)
def test_anything_else_is_refused_before_a_file_is_written(tfmirror, keras, message):
    REFUSED[message](keras, keras.layers).save("m.keras")
    done = tfmirror("export", "m.keras", "--to", "out")
    assert (done.code, done.out) == (2, "") and message in done.err, done.err
    assert not Path("out").exists()
