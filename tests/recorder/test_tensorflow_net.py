"""Records the real TensorFlow.NET, and pins what `tfmirror check` finds in it."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from interop.cli import main
from interop.models.keras_file import import_keras
from interop.runs.reader import Run
from tests.recorder.building import MODERN, build

pytestmark = pytest.mark.tfnet

ADAM = ("Adam", {"learning_rate": 0.01})
# The optimizer that Python's Keras has, for each case of Fit.cs.
FITS = {
    "adam": ADAM,
    "sgd": ("SGD", {"learning_rate": 0.1}),
    "momentum": ("SGD", {"learning_rate": 0.1, "momentum": 0.9}),
    "nesterov": ("SGD", {"learning_rate": 0.1, "momentum": 0.9, "nesterov": True}),
    "rmsprop": ("RMSprop", {"learning_rate": 0.01}),
    "rmsprop-momentum": ("RMSprop", {"learning_rate": 0.01, "momentum": 0.9}),
    "adamw": ("AdamW", {"learning_rate": 0.01, "weight_decay": 0.1}),
    "strings": ("Adam", {}),
    "regularizer": ADAM,
    "embedding": ADAM,
    "validated": ADAM,
    "shuffled": ADAM,
    "statistics": ADAM,
    "statistics-limited": ADAM,
}


def save_model(folder, name, optimizer):
    keras = import_keras()
    keras.utils.set_random_seed(0)
    layers = [keras.Input((4,))]
    if name == "embedding":
        layers += [keras.layers.Embedding(6, 2), keras.layers.Flatten()]
    if name.startswith("statistics"):
        layers += [keras.layers.BatchNormalization()]
    penalty = keras.regularizers.L2(0.01) if name == "regularizer" else None
    layers += [keras.layers.Dense(5, "tanh", kernel_regularizer=penalty, name="hidden")]
    layers += [keras.layers.Dense(1, None if name == "session" else "sigmoid", name="output")]
    model = keras.Sequential(layers)
    kind, settings = optimizer
    loss = "binary_crossentropy" if name == "strings" else "mse"
    model.compile(getattr(keras.optimizers, kind)(**settings), loss)
    stem = folder / name
    model.save(f"{stem}.keras")
    assert main(["weights", f"{stem}.keras", "--to", f"{stem}.safetensors"]) == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds 20 rows, so that batches of 8 end with a short one."""
    folder = tmp_path_factory.mktemp("tfnet")
    random = np.random.RandomState(0)
    x = random.standard_normal((20, 4)).astype(np.float32)
    value = np.float32(x[:, :1] > x[:, 1:2])
    words = random.randint(6, size=x.shape).astype(np.float32)
    save_file({"x": x, "value": value, "words": words}, folder / "data.safetensors")
    np.savez(folder / "data.npz", x=x, y=value)
    np.savez(folder / "words.npz", x=words, y=value)
    return folder


@pytest.fixture(scope="module")
def session_losses(sdk, tfnet, folder):
    package = ("TensorFlow.NET", "0.150.0")
    program = build(sdk, folder / "session", ["Native.cs", "SessionLoop.cs"], package=package)
    save_model(folder, "session", ("Adam", {"learning_rate": 0.01, "epsilon": 1e-8}))
    lines = [line.split() for line in program.run(folder, tfnet.library)[0].splitlines()]
    return {name: np.float32(losses) for name, *losses in lines}


@pytest.fixture(scope="module")
def fits(sdk, tfnet, folder):
    fits = folder / "fits"
    package = ("TensorFlow.Keras", "0.15.0")
    program = build(sdk, fits, ["Native.cs", "Fit.cs"], package=package, properties=MODERN)
    (fits / "data.safetensors").write_bytes((folder / "data.safetensors").read_bytes())
    for name, optimizer in FITS.items():
        save_model(fits, name, optimizer)
    program.run(fits, tfnet.library, *FITS)
    return fits


def check(capsys, run, model, data):
    capsys.readouterr()
    main(["check", str(run), "--model", str(model), "--data", str(data), "--json"])
    out, err = capsys.readouterr()
    assert out, err
    return json.loads(out)


def check_fit(capsys, fits, name):
    error = fits / f"{name}.error"
    assert not error.exists(), error.read_text()
    data = fits.parent / ("words.npz" if name == "embedding" else "data.npz")
    return check(capsys, fits / f"{name}.run", fits / f"{name}.keras", data)


@pytest.mark.parametrize(("name", "gradients"), [("adam", True), ("minimize", False)])
def test_a_session_loop_agrees_with_keras(capsys, folder, session_losses, name, gradients):
    verdict = check(capsys, folder / f"{name}.run", folder / "session.keras", folder / "data.npz")
    assert verdict["verdict"] == "equivalent"
    assert verdict["checked"]["steps"] == 30
    assert ("gradient" in verdict["checked"]["stages"]) == gradients
    np.testing.assert_array_equal(Run(folder / f"{name}.run").losses(), session_losses[name])


def test_a_session_loop_trains_on_unchanged_past_the_limit(folder, session_losses):
    run = Run(folder / "limited.run")
    assert (run.steps, run.trained_steps) == (3, 30)
    np.testing.assert_array_equal(session_losses["limited"], session_losses["adam"])


@pytest.mark.usefixtures("session_losses")
def test_two_variables_that_share_a_gradient_each_get_it(folder):
    run = Run(folder / "shared.run")
    (step,) = run.blocks()
    np.testing.assert_array_equal(step.loss, np.float64([31]), strict=True)
    np.testing.assert_equal(step.weights, {"a": [[1, 2]], "b": [[3, 4]]})
    np.testing.assert_equal(step.gradients, {"a": [[2, 4]], "b": [[2, 4]]})
    np.testing.assert_equal(run.final_weights(), {"a": [0, 0], "b": [2, 2]})


@pytest.mark.parametrize("name", ["adam", "sgd", "momentum", "adamw", "embedding", "statistics"])
def test_fit_agrees_with_keras(capsys, fits, name):
    verdict = check_fit(capsys, fits, name)
    assert verdict["verdict"] == "equivalent"
    assert verdict["checked"]["steps"] == 12
    assert verdict["checked"]["stages"] == ["weights", "data", "loss", "gradient", "update"]


@pytest.mark.parametrize(
    ("name", "stage", "cause"),
    [
        ("rmsprop", "update", "rmsprop-epsilon-form"),
        ("nesterov", "update", "momentum-differs"),
        ("regularizer", "loss", "regularizer-missing"),
        ("strings", "loss", "loss-differs"),
    ],
)
def test_where_the_library_parts_from_keras(capsys, fits, name, stage, cause):
    verdict = check_fit(capsys, fits, name)
    assert verdict["verdict"] == "diverged"
    assert (verdict["first_divergence"]["stage"], verdict["cause"]["id"]) == (stage, cause)


def test_compile_with_the_name_adam_gives_rmsprop(capsys, fits, folder):
    save_model(fits, "defaults", ("RMSprop", {}))
    verdict = check(capsys, fits / "strings.run", fits / "defaults.keras", folder / "data.npz")
    assert verdict["cause"]["id"] == "rmsprop-epsilon-form"


def test_a_shuffled_fit_is_stopped_before_a_wrong_batch_is_recorded(fits):
    assert "Call fit with shuffle: false" in (fits / "shuffled.error").read_text()
    run = Run(fits / "shuffled.run")
    assert (run.steps, run.manifest.closed) == (0, False)


def assert_same_end(fits, *names):
    ends = [Run(fits / f"{name}.run").final_weights() for name in names]
    np.testing.assert_equal(*(list(weights.values()) for weights in ends))


def test_rmsprop_ignores_its_momentum(fits):
    assert_same_end(fits, "rmsprop", "rmsprop-momentum")


def test_validation_data_adds_no_step(fits):
    assert Run(fits / "validated.run").steps == 12
    assert_same_end(fits, "adam", "validated")


def test_recording_a_fit_does_not_change_it(fits):
    limited = Run(fits / "statistics-limited.run")
    assert (limited.steps, limited.trained_steps) == (1, 12)
    assert_same_end(fits, "statistics", "statistics-limited")
