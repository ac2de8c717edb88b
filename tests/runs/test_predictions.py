"""Runs of inference, precisions, and the limits of a run."""

import json
import shutil
import struct
from collections import namedtuple
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import interop
from interop.base.errors import InputError
from interop.runs import limits
from interop.runs.prediction import shapes
from interop.runs.reader import Run

DATA = Path(__file__).parent / "data"
FIRST = "predictions-00000000.safetensors"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DATA / "predictions.run", tmp_path / "run")


def predicted(folder, *arguments, **keywords):
    with interop.Recorder(folder) as recorder:
        recorder.predict(*arguments, **keywords)
    return Run(folder).prediction(0)


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_stored_run_of_predictions_opens_whole():
    run = Run(DATA / "predictions.run")
    first, second = run.prediction(0), run.prediction(1)
    assert (run.steps, run.predictions, run.manifest.precision) == (0, 2, "tf32")
    assert list(first.inputs) == ["tokens", "age"]
    assert first.outputs.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert list(shapes(first.layers).items()) == [("rnn", (3, 2, 1)), ("head/dense", (2,))]
    assert first.weights["head/bias"].tolist() == [0.5]
    assert (list(second.outputs), second.layers, second.weights) == (["0", "1"], {}, {})


def test_a_prediction_reads_back_in_order_and_bit_for_bit(tmp_path):
    layers = {"z": X.T, "a/b": X > 2, "m": np.int8(3), "left out": None}
    weights = {"w": X.astype(np.float64), "b": X[0]}
    read = predicted(tmp_path, X, {"y": X.T, "b": X[0, 0]}, layers=layers, weights=weights)
    assert [list(it) for it in (read.outputs, read.layers, read.weights)] == [
        ["y", "b"],
        ["z", "a/b", "m"],
        ["w", "b"],
    ]
    for name, values in (dict(read.layers) | dict(read.weights)).items():
        np.testing.assert_array_equal(values, (layers | weights)[name], strict=True)
    np.testing.assert_array_equal(read.inputs, X, strict=True)
    assert Run(tmp_path).manifest.version == 3


def test_layers_are_read_only_on_lookup(tmp_path):
    read = predicted(tmp_path, X, X, layers={"a": X})
    (tmp_path / FIRST).unlink()
    assert (shapes(read.layers), "a" in read.layers) == ({"a": (2, 3)}, True)
    with pytest.raises(InputError, match=f"{FIRST} changed"):
        read.layers["a"]


def test_nested_outputs_get_dotted_names_and_non_tensors_are_skipped(tmp_path):
    @dataclass
    class Output:
        logits: object
        loss: object
        states: object
        cache: object
        past_key_values: object

    state = namedtuple("State", "h c")(X, X + 1)
    outputs = Output(X, None, (X, None, {"last": state}), object(), ((X, X),))
    read = predicted(tmp_path, {"ids": [[1, 2]], "use_cache": True}, outputs)
    assert list(read.outputs) == ["logits", "states.0", "states.2.last.h", "states.2.last.c"]
    assert read.outputs["states.2.last.c"][0, 0] == 1
    np.testing.assert_equal(read.inputs, {"ids": [[1, 2]]})


def test_a_step_takes_nested_inputs(tmp_path):
    with interop.Recorder(tmp_path) as recorder:
        recorder.step((X, (X, X)), {"boxes": {"xy": X}}, {"w": X})
    (steps,) = Run(tmp_path).blocks()
    assert (list(steps.inputs), list(steps.targets)) == (["0", "1.0", "1.1"], ["boxes.xy"])


def test_steps_and_predictions_are_counted_apart(tmp_path, caplog):
    with interop.Recorder(tmp_path, max_steps=2) as recorder:
        for value in range(4):
            recorder.step(X, X, {"w": X})
            recorder.predict(X, X + value)
    run = Run(tmp_path)
    assert (run.steps, run.trained_steps, run.predictions) == (2, 4, 2)
    assert (run.manifest.predictions, run.prediction(1).outputs[0, 0]) == (2, 1)
    assert caplog.text.count("keeps the first 2 predictions") == 1
    interop.Recorder(tmp_path, overwrite=True).close()
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]


def test_an_unclosed_run_keeps_its_predictions(tmp_path):
    interop.Recorder(tmp_path).predict(X, X)
    assert (Run(tmp_path).predictions, Run(tmp_path).manifest.closed) == (1, False)


@pytest.mark.parametrize("precision", ["float32", "tf32", "float16"])
def test_the_manifest_has_the_precision_and_the_time(tmp_path, precision):
    interop.Recorder(tmp_path, precision=precision).close()
    manifest = Run(tmp_path).manifest
    assert (manifest.precision, manifest.version) == (precision, 3)
    age = datetime.now(UTC) - datetime.fromisoformat(manifest.recorded_at)
    assert timedelta(0) <= age < timedelta(minutes=1)


def test_an_unknown_precision_is_refused_before_the_folder_is_made(tmp_path):
    with pytest.raises(InputError, match=r"'fp16'.*float32, tf32, bfloat16 or float16"):
        interop.Recorder(tmp_path / "run", precision="fp16")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
@pytest.mark.parametrize("framework", ["numpy", "torch", "tensorflow"])
def test_every_half_precision_value_is_widened_exactly(tmp_path, framework, kind):
    library = pytest.importorskip(framework)
    bits = np.arange(1 << 16).astype(np.uint16).view(np.int16)
    half = bits.view(np.float16 if kind == "float16" else ml_dtypes.bfloat16)
    tensor = {
        "numpy": lambda: half,
        "torch": lambda: library.from_numpy(bits).view(getattr(library, kind)).requires_grad_(),
        "tensorflow": lambda: library.Variable(half),
    }[framework]()
    with interop.Recorder(tmp_path, precision=kind) as recorder:
        recorder.step(tensor, tensor, {"w": tensor}, tensor[1], {"w": tensor}, layers={"a": tensor})
        recorder.predict(tensor, tensor, weights={"w": tensor})
    (step,), read = Run(tmp_path).blocks(), Run(tmp_path).prediction(0)
    stacked = step.weights["w"][0], step.gradients["w"][0], step.layers["a"][0]
    for values in (step.inputs, *stacked, read.outputs, read.weights["w"]):
        np.testing.assert_array_equal(values, half.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outputs": {}}, "outputs must hold at least one array"),
        ({"inputs": ["text"]}, "inputs must hold at least one array"),
        ({"inputs": [[1], [2, 3]]}, "inputs cannot be read as an array"),
        ({"inputs": X[:0]}, "inputs are empty"),
        ({"outputs": {"a.b": X, "a": {"b": X}}}, "two arrays named 'a.b'"),
        ({"layers": [X]}, "layers must be a dict"),
        ({"weights": {"": X}}, "needs a text name"),
        ({"layers": dict.fromkeys(map(str, range(10_001)), X)}, "10,001 layers"),
        ({"outputs": np.broadcast_to(X[0, 0], (2**30,))}, "2 GiB; record a smaller batch"),
    ],
)
def test_a_bad_prediction_is_refused_by_number_and_cause(tmp_path, changes, message):
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(X, X)
        with pytest.raises(InputError, match=f"prediction 1: .*{message}"):
            recorder.predict(**{"inputs": X, "outputs": X} | changes)
    assert Run(tmp_path).predictions == 1


@pytest.mark.parametrize(
    ("keys", "order", "message"),
    [
        (["inputs", "outputs"], "none", "its metadata needs"),
        (["outputs"], ["outputs"], "it has no inputs"),
        (["inputs"], ["inputs", "outputs"], "no tensor 'outputs'"),
        (["inputs", "outputs"], ["inputs", "outputs", "inputs"], "lists 'inputs' twice"),
        (["inputs", "outputs", "layers/a"], ["inputs", "outputs"], "'layers/a', but .* lacks it"),
        (["inputs", "outputs", "layers"], None, "'layers' has no name"),
        (["inputs", "outputs", "outputs/a"], None, "'outputs/a', beside 'outputs'"),
    ],
)
def test_a_damaged_predictions_file_is_refused(folder, keys, order, message):
    metadata = {"tfmirror.order": json.dumps(order or keys)}
    save_file(dict.fromkeys(keys, X), folder / FIRST, metadata)
    with pytest.raises(InputError, match=f"{FIRST} is damaged: .*{message}"):
        Run(folder)


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        (0, "00000001.safetensors comes after 0"),
        (1, "promises 2 predictions, and its files hold 1"),
    ],
)
def test_a_lost_prediction_is_noticed(folder, lost, message):
    (folder / f"predictions-0000000{lost}.safetensors").unlink()
    with pytest.raises(InputError, match=message):
        Run(folder)


@pytest.mark.parametrize("name", [FIRST, "steps-00000000.safetensors"])
def test_a_file_past_the_limit_is_refused_from_its_header(folder, name):
    size = limits.MAX_BYTES + 1
    tensor = {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}
    header = json.dumps({"__metadata__": {"tfmirror.order": '["layers/a"]'}, "layers/a": tensor})
    with (folder / name).open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header.encode())
        file.truncate(8 + len(header) + size)  # A hole, which takes no room.
    edit_manifest(folder, layers=["a"])
    with pytest.raises(InputError, match=f"{name} is too large: it holds 2,147,483,649 bytes"):
        Run(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"precision": "half"}, '"precision" must be float32, tf32, bfloat16 or float16'),
        ({"predictions": True}, '"predictions" must be a whole number'),
        ({"recorded_at": "2026-01-31T09:30:00"}, '"recorded_at" must be a time with its offset'),
        ({"version": None}, '"version" must be a whole number from 1'),
        ({"steps": None}, 'a closed run must give "steps"'),
        ({"tensors": [{"name": "w", "shape": [0]}]}, 'entry 0 of "tensors" needs a "name"'),
        ({"tensors": [{"name": "w", "shape": []}] * 2}, "\"tensors\" lists 'w' twice"),
    ],
)
def test_a_wrong_manifest_is_refused_by_key(folder, changes, message):
    edit_manifest(folder, **changes)
    with pytest.raises(InputError, match=f"manifest.json: {message}"):
        Run(folder)


def test_version_1_ignores_predictions_and_precision(folder):
    edit_manifest(folder, version=1)
    assert (Run(folder).predictions, Run(folder).manifest.precision) == (0, "float32")


@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=4))
def test_any_damage_gives_a_prediction_or_a_clear_error(tmp_path_factory, place, noise):
    folder = shutil.copytree(DATA / "predictions.run", tmp_path_factory.mktemp("damaged") / "run")
    content = (folder / FIRST).read_bytes()
    at = place % len(content)
    (folder / FIRST).write_bytes(content[:at] + noise + content[at + len(noise) :])
    try:
        read = Run(folder).prediction(0)
        assert shapes(dict(read.layers)) == shapes(read.layers)
    except InputError as error:
        assert FIRST in str(error)
