"""Real Keras training, recorded with the public recorder, against the model it started from."""

import json

import numpy as np
import pytest

import interop
from interop.api.check import check
from interop.cli import main
from interop.frontends.keras_file import import_keras, named_weights
from interop.system.quiet_tensorflow import import_tensorflow


@pytest.fixture(scope="module")
def keras():
    return import_keras()


@pytest.fixture(autouse=True)
def _seeded(keras):
    keras.utils.set_random_seed(0)


def built(keras, shape, layers, loss="mse", optimizer="sgd"):
    model = keras.Sequential([keras.Input(shape), *layers])
    model.compile(optimizer=optimizer, loss=loss)
    return model


def train(model, x, y, folder, steps=8, gradients=True, layout=lambda name, w: w):
    """Train `model`, record it, and put its weights back."""
    tf = import_tensorflow()
    start, named = model.get_weights(), named_weights(model)
    trained = {name: it for name, it in named.items() if it.trainable}
    optimizer = type(model.optimizer).from_config(model.optimizer.get_config())
    with interop.Recorder(folder) as recorder:
        for step in range(steps):
            rows = slice(step % 2 * 8, step % 2 * 8 + 8)
            with tf.GradientTape() as tape:
                loss = model.compute_loss(x[rows], y[rows], model(x[rows], training=True))
            slopes = tape.gradient(loss, trained)
            weights = {name: layout(name, it.numpy()) for name, it in named.items()}
            kept = {name: layout(name, it) for name, it in slopes.items() if gradients}
            recorder.step(x[rows], y[rows], weights, loss, kept)
            optimizer.apply(list(slopes.values()), trained.values())
    model.set_weights(start)


def examples(*shape, classes=0):
    random = np.random.RandomState(0)
    x = random.standard_normal((16, *shape)).astype(np.float32)
    if classes:
        return x, random.randint(classes, size=16)
    return x, (x.reshape(16, -1)[:, :1] > 0).astype(np.float32)


def small(keras, **options):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(5, "tanh", name="hidden"), keras.layers.Dense(1, name="out")]
    return built(keras, (3,), layers, **options)


def assert_right_but_a_thousandth_more_is_not(model, x, y, tmp_path, **options):
    train(model, x, y, tmp_path / "run", **options)
    verdict = check(tmp_path / "run", model=model, data=(x, y))
    assert verdict.outcome == "equivalent", verdict.finding
    assert "update" in verdict.checked_stages
    model.optimizer.learning_rate = 1.001 * model.optimizer.learning_rate
    assert check(tmp_path / "run", model=model).finding.cause.id == "learning-rate-differs"


MODELS = {
    "batch statistics, frozen layer": lambda layers: (
        (4,),
        [
            layers.Dense(6, trainable=False),
            layers.Dense(6),
            layers.BatchNormalization(),
            layers.PReLU(),
            layers.Dropout(0.0),
            layers.Dense(3),
            layers.Softmax(),
        ],
    ),
    "convolutions": lambda layers: (
        (8, 8, 2),
        [
            layers.Conv2D(4, 3, padding="same"),
            layers.ReLU(6.0),
            layers.MaxPooling2D(),
            layers.SeparableConv2D(4, 2, activation="gelu"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(3, "softmax", activity_regularizer="l2"),
        ],
    ),
    "both ways recurrent": lambda layers: (
        (4, 2),
        [layers.Bidirectional(layers.GRU(3)), layers.Dense(3, "softmax")],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_any_deterministic_model_is_checked(keras, tmp_path, name):
    shape, layers = MODELS[name](keras.layers)
    model = built(
        keras, shape, layers, "sparse_categorical_crossentropy", keras.optimizers.SGD(0.2)
    )
    assert_right_but_a_thousandth_more_is_not(model, *examples(*shape, classes=3), tmp_path)


def test_a_functional_model_with_masking_attention_and_any_length(keras, tmp_path):
    layers, tokens = keras.layers, keras.Input((None,), dtype="int32")
    embedded = layers.Embedding(9, 4, mask_zero=True)(tokens)
    mixed = layers.LayerNormalization()(
        embedded + layers.MultiHeadAttention(2, 2)(embedded, embedded)
    )
    model = keras.Model(tokens, layers.Dense(1, "sigmoid")(layers.GlobalAveragePooling1D()(mixed)))
    model.compile(keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(label_smoothing=0.1))
    x = np.random.RandomState(0).randint(1, 8, (16, 5)) * (np.arange(5) < 4)
    assert_right_but_a_thousandth_more_is_not(model, x, x[:, 0] % 2, tmp_path)


OPTIMIZERS = {
    "amsgrad": lambda it: it.Adam(0.05, beta_2=0.5, amsgrad=True, clipvalue=0.1),
    "centered": lambda it: it.RMSprop(0.02, momentum=0.5, centered=True, weight_decay=0.1),
    "clipnorm": lambda it: it.SGD(0.2, momentum=0.9, nesterov=True, clipnorm=0.2),
    "schedule": lambda it: it.AdamW(
        it.schedules.CosineDecay(0.0, 5, 0, "", 0.1, 2), global_clipnorm=1
    ),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizers_own_settings_are_replayed(keras, tmp_path, name):
    model = small(keras, optimizer=OPTIMIZERS[name](keras.optimizers), loss="mae")
    for gradients in (True, False):
        train(model, *examples(3), tmp_path / str(gradients), gradients=gradients)
        verdict = check(tmp_path / str(gradients), model=model)
        assert verdict.outcome == "equivalent", verdict.finding
        assert verdict.shares["update"][1:-1].min() > 0


def test_convolution_kernels_may_be_outputs_first(keras, tmp_path):
    layers = [keras.layers.Conv2D(4, (3, 2)), keras.layers.Flatten(), keras.layers.Dense(1)]
    model = built(keras, (5, 5, 2), layers)

    def as_torch(name, w):
        return np.transpose(w, (3, 2, 0, 1)) if np.ndim(w) == 4 else np.transpose(w)

    train(model, *examples(5, 5, 2), tmp_path / "run", layout=as_torch)
    verdict = check(tmp_path / "run", model=model)
    assert verdict.outcome == "equivalent"
    assert verdict.tensors[0].port_shape == (4, 2, 3, 2)
    assert verdict.summary.endswith("the data was not checked")


@pytest.fixture(scope="module")
def recorded(keras, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    model = small(keras, optimizer=keras.optimizers.Adam(0.05))
    model.save(folder / "model.keras")
    x, y = examples(3)
    np.savez(folder / "data.npz", x=x, y=y)
    train(model, x, y, folder / "port.run")
    return folder


def test_the_command_checks_a_run_from_files(recorded, monkeypatch, capsys):
    monkeypatch.chdir(recorded)
    assert (
        main(["check", "port.run", "--model", "model.keras", "--data", "data.npz", "--json"]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert report["checked"] == {
        "stages": ["weights", "data", "loss", "gradient", "update"],
        "steps": 8,
    }
    assert report["losses"]["port"] == pytest.approx(report["losses"]["reference"], rel=1e-5)


def test_files_that_carry_code_or_do_not_fit_are_refused(keras, recorded, tmp_path, capsys):
    built(keras, (3,), [keras.layers.Dense(1), keras.layers.Lambda(lambda x: x)]).save(
        tmp_path / "code.keras"
    )
    keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)]).save(tmp_path / "raw.keras")
    np.savez(tmp_path / "pickle.npz", x=np.array([{}]), y=[0])
    np.savez(tmp_path / "names.npz", inputs=[1])
    np.savez(tmp_path / "wide.npz", x=np.ones((2, 4)), y=[0, 1])
    model = ["--model", str(recorded / "model.keras")]
    for flags, message in [
        (["--model", str(tmp_path / "code.keras")], "code.keras cannot be loaded in Keras's safe"),
        (["--model", str(tmp_path / "raw.keras")], "raw.keras: the model is not compiled"),
        ([*model, "--data", str(tmp_path / "pickle.npz")], "pickle.npz cannot be read as plain"),
        ([*model, "--data", str(tmp_path / "names.npz")], "holds ['inputs'], not 'x' and 'y'"),
        ([*model, "--data", str(tmp_path / "wide.npz")], "wide.npz: each row of the inputs"),
        ([], "needs a model or an experiment"),
    ]:
        assert main(["check", str(recorded / "port.run"), *flags]) == 2
        assert message in capsys.readouterr().err


def test_assert_agrees_carries_the_verdict_and_leaves_keras_as_it_was(keras, recorded, tmp_path):
    interop.assert_agrees(recorded / "port.run", model=recorded / "model.keras")
    model = small(keras, optimizer=keras.optimizers.Adam(0.05, epsilon=1e-4))
    before = model.get_weights()
    with pytest.raises(AssertionError, match=r"ε = 1e-7, the reference 0\.0001") as caught:
        interop.assert_agrees(recorded / "port.run", model=model)
    assert caught.value.verdict["cause"]["id"] == "adam-epsilon-differs"
    assert all(map(np.array_equal, before, model.get_weights()))
    assert (keras.config.floatx(), keras.config.dtype_policy().name) == ("float32", "float32")

    idle = small(keras, optimizer=keras.optimizers.SGD(1e-7))
    train(idle, *examples(3), tmp_path / "run", steps=3)
    with pytest.raises(AssertionError, match="agrees, but did not learn"):
        interop.assert_agrees(tmp_path / "run", model=idle)
