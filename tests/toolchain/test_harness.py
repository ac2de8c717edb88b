"""The checks around the tests can fail, and say what they left out."""

import subprocess
import sys
from pathlib import Path

import pytest

from interop.system import checkout
from scripts import fetch_for_tests, lint_csharp

TESTS = """
import pytest

def test_by_fixture(tfnet): pass

@pytest.fixture(scope="module")
def built(): raise RuntimeError("this needs the package too")

@pytest.mark.tfnet
def test_by_marker(built): pass

def test_unrelated(): pass
"""


@pytest.mark.parametrize(
    ("flags", "code", "ending"),
    [
        (["-n", "1"], 0, "The tfnet engine was NOT tested: 2 of its tests could not run."),
        (["-m", "tfnet", "--require-tfnet"], 1, "1 deselected, 2 errors"),
    ],
)
def test_a_missing_tensorflow_net_is_never_passed_over_in_silence(
    fake_sdk, tmp_path, monkeypatch, flags, code, ending
):
    fake_sdk.on("restore", "tfnet", "echo 'a.csproj : error NU1101: Unable to find it.'; exit 1")
    monkeypatch.setenv("TFMIRROR_NUGET_SOURCE", str(tmp_path))
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = tfnet")
    (tmp_path / "test_it.py").write_text(TESTS)
    own_cache = f"\nos.environ['TFMIRROR_CACHE'] = {str(tmp_path)!r}\n"
    conftest = (checkout.ROOT / "tests/conftest.py").read_text()
    (tmp_path / "conftest.py").write_text(conftest + own_cache)
    monkeypatch.setenv("PYTHONPATH", str(checkout.ROOT))
    command = [sys.executable, "-m", "pytest", "-q", "--color=no", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == code
    assert done.stdout.splitlines()[-1].startswith(ending)


@pytest.mark.parametrize("feed", ["", "http://127.0.0.1/index.json"])
def test_the_tests_never_see_a_remote_feed_or_the_users_cache(monkeypatch, feed):
    environment = {"TFMIRROR_NUGET_SOURCE": feed, "TFMIRROR_CACHE": "the user's"}
    with monkeypatch.context() as patch:
        patch.setattr("os.environ", environment)
        fetch_for_tests.stay_local()
    assert Path(environment["TFMIRROR_NUGET_SOURCE"]).is_dir()
    assert environment["TFMIRROR_CACHE"] == str(checkout.ROOT / ".cache")


@pytest.mark.parametrize(
    ("name", "code", "error"),
    [("Recorder/A.cs", "class  A { }\n", "WHITESPACE"), ("Program.cs", "int unused;\n", "CS0168")],
)
def test_the_csharp_lint_fails_on_layout_and_on_a_warning(
    tiny_sources, monkeypatch, capsys, name, code, error
):
    (tiny_sources / name).parent.mkdir(exist_ok=True)
    (tiny_sources / name).write_text(code)
    monkeypatch.setattr(lint_csharp, "csharp_dir", lambda: tiny_sources)
    monkeypatch.setattr(lint_csharp.plain_csharp, "files", dict)
    assert lint_csharp.main() == 1
    assert f"error {error}" in capsys.readouterr().err
