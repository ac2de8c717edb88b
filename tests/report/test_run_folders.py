import csv
import errno
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from interop.base.errors import InputError
from interop.experiment.spec import Experiment
from interop.runs.writer import RunWriter
from interop.sample.run_folders import LOSSES, PORT, REFERENCE, RunFolders
from tests.report import verdicts


def keep(out, label, *, overwrite=False, verdict=None):
    folders = RunFolders(out, overwrite)
    folders.check()
    with folders.scratch() as scratch:
        for name in (REFERENCE, PORT):
            RunWriter(scratch / name, label).close({label: np.zeros(1)} if label == "old" else None)
        folders.keep(scratch, verdict or verdicts.agreeing(engines=(label, label)))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_csv_has_every_loss_exactly(tmp_path):
    verdict = verdicts.agreeing(300, engines=("=1+1", "capi"))
    keep(tmp_path, "new", verdict=verdict)
    header, *rows = csv.reader((tmp_path / LOSSES).read_text().splitlines())
    assert header == ["iteration", "reference (=1+1)", "port (capi)", "difference"]
    steps, reference, port, difference = np.array(rows, np.float32).T
    np.testing.assert_array_equal(steps, np.arange(300))
    np.testing.assert_array_equal(reference, verdict.reference.losses)
    np.testing.assert_array_equal(port, verdict.port.losses)
    np.testing.assert_array_equal(difference, port - reference)


def test_earlier_runs_are_replaced_only_when_asked_and_a_users_files_stay(tmp_path):
    keep(tmp_path, "old")
    (tmp_path / PORT / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="add --overwrite"):
        keep(tmp_path, "new")
    keep(tmp_path, "new", overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {REFERENCE, PORT, LOSSES}
    assert {path.name for path in (tmp_path / PORT).iterdir()} == {"manifest.json", "notes.txt"}
    assert '"new"' in (tmp_path / PORT / "manifest.json").read_text()


@pytest.mark.parametrize("name", [f"{PORT}/thesis.txt", REFERENCE, f"{LOSSES}/a"])
def test_what_is_not_a_run_is_never_overwritten(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="is in the way"):
        RunFolders(tmp_path, overwrite=True).check()


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("failing", range(7))
def test_an_interrupt_at_any_move_leaves_the_earlier_runs(failing, moved, tmp_path, monkeypatch):
    keep(tmp_path, "old")
    (tmp_path / PORT / "notes.txt").write_text("mine")
    before, rename, calls = contents(tmp_path), Path.replace, iter(range(99))

    def interrupted(source, target):
        fails = next(calls) == failing
        if moved or not fails:
            rename(source, target)
        if fails:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        keep(tmp_path, "new", overwrite=True)
    assert contents(tmp_path) == before


def test_a_folder_in_use_or_of_the_users_own_is_not_cleared_away(tmp_path):
    (tmp_path / ".tfmirror-notes").mkdir()
    with RunFolders(tmp_path).scratch() as first, RunFolders(tmp_path).scratch():
        assert first.is_dir()
    assert [path.name for path in tmp_path.rglob("*")] == [".tfmirror-notes"]


def test_runs_that_could_not_be_moved_back_are_never_cleared_away(tmp_path, monkeypatch):
    keep(tmp_path, "old")
    earlier, rename = (tmp_path / REFERENCE / "manifest.json").read_bytes(), Path.replace

    def only_outwards(source, target):
        if target.parent == tmp_path:
            raise PermissionError
        rename(source, target)

    with monkeypatch.context() as patched, pytest.raises(PermissionError):
        patched.setattr(Path, "replace", only_outwards)
        keep(tmp_path, "new", overwrite=True)
    keep(tmp_path, "newer", overwrite=True)
    (kept,) = tmp_path.glob(f".tfmirror-*/replaced-{REFERENCE}/manifest.json")
    assert kept.read_bytes() == earlier


def test_a_file_too_large_is_placed(tmp_path):
    named = pytest.raises(InputError, match=r"cannot write .*out: File too large")
    with named, RunFolders(tmp_path / "out").scratch():
        raise OSError(errno.EFBIG, "File too large")


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), RunFolders(tmp_path / "a" / "b").scratch():
        raise KeyboardInterrupt
    assert not contents(tmp_path)


def test_runs_that_cannot_fit_are_refused_with_advice_that_works(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000_000))
    folders, experiment = RunFolders(), Experiment(iterations=1_000_000)
    with pytest.raises(InputError, match=r"1,000,000 steps .* 50\.0 MB free") as refusal:
        folders.check_space(experiment, experiment.iterations)
    advised = int(re.search(r"--record-steps (\d+)", str(refusal.value))[1])
    folders.check_space(experiment, advised)
    with pytest.raises(InputError):
        folders.check_space(experiment, 2 * advised)


def test_a_full_disk_gets_no_advice_to_record_less(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(InputError, match="free; free some space"):
        RunFolders().check_space(Experiment(), 100)
