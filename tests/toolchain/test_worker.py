import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from interop.base.errors import EngineError, InputError
from interop.cli import main
from interop.experiment.seeded import initial_weights
from interop.experiment.spec import Experiment
from interop.runs import layout
from interop.sample.engines.dotnet import worker as workers
from interop.sample.engines.dotnet.worker import Worker
from interop.sample.engines.protocol import Job
from tests.toolchain.stand_ins import wait_until

ENDLESS = 5_000_000


def job(iterations, **more):
    experiment = Experiment(iterations=iterations, loss="sigmoid_cross_entropy")
    return Job(experiment, initial_weights(experiment), **more)


def test_training_finishes_while_the_parent_does_other_things(capi, tmp_path, processes):
    """20,000 losses are more than a pipe holds."""
    chunks = {}
    with Worker(capi, job(20_000, folder=tmp_path, record_steps=5)) as worker:
        wait_until((tmp_path / layout.CURVE).exists)
        losses = worker.wait(chunks.__setitem__)
        assert worker.wait() is losses
    assert processes.running() == []
    assert losses[0] == pytest.approx(np.log(2), abs=1e-3)
    assert list(chunks)[:3] == [0, 5, 2005]
    np.testing.assert_array_equal(np.concatenate(list(chunks.values())), losses)


def test_the_worker_loads_neither_the_users_script_nor_pythons_tensorflow(capi, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('imported')")
    (tmp_path / "script.py").write_text(
        "import os, sys\n"
        "open('starts', 'a').write('x')\n"
        "from interop.cli import main\n"
        "sys.exit(main(['train-cs', '--engine', 'capi', '--iterations', '2']))\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env={**os.environ, "TFMIRROR_TENSORFLOW_LIB": str(capi.library)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.count("Loss=")) == (0, 2), done.stderr
    assert (tmp_path / "starts").read_text() == "x"


def test_an_error_in_the_worker_keeps_its_type(capi, tmp_path):
    (tmp_path / "notes.txt").touch()
    with (
        Worker(capi, job(1, folder=tmp_path)) as worker,
        pytest.raises(InputError, match="not a run"),
    ):
        worker.wait()


def test_a_crash_is_a_short_message(capi, processes):
    with Worker(capi, job(ENDLESS)) as worker, pytest.raises(EngineError) as raised:
        worker.wait(lambda *_: os.kill(worker.pid, signal.SIGKILL))
    assert raised.match(r"^the capi engine crashed after [\d,]+ steps: .* run out of memory$")
    assert processes.running() == []


def test_a_crash_at_the_start_points_to_the_library(capi, monkeypatch):
    dying = "import os; os.write(2, b'no such op\\n   at Frame()\\n'); os._exit(7)"
    monkeypatch.setattr(workers, "_BOOTSTRAP", dying)
    with Worker(capi, job(1)) as worker, pytest.raises(EngineError) as raised:
        worker.wait()
    assert raised.match("first result: exit code 7\n  no such op\n.*TFMIRROR_TENSORFLOW_LIB")


def test_a_hang_is_stopped(capi, processes, monkeypatch):
    def freeze(*_):
        os.kill(worker.pid, signal.SIGSTOP)
        monkeypatch.setattr(workers, "SILENCE_SECONDS", 1)

    with Worker(capi, job(ENDLESS)) as worker, pytest.raises(EngineError) as raised:
        worker.wait(freeze)
    assert raised.match(r"^the capi engine hung after [\d,]+ steps: it gave no result for 1 s")
    assert processes.running() == []


def test_large_steps_are_given_longer():
    sample = Experiment()
    million_rows = replace(sample.data, inputs=np.broadcast_to(np.float32(0), (10**6, 1)))
    assert workers._patience(sample) == pytest.approx(60, abs=1)
    assert workers._patience(replace(sample, data=million_rows)) > 3600


@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_a_parent_that_is_stopped_takes_its_worker_with_it(capi, processes, how):
    command = [sys.executable, "-m", "interop", "train-cs", "--engine", "capi"]
    with subprocess.Popen(
        [*command, "--iterations", str(ENDLESS)], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as parent:
        assert parent.stdout.readline().startswith(b"iter 0"), "losses stream"
        assert len(processes.running()) == 2
        parent.send_signal(signal.Signals[how])
        err = parent.communicate()[1].decode()
    processes.assert_none_left()
    if how == "SIGINT":
        assert (parent.returncode, err.splitlines()[-1]) == (130, "tfmirror: interrupted")
        assert "Traceback" not in err


@pytest.mark.parametrize("library", [Path(__file__), Path(np.random.mtrand.__file__)])
def test_a_wrong_native_library_is_a_short_message(capi, processes, library, monkeypatch, capsys):
    monkeypatch.setenv("TFMIRROR_TENSORFLOW_LIB", str(library))
    assert main(["train-cs", "--engine", "capi"]) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert library.name in err and "TFMIRROR_TENSORFLOW_LIB" in err
    assert len(err.splitlines()) <= 3
    assert processes.running() == []


def test_doctor_trains_a_step_and_explains_the_missing_engine(capi, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TFMIRROR_NUGET_SOURCE", str(tmp_path))
    assert main(["doctor"]) == 0
    out = capsys.readouterr().out
    assert f"{capi.sdk.version} in {capi.sdk.root}" in out
    assert str(capi.library) in out
    assert "NU1101" in out and "set TFMIRROR_NUGET_SOURCE" in out
    assert "engine capi     works: the sample's first loss is 0.693" in out
    assert out.endswith("will use capi.\n")


def test_doctor_finds_tfnet(tfnet, capsys):
    assert main(["doctor"]) == 0
    assert capsys.readouterr().out.endswith("will use tfnet.\n")
