import subprocess
import sys

import numpy as np
import pytest

import interop
from interop.runs.reader import Run


def step(recorder, value=1.0, **changes):
    arguments = {
        "inputs": np.full((2, 3), value, np.float32),
        "targets": [0, 1],
        "weights": {"hidden/kernel": np.full((3, 2), value, np.float32)},
        "loss": value,
        "gradients": {"hidden/kernel": np.zeros((3, 2), np.float32)},
    }
    recorder.step(**arguments | changes)


def test_a_run_reads_back_as_it_was_given(tmp_path):
    kernel = np.arange(6, dtype=np.float32).reshape(2, 3).T  # A view with other strides.
    given = kernel.copy()
    with interop.Recorder(tmp_path / "run") as recorder:
        step(recorder, 0.5, weights={"hidden/kernel": kernel})
        kernel += 1
        step(recorder, 0.25, weights={"hidden/kernel": kernel}, inputs=[[7, 8, 9]], targets=[1])
        recorder.finish({"hidden/kernel": kernel * 2})
    run = Run(tmp_path / "run")
    (steps,) = run.blocks()
    assert run.manifest.closed
    assert steps.rows.tolist() == [2, 1]
    assert steps.inputs.tolist() == [[0.5] * 3, [0.5] * 3, [7, 8, 9]]
    assert run.losses().tolist() == [0.5, 0.25]
    np.testing.assert_array_equal(steps.weights["hidden/kernel"], [given, given + 1])
    np.testing.assert_array_equal(run.final_weights()["hidden/kernel"], 2 * (given + 1))


def test_it_keeps_200_steps_and_says_so_once(tmp_path, caplog):
    with interop.Recorder(tmp_path / "run") as recorder:
        for _ in range(203):
            step(recorder)
    run = Run(tmp_path / "run")
    assert (run.steps, run.trained_steps) == (200, 203)
    assert caplog.text.count("keeps the first 200 steps") == 1


def test_an_exception_leaves_the_steps_readable_and_the_run_open(tmp_path):
    with pytest.raises(ZeroDivisionError), interop.Recorder(tmp_path / "run") as recorder:
        step(recorder)
        step(recorder, 1 / 0)
    run = Run(tmp_path / "run")
    assert (run.steps, run.manifest.closed) == (1, False)


def test_only_overwrite_replaces_a_run_and_it_spares_other_files(tmp_path):
    with interop.Recorder(tmp_path) as recorder:
        step(recorder)
        step(recorder)
        recorder.finish({"hidden/kernel": np.ones((3, 2))})
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(interop.TfmirrorError, match="already holds a run"):
        interop.Recorder(tmp_path)
    assert Run(tmp_path).steps == 2
    with interop.Recorder(tmp_path, overwrite=True) as recorder:
        step(recorder)
    assert (Run(tmp_path).steps, Run(tmp_path).final_weights()) == (1, None)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_folder_of_other_files_is_refused_even_with_overwrite(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(interop.TfmirrorError, match="not a run"):
        interop.Recorder(tmp_path, overwrite=True)
    assert "web app" in (tmp_path / "manifest.json").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": [0, 1, 0]}, "one row for each example"),
        ({"inputs": [["a"], ["b"]]}, "must hold numbers"),
        ({"inputs": [[1], [2, 3]]}, "cannot be read as an array"),
        ({"loss": [1, 2]}, "must be one number"),
        ({"weights": [np.ones(3)]}, "dict by name"),
        ({"weights": {"other": np.ones(3)}}, "'hidden/kernel' is missing; 'other' is new"),
        ({"gradients": {"other": np.ones(3)}}, "no such weights"),
        ({"gradients": [np.ones((3, 2))]}, "dict by name"),
        ({"gradients": {"hidden/kernel": np.ones((2, 3))}}, r"has shape \(2, 3\)"),
    ],
)
def test_a_bad_step_is_refused_by_number_and_cause(tmp_path, changes, message):
    with interop.Recorder(tmp_path / "run") as recorder:
        step(recorder)
        with pytest.raises(interop.TfmirrorError, match=f"step 1: .*{message}"):
            step(recorder, **changes)
    assert Run(tmp_path / "run").steps == 1


def test_tensors_and_variables_of_tensorflow_and_keras_are_recorded(tmp_path):
    import keras
    import tensorflow as tf

    sparse = tf.SparseTensor([[0, 1], [2, 0]], [5.0, 6.0], [3, 2])
    table = keras.Variable(np.ones((3, 2), np.float32))
    slices = tf.IndexedSlices(tf.ones((2, 2)), tf.constant([1, 1]), tf.constant([3, 2]))
    with interop.Recorder(tmp_path / "run") as recorder:
        weights = {"table": table, "count": tf.Variable(4)}
        inputs, layers = [tf.range(3), sparse], {"mask": tf.constant([True])}
        recorder.step(inputs, None, weights, tf.constant(0.5), {"table": slices}, layers=layers)
    (step,) = Run(tmp_path / "run").blocks()
    np.testing.assert_equal(step.inputs, {"0": [0, 1, 2], "1": [[0, 5], [0, 0], [6, 0]]})
    np.testing.assert_equal(step.weights, {"table": np.ones((1, 3, 2)), "count": [4]})
    np.testing.assert_equal(step.gradients, {"table": [[[0, 0], [2, 2], [0, 0]]]})
    np.testing.assert_equal(step.layers, {"mask": [[True]]})


def test_recording_does_not_import_tensorflow(tmp_path):
    script = (
        "import sys, interop\n"
        "with interop.Recorder(sys.argv[1]) as it: it.step([[1]], [1], {'w': [1.0]})\n"
        "sys.exit('tensorflow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "run"]).returncode == 0
    assert Run(tmp_path / "run").steps == 1
