"""Records inference on the real TensorFlow.NET, and holds each layer to Python's Keras."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import interop
from interop.cli import main
from interop.frontends.keras_file import import_keras
from interop.runs.reader import Run
from tests.recorder.building import MODERN, build

pytestmark = pytest.mark.tfnet

IMAGES = np.random.RandomState(0).standard_normal((2, 9, 9, 3)).astype(np.float32)
# The Keras layer for each case of one layer in Inference.cs.
LAYERS = {
    "dilated": lambda it: it.Conv2D(4, 3, dilation_rate=2),
    "depthwise": lambda it: it.DepthwiseConv2D(3),
    "transposed": lambda it: it.Conv2DTranspose(4, 3, strides=2),
    "small-epsilon": lambda it: it.BatchNormalization(epsilon=1e-5),
    "layer-norm": lambda it: it.LayerNormalization(),
    "average": lambda it: it.AveragePooling2D(2, 2, padding="same"),
    "global-average": lambda it: it.GlobalAveragePooling2D(),
    "upsampling": lambda it: it.UpSampling2D(2, interpolation="bilinear"),
}


@dataclass
class Case:
    run: Path
    model: object
    """The same model in Python's Keras, with the same weights."""


def convnet(keras):
    layers, images = keras.layers, keras.Input((9, 9, 3))
    stem = layers.Conv2D(4, 3, strides=2, padding="same", name="stem")(images)
    stem = layers.LeakyReLU(0.1, name="leaky")(layers.BatchNormalization(name="stem_bn")(stem))
    branch = layers.Conv2D(4, 3, padding="same", activation="relu", name="branch")(stem)
    flow = layers.Add(name="sum")([stem, layers.BatchNormalization(name="branch_bn")(branch)])
    flow = layers.Flatten(name="flat")(layers.MaxPooling2D(2, 2, name="pool")(flow))
    flow = layers.BatchNormalization(name="hidden_bn")(layers.Dense(6, "tanh", name="hidden")(flow))
    flow = layers.Dropout(0.5, name="drop")(flow)
    return keras.Model(images, layers.Dense(3, "softmax", name="scores")(flow))


def nested(keras):
    layers, images = keras.layers, keras.Input((9, 9, 3))
    inner = keras.Sequential([layers.MaxPooling2D(2, 2), layers.Dense(3, "tanh")], name="inner")
    shared = layers.BatchNormalization(name="shared")
    once = shared(inner(images))
    return keras.Model(images, [shared(once), once])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("inference")


@pytest.fixture(scope="module")
def cases(sdk, tfnet, folder):
    keras, random = import_keras(), np.random.RandomState(1)
    models = {"convnet": convnet(keras), "nested": nested(keras)}
    for name, layer in LAYERS.items():
        models[name] = keras.Sequential([keras.Input((9, 9, 3)), layer(keras.layers)])
    for name, model in models.items():
        for weight in model.weights:
            low = 0.1 if weight.name in ("gamma", "moving_variance") else -0.5
            weight.assign(random.uniform(low, low + 1, weight.shape))
        if model.weights:
            model.save(stem := folder / f"{name}.keras")
            assert main(["weights", str(stem), "--to", str(stem.with_suffix(".safetensors"))]) == 0
    save_file({"images": IMAGES}, folder / "data.safetensors")
    sources, package = ["Native.cs", "Inference.cs"], ("TensorFlow.Keras", "0.15.0")
    program = build(sdk, folder / "program", sources, package=package, properties=MODERN)
    for name in [*models, "graph"]:  # A model that fails to build spoils the library's graph.
        program.run(folder, tfnet.library, name)
    return {name: Case(folder / f"{name}.run", models.get(name)) for name in [*models, "graph"]}


def recorded(case):
    error = case.run.with_suffix(".error")
    assert not error.exists(), error.read_text()
    return Run(case.run).prediction(0)


def assert_close(values, expected):
    np.testing.assert_allclose(values, np.asarray(expected), rtol=1e-5, atol=1e-5, strict=True)


def test_each_layer_of_a_convnet_with_batch_normalization_is_that_of_keras(cases):
    model, read = cases["convnet"].model, recorded(cases["convnet"])
    every = import_keras().Model(model.input, [layer.output for layer in model.layers[1:]])
    assert len(read.layers) == 12
    for values, expected in zip(read.layers.values(), every(IMAGES), strict=True):
        assert_close(values, expected)
    assert_close(read.outputs, model(IMAGES))
    np.testing.assert_array_equal(read.inputs, IMAGES)
    np.testing.assert_equal(list(read.weights.values()), model.get_weights())


def test_the_convnet_agrees_layer_by_layer(cases):
    verdict = interop.check(cases["convnet"].run, cases["convnet"].model)
    assert (verdict.outcome, verdict.checked_stages) == (
        "equivalent",
        ("weights", "layer", "output"),
    )
    assert [it.share is not None for it in verdict.layers] == [True] * 12


def test_nested_models_and_shared_layers_are_named_as_in_python(cases):
    model, read = cases["nested"].model, recorded(cases["nested"])
    pool, dense, *shared = read.layers
    assert (pool, dense, shared) == ("inner/max_pooling2d", "inner/dense", ["shared", "shared#2"])
    twice, once = model(IMAGES)
    assert_close(read.layers["shared"], once)
    assert_close(read.layers["shared#2"], twice)
    np.testing.assert_equal(
        read.outputs, {"0": read.layers["shared#2"], "1": read.layers["shared"]}
    )


@pytest.mark.parametrize(
    "name", ["dilated", "depthwise", "small-epsilon", "average", "global-average"]
)
def test_a_layer_is_that_of_keras(cases, name):
    (values,) = recorded(cases[name]).layers.values()
    assert_close(values, cases[name].model(IMAGES))


def test_a_transposed_convolution_drops_its_bias(cases):
    model, read = cases["transposed"].model, recorded(cases["transposed"])
    _, bias = model.get_weights()
    assert np.abs(bias).min() > 0.01
    assert_close(read.outputs + bias, model(IMAGES))
    assert interop.check(cases["transposed"].run, model).finding.cause.id == "bias-missing"


@pytest.mark.parametrize(
    ("name", "place"), [("layer-norm", "LayerNormalization.Call"), ("upsampling", "resize_images")]
)
def test_some_layers_throw_as_the_model_is_built(cases, name, place):
    error = cases[name].run.with_suffix(".error").read_text()
    assert (place in error, "TfMirror" in error) == (True, False)


def test_chosen_tensors_of_a_graph_are_recorded(cases):
    read, scaled = recorded(cases["graph"]), 3 * IMAGES
    expected = {"scaled": scaled, "half": np.float16(scaled), "relu": np.maximum(scaled + 1, 0)}
    assert list(read.layers) == list(expected)
    np.testing.assert_equal(dict(read.layers), expected)
    np.testing.assert_equal((read.inputs, read.outputs), (IMAGES, expected["relu"]))
    assert dict(read.weights) == {"scale": 3}


@pytest.mark.parametrize("name", ["convnet", "graph"])
def test_past_the_limit_the_outputs_are_still_returned(cases, name):
    run = Run(cases[name].run)
    assert (run.predictions, bool(run.prediction(1).weights)) == (2, name == "graph")
    assert run.folder.with_suffix(".result").read_bytes() == run.prediction(1).outputs.tobytes()
