import os
import subprocess
import sys

import pytest

from interop.cli import main
from interop.commands import check

ESCAPE = "\x1b]0;title\x07"
posix = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full and a shell")


@pytest.fixture
def shell(tmp_path):
    """Runs a line of shell in which `t` is tfmirror, beside a log and an empty experiment."""
    (tmp_path / "a.log").write_text("".join(f"iter {n}: Loss=0.{9 - n}123\n" for n in range(9)))
    (tmp_path / "empty.toml").touch()

    def run(line):
        command = ["sh", "-c", f't() {{ "$0" -m interop "$@"; }}; {line}', sys.executable]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_a_bug_in_tfmirror_does_not_exit_like_a_divergence(monkeypatch, capsys):
    monkeypatch.setattr(check, "run", lambda args: 1 / 0)
    assert main(["check", "port.run"]) == 2
    assert "a bug in tfmirror" in capsys.readouterr().err


@posix
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", ["logs a.log a.log", "logs a.log a.log --json", "--help"])
def test_a_full_disk_under_standard_output_exits_with_2(shell, arguments, unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    done = shell(f"t {arguments} >/dev/full")
    assert done.returncode == 2
    assert done.stderr.endswith("tfmirror: error: standard output: No space left on device\n")
    assert shell(f"t {arguments} >/dev/full 2>&1").returncode == 2


@posix
def test_a_full_disk_under_standard_error_exits_with_2_and_keeps_the_result(shell):
    done = shell("t weights empty.toml --to w.safetensors 2>/dev/full")
    assert (done.returncode, done.stdout.splitlines()[0]) == (2, "Wrote w.safetensors")
    for mistake in ("logs gone.log a.log", "--no-such-flag"):
        assert shell(f"t {mistake} 2>/dev/full").returncode == 2


@posix
def test_a_file_too_large_is_named(shell):
    for line, name in [
        ("t init-recorder .", "Recorder.cs"),
        ("t logs a.log a.log >b", "standard output"),
    ]:
        done = shell(f"ulimit -f 0; {line}")
        assert done.returncode == 2
        assert f"{name}: File too large" in done.stderr


@posix
def test_a_closed_output_is_no_error(shell):
    assert shell("t logs a.log a.log >&- 2>&-").returncode == 0


def test_a_reader_that_has_gone_exits_with_141():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "interop", "--help"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@posix
@pytest.mark.parametrize(
    "arguments",
    [
        "logs {} a.log",
        "logs a.log a.log {}",
        "check {}",
        "compare {}.csv",
        "weights {}.toml --to {}.safetensors",
        "init-recorder {}",
    ],
)
def test_a_files_name_cannot_steer_the_terminal(shell, arguments, tmp_path):
    (tmp_path / f"{ESCAPE}.toml").touch()
    done = shell("t " + arguments.replace("{}", f"'{ESCAPE}'"))
    shown = done.stdout + done.stderr
    assert "\\x1b]0;title\\x07" in shown
    assert shown.replace("\n", "").isprintable()


def test_help_loads_no_library():
    code = "import sys, interop.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "rich"} & set(loaded)
