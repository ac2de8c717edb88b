"""What the first release, e768e56, wrote and offered still works.

That release made everything in data/ but the experiment files. `example.run` is from its C#
recorder. `surface.json` has its flags, make targets and cause ids, and for some command lines the
exit code and each JSON key with the type of its value. None of it is ever made again.
"""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import interop
from interop.cli import main
from interop.system.checkout import ROOT

HERE = Path(__file__).parent
SURFACE = json.loads((HERE / "data" / "surface.json").read_text())


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "data", tmp_path / "data"))


def keys(value, path=""):
    """The path and type of each value that is not null. A list's items share its path."""
    if isinstance(value, dict):
        return {key for name, it in value.items() for key in keys(it, f"{path}.{name}")}
    if isinstance(value, list):
        return {f"{path} list"}.union(*(keys(it, f"{path}[]") for it in value))
    kinds = {bool: " flag", int: " number", float: " number", str: " text"}
    return {path + kinds.get(type(value), "")}


def test_its_python_program_still_runs(capsys):
    runpy.run_path(str(HERE / "port.py"))
    assert capsys.readouterr().out == "diverged learning-rate-differs\nrefused\n"


def test_a_run_of_its_csharp_recorder_still_agrees_with_the_keras_model():
    model = runpy.run_path(str(ROOT / "csharp" / "Example" / "model.py"))["model"]
    start = load_file("example.safetensors")
    model.set_weights([start["/".join(it.path.split("/")[-2:])] for it in model.weights])
    verdict = interop.check("example.run", model=model)
    assert (verdict.outcome, verdict.checked_steps) == ("equivalent", 3)


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_its_flags_are_still_there(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(SURFACE["flags"][command].split()) <= set(
        re.findall(r"--[a-z-]+", capsys.readouterr().out)
    )


@pytest.mark.parametrize("line", SURFACE["json"])
def test_its_command_lines_give_the_same_exit_code_and_json_keys(line, capsys):
    if line.startswith("onnx"):
        pytest.importorskip("onnx")
    expected = SURFACE["json"][line]
    assert main(line.split()) == expected["code"]
    found = keys(json.loads(capsys.readouterr().out))
    assert set(expected["keys"].split(", ")) - found == set()


@pytest.mark.parametrize(
    ("names", "file", "pattern"),
    [("targets", "Makefile", r"^([a-z-]+):"), ("causes", "docs/causes.md", r"^\| `([a-z-]+)` \|")],
)
def test_its_make_targets_and_cause_ids_are_still_there(names, file, pattern):
    found = re.findall(pattern, (ROOT / file).read_text("utf-8"), re.MULTILINE)
    assert set(SURFACE[names].split()) <= set(found)
