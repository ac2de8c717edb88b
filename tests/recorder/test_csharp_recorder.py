"""The C# recorder, in a project of C# 9 with neither nullable references nor implicit usings."""

import json
import os
import random
import struct
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import interop
from interop.base.arrays import named
from interop.cli import main
from interop.runs.answers import is_text
from interop.runs.reader import Run


@pytest.fixture(scope="module")
def runs(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    (folder / "stderr").write_text(program.run(folder, "runs")[1])
    return folder


@pytest.fixture(scope="module")
def misuses(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("misuses")
    return folder, json.loads(program.run(folder, "misuse")[0])


def record_forms(path):
    """What `Forms` in Plain.cs records."""
    kernel = np.arange(6, dtype=np.float32).reshape(2, 3)
    jagged = np.array([[0.1, 0.2], [0.3, 0.4]])
    weights = {
        "z/kernel": kernel,
        "jagged": jagged,
        "flat": np.arange(1, 7, dtype=np.float32).reshape(3, 1, 2),
        "mixed": np.float32([[[1, 2]], [[3, 4]]]),
        'scalar "é"': -np.float32("nan"),  # C#'s NaN has its sign bit set.
    }
    with interop.Recorder(path) as recorder:
        x, y = np.float32([[1, 2], [3, 4]]), np.int32([0, 1])
        recorder.step(x, y, weights, np.float32(0.1), {"z/kernel": kernel, "jagged": None})
        kernel[1, 2], jagged[0] = -np.inf, (7, 8)
        recorder.step(np.uint8([[1, 2, 255]]), [True], weights, 0.1, {"jagged": jagged})
        recorder.step([[1.0], [2.0], [3.0]], np.int64([-1, 1 << 40, 0]), weights)
        kernel[0, 0] = 9
        recorder.finish(weights)


X, Y, W = np.float32([[1, 2], [3, 4]]), np.int32([0, 1]), {"w": np.zeros((2, 3), np.float32)}


def record_several(path):
    weights, inputs = W | {"count": 7}, {"tokens": Y, "age": X, "unused": None}
    with interop.Recorder(path) as recorder:
        layers = {"z": np.zeros((3, 2, 1), np.float32), "x": [True], "skipped": None}
        weighted = [None, None, [0.5, 2]]
        recorder.step(
            inputs, [Y, None, X], weights, np.float32(0.1), sample_weights=weighted, layers=layers
        )
        layers = {"y": np.float32(1), "x": X, "w": X}
        recorder.step(inputs, (Y, None, X), weights, 0.1, sample_weights=Y, layers=layers)
        recorder.step(inputs, {"2": X, "0": Y}, weights)
        recorder.finish(weights)


def record_late(path):
    with interop.Recorder(path) as recorder:
        recorder.step(X, Y, W)
        recorder.step(X, Y, W, layers={"dropout": X})
        recorder.finish(W)


def record_untargeted(path):
    with interop.Recorder(path) as recorder:
        recorder.step({"0": X, "1": X}, None, W)
        recorder.finish(W)


def record_predictions(path):
    with interop.Recorder(path, max_steps=3, precision="tf32") as recorder:
        layers = {"z": X.T, 'a "é"/b': X.reshape(1, 4), "before": X, "skipped": None}
        recorder.predict(X, Y, layers=layers, weights=W | {"count": 7})
        recorder.step(X, Y, W)
        recorder.predict({"tokens": Y.astype(np.int64), "age": X}, [X, None, X.reshape(4, 1)])
        bits = np.arange(0xFC01, dtype=np.uint16)  # Up to float16's negative infinity.
        half = bits[~np.isnan(bits.view(np.float16))].view(np.float16)
        brain = bits.view(ml_dtypes.bfloat16)
        recorder.predict(half, brain, layers={"bits": brain}, weights={"w": X.astype(np.float16)})
        recorder.predict(X, X)


def record_sources(path):
    file = path.with_name("é +.bin")
    file.write_bytes(b"\x00\xff\x07")
    with interop.Recorder(path) as recorder:
        recorder.predict(X, sources=['"naïve"\0\n😀', file])
        recorder.predict(np.zeros((1, 0), np.int32), np.zeros((0, 4), np.float32), sources=[""])


def record_answers(path):
    box = {"Label": "cat", "Score": np.float32(0.5), "Corner": np.int32([1, 2])}
    everything = {
        "names": ["a", ""],
        "kind": "Cat",
        "best": ("dog", np.int32(3)),
        "mixed": (1, 0.5),
        "scores": {7: X},
        "none": [],
        "vector": X[0],
        "shaped": {"x": X},
        "point": {"X": X[0, 0], "Y": X[0, 1]},
        "half": np.float16(1.5),
    }
    with interop.Recorder(path) as recorder:
        for answers in ('\\"😀\n<', np.float32(0.5), np.int64([1, 2]), [box, None], everything):
            recorder.predict(X, X, answers=answers)


def record_tokens(path):
    """Rows that differ in length are one prediction each."""
    ids = np.int32([[1, 2]])
    with interop.Recorder(path) as recorder:
        for inputs in (ids[0], np.int64(ids[0]), ids[0, :0]):
            recorder.predict(inputs, sources=["a"])
        for inputs in (ids, np.uint32(ids)):
            recorder.predict(inputs.repeat(2, 0), sources=["a", "b"])
        recorder.predict(ids, sources=["a"])
        recorder.predict(ids[:, :0], sources=["b"])
        recorder.predict({"ids": ids[:, :1], "mask": ids[:, :1]}, sources=["a"])
        recorder.predict({"ids": ids + 1, "mask": ids}, sources=["b"])


def record_decoding(path):
    """The limit counts sequences, so that none is cut short."""
    with interop.Recorder(path, max_steps=2) as recorder:
        for sequence in range(3):
            recorder.predict(np.int32([[1, 2]]), np.float32([0.5]))
            recorder.predict(np.int32([[sequence]]), np.float32([1]), continues=True)
            recorder.predict(np.int32([4]), continues=True)


LAZY = ("layers", "weights")
PLAIN = ("trained_steps", "sources", "continues")


def contents(run):
    """Everything that the reader gives, down to types and bits."""

    def bits(arrays):
        tensors = {} if arrays is None else named(arrays)
        return [
            (name, it.dtype, it.shape, it.tolist() if is_text(it) else it.tobytes())
            for name, it in tensors.items()
        ]

    steps = [{key: bits(it) for key, it in vars(step).items()} for step in run.blocks(size=1)]
    return (
        replace(run.manifest, recorded_at=None),
        steps,
        bits(run.final_weights()),
        [
            {
                key: it if key in PLAIN else bits(dict(it) if key in LAZY else it)
                for key, it in vars(run.prediction(index)).items()
            }
            for index in range(run.predictions)
        ],
    )


@pytest.mark.parametrize(
    ("name", "record", "steps"),
    [
        ("forms", record_forms, 3),
        ("several", record_several, 3),
        ("late", record_late, 2),
        ("untargeted", record_untargeted, 1),
        ("predictions", record_predictions, 1),
        ("sources", record_sources, 0),
        ("answers", record_answers, 0),
        ("tokens", record_tokens, 0),
        ("decoding", record_decoding, 0),
    ],
)
def test_csharp_and_python_write_the_same_run(runs, tmp_path, name, record, steps):
    record(tmp_path / "python.run")
    csharp = Run(runs / f"{name}.run")
    assert (csharp.steps, csharp.manifest.version) == (steps, 3)
    assert contents(csharp) == contents(Run(tmp_path / "python.run"))


def test_a_run_of_predictions_alone_says_version_3_and_when_it_was_recorded(runs):
    run = Run(runs / "inference.run")
    assert (run.steps, run.predictions, run.manifest.version) == (0, 1, 3)
    age = datetime.now(UTC) - datetime.fromisoformat(run.manifest.recorded_at)
    assert timedelta(0) <= age < timedelta(hours=1)
    assert (runs / "stderr").read_text().count("keeps the first 3 predictions") == 1
    assert (runs / "stderr").read_text().count("decoding.run keeps the first 2 predictions") == 1


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("no-outputs", "outputs must hold at least one array"),
        ("two-unknown-sizes", "inputs cannot be read as an array: its 4 values do not make"),
        ("many-layers", "it holds 10001 layers, and the limit is 10000"),
        ("many-bytes", "it holds 2151677976 bytes, and a file of a run may hold 2 GiB"),
        ("many-axes", "inputs cannot be read as an array: it has 17 axes, and the limit is 16"),
        ("empty-without-sources", "inputs cannot be read as an array: it is empty"),
        ("uneven-with-outputs", "the rows of the inputs differ in length, so no model took them"),
        ("uneven-for-one", "inputs cannot be read as an array: its rows differ in length"),
        ("continues-nothing", "it continues, and the call before it is not in the run"),
        ("continues-a-failure", "it continues, and the call before it is not in the run"),
        ("no-sources", "there are 0 sources, and a batch needs 1 to 10000"),
        ("many-sources", "there are 10001 sources"),
        ("other-source", "sources[1] must be a string or a FileInfo, and is Int32"),
        ("half-a-pair", "sources[0] is not valid Unicode at index 2"),
        ("long-text", "sources[0] has 1048578 bytes, and the limit for a text is 1 MiB"),
        ("no-file", "sources[0] is FOLDER/missing.png, and there is no such file"),
        ("large-file", "sources[0], FOLDER/large.bin, has 67108865 bytes, and the limit"),
        ("other-answer", "answers['when'] must be numbers, texts, or lists, dictionaries or"),
        ("answer-twice", "two answers are named 'a.b'"),
        ("half-a-pair-answered", "a text in the answers is not valid Unicode at index 0"),
        ("many-answers", "the answers have over 100000 parts"),
        ("long-answer", "the answers hold 16777231 bytes of text, and the limit is 16 MiB"),
        ("endless-answer", "the answers are nested more than 16 deep"),
    ],
)
def test_a_bad_prediction_is_refused_by_number_and_cause(misuses, name, problem):
    folder, messages = misuses
    problem = problem.replace("FOLDER/", f"{folder}{os.sep}")
    assert f"{name}, prediction 0: {problem}" in messages[name]
    assert Run(folder / name).predictions == 0


def test_an_unknown_precision_and_loading_into_halves_are_refused(misuses):
    folder, messages = misuses
    assert "precision is 'half'; it must be float32, tf32" in messages["precision"]
    assert not (folder / "never.run").exists()
    assert "only arrays of float and double" in messages["into-halves"]


def test_every_spelling_of_one_input_and_target_means_the_same(runs):
    run = Run(runs / "spellings.run")
    assert (run.steps, run.manifest.names) == (3, {})
    for step in run.blocks(size=1):
        np.testing.assert_equal((step.inputs, step.targets), (X, Y))


@pytest.mark.parametrize(("name", "kept"), [("default.run", 200), ("two.run", 2), ("all.run", 203)])
def test_it_keeps_the_first_steps_and_says_so_once(runs, name, kept):
    run = Run(runs / name)
    assert (run.steps, run.trained_steps, run.manifest.closed) == (kept, 203, True)
    notices = [line for line in (runs / "stderr").read_text().splitlines() if name in line]
    notice = f"tfmirror: {name} keeps the first {kept} steps; set maxSteps to keep more"
    assert notices == ([notice] if kept < 203 else [])


@pytest.mark.parametrize(
    ("name", "closed"),
    [
        ("left", True),
        ("caught-inside", True),
        ("in-handler", True),
        ("thrown", False),
        ("thrown-async", False),
        ("thrown-in-handler", False),
    ],
)
def test_using_closes_the_run_unless_an_exception_leaves_it(runs, name, closed):
    run = Run(runs / f"{name}.run")
    assert (run.steps, run.manifest.closed) == (1, closed)


def test_the_attachments_can_reach_the_bytes_of_each_type(program, tmp_path):
    assert json.loads(program.run(tmp_path, "bytes")[0]) == [12, 24, 3, 6, 12, 24, 3, 3]


def test_a_killed_port_leaves_every_finished_step(program, tmp_path):
    with program.start(tmp_path, "endless") as port:
        try:
            seen = [port.stdout.readline() for _ in range(5)]
        finally:
            port.kill()
        finished = len(seen) + len(port.stdout.readlines())
    run = Run(tmp_path / "endless.run")
    assert not run.manifest.closed
    assert run.steps >= min(finished, 500) >= 5
    for step, block in enumerate(run.blocks(size=1)):
        assert block.loss == step
        assert (block.weights["w"] == step).all()


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("rows", "inputs have shape (2, 2), targets have shape (3); each needs one row"),
        ("ragged", "inputs cannot be read as an array: its rows differ in length"),
        ("ragged-blocks", "inputs cannot be read as an array: its rows differ in length"),
        ("null-row", "inputs cannot be read as an array: it, or a row of it, is null"),
        ("null", "inputs must hold at least one array"),
        ("empty", "inputs cannot be read as an array: it is empty"),
        ("text", "targets cannot be read as an array: it holds String"),
        ("wrong-shape", "inputs cannot be read as an array: its 5 values do not make the shape"),
        ("negative-shape", "inputs cannot be read as an array: its 4 values do not make the shape"),
        ("no-weights", "weights must be given by name"),
        ("several-as-weight", "'w' cannot be read as an array: it holds several arrays"),
        ("reshaped", "the weights differ from step 0's: 'w' has shape (3, 2), and had (2, 3)"),
        ("renamed-at-finish", "the weights differ from step 0's: 'w' is missing; 'v' is new"),
        (
            "many-changes",
            "the weights differ from step 0's: 'w' is missing; 'a' is new; 'b' is new; and 1 more",
        ),
        (
            "jagged-as-list",
            "inputs have shape (3, 2, 2), targets have shape (2); each needs one row for each "
            "example in the batch. A jagged array is one array",
        ),
        ("gap-in-inputs", "a list of inputs cannot hold null"),
        ("other-inputs", "the inputs are '0', '1', and at step 0 they were one array"),
        ("no-targets", "the targets are left out, and at step 0 they were one array"),
        (
            "weight-rows",
            "inputs have shape (2, 2), targets have shape (2), sample_weights['a'] has shape (3)",
        ),
        ("text-layer", "layers['a'] cannot be read as an array: it holds String"),
        ("unnamed-layer", "layers need names that are not empty"),
        ("stray-gradient", "there is a gradient for 'v', but no such weights"),
        ("gradient-shape", "the gradient of 'w' has shape (6), and its weights (2, 3)"),
        ("closed", "the run is already closed"),
    ],
)
def test_misuse_names_the_step_and_leaves_the_run_readable(misuses, name, problem):
    folder, messages = misuses
    assert f"{name}, step 1: {problem}" in messages[name]
    assert (Run(folder / name).steps, Run(folder / name).manifest.names) == (1, {})


def test_a_limit_of_no_steps_is_refused_before_any_folder_is_made(misuses):
    folder, messages = misuses
    assert "maxSteps is 0; it must be at least 1" in messages["no-steps"]
    assert not (folder / "never.run").exists()


def test_a_run_is_replaced_only_on_request_and_only_its_own_files_go(program, tmp_path):
    folder = tmp_path / "old.run"
    record_forms(folder)
    for name in (
        "notes.txt",
        "mine.safetensors",
        "steps-00000003.safetensors.partial",
        "predictions-00000000.safetensors",
    ):
        (folder / name).write_text("text")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "already holds a run" in program.run(tmp_path, "claim", "old.run")[0]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert "no error" in program.run(tmp_path, "claim", "old.run", "overwrite")[0]
    left = {path.name for path in folder.iterdir()}
    assert left == {"manifest.json", "notes.txt", "mine.safetensors"}
    assert Run(folder).steps == 0


@pytest.mark.parametrize(
    ("name", "problem"), [(".", "holds files that are not a run"), ("manifest.json", "is a file")]
)
def test_overwrite_never_takes_what_is_not_a_run(program, tmp_path, name, problem):
    files = {"manifest.json": "{}", "final.safetensors": "mine"}
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    assert problem in program.run(tmp_path, "claim", name, "overwrite")[0]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


WEIGHTS = safetensors.numpy.save(
    {"b": np.arange(6, dtype=np.float32).reshape(2, 3), "a": np.array([0.1, 0.5])},
    {"tfmirror.order": '["b", "a"]'},
)


def load(program, folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return json.loads(program.run(folder, "load", *files)[0])


def test_weights_load_in_the_models_order(program, tmp_path):
    (tmp_path / "tiny.toml").write_text("seed = 3")
    assert main(["weights", str(tmp_path / "tiny.toml"), "--to", f"{tmp_path}/w"]) == 0
    saved = safetensors.numpy.load_file(tmp_path / "w")
    order = ["hidden/kernel", "hidden/bias", "output/kernel", "output/bias"]
    expected = [[name, list(saved[name].shape), saved[name].ravel().tolist()] for name in order]
    assert json.loads(program.run(tmp_path, "load", "w")[0]) == {"w": expected}


def test_weights_are_copied_by_name_and_failing_that_by_order(program, tmp_path):
    (tmp_path / "w").write_bytes(WEIGHTS)
    copied = json.loads(program.run(tmp_path, "copy", "w")[0])
    assert copied["named"] == [[0, 1, 2], [3, 4, 5]]
    assert copied["ordered"] == [0, 1, 2, 3, 4, 5]
    assert copied["bias"] == [0.1, 0.5]
    assert "shape (3, 2); see `tfmirror weights --outputs-first`" in copied["transposed"]
    assert "neither by name nor by order" in copied["unknown"]
    assert "'b' cannot be copied to 'c': values of shape (2, 3)" in copied["crossed"]
    assert "there is no tensor 'c' among b, a" in copied["missing"]


def test_a_damaged_weights_file_is_refused_by_name(program, tmp_path):
    def with_header(header):
        text = json.dumps(header).encode()
        return struct.pack("<Q", len(text)) + text + bytes(16)

    def entry(shape, offsets):
        return with_header({"w": {"dtype": "F32", "shape": shape, "data_offsets": offsets}})

    files = {f"cut-{size}": WEIGHTS[:size] for size in range(len(WEIGHTS))}
    files |= {
        "zip": b"PK\x03\x04" + bytes(99),
        "eight-bits": with_header(
            {"w": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [0, 1]}}
        ),
        "overlapping": with_header(
            {name: {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} for name in "vw"}
        ),
        "deep": struct.pack("<Q", 100_000) + b"[" * 100_000,
        "list": with_header([]),
        "bare": with_header({"w": {}}),
        "backwards": entry([1], [8, 4]),
        "too-many": entry([5], [0, 16]),
        "wraps-round": entry([65536, 65536, 65536, 65536], [0, 0]),
        "huge": entry([1 << 40], [0, 1 << 42]),
    }
    for name, message in load(program, tmp_path, files).items():
        assert message.startswith(f"{name} cannot be read as weights")


def test_any_change_to_a_header_gives_weights_or_a_clear_error(program, tmp_path):
    seeded = random.Random(0)
    files = {}
    for number in range(400):
        content = bytearray(WEIGHTS)
        content[seeded.randrange(len(WEIGHTS) - 40)] = seeded.choice(b'019-"[]{},:\\\x00\xff')
        files[str(number)] = bytes(content)
    results = load(program, tmp_path, files)
    assert {type(result) for result in results.values()} == {list, str}
