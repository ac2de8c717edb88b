import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from interop.api.check import check
from interop.base.errors import InputError
from interop.runs import reader
from interop.runs.reader import Run
from interop.runs.steps import join

VERSION_1 = Path(__file__).parent / "data" / "version-1.run"
STEPS = "steps-00000000.safetensors"
FILES = sorted(path.name for path in VERSION_1.iterdir())


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "run")


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_run_of_version_1_opens_whole():
    run = Run(VERSION_1)
    experiment, start = run.experiment()
    (steps,) = run.blocks()
    assert (run.steps, run.trained_steps, run.manifest.engine) == (4, 6, "python")
    assert (experiment.loss, experiment.optimizer.epsilon) == ("sample_cross_entropy", 1e-8)
    assert steps.targets.ravel().tolist() == [1, 1, 0, 0] * 4
    np.testing.assert_array_equal(steps.weights["hidden/kernel"][0], start["hidden/kernel"])
    assert run.losses()[0] == pytest.approx(0.69317285)
    assert len(run.losses()) == 6
    assert run.final_weights().keys() == start.keys() == steps.gradients.keys()
    assert check(VERSION_1).outcome == "equivalent"


@pytest.mark.parametrize("size", [1, 40, 60])
def test_the_block_size_does_not_change_the_steps(size):
    (whole,), parts = Run(VERSION_1).blocks(), list(Run(VERSION_1).blocks(size))
    assert len(parts) > 1
    joined = join(parts)
    np.testing.assert_array_equal(joined.inputs, whole.inputs)
    np.testing.assert_array_equal(joined.gradients["output/bias"], whole.gradients["output/bias"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 4}, "format version 4.*upgrade tfmirror"),
        ({"format": "other"}, "not the manifest of a run"),
        ({"steps": 5}, "promises 5 steps, and its files hold 4"),
        ({"steps": "4"}, '"steps" must be a whole number'),
        ({"tensors": [{"name": "w", "shape": [2]}]}, "has no tensor 'weights/w'"),
        ({"tensors": [{"name": "hidden/bias", "shape": [9]}]}, r"must have \(4, 9\)"),
    ],
)
def test_a_wrong_manifest_is_refused(folder, changes, message):
    edit_manifest(folder, **changes)
    with pytest.raises(InputError, match=message):
        Run(folder)


def test_a_header_that_claims_more_than_the_file_holds_is_refused(folder):
    header = json.dumps({"rows": {"dtype": "I64", "shape": [2**37], "data_offsets": [0, 2**40]}})
    (folder / STEPS).write_bytes(struct.pack("<Q", len(header)) + header.encode() + bytes(8))
    with pytest.raises(InputError, match=f"{STEPS} is damaged"):
        Run(folder)


def test_a_gap_between_files_is_refused(folder):
    (folder / STEPS).rename(folder / "steps-00000002.safetensors")
    with pytest.raises(InputError, match="starts at step 2, but the files before it hold 0"):
        Run(folder)


def test_a_killed_port_leaves_a_run_that_is_checked_but_inconclusive(folder):
    edit_manifest(folder, closed=False, steps=None, trained_steps=None)
    (folder / "final.safetensors").unlink()
    (folder / "curve.safetensors").unlink()
    (folder / "steps-00000004.safetensors.partial").write_bytes(b"half")
    verdict = check(folder)
    assert (verdict.outcome, verdict.checked_steps) == ("inconclusive", 4)
    assert "never closed" in verdict.summary


CLEAR = {"identical", "equivalent", "diverged", "inconclusive", "an error that names the run"}


def outcome_or_error(tmp_path_factory, name, damage):
    folder = shutil.copytree(VERSION_1, tmp_path_factory.mktemp("damaged") / "run")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    try:
        return check(folder).outcome
    except InputError as error:
        return "an error that names the run" if str(folder) in str(error) else str(error)


@given(st.sampled_from(FILES), st.integers(0, 10**6), st.integers(0, 9), st.binary(max_size=9))
def test_any_damage_to_a_file_gives_a_verdict_or_a_clear_error(
    tmp_path_factory, name, place, length, noise
):
    def damage(content):
        at = place % len(content)
        return content[:at] + noise + content[at + (length or len(noise)) :]

    assert outcome_or_error(tmp_path_factory, name, damage) in CLEAR


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


@given(st.data(), JSON)
def test_any_value_in_the_manifest_gives_a_verdict_or_a_clear_error(tmp_path_factory, data, value):
    def damage(content):
        document = parent = json.loads(content)
        while True:
            keys = list(parent) if isinstance(parent, dict) else range(len(parent))
            key = data.draw(st.sampled_from(keys))
            if not isinstance(parent[key], dict | list) or data.draw(st.booleans()):
                parent[key] = value
                return json.dumps(document).encode()
            parent = parent[key]

    assert outcome_or_error(tmp_path_factory, "manifest.json", damage) in CLEAR


def test_a_block_holds_a_limited_number_of_steps(monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_STEPS", 2)
    run = Run(VERSION_1)
    lengths = [len(block) for block in run.blocks()]
    assert (max(lengths), sum(lengths)) == (2, run.steps)
    assert run.steps > 2
