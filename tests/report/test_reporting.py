import argparse
import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from interop.base.errors import InputError
from interop.base.remarks import Caution
from interop.commands import reporting
from interop.system import files, progress
from tests.report import verdicts


def parsed(*arguments):
    parser = argparse.ArgumentParser()
    reporting.add_report_arguments(parser)
    return parser.parse_args(map(str, arguments))


@pytest.fixture
def full_disk(monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", write_half)


@pytest.mark.parametrize(("shape", "code"), [("agreeing", 0), ("diverged", 1), ("logs", 3)])
def test_the_exit_code_follows_the_verdict(shape, code):
    assert reporting.report(verdicts.SHAPES[shape](), parsed()) == code


@pytest.mark.parametrize(
    ("terminal", "flags", "steps", "rows"),
    [
        (True, [], 100, 10),
        (False, [], 100, 100),
        (True, ["--all-rows"], 300, 300),
        (False, ["--all-rows"], 300, 300),
    ],
)
def test_a_terminal_gets_few_rows_unless_all_are_asked_for(
    terminal, flags, steps, rows, capsys, monkeypatch
):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    reporting.report(verdicts.agreeing(steps), parsed(*flags))
    out = capsys.readouterr().out
    assert sum(line[:4].strip().isdigit() for line in out.splitlines()) == rows
    assert ("--all-rows" in out) == (rows < steps)


def test_warnings_go_to_standard_error_once(capsys):
    verdict = verdicts.agreeing(remarks=(Caution("engine", message="new\x1b"),))
    reporting.report(verdict, parsed(), warned=["old"])
    out, err = capsys.readouterr()
    assert err == "warning: new\\x1b\n"
    assert "warning" not in out
    assert out.splitlines()[-1].startswith("equivalent: ")


def test_json_is_all_that_standard_output_gets_and_folders_are_made(tmp_path, capsys):
    page, picture = tmp_path / "新 a" / "r.html", tmp_path / "b" / "c" / "r.PNG"
    args = parsed("--json", "--html", page, "--plot", picture)
    reporting.report(verdicts.with_curves([1], [1]), args)
    assert json.loads(capsys.readouterr().out)["verdict"] == "inconclusive"
    assert page.read_bytes().startswith(b"<!DOCTYPE html>")
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {page, picture}


@pytest.mark.parametrize(
    ("flag", "name", "message"),
    [
        ("--plot", "curve.jpg", "must end in .png"),
        ("--plot", "port.log/curve.png", "is a file, not a folder"),
        ("--html", "", "it is a folder"),
        ("--html", "port.log", "would replace .*port.log, which is not a page"),
    ],
)
def test_a_bad_path_is_refused_before_any_work(flag, name, message, tmp_path):
    (tmp_path / "port.log").write_text("loss: 1")
    with pytest.raises(InputError, match=message):
        parsed(flag, tmp_path / name)


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
def test_a_special_file_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.html")
    with pytest.raises(InputError, match="not an ordinary file"):
        parsed("--html", tmp_path / "pipe.html")


def test_a_failed_write_costs_neither_the_earlier_file_nor_the_verdict(tmp_path, capsys, full_disk):
    page = tmp_path / "r.html"
    page.write_text("earlier")
    with pytest.raises(InputError, match=r"cannot write .*r\.html: No space"):
        reporting.report(verdicts.with_curves([], []), parsed("--html", page))
    assert list(tmp_path.iterdir()) == [page]
    assert page.read_text() == "earlier"
    assert "inconclusive: " in capsys.readouterr().out


def test_writing_through_a_link_keeps_the_link(tmp_path):
    (tmp_path / "latest.html").symlink_to("r.html")
    files.write_file(tmp_path / "latest.html", b"new")
    assert (tmp_path / "latest.html").is_symlink()
    assert (tmp_path / "r.html").read_bytes() == b"new"


@pytest.mark.parametrize("terminal", [True, False])
def test_a_progress_bar_is_drawn_only_on_a_terminal(terminal, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr(progress, "DELAY", 0)
    with progress.progress("replaying") as update:
        update(1, 4)
    drawn = sys.stderr.getvalue()
    assert "replaying" in drawn if terminal else drawn == ""


def test_importing_the_reports_loads_no_heavy_library():
    script = "import sys, interop.commands.reporting; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "interop.report.terminal" in loaded
    assert not {"matplotlib", "jinja2", "rich", "tqdm", "scipy", "tensorflow"} & set(loaded)
