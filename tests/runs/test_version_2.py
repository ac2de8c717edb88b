"""Runs with several inputs, no targets, sample weights or layers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import interop
from interop.base.arrays import named
from interop.base.errors import InputError
from interop.runs.reader import Run
from interop.runs.steps import join

DATA = Path(__file__).parent / "data"
VERSION_2 = DATA / "version-2.run"
WEIGHTS = {"w": np.ones(2, np.float32)}


def ones(*shape):
    return np.ones(shape, np.float32)


def recorded(folder, *steps):
    with interop.Recorder(folder) as recorder:
        for changes in steps:
            recorder.step(
                **{"inputs": ones(4, 3), "targets": ones(4), "weights": WEIGHTS} | changes
            )
    return Run(folder)


def shapes(arrays):
    return {name: values.shape for name, values in named(arrays).items()}


def test_a_run_of_version_2_opens_whole():
    run = Run(VERSION_2)
    first, last = run.blocks()
    assert (run.manifest.version, first.rows.tolist(), last.rows.tolist()) == (2, [2, 2], [1])
    assert list(first.inputs) == ["tokens", "age"]
    assert first.inputs["tokens"].tolist() == [[0, 1, 2], [3, 4, 5], [1, 2, 3], [4, 5, 6]]
    assert shapes(first.targets) == {"0": (4,), "2": (4, 1)}
    assert first.sample_weights["2"].tolist() == [0.5, 1.5, 0.5, 1.5]
    assert list(shapes(first.layers).items()) == [("rnn", (2, 3, 2, 4)), ("dropout", (2, 2, 4))]
    assert (first.weights["count"].tolist(), last.layers, last.sample_weights) == ([0, 1], {}, {})
    assert run.final_weights()["count"] == 3


def test_slices_and_small_blocks_join_to_the_whole():
    whole = next(Run(VERSION_2).blocks())
    for parts in (list(Run(VERSION_2).blocks(1))[:2], [whole[:1], whole[1:]]):
        assert [part.size for part in parts] == [whole.size / 2] * 2
        np.testing.assert_equal(vars(join(parts)), vars(whole))


def test_a_plain_run_says_the_newest_version_too(tmp_path):
    manifest = recorded(tmp_path, {"layers": {"a": None}, "sample_weights": [None]}).manifest
    assert (manifest.version, manifest.names) == (3, {})


def test_layers_may_begin_late_and_vary_and_keep_their_order(tmp_path):
    a, b = ones(2), ones(3)
    layers = [None, {"z": a, "x": a}, {"z": a, "y": a, "x": a, "w": a}, {"x": a}, {"x": b}]
    run = recorded(tmp_path, *({"layers": it} for it in layers))
    assert [list(block.layers) for block in run.blocks()] == [list(it or {}) for it in layers]
    assert run.manifest.names == {"layers": ["z", "y", "x", "w"]}


def test_the_manifest_has_a_new_name_before_the_steps_file_appears(tmp_path):
    recorder = interop.Recorder(tmp_path)
    recorder.step(ones(4), ones(4), WEIGHTS)
    (tmp_path / "steps-00000001.safetensors.partial").mkdir()
    with pytest.raises(OSError):
        recorder.step(ones(4), ones(4), WEIGHTS, layers={"a": ones(4)})
    assert (Run(tmp_path).steps, Run(tmp_path).manifest.names) == (1, {"layers": ["a"]})


@pytest.mark.parametrize(
    ("inputs", "targets", "read_as", "guessed"),
    [
        ([[1, 2], [3, 4]], [0, 1], {"": (2, 2)}, False),
        ([[1, 2, 3], [3, 4, 5]], None, {"": (2, 3)}, False),
        ([ones(3)] * 2, [0, 1], {"": (2, 3)}, False),
        ((ones(3),) * 2, (ones(1),) * 2, {"": (2, 3)}, False),
        ([ones(3)] * 2, ones(3), {"0": (3,), "1": (3,)}, False),
        ((ones(2, 3), [5, 6]), ones(2), {"0": (2, 3), "1": (2,)}, False),
        ({"a": ones(2), "b": ones(2)}, ones(2), {"a": (2,), "b": (2,)}, False),
        ([ones(2)] * 2, ones(2), {"": (2, 2)}, True),
        ([ones(9)] * 4, [ones(9)] * 4, {"": (4, 9)}, True),
        ([ones(8, 3)] * 2, [ones(8)] * 2, {"0": (8, 3), "1": (8, 3)}, True),
        ([ones(8, 3)] * 2, None, {"0": (8, 3), "1": (8, 3)}, True),
    ],
)
def test_a_list_is_read_by_the_number_of_rows(tmp_path, caplog, inputs, targets, read_as, guessed):
    step = {"inputs": inputs, "targets": targets}
    (steps,) = recorded(tmp_path, step, step).blocks()
    assert shapes(steps[:1].inputs) == read_as
    assert caplog.text.count("leave no doubt") == guessed


def test_a_short_last_batch_is_read_like_the_first(tmp_path, caplog):
    batches = ({"inputs": [ones(n), 2 * ones(n)], "targets": ones(n)} for n in (3, 2))
    (steps,) = recorded(tmp_path, *batches).blocks()
    assert (steps.inputs["1"].tolist(), caplog.text) == ([2] * 5, "")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": None}, "inputs must hold at least one array"),
        ({"inputs": [ones(4), None]}, "cannot hold None"),
        ({"inputs": {0: ones(4)}}, "inputs need text names.* 0"),
        ({"inputs": {"a": ones(4), "b": ones(5)}}, r"inputs\['b'\] has shape \(5,\)"),
        ({"inputs": {"a": ones(4)}}, "the inputs are 'a', and at step 0 they were one array"),
        ({"targets": None}, "the targets are left out, and at step 0 they were one array"),
        ({"sample_weights": 2.0}, r"sample_weights have shape \(\); each needs one row"),
        ({"layers": [ones(4)]}, "layers must be a dict"),
        ({"layers": {"a": "text"}}, r"layers\['a'\] must hold numbers"),
        ({"layers": {"a": ones(0, 2)}}, r"layers\['a'\] is empty"),
        ({"weights": {"w": ones(3)}}, r"'w' has shape \(3,\), and had \(2,\)$"),
        ({"weights": dict.fromkeys("abcd", 1)}, "'w' is missing; .*; and 2 more"),
    ],
)
def test_a_bad_step_is_refused_and_leaves_the_run_as_it_was(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"step 1: .*{message}"):
        recorded(tmp_path, {}, changes)
    assert (Run(tmp_path).steps, Run(tmp_path).manifest.names) == (1, {})


def rewrite(path, changes):
    tensors = load_file(path) | changes
    save_file({key: values for key, values in tensors.items() if values is not None}, path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs/age": None}, "no tensor 'inputs/age'"),
        ({"targets/0": None}, "no tensor 'targets/0'"),
        ({"inputs": ones(2)}, "holds 'inputs/age', beside 'inputs'"),
        ({"layers/other": ones(1)}, "holds 'layers/other', but .* the manifest lacks it"),
        ({"layers/rnn": ones(2, 3)}, "'layers/rnn' has shape .* promises 1 steps"),
        ({"sample_weights/2": ones(3)}, "'sample_weights/2' has shape .* promises 2 rows"),
    ],
)
def test_a_damaged_steps_file_is_refused_by_name_and_cause(tmp_path, changes, message):
    folder = shutil.copytree(VERSION_2, tmp_path / "run")
    rewrite(folder / "steps-00000001.safetensors", changes)
    with pytest.raises(InputError, match=f"steps-00000001.safetensors is damaged: .*{message}"):
        Run(folder)


@pytest.mark.parametrize(("step", "message"), [(0, "before it have none"), (1, "no tensor")])
def test_targets_in_only_some_files_are_refused(tmp_path, step, message):
    recorded(tmp_path, {"inputs": {"x": ones(4)}}, {"inputs": {"x": ones(4)}})
    rewrite(tmp_path / f"steps-0000000{step}.safetensors", {"targets": None})
    with pytest.raises(InputError, match=f"steps-00000001.safetensors is damaged: .*{message}"):
        Run(tmp_path)


@pytest.mark.parametrize(
    ("names", "message"), [("a", "a list"), ([1], "list of names"), (["a", "a"], "'a' twice")]
)
def test_a_wrong_list_of_names_is_refused(tmp_path, names, message):
    path = shutil.copytree(VERSION_2, tmp_path / "run") / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"layers": names}))
    with pytest.raises(InputError, match=f'"layers" .*{message}'):
        Run(path.parent)


def test_version_1_ignores_what_version_2_adds(tmp_path):
    folder = shutil.copytree(DATA / "version-1.run", tmp_path / "run")
    rewrite(folder / "steps-00000000.safetensors", {"sample_weights": ones(1), "layers/a": ones(1)})
    (steps,) = Run(folder).blocks()
    assert (len(steps), steps.sample_weights, steps.layers) == (4, {}, {})
