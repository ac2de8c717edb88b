"""Each layer is judged alone, under the port's own names."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import interop
from tests.inference.support import IMAGES, convnet, first, noisy, outputs_of, record, wrong

EPSILON = {"epsilon": 1e-5}


@pytest.fixture(scope="module")
def model():
    return convnet()


@pytest.mark.parametrize("only", [None, (), ("stem_relu", "hidden")])
def test_a_correct_port_agrees_whatever_it_records(tmp_path, model, only):
    run = record(tmp_path, outputs_of(model), only)
    found = interop.check(run, model).to_dict()
    assert (found["verdict"], found["wrong_layers"], found["agrees_at"]) == ("equivalent", [], None)
    assert found["checked"]["stages"] == ["layer", "output"][only == () :]
    assert found["resolution"]["output"] < 1e-3
    interop.assert_agrees(run, model)


def test_every_wrong_layer_is_named_and_no_other(tmp_path, model):
    port = convnet(stem_bn=EPSILON, inner={"activation": "sigmoid"}, inner_bn={"epsilon": 0.003})
    verdict = interop.check(record(tmp_path, outputs_of(port)), model)
    assert wrong(verdict) == [
        ("stem_bn", "norm-epsilon-differs"),
        ("inner", "activation-differs"),
        ("inner_bn", "norm-epsilon-differs"),
    ]
    assert first(verdict) == ("layer", "stem_bn", "norm-epsilon-differs")
    causes = [it.cause.summary for it in verdict.wrong_layers]
    assert causes[0].startswith("stem_bn uses ε = 1e-5, and the reference 1e-3")
    assert "ε = 0.003" in causes[2]
    assert verdict.wrong_layers[0].port == "op1"


@pytest.mark.parametrize("name", ["stem", "stem_relu", "inner_bn", "add", "hidden", "logits"])
def test_an_unknown_fault_is_located(tmp_path, model, name):
    verdict = interop.check(record(tmp_path, outputs_of(model, spoil={name: noisy})), model)
    assert (wrong(verdict), first(verdict)) == ([(name, "unknown")], ("layer", name, "unknown"))


def test_with_few_layers_the_span_is_named_and_what_to_record(tmp_path, model):
    found = outputs_of(model, spoil={"inner": noisy})
    verdict = interop.check(record(tmp_path, found, ("stem_relu", "add")), model)
    (span,) = verdict.wrong_layers
    assert (span.layer, span.span) == ("add", ("inner", "inner_bn", "add"))
    assert span.cause.summary.endswith(
        'record "inner" next, under that name: its shape is (4, 8, 8, 4)'
    )


def test_with_outputs_alone_two_faults_are_both_named(tmp_path, model):
    port = convnet(inner_bn=EPSILON, hidden={"activation": "elu"})
    verdict = interop.check(record(tmp_path, outputs_of(port), ()), model)
    assert wrong(verdict) == [
        ("inner_bn", "norm-epsilon-differs"),
        ("hidden", "activation-differs"),
    ]
    assert first(verdict)[0] == "output"


def test_with_outputs_alone_one_mistake_in_every_layer_is_named(tmp_path, model):
    port = convnet(stem_bn=EPSILON, inner_bn=EPSILON)
    verdict = interop.check(record(tmp_path, outputs_of(port), ()), model)
    assert [name for name, _ in wrong(verdict)] == ["stem_bn", "inner_bn"]


def test_one_number_is_given_no_fitted_cause(tmp_path):
    model = keras.Sequential([keras.Input((6,)), layers.LayerNormalization(), layers.Dense(1)])
    x = np.arange(6, dtype="float32")[None] / 10
    run = record(tmp_path, {"y": np.array(model(x)) * 0.987}, (), x=x)
    assert first(interop.check(run, model)) == ("output", None, "unknown")


@pytest.mark.parametrize(
    ("where", "place"),
    [
        (np.s_[:, [0, -1]], "only on the border"),
        (np.s_[..., 2], "in channel 2"),
        (np.s_[1], "in example 1"),
        (np.s_[1, 4, 4, 3], "in one element"),
        (np.s_[:], "throughout"),
    ],
)
def test_the_verdict_says_where_in_the_tensor(tmp_path, model, where, place):
    def spoil(y):
        y[where] += 0.01
        return y

    verdict = interop.check(record(tmp_path, outputs_of(model, spoil={"inner": spoil})), model)
    assert [(it["layer"], it["where"]) for it in verdict.to_dict()["wrong_layers"]] == [
        ("inner", place)
    ]


def test_extra_records_are_reported_and_not_blamed(tmp_path, model):
    found = outputs_of(model)
    before_bias = found["stem"] - model.get_layer("stem").bias.numpy()
    del found["stem"]
    found = {"split": before_bias, "own": np.ones(7), **found}
    verdict = interop.check(record(tmp_path, found), model)
    assert verdict.outcome == "equivalent"
    assert verdict.layers[0].port == "op0"
    assert "recorded layers that match none of the model's: 'op1'" in verdict.not_checked


def test_a_slight_fault_that_the_next_layer_hides_is_found(tmp_path):
    keras.utils.set_random_seed(0)
    faint = layers.Rescaling(1e-4, 1.0)
    model = keras.Sequential([keras.Input((8,)), layers.Dense(8, name="dense"), faint])
    x = IMAGES[0, ..., 0]
    found = outputs_of(model, x, {"dense": lambda y: y * 1.001})
    assert wrong(interop.check(record(tmp_path, found, x=x), model)) == [
        ("dense", "factor-differs")
    ]


def test_a_small_output_is_not_hidden_by_a_large_one(tmp_path):
    model = keras.Sequential([keras.Input((8,)), layers.Dense(2, use_bias=False)])
    model.set_weights([np.ones((8, 2)) * [3e5, 1.1]])
    for x in (IMAGES[0, :1, :, 0], IMAGES.reshape(-1, 8)):
        y = np.array(model(x)) * np.float32([1, 1.001])
        assert interop.check(record(tmp_path, {"y": y}, (), x=x), model).outcome == "diverged"


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_never_passes(tmp_path, model, value):
    found = outputs_of(model)
    found["logits"][0, 0] = value
    assert interop.check(record(tmp_path, found), model).outcome == "diverged"
    x = IMAGES * value
    run = record(tmp_path, outputs_of(model, x), x=x)
    assert interop.check(run, model).outcome == "inconclusive"


def test_an_output_that_ignores_the_input_proves_nothing(tmp_path):
    model = convnet()
    kernel = model.get_layer("logits").kernel
    kernel.assign(kernel * 1e-9)
    verdict = interop.check(record(tmp_path, outputs_of(model), ()), model)
    assert (verdict.outcome, "hardly depends" in verdict.summary) == ("inconclusive", True)


def test_the_output_must_be_what_the_last_layer_gave(tmp_path, model):
    found = outputs_of(model)
    run = record(tmp_path, found, outputs=keras.ops.softmax(found["logits"]))
    verdict = interop.check(run, model)
    assert (first(verdict), wrong(verdict)) == (("output", None, "activation-differs"), [])


def test_an_output_of_another_size_diverges(tmp_path, model):
    verdict = interop.check(record(tmp_path, outputs_of(model), outputs=np.ones((4, 6))), model)
    assert first(verdict) == ("output", None, "output-shape-differs")
    assert "shape (4, 6), and the model's (4, 5)" in verdict.finding.cause.summary
    assert "layer" in verdict.checked_stages
    assert not any("match none" in phrase for phrase in verdict.not_checked)


def test_shared_layers_nested_models_and_several_outputs(tmp_path):
    def build(activation):
        keras.utils.set_random_seed(0)
        dense = layers.Dense(6, activation, name="shared")
        tower = keras.Sequential([keras.Input((8,)), dense], name="tower")
        pair = [keras.Input((8,)), keras.Input((8,))]
        joined = layers.Subtract(name="gap")([tower(it) for it in pair])
        return keras.Model(pair, {"far": layers.Dense(2)(joined), "gap": joined})

    x, port = [IMAGES[0, ..., 0], IMAGES[1, ..., 0]], build("relu")
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(port)
        recorder.predict(x, port(x))
    assert interop.check(tmp_path, port).agrees
    assert [name for name, _ in wrong(interop.check(tmp_path, build("tanh")))] == [
        "shared",
        "shared#2",
    ]


def test_a_module_without_layers(tmp_path):
    class Affine(tf.Module):
        def __init__(self):
            self.kernel, self.bias = (
                tf.Variable(IMAGES[0, ..., 0]),
                tf.Variable(IMAGES[0, 0, :, 1], name="b"),
            )

        def __call__(self, x):
            return tf.tanh(x @ self.kernel - self.bias)

    x = IMAGES[1, ..., 0] - 0.5
    run = record(tmp_path, {"y": np.tanh(x @ IMAGES[0, ..., 0])}, (), x=x)
    assert first(interop.check(run, Affine())) == ("output", None, "bias-missing")


def test_a_random_model_is_refused_by_name(tmp_path):
    shake = layers.Lambda(lambda it: it + tf.random.normal(tf.shape(it)), name="shake")
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), shake])
    with pytest.raises(interop.TfmirrorError, match="'shake' is random in inference"):
        interop.check(record(tmp_path, {"y": IMAGES}), model)


def test_recorded_weights_are_checked_and_used(tmp_path, model):
    port = convnet()
    port.get_layer("hidden").bias.assign(np.ones(8))
    run = record(tmp_path, outputs_of(port), weights={it.path: it for it in port.weights})
    assert first(interop.check(run, model)) == ("weights", "hidden/bias", "initial-weights-differ")
    assert interop.check(run, model, any_start=True).outcome == "equivalent"


def test_a_run_in_half_precision_is_told_so(tmp_path, model):
    halved = dict.fromkeys((it.name for it in model.layers), lambda y: y.astype("float16"))
    found = outputs_of(model, spoil=halved)
    verdict = interop.check(record(tmp_path, found), model)
    assert (verdict.outcome, verdict.agrees_at) == ("diverged", "float16")
    assert interop.check(record(tmp_path, found, precision="float16"), model).agrees
    found = outputs_of(model, spoil=halved | {"inner": lambda y: y * 1.03})
    verdict = interop.check(record(tmp_path, found), model, precision="float16")
    assert wrong(verdict) == [("inner", "factor-differs")]


def test_a_run_that_was_never_closed_cannot_pass(tmp_path, model):
    interop.Recorder(tmp_path).predict(IMAGES, model(IMAGES))
    assert interop.check(tmp_path, model).outcome == "inconclusive"


def test_a_later_batch_can_diverge(tmp_path, model):
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(IMAGES, model(IMAGES))
        recorder.predict(IMAGES[:3], model(IMAGES[:3, ::-1]))
    assert interop.check(tmp_path, model).finding.divergence.step == 1


def test_an_image_with_height_and_width_swapped_is_no_layout(tmp_path):
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), layers.Conv2D(4, 1)])
    y = np.array(model(IMAGES))
    assert interop.check(record(tmp_path, {"y": y.swapaxes(1, 2)}, ()), model).outcome == "diverged"
    verdict = interop.check(record(tmp_path, {"y": np.moveaxis(y, -1, 1).ravel()}, ()), model)
    assert (verdict.outcome, len(verdict.warnings)) == ("equivalent", 1)


def test_outputs_that_are_not_floats(tmp_path):
    x = keras.Input((8,))
    scores = layers.Dense(4)(x)
    model = keras.Model(x, [keras.ops.argmax(scores, -1), scores > 0])
    rows = noisy(np.zeros((200, 8)))
    best, positive = map(np.array, model(rows))
    for outputs, outcome in (([best, positive], "equivalent"), ([best, ~positive], "diverged")):
        run = record(tmp_path, {}, x=rows, outputs=outputs)
        assert interop.check(run, model).outcome == outcome


def test_a_wide_layer_on_a_few_rows_raises_no_false_alarm(tmp_path):
    """Of thousands of elements, some get next to no noise in the first reruns."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((24,)), layers.Dense(20_000, use_bias=False)])
    x = IMAGES[:, 0].reshape(4, 24).astype("float16").astype("float32")
    y = (x @ model.get_weights()[0].astype("float16").astype("float32")).astype("float16")
    assert interop.check(record(tmp_path, {"y": y}, (), x=x, precision="float16"), model).agrees


def test_a_factor_that_a_normalization_undoes_is_found_by_name(tmp_path):
    stack = [layers.Dense(8, name="dense"), layers.LayerNormalization(epsilon=1e-12)]
    model, x = keras.Sequential([keras.Input((8,)), *stack]), IMAGES[0, ..., 0]
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(x, model(x), layers={"dense": 3 * stack[0](x)})
    assert wrong(interop.check(tmp_path, model)) == [("dense", "factor-differs")]


def test_a_normalization_that_changes_next_to_nothing_is_blamed_alone(tmp_path):
    keras.utils.set_random_seed(0)
    whole = keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3), classes=10)
    model = keras.Model(whole.input, whole.get_layer("conv4_block3_out").output)
    x, normalization = noisy(np.zeros((2, 32, 32, 3))), model.get_layer("conv4_block3_2_bn")
    right, normalization.epsilon = normalization.epsilon, 1e-3
    run = record(tmp_path, outputs_of(model, x), x=x)
    normalization.epsilon = right
    assert wrong(interop.check(run, model)) == [("conv4_block3_2_bn", "norm-epsilon-differs")]


def test_a_mask_hides_nothing_beside_it(tmp_path):
    keras.utils.set_random_seed(0)
    x, hidden = keras.Input((8,)), np.float32(np.arange(20) % 2 * -1e9)
    model, rows = keras.Model(x, layers.Dense(20)(x) + hidden), noisy(np.zeros((16, 8)))
    right = np.array(model(rows))
    for error, outcome in ((0, "equivalent"), (1e-4, "diverged")):
        run = record(tmp_path, {}, x=rows, outputs=right * (1 + error * (hidden == 0)))
        assert interop.check(run, model).outcome == outcome


@pytest.mark.parametrize(
    ("kind", "settings", "shape"),
    [
        ("Conv2D", {"filters": 3, "strides": 2, "padding": "same"}, (4, 8, 9)),
        ("Conv3D", {"filters": 3}, (4, 3, 4, 5)),
        ("DepthwiseConv2D", {}, (4, 5, 6)),
    ],
)
def test_a_keras_convolution_may_have_its_channels_first(kind, settings, shape, tmp_path):
    layer = getattr(keras.layers, kind)(kernel_size=3, data_format="channels_first", **settings)
    model = keras.Sequential([keras.Input(shape), layer])
    x = np.random.default_rng(0).random((2, *shape), "float32")
    twin = type(layer).from_config(layer.get_config() | {"data_format": "channels_last"})
    twin.build(np.moveaxis(x, 1, -1).shape)
    twin.set_weights(layer.get_weights())
    y = np.moveaxis(np.array(twin(np.moveaxis(x, 1, -1))), -1, 1)
    verdict = interop.check(record(tmp_path, {}, x=x, outputs=y), model=model)
    assert verdict.outcome == "equivalent"
