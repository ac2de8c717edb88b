"""Records the real TensorFlow.NET, and pins what `tfmirror check` finds in it."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import interop
from interop.cli import main
from interop.frontends.keras_file import import_keras
from interop.runs.reader import Run
from interop.runs.steps import join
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
    "image-statistics": ADAM,
    "image-statistics-limited": ADAM,
    "two-inputs": ADAM,
    "two-inputs-weighted": ADAM,
    "sample-weights": ADAM,
    "class-weights": ADAM,
    "one-hot": ADAM,
    "both-weights": ADAM,
    "untold-weights": ADAM,
    "missing-class": ADAM,
    "dropout": ADAM,
}


def save_model(folder, name, optimizer):
    keras = import_keras()
    keras.utils.set_random_seed(0)
    inputs = flow = keras.Input((4,))
    if name.startswith("two-"):
        inputs = [inputs, keras.Input((4,))]
        flow = keras.layers.Concatenate()(inputs)
    if name == "embedding":
        flow = keras.layers.Flatten()(keras.layers.Embedding(6, 2)(flow))
    if name.startswith("statistics"):
        flow = keras.layers.BatchNormalization()(flow)
    if name.startswith("image-statistics"):
        flow = keras.layers.Reshape((2, 1, 2))(flow)
        flow = keras.layers.Flatten()(keras.layers.BatchNormalization()(flow))
    penalty = keras.regularizers.L2(0.01) if name == "regularizer" else None
    flow = keras.layers.Dense(5, "tanh", kernel_regularizer=penalty, name="hidden")(flow)
    activation = None if name in ("session", "two-heads") else "sigmoid"
    output = keras.layers.Dense(2 if name == "one-hot" else 1, activation, name="output")
    if name == "two-heads":
        flow = keras.layers.BatchNormalization(momentum=0.9, name="norm")(flow)
        flow = keras.layers.Dropout(0.25, name="dropout")(flow)
        model = keras.Model(inputs, [keras.layers.Dense(4, name="decoded")(flow), output(flow)])
    else:
        model = keras.Model(inputs, output(flow))
    kind, settings = optimizer
    loss = {"strings": "binary_crossentropy", "two-heads": ["mse", "mse"]}.get(name, "mse")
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
    share = random.uniform(0.2, 3, len(x)).astype(np.float32)
    data = {"x": x, "value": value, "words": words, "share": share}
    save_file(data | {"one-hot": np.hstack([1 - value, value])}, folder / "data.safetensors")
    np.savez(folder / "data.npz", x=x, y=value)
    np.savez(folder / "words.npz", x=words, y=value)
    return folder


@pytest.fixture(scope="module")
def data(folder):
    return load_file(folder / "data.safetensors")


@pytest.fixture(scope="module")
def session_losses(sdk, tfnet, folder):
    package = ("TensorFlow.NET", "0.150.0")
    program = build(sdk, folder / "session", ["Native.cs", "SessionLoop.cs"], package=package)
    for name in ("session", "two-heads"):
        save_model(folder, name, ("Adam", {"learning_rate": 0.01, "epsilon": 1e-8}))
    start = {"count": np.array(7, np.float32), "center": np.ones(4, np.float32)}
    save_file(start, folder / "counted.safetensors")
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


@pytest.mark.usefixtures("session_losses")
def test_a_session_records_the_very_dropout_and_weights_that_made_its_loss(folder, data):
    (steps,) = Run(folder / "two-heads.run").blocks()
    assert len(steps) == 5
    for n in range(len(steps)):
        step = steps[n : n + 1]
        np.testing.assert_equal(step.inputs, {"0": data["x"], "1": data["words"]})
        np.testing.assert_equal(step.targets, {"0": data["x"], "1": data["value"]})
        np.testing.assert_equal(step.sample_weights, {"1": data["share"]})
        (dropped,), w = step.layers["dropout"], step.weights
        assert 0.1 < np.mean(dropped == 0) < 0.4
        decoded = dropped @ w["decoded/kernel"][0] + w["decoded/bias"] - data["x"]
        output = dropped @ w["output/kernel"][0] + w["output/bias"] - data["value"]
        loss = np.mean(decoded**2) + np.mean(output.ravel() ** 2 * data["share"])
        np.testing.assert_allclose(step.loss, loss, rtol=1e-5)


@pytest.mark.usefixtures("session_losses")
def test_a_session_with_two_heads_dropout_and_moving_averages_agrees_with_keras(folder):
    verdict = interop.check(folder / "two-heads.run", folder / "two-heads.keras")
    assert verdict.outcome == "equivalent", str(verdict)
    assert verdict.checked_stages == ("weights", "layer", "loss", "gradient", "update")


@pytest.mark.usefixtures("session_losses")
def test_a_session_records_moving_averages_in_their_place_and_before_the_update(folder):
    (steps,) = Run(folder / "two-heads.run").blocks()
    state = ["norm/moving_mean", "norm/moving_variance"]
    assert list(steps.weights)[3:7] == ["norm/beta", *state, "decoded/kernel"]
    assert steps.weights.keys() - steps.gradients.keys() == set(state)
    variance, batch = steps.weights["norm/moving_variance"], steps.layers["hidden"].var(axis=1)
    np.testing.assert_array_equal(variance[0], 1)
    np.testing.assert_allclose(variance[1:], (0.9 * variance + 0.1 * batch)[:-1], rtol=1e-5)


@pytest.mark.usefixtures("session_losses")
def test_a_session_records_a_counter_and_a_loss_with_no_targets(folder, data):
    run = Run(folder / "counted.run")
    (steps,) = run.blocks()
    assert (steps.targets, steps.inputs.shape) == ({}, (40, 4))
    assert [*steps.weights["count"], run.final_weights()["count"]] == [7, 8, 9]
    assert steps.loss[0] == pytest.approx(2 * np.mean((data["x"] - 1) ** 2), 1e-5)


@pytest.mark.parametrize("name", ["adam", "sgd", "momentum", "adamw"])
def test_fit_agrees_with_keras(capsys, fits, name):
    verdict = check_fit(capsys, fits, name)
    assert verdict["verdict"] == "equivalent"
    assert verdict["checked"]["steps"] == 12
    assert verdict["checked"]["stages"] == ["weights", "data", "loss", "gradient", "update"]


@pytest.mark.parametrize(
    ("name", "stage", "cause"),
    [
        ("rmsprop", "update", "rmsprop-epsilon-form"),
        ("embedding", "update", "sparse-gradient-form"),
        ("nesterov", "update", "momentum-differs"),
        ("regularizer", "loss", "regularizer-missing"),
        ("strings", "loss", "loss-differs"),
        ("statistics", "update", "weights-not-updated"),
        ("image-statistics", "update", "norm-variance-differs"),
    ],
)
def test_where_the_library_parts_from_keras(capsys, fits, name, stage, cause):
    verdict = check_fit(capsys, fits, name)
    assert verdict["verdict"] == "diverged"
    assert (verdict["first_divergence"]["stage"], verdict["cause"]["id"]) == (stage, cause)


@pytest.mark.parametrize(
    ("name", "outcome", "stage"),
    [
        ("two-inputs", "equivalent", None),
        ("sample-weights", "diverged", "loss"),
        ("class-weights", "diverged", "loss"),
        ("one-hot", "diverged", "loss"),
    ],
)
def test_fit_agrees_on_two_inputs_and_not_on_weighted_rows(fits, name, outcome, stage):
    verdict = interop.check(fits / f"{name}.run", model=fits / f"{name}.keras").to_dict()
    assert (verdict["verdict"], (verdict["first_divergence"] or {}).get("stage")) == (
        outcome,
        stage,
    )


def test_compile_with_the_name_adam_gives_rmsprop(capsys, fits, folder):
    save_model(fits, "defaults", ("RMSprop", {}))
    verdict = check(capsys, fits / "strings.run", fits / "defaults.keras", folder / "data.npz")
    assert verdict["cause"]["id"] == "rmsprop-epsilon-form"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("shuffled", "Call fit with shuffle: false"),
        ("untold-weights", "with the recorder's data, batch size and sample or class weights"),
        ("dropout", "cannot see the mask of a dropout"),
        ("both-weights", "give it sample weights alone"),
        ("missing-class", "no weight for the class 1"),
        ("two-inputs-weighted", "implicitly converted to Tensor"),  # The library's own error.
    ],
)
def test_a_fit_that_cannot_be_followed_is_stopped_before_a_step_is_recorded(fits, name, message):
    assert message in (fits / f"{name}.error").read_text()
    run = Run(fits / f"{name}.run")
    assert (run.steps, run.manifest.closed) == (0, False)


def fit_steps(fits, name):
    error = fits / f"{name}.error"
    assert not error.exists(), error.read_text()
    return join(list(Run(fits / f"{name}.run").blocks()))


def errors_of_the_first_batch(steps, x):
    """Each row's loss, for the model of two dense layers."""
    kernel, bias, last_kernel, last_bias = (values[0] for values in steps.weights.values())
    output = 1 / (1 + np.exp(-(np.tanh(x[:8] @ kernel + bias) @ last_kernel + last_bias)))
    return np.mean((output - steps.targets[:8]) ** 2, axis=1)


def test_fit_records_two_inputs_in_order(fits, data):
    steps = fit_steps(fits, "two-inputs")
    assert steps.rows.tolist() == [8, 8, 4] * 4
    np.testing.assert_equal(steps[3:6].inputs, {"0": data["x"], "1": data["words"]})
    errors = errors_of_the_first_batch(steps, np.hstack([data["x"], data["words"]]))
    assert steps.loss[0] == pytest.approx(errors.mean(), 1e-5)


@pytest.mark.parametrize("name", ["sample-weights", "class-weights", "one-hot"])
def test_fit_gives_every_row_the_mean_weight_of_its_batch(fits, data, name):
    steps = fit_steps(fits, name)
    by_class = np.where(data["value"].ravel(), 3, 0.5)
    weights = data["share"] if name == "sample-weights" else by_class
    np.testing.assert_array_equal(steps.sample_weights, np.tile(weights, 4))
    errors = errors_of_the_first_batch(steps, data["x"])
    assert steps.loss[0] == pytest.approx(errors.mean() * weights[:8].mean(), 1e-5)
    assert steps.loss[0] != pytest.approx(np.mean(errors * weights[:8]), 1e-3)


def test_fit_moves_the_averages_of_images_alone_and_by_the_unbiased_variance(fits, data):
    _, _, mean, variance, *_ = fit_steps(fits, "statistics").weights.values()
    assert (mean == 0).all() and (variance == 1).all()
    _, _, mean, variance, *_ = fit_steps(fits, "image-statistics").weights.values()
    pixels = data["x"][:8].reshape(-1, 2)
    np.testing.assert_allclose(mean[1], 0.01 * pixels.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(variance[1], 0.99 + 0.01 * pixels.var(axis=0, ddof=1), rtol=1e-6)


def assert_same_end(fits, *names):
    ends = [Run(fits / f"{name}.run").final_weights() for name in names]
    np.testing.assert_equal(*(list(weights.values()) for weights in ends))


def test_rmsprop_ignores_its_momentum(fits):
    assert_same_end(fits, "rmsprop", "rmsprop-momentum")


def test_validation_data_adds_no_step(fits):
    assert Run(fits / "validated.run").steps == 12
    assert_same_end(fits, "adam", "validated")


@pytest.mark.parametrize("name", ["statistics", "image-statistics"])
def test_recording_a_fit_does_not_change_it(fits, name):
    limited = Run(fits / f"{name}-limited.run")
    assert (limited.steps, limited.trained_steps) == (1, 12)
    assert_same_end(fits, name, f"{name}-limited")
