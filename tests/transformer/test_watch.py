"""`tfmirror check --watch`. Its pauses are where each test acts, so nothing here is timed."""

import json

import numpy as np
import pytest

import interop
from interop.api import check as api
from interop.cli import main
from interop.commands import watching

MODEL = """
import torch

def build():
    with open({log!r}, "a") as log:
        log.write("loaded\\n")
    model = torch.nn.Linear(3, 3, bias=False)
    model.weight.data = torch.eye(3) * {factor}
    return model
"""
X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


class Project:
    def __init__(self, folder, monkeypatch, capsys):
        self.folder, self.run = folder, folder / "port.run"
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self.write_model(1.5)

    def write_model(self, factor):
        text = MODEL.format(log=str(self.folder / "log"), factor=factor)
        (self.folder / "model.py").write_text(text)

    def record(self, factor, *, close=True):
        recorder = interop.Recorder(self.run, overwrite=True)
        recorder.predict(X, X * np.float32(factor))
        if close:
            recorder.close()

    def watch(self, *steps, flags=()):
        """Each step is followed by a few pauses, and the last by Ctrl-C."""
        script = iter([act for step in steps for act in (step, None, None, None, None)])

        def pause(seconds):
            act = next(script, "Ctrl-C")
            if act == "Ctrl-C":
                raise KeyboardInterrupt
            if act:
                act()

        self._monkeypatch.setattr(watching, "sleep", pause)
        model = f"{self.folder / 'model.py'}:build"
        assert main(["check", str(self.run), "--model", model, "--watch", "--json", *flags]) == 130
        out, self.errors = self._capsys.readouterr()
        return [json.loads(line)["verdict"] for line in out.splitlines()]

    @property
    def loads(self):
        return len((self.folder / "log").read_text().splitlines())


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    return Project(tmp_path, monkeypatch, capsys)


def test_each_closed_run_gets_one_verdict_from_one_load(project):
    page, pages = project.folder / "report.html", []
    verdicts = project.watch(
        None,
        lambda: project.record(2),
        lambda: pages.append(page.read_text("utf-8")),
        lambda: project.record(3, close=False),
        lambda: project.record(1.5),
        flags=["--html", str(page)],
    )
    assert verdicts == ["diverged", "equivalent"]
    assert project.loads == 1
    assert pages[0] != page.read_text("utf-8")
    assert project.errors.count("waiting until") == 2


def test_a_run_that_is_replaced_during_its_check_gets_no_verdict(project, monkeypatch):
    plain, factors = api.check_against, [1.5]

    def overtaken(*args, **kwargs):
        verdict = plain(*args, **kwargs)
        if factors:
            project.record(factors.pop())
        return verdict

    monkeypatch.setattr(api, "check_against", overtaken)
    assert project.watch(lambda: project.record(2)) == ["equivalent"]


def test_an_error_is_printed_once_and_watching_goes_on(project):
    project.record(1.5)
    (project.run / "predictions-00000000.safetensors").write_bytes(b"short")
    assert project.watch(None, lambda: project.record(1.5)) == ["equivalent"]
    assert project.errors.count("tfmirror: error:") == 1
    assert "Traceback" not in project.errors


def test_a_model_that_is_edited_is_loaded_again(project):
    project.record(2.25)
    assert project.watch(None, lambda: project.write_model(2.25)) == ["diverged", "equivalent"]
    assert project.loads == 2


def test_an_onnx_file_is_checked_again(project):
    from onnx import TensorProto, helper, numpy_helper

    def content(factor):
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, 3]) for name in "xy")
        weights = numpy_helper.from_array(np.eye(3, dtype=np.float32) * factor, "w")
        nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
        graph = helper.make_graph(nodes, "port", [x], [y], [weights])
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    project.run = file = project.folder / "port.onnx"
    np.savez(project.folder / "data.npz", x=X)
    verdicts = project.watch(
        lambda: file.write_bytes(content(2)),
        lambda: file.write_bytes(content(1.5)[:60]),
        lambda: file.write_bytes(content(1.5)),
        flags=["--data", str(project.folder / "data.npz")],
    )
    assert verdicts == ["diverged", "equivalent"]
