"""An export replaces an earlier one only when it succeeds, and touches no other file."""

import errno
import itertools
import json
import shutil
from pathlib import Path

import pytest

from interop.export.targets import mps
from tests.export.support import save_run, snapshot

OUT = Path("out")


@pytest.fixture
def export(tfmirror, weights):
    save_run(Path("other.run"), [(3, "linear")])
    return lambda run, targets="mps", to=OUT: tfmirror(
        "export", run, "--to", to, "--targets", targets
    )


def test_another_model_replaces_all_of_ours_and_nothing_else(export):
    export("net.run", "onnx,mps")
    for name in ("notes.txt", "weights_9.dat"):
        (OUT / name).write_text("mine")
    done = export("other.run")
    assert done.code == 0 and "model.onnx, model.txtpb, weights_2.dat" in done.err
    export("other.run", to="fresh")
    mine = {"notes.txt": b"mine", "weights_9.dat": b"mine"}
    assert snapshot(OUT) == snapshot(Path("fresh")) | mine


def test_targets_of_the_same_model_add_up(export):
    for targets in ("onnx", "mps", "mps"):
        assert export("net.run", targets).code == 0
    export("net.run", "onnx,mps", "fresh")
    assert snapshot(OUT) == snapshot(Path("fresh"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bias_1.dat", "mine"),
        ("export.json", "mine"),
        ("export.json", '{"format": "other", "version": 1, "files": {}}'),
        ("export.json", '{"format": "tfmirror-export", "version": 1, "files": {"a": ["../x"]}}'),
    ],
)
def test_a_file_that_is_not_ours_is_never_replaced(export, name, content):
    OUT.mkdir()
    (OUT / name).write_text(content)
    done = export("net.run")
    assert done.code == 2 and f"{name} is not from an earlier export" in done.err
    assert snapshot(OUT) == {name: content.encode()}


def test_an_export_by_a_newer_version_is_left_alone(export):
    export("net.run")
    record = json.loads((OUT / "export.json").read_text())
    (OUT / "export.json").write_text(json.dumps(record | {"version": 2}))
    assert "newer tfmirror" in export("other.run").err


def test_a_file_is_no_destination(export):
    OUT.write_text("mine")
    assert "out is a file, not a folder" in export("net.run").err


def test_the_current_folder_is_a_destination(export):
    assert export("net.run", to=".").code == 0
    assert Path("weights_2.dat").exists() and Path("net.run").is_dir()


def test_a_target_that_differs_leaves_the_earlier_export(export, monkeypatch):
    export("net.run", "onnx,mps")
    before, write = snapshot(OUT), mps.write

    def write_wrongly(verifier, folder):
        write(verifier, folder)
        (folder / "bias_1.dat").write_bytes(bytes(12))

    monkeypatch.setattr(mps, "write", write_wrongly)
    done = export("other.run", "onnx,mps")
    assert done.code == 1 and "DIFFERS" in done.out and "Nothing was written" in done.out
    assert snapshot(OUT) == before


def test_a_full_disk_leaves_no_trace(export, monkeypatch):
    def copy(source, target):
        target.write_bytes(b"partial")
        raise OSError(errno.ENOSPC, "No space left on device", str(target))

    monkeypatch.setattr(shutil, "copyfile", copy)
    done = export("net.run", to="new/deep/out")
    assert done.code == 2 and "No space left" in done.err
    assert not Path("new").exists()


@pytest.mark.parametrize("after", range(10))
def test_an_interruption_at_any_rename_restores_the_earlier_export(export, monkeypatch, after):
    export("net.run")
    before, rename, count = snapshot(OUT), Path.replace, itertools.count()

    def interrupted(source, target):
        rename(source, target)
        if next(count) == after:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    assert export("other.run").code == 130
    assert snapshot(OUT) == before
