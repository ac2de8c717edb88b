"""compare, train-py and train-cs from end to end, on the real engines."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from interop import cli
from interop.base.errors import EngineError
from interop.commands import compare, training
from interop.report.reported import reported
from interop.runs.reader import Run
from interop.sample.compare import compare_runs
from interop.sample.engines.dotnet.worker import Worker
from interop.sample.run_folders import RunFolders

EXAMPLES = Path(__file__).parents[2] / "examples"
AGREE = ("identical", "equivalent")


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def tfmirror(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            code = cli.main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture
def compared(tfmirror, capi):
    def run(*arguments):
        result = tfmirror("compare", "--engine", "capi", "--json", *arguments)
        assert result.out, result.err
        result.json = json.loads(result.out)
        return result

    return run


def alter_the_ports_optimizer(monkeypatch, **changes):
    def worker(engine, job):
        optimizer = replace(job.experiment.optimizer, **changes)
        return Worker(engine, replace(job, experiment=replace(job.experiment, optimizer=optimizer)))

    monkeypatch.setattr(compare, "Worker", worker)


def test_the_sample_learns_and_agrees(tfmirror, capi, temporary):
    result = tfmirror("compare", "--engine", "capi")
    assert (result.code, result.err) == (0, "")
    header, *lines = result.out.splitlines()
    assert header.split() == ["iter", "python", "capi", "difference"]
    table = np.array([line.split() for line in lines[:100]], float)
    assert table[:, 0].tolist() == list(range(100))
    assert table[0, 1:3] == pytest.approx(0.6931, abs=2e-4)
    assert (table[-1, 1:3] <= 0.005).all()
    assert re.fullmatch(r"(identical|equivalent): .* \(python vs capi\)", lines[-1])
    assert not list(temporary.glob("tfmirror*"))


def test_the_default_engine_is_tfnet_and_is_identical(tfmirror, tfnet):
    result = tfmirror("compare", "--iterations", 3000)
    assert result.code == 0
    assert re.fullmatch(r"identical: .* \(python vs tfnet\)", result.out.splitlines()[-1])


def test_a_seed_that_does_not_learn_agrees_with_a_warning(compared):
    result = compared("--seed", 2)
    assert (result.code, result.json["learned"]) == (0, False)
    assert result.json["losses"]["port"][-1] == pytest.approx(np.log(2), abs=1e-3)
    assert any("proves little" in warning for warning in result.json["warnings"])
    assert result.err.count("proves little") == 1


def test_a_learning_rate_a_thousandth_off_exits_with_1(compared, monkeypatch):
    alter_the_ports_optimizer(monkeypatch, learning_rate=0.1001)
    result = compared()
    assert (result.code, result.json["verdict"]) == (1, "diverged")
    assert result.json["first_divergence"]["step"] == 0
    assert result.json["first_divergence"]["stage"] == "update"
    assert result.json["cause"]["id"] == "learning-rate-differs"


@pytest.mark.parametrize("name", ["sample", "xor", "fruit"])
def test_the_examples_learn_and_agree(name, compared):
    result = compared(EXAMPLES / f"{name}.toml")
    assert (result.code, result.json["warnings"], result.json["learned"]) == (0, [], True)
    assert result.json["checked"]["steps"] == len(result.json["losses"]["port"]) >= 100


@pytest.mark.parametrize(("limit", "code"), [("--atol=1", 0), ("--rtol=1e-3", 1)])
def test_a_users_own_limit_covers_the_steps_not_replayed(limit, code, compared, monkeypatch):
    # Adam's first update does not depend on β1, so only the later curve can show this.
    alter_the_ports_optimizer(monkeypatch, beta_1=0.5)
    assert compared("--record-steps", 2, limit).code == code


def test_out_reopens_to_the_same_verdict_and_is_about_the_size_estimated(compared, tmp_path):
    out = tmp_path / "実験 1" / "out"
    result = compared("--iterations", 3000, "--out", out, "--html", out / "report.html")
    names = {path.name for path in out.iterdir()}
    assert names == {"reference.run", "port.run", "losses.csv", "report.html"}
    reference, port = Run(out / "reference.run"), Run(out / "port.run")
    assert [reference.manifest.engine, port.manifest.engine] == ["python", "capi"]
    again = reported(compare_runs(reference, port))
    assert (again.outcome, again.summary) == (result.json["verdict"], result.json["summary"])
    table = np.loadtxt(out / "losses.csv", np.float32, delimiter=",", skiprows=1)
    assert table[:, 2].tolist() == port.losses().tolist() == result.json["losses"]["port"]
    size = sum(path.stat().st_size for path in (*out.glob("*.run/*"), out / "losses.csv"))
    assert 0.8 < size / RunFolders(out).estimate(port.experiment()[0], 3000) < 1.02


def test_record_steps_checks_the_first_steps_and_shows_every_loss(compared):
    result = compared("--iterations", 300, "--record-steps", 20)
    assert result.json["verdict"] in AGREE
    assert result.json["checked"]["steps"] == 20
    assert len(result.json["losses"]["port"]) == 300
    assert "20" in result.json["summary"]


def test_a_fallback_is_in_the_verdict_and_is_printed_once(tfmirror, capi, monkeypatch):
    fallen_back = replace(capi, warnings=("using capi, because of a reason",))
    monkeypatch.setattr(training, "prepare_engine", lambda choice: fallen_back)
    result = tfmirror("compare", "--json")
    assert json.loads(result.out)["warnings"] == ["using capi, because of a reason"]
    assert result.err == "warning: using capi, because of a reason\n"


@pytest.mark.parametrize(("error", "code"), [(EngineError("crashed"), 2), (KeyboardInterrupt, 130)])
def test_a_failed_compare_keeps_earlier_runs(error, code, tfmirror, capi, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    (tmp_path / "losses.csv").write_text("earlier")
    monkeypatch.setattr(Worker, "wait", fail)
    result = tfmirror("compare", "--engine", "capi", "--out", tmp_path, "--overwrite")
    assert (result.code, result.out) == (code, "")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"losses.csv": "earlier"}


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_runs_behind(number, capi, temporary):
    command = [sys.executable, "-m", "interop", "compare", "--engine=capi", "--iterations=900000"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A test runner started in the background has Ctrl-C ignored, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(temporary.glob("tfmirror*/port.run/steps*")):
            time.sleep(0.02)
        process.send_signal(number)
        err = process.communicate()[1]
    # If Ctrl-C lands inside an `exec`, as during an import, `python -m` ends by the signal itself.
    assert process.returncode in (128 + number, -signal.SIGINT)
    assert "Traceback" not in err
    assert not list(temporary.glob("tfmirror*"))


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_the_next_compare_removes_what_a_killed_one_left(compared, tmp_path):
    command = [sys.executable, "-m", "interop", "compare", "--engine=capi", "--iterations=900000"]
    with subprocess.Popen([*command, "--out", tmp_path / "out"]) as process:
        while process.poll() is None and not list(tmp_path.glob(".tfmirror*/port.run/steps*")):
            time.sleep(0.02)
        process.kill()
    assert len(list(tmp_path.glob(".tfmirror*"))) == 1
    assert compared("--iterations", 2, "--out", tmp_path / "out").code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare --engine torch", "invalid choice"),
        ("compare --iterations 0", "--iterations must be from 1"),
        ("compare --iterations many", "--iterations"),
        ("compare --seed -1", "--seed must be from 0"),
        ("compare --rtol nan", "--rtol: give a number from 0 up"),
        ("compare --atol=-1", "--atol: give a number from 0 up"),
        ("compare --atol 0,1", "--atol: give a number from 0 up"),
        ("compare --record-steps 0", "--record-steps: give a whole number"),
        ("compare --overwrite", "--out DIR, which was not given"),
        ("compare --out .", "already holds losses.csv"),
        ("compare --out losses.csv", "is a file, not a folder"),
        ("compare --plot curve.pdf", "must end in .png"),
        ("compare --iterations 1000000", "--record-steps"),
        ("compare missing.toml", "missing.toml"),
        ("train-cs missing.toml", "missing.toml"),
        ("train-py --iterations -5", "--iterations must be from 1"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, message, tfmirror, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("losses.csv").write_text("earlier")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000_000))
    for work in ("prepare_engine", "train_in_python"):
        monkeypatch.setattr(training, work, lambda *_: pytest.fail("the work began"))
    result = tfmirror(*arguments.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err.splitlines()[-1]


def test_both_train_commands_print_only_their_lines(tfmirror, capi):
    options = [EXAMPLES / "xor.toml", "--seed", 5, "--iterations", 2001]
    curves = []
    for engine, command in (("python", ["train-py"]), ("capi", ["train-cs", "--engine=capi"])):
        result = tfmirror(*command, *options)
        assert (result.code, result.err) == (0, f"engine: {engine}\n")
        lines = [
            re.fullmatch(r"iter (\d+): Loss=(\d\.\d{4})", it) for it in result.out.splitlines()
        ]
        assert [line[1] for line in lines] == [f"{n:03d}" for n in range(2001)]
        curves.append([float(line[2]) for line in lines])
    assert curves[0][:20] == pytest.approx(curves[1][:20], abs=1.01e-4)


def test_a_loss_that_is_not_finite_gets_one_warning(capsys):
    with training.printed_losses("python", 3) as on_losses:
        on_losses(0, np.array([1, np.inf], np.float32))
        on_losses(2, np.array([np.nan], np.float32))
    assert capsys.readouterr() == (
        "iter 000: Loss=1.0000\niter 001: Loss=inf\niter 002: Loss=nan\n",
        "engine: python\nwarning: the loss is not finite at iteration 1\n",
    )


def test_train_cs_imports_tensorflow_in_no_process_and_ignores_the_locale(capi, tmp_path):
    # Every Python process, the worker too, runs this as it starts.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        f"open(os.path.join({str(tmp_path)!r}, f'{{os.getpid()}}.pid'), 'w').close()\n"
        "sys.addaudithook(lambda event, args: event == 'import'"
        " and args[0].startswith('tensorflow') and os._exit(9))\n"
    )
    result = subprocess.run(
        [sys.executable, "-m", "interop", "train-cs", "--engine=capi"],
        env={**os.environ, "PYTHONPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "engine: capi\n")
    assert len(list(tmp_path.glob("*.pid"))) == 2
    assert result.stdout.startswith("iter 000: Loss=0.693")
    assert len(result.stdout.splitlines()) == 100
