"""A Keras 2 model means what Keras 2 computes, live or from any of its files."""

import shutil

import numpy as np
import pytest

import interop
from interop.cli import main
from interop.frontends.keras_file import named_weights
from interop.frontends.loading import load
from tests.inference.support import wrong
from tests.keras2.support import (
    FORMATS,
    IMAGES,
    TOKENS,
    convnet,
    keras2,
    layers,
    model_of,
    predicted,
    saved,
    text_model,
    tf,
)
from tests.models.training import keras, normal

SOURCE = """
import tf_keras

def build():
    tf_keras.utils.set_random_seed(0)
    return tf_keras.Sequential([tf_keras.layers.Dense(4, "hard_sigmoid", input_shape=(3,))])
"""


def assert_agrees_layer_by_layer(verdict):
    assert verdict.outcome == "equivalent", str(verdict)
    assert not any("match none" in line for line in verdict.not_checked), str(verdict)
    assert verdict.versions["keras"] == keras2.__version__


@pytest.mark.parametrize("name", [None, *FORMATS])
@pytest.mark.parametrize(("make", "x"), [(convnet, IMAGES), (text_model, TOKENS)])
def test_the_models_own_run_agrees(tmp_path, make, x, name):
    model = make()
    reference = model if name is None else saved(model, tmp_path / name, **untraced(name))
    assert_agrees_layer_by_layer(interop.check(predicted(tmp_path, model, x), reference))
    if name is not None:
        loaded = load(str(reference), compiled=False)["model"]
        assert list(named_weights(loaded)) == list(named_weights(model))


def untraced(name):
    """Tracing every layer for a SavedModel takes long. Other tests load such a one."""
    return {"save_traces": False} if name == "saved" else {}


@pytest.mark.parametrize("name", FORMATS)
def test_keras_3s_hard_sigmoid_is_named_as_the_fault(tmp_path, name):
    reference = saved(convnet(), tmp_path / name, **untraced(name))
    port = convnet(activation=lambda z: tf.clip_by_value(z / 6 + 0.5, 0, 1))
    verdict = interop.check(predicted(tmp_path, port, IMAGES), reference)
    assert wrong(verdict) == [("depth", "activation-differs")]
    summary = "has hard_sigmoid, where the reference has Keras 2's hard_sigmoid"
    assert summary in verdict.wrong_layers[0].cause.summary


@pytest.mark.parametrize(
    ("make", "x", "change", "fault"),
    [
        (convnet, IMAGES, {"epsilon": 1e-5}, ("norm", "norm-epsilon-differs")),
        (convnet, IMAGES, {"slope": 0.01}, ("leaky", "activation-differs")),
        (text_model, TOKENS, {"epsilon": 1e-5}, ("norm", "norm-epsilon-differs")),
        (text_model, TOKENS, {"gates": "hard_sigmoid"}, ("lstm", "recurrent-form-differs")),
    ],
)
def test_the_wrong_layer_and_its_cause_are_named(tmp_path, make, x, change, fault):
    assert wrong(interop.check(predicted(tmp_path, make(**change), x), make())) == [fault]


def test_hdf5_under_the_name_keras_is_read_as_what_it_is(tmp_path):
    model = convnet()
    file = shutil.move(saved(model, tmp_path / "model.h5"), tmp_path / "model.keras")
    assert_agrees_layer_by_layer(interop.check(predicted(tmp_path, model, IMAGES), file))


def test_keras_3s_own_hdf5_keeps_its_meaning(tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(4, "hard_sigmoid")])
    model.save(tmp_path / "model.h5")
    run = predicted(tmp_path, model, normal(5, 3), with_layers=False)
    assert interop.check(run, tmp_path / "model.h5").outcome == "equivalent"


def test_a_function_may_return_one(tmp_path):
    (tmp_path / "net.py").write_text(SOURCE)
    model = load(f"{tmp_path}/net.py:build")["model"]
    run = predicted(tmp_path, model, normal(5, 3), with_layers=False)
    assert main(["check", str(run), "--model", f"{tmp_path}/net.py:build"]) == 0


def test_weights_are_named_as_keras_3_names_them():
    def build(own):
        x = own.Input((5, 4))
        both = own.layers.Bidirectional(own.layers.GRU(2, "relu", name="gru"), name="both")
        attended = own.layers.MultiHeadAttention(2, 3, name="attend")(x, x)
        each = own.layers.TimeDistributed(own.layers.Dense(2, name="dense"), name="each")
        return own.Model(x, both(each(attended)))

    names = list(named_weights(build(keras2)))
    assert names == list(named_weights(build(keras)))
    assert {"both/backward_gru/recurrent_kernel", "attend/query/kernel"} < set(names)


def test_an_inner_model_is_in_a_name_only_to_tell_two_apart():
    def inner(name, layer):
        return keras2.Sequential([layers.Dense(3, use_bias=False, name=layer)], name=name)

    parts = inner("a", "same"), inner("b", "same"), inner("c", "other")
    model = model_of(lambda x: parts[2](parts[1](parts[0](x))), normal(1, 3))
    assert list(named_weights(model)) == ["a/same/kernel", "b/same/kernel", "other/kernel"]


def test_a_module_may_hold_its_layers(tmp_path):
    class Net(tf.Module):
        def __init__(self):
            self.hidden, self.gain = layers.Dense(2, "hard_sigmoid"), tf.Variable(2.0)

        def __call__(self, x, training=False):
            return self.gain * self.hidden(x)

    keras2.utils.set_random_seed(0)
    model = Net()
    run = predicted(tmp_path, model, normal(5, 3), with_layers=False)
    assert list(named_weights(model)) == ["gain", "hidden/kernel", "hidden/bias"]
    assert interop.check(run, model).outcome == "equivalent"


def test_augmenting_layers_rest_in_inference(tmp_path):
    model = model_of(lambda x: layers.Conv2D(2, 3)(layers.RandomFlip()(x)), IMAGES)
    assert interop.check(predicted(tmp_path, model, IMAGES), model).outcome == "equivalent"


def test_mixed_precision_is_computed_in_full(tmp_path):
    def make(policy):
        return model_of(layers.Dense(4, "tanh", dtype=policy), normal(5, 3))

    run = predicted(tmp_path, make("float32"), normal(5, 3), with_layers=False)
    verdict = interop.check(run, make("mixed_float16"))
    assert verdict.outcome == "equivalent"
    assert verdict.resolution["output"] < 1e-4


def test_several_inputs_and_outputs_go_by_name(tmp_path):
    keras2.utils.set_random_seed(0)
    inputs = {name: keras2.Input((3,), name=name) for name in ("b", "a")}
    difference = inputs["a"] - 2 * inputs["b"]
    heads = [layers.Dense(2, name=name)(difference) for name in ("left", "right")]
    model = keras2.Model(inputs, heads)
    x = {"b": normal(5, 3), "a": normal(5, 3, seed=1)}
    with interop.Recorder(tmp_path / "port.run") as recorder:
        recorder.predict(x, dict(zip(("left", "right"), map(np.array, model(x)), strict=True)))
    file = saved(model, tmp_path / "model.h5")
    assert interop.check(tmp_path / "port.run", file).outcome == "equivalent"


def test_a_keras_2_port_can_be_watched(tmp_path):
    model = convnet()
    with interop.Recorder(tmp_path / "port.run") as recorder:
        recorder.watch(model)
        recorder.predict(IMAGES, model(IMAGES))
    verdict = interop.check(tmp_path / "port.run", model)
    assert_agrees_layer_by_layer(verdict)
    assert "layer" in verdict.checked_stages
