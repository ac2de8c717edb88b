"""Keras models as people write them."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from interop.export.mps.plan import OPERATORS
from interop.frontends.keras_file import import_keras
from interop.onnx_tools import runtime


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


def test_every_activation_goes_through_every_target(tfmirror, keras, web):
    wide = keras.initializers.RandomNormal(stddev=1)
    layers = [_dense(keras, 6, name, kernel_initializer=wide) for name in ("linear", *OPERATORS)]
    _chain(keras, *layers).save("m.keras")
    done = tfmirror("export", "m.keras", "--to", "out", "--json")
    assert {result for _, result in done.results} == {"verified", "simulated"}
    assert done.json["outputs"]["kind"] == "probabilities"


MODELS = {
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
    got = runtime.run(Path("out/model.onnx").read_bytes(), {"input": x.reshape(2, 12)})["output"]
    assert got == pytest.approx(np.asarray(model(x)), abs=1e-5)


def _convnet(k, L):
    model = _chain(
        k,
        L.Rescaling(2.0, -1.0),
        L.Conv2D(4, 3, 2, "same", use_bias=False, name="stem"),
        L.BatchNormalization(name="stem_bn"),
        L.ReLU(6),
        L.ZeroPadding2D(((0, 1), (1, 0))),
        L.DepthwiseConv2D((3, 2), activation="gelu", name="depthwise"),
        L.BatchNormalization(),
        L.MaxPool2D(3, 2, "same"),
        L.AveragePooling2D(2, 1, "same"),
        L.Flatten(),
        _dense(k, 3, "softmax", name="head"),
        shape=(10, 12, 3),
    )
    random = np.random.RandomState(0)
    for weight in model.weights:
        if "kernel" not in weight.path:
            weight.assign(random.uniform(0.5, 1.5, weight.shape))
    return model


def test_a_convnet_goes_through_every_target(tfmirror, keras, web):
    _convnet(keras, keras.layers).save("m.keras")
    done = tfmirror("export", "m.keras", "--to", "out", "--json")
    assert (done.code, done.err) == (0, "")
    assert [result for _, result in done.results] == [
        *["verified"] * 2,
        *["simulated"] * 2,
        "verified",
    ]
    assert all("layer" in it["verdict"]["checked"]["stages"] for it in done.json["checks"])
    assert done.json["tensors"]["inputs"] == [
        {"name": "input", "type": "float32", "shape": [None, 10, 12, 3]}
    ]
    model = onnx.load("out/model.onnx")
    assert (model.ir_version, [it.version for it in model.opset_import]) == (8, [17])
    assert not {"Constant", "Erfc"} & {it.op_type for it in model.graph.node}

    layers = {
        it["name"]: it for it in json.loads(Path("out/mps_manifest.json").read_text())["layers"]
    }
    # `same` at stride 2 pads an even image only after, so the first window's centre is pixel 1.
    assert layers["stem"]["offset"] == {"x": 1, "y": 1, "z": 0}
    assert layers["stem"]["folded"] == ["stem_bn"]
    assert layers["stem"]["activations"][0] == {
        "name": "capped_relu",
        "neuron": "reLUN",
        "a": 0,
        "b": 6,
    }
    assert (layers["depthwise"]["kind"], layers["depthwise"]["offset"]) == (
        "depthwise",
        {"x": 0, "y": 1, "z": 0},
    )
    window = layers["head"]["descriptor"]
    assert [window[it] for it in ("kernelHeight", "kernelWidth", "inputFeatureChannels")] == [
        2,
        3,
        4,
    ]


def test_mps_kernels_lie_output_height_width_input(tfmirror, keras):
    L = keras.layers
    model = _chain(keras, L.Conv2D(5, (2, 3)), L.GlobalAveragePooling2D(), shape=(4, 4, 2))
    model.save("m.keras")
    assert tfmirror("export", "m.keras", "--to", "out", "--targets", "mps").code == 0
    stored = np.fromfile("out/weights_1.dat", "<f4").reshape(5, 2, 3, 2)
    assert np.array_equal(stored, model.get_weights()[0].transpose(3, 0, 1, 2))


def test_several_inputs_and_outputs_with_integers(tfmirror, keras):
    L = keras.layers
    ids, extra = keras.Input((None,), dtype="int32", name="ids"), keras.Input((2,), name="extra")
    words = L.GlobalAveragePooling1D()(L.Embedding(7, 2, mask_zero=True)(ids))
    model = keras.Model([ids, extra], {"sum": words + extra, "head": _dense(keras, 1)(words)})
    model.save("m.keras")
    done = tfmirror("export", "m.keras", "--to", "out", "--targets", "onnx,ort,mps", "--json")
    assert done.code == 0
    assert done.results == [("onnx", "verified"), ("ort", "verified"), ("mps", "not written")]
    x = {"ids": np.int32([[3, 6, 0]]), "extra": np.float32([[1, 2]])}
    got = runtime.run(Path("out/model.ort").read_bytes(), x)
    for name, expected in model(list(x.values())).items():
        assert got[name] == pytest.approx(np.asarray(expected), abs=1e-6)


NOT_FOR_MPS = {
    "'join' joins two branches": lambda k, L: k.Model(
        x := k.Input((3, 3, 2)), L.Add(name="join")([x, L.Conv2D(2, 1)(x)])
    ),
    "'norm' is not one that MPS has": lambda k, L: _chain(k, L.LayerNormalization(name="norm")),
    "'wide' is": lambda k, L: _chain(
        k, L.Conv2D(1, 2, dilation_rate=2, name="wide"), shape=(4, 4, 1)
    ),
}


@pytest.mark.parametrize("message", NOT_FOR_MPS)
def test_a_layer_that_mps_lacks_is_named(tfmirror, keras, message):
    NOT_FOR_MPS[message](keras, keras.layers).save("m.keras")
    done = tfmirror("export", "m.keras", "--to", "out", "--targets", "mps")
    assert done.code == 2 and message in done.err and not Path("out").exists()


REFUSED = {
    "is random": lambda k, L: _functional(k, lambda x: L.Dropout(0.5)(x, training=True)),
    "safe mode": lambda k, L: _chain(k, L.Dense(2), L.Lambda(lambda x: x + 1)),
    "has no weights yet": lambda k, L: k.Sequential([L.Dense(2)]),
}


@pytest.mark.filterwarnings("ignore:You are saving a model that has not yet been built")
@pytest.mark.parametrize("message", REFUSED)
def test_a_model_that_cannot_be_checked_is_refused(tfmirror, keras, message):
    REFUSED[message](keras, keras.layers).save("m.keras")
    done = tfmirror("export", "m.keras", "--to", "out")
    assert (done.code, done.out) == (2, "") and message in done.err, done.err
    assert not Path("out").exists()


def test_the_layer_that_the_converter_fails_at_is_named(tfmirror):
    Path("model.py").write_text(
        """import keras, tensorflow as tf
def build():
    odd = keras.layers.Lambda(tf.math.lgamma, name="odd")
    return keras.Sequential([keras.Input((3,)), keras.layers.Dense(2), odd])
"""
    )
    done = tfmirror("export", "model.py:build", "--to", "out", "--targets", "onnx")
    assert done.code == 2 and len(done.err.splitlines()) == 1
    assert "no operator for Lgamma" in done.err and "/odd" in done.err
