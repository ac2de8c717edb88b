"""Set-up and the Makefile, with stand-ins for conda, Microsoft's script and the package index."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from interop.base.errors import SetupError
from interop.system import checkout
from scripts import install_packages, install_sdk
from tests.toolchain.stand_ins import loopback_server, write_script

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")

# Makes an SDK in the folder that follows `option`, under `inside`.
INSTALLER = """#!/bin/sh
PATH=/usr/bin:/bin
while [ "$1" != {option} ]; do shift; done
mkdir -p "$2/{inside}/sdk/10.0.100" && cd "$2/{inside}" && touch dotnet sdk/10.0.100/dotnet.dll
echo 'the last words'
exit {code}
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """No conda client, and an install script that cannot be had."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(install_sdk, "SCRIPT_URL", (tmp_path / "absent.sh").as_uri())
    return tmp_path


def add_conda(machine, code):
    script = INSTALLER.format(option="--prefix", inside="lib/dotnet", code=code)
    write_script(machine / "bin/mamba", script)


def test_conda_comes_first_and_is_announced(machine, capsys):
    add_conda(machine, code=0)
    target = machine / "私の clone/.dotnet"
    assert install_sdk.install_sdk(target).root == target / "lib/dotnet"
    out, err = capsys.readouterr()
    assert out == ""
    assert f"into {target} from conda-forge, through mamba" in err


def test_microsofts_script_comes_next(machine, monkeypatch, capsys):
    add_conda(machine, code=1)
    script = INSTALLER.format(option="-InstallDir", inside=".", code=0).encode()
    with loopback_server(lambda request: request.reply(script)) as url:
        monkeypatch.setattr(install_sdk, "SCRIPT_URL", f"{url}/dotnet-install.sh")
        assert install_sdk.install_sdk(machine / ".dotnet").root == machine / ".dotnet"
    assert "the last words" in capsys.readouterr().err
    assert not (machine / ".dotnet/lib").exists()


def test_with_no_way_left_it_says_what_to_install(machine):
    add_conda(machine, code=1)
    with pytest.raises(SetupError, match=r"install the \.NET SDK 8 or later"):
        install_sdk.install_sdk(machine / ".dotnet")
    assert list(machine.glob(".dotnet*")) == []


@pytest.mark.parametrize(
    ("listings", "problem"),
    [
        ({"tensorflow": "tensorflow (2.22.0)"}, None),
        ({"tensorflow": "tensorflow (2.9.1)"}, "has no wheel for Python 3.99"),
        ({"pip": "pip (25.0)"}, "has no wheel for Python 3.99"),
        ({}, "cannot reach its package index"),
    ],
)
def test_the_wheel_is_checked_before_anything_is_installed(
    tmp_path, monkeypatch, fake_sdk, listings, problem
):
    def ask(*arguments):
        answers = listings if "index" in arguments else {"--version": "Python 3.99"}
        return answers.get(arguments[-1], "")

    def new_venv():
        checkout.VENV.mkdir()
        return True

    installed = []
    monkeypatch.setattr(checkout, "VENV", tmp_path / ".venv")
    monkeypatch.setattr(install_packages, "_ask", ask)
    monkeypatch.setattr(install_packages, "_ensure_venv", new_venv)
    monkeypatch.setattr(install_packages, "_install", installed.append)
    if problem:
        with pytest.raises(SetupError, match=problem):
            install_packages.set_up("export")
        assert not installed and not checkout.VENV.exists()
    else:
        install_packages.set_up("export")
        assert installed == ["[export]"]
        assert sorted(p.name for p in checkout.VENV.iterdir()) == ["ready-base", "ready-export"]


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_sets_up_only_when_needed_and_keeps_standard_output_clean(tmp_path):
    shutil.copy(checkout.ROOT / "Makefile", tmp_path)
    project = tmp_path / "pyproject.toml"
    project.touch()
    dotnet = write_script(tmp_path / "日本 語/dotnet", "")
    write_script(tmp_path / ".venv/bin/python", '#!/bin/sh\necho "$@"\n')
    set_up = f'#!/bin/sh\necho "set up $3" >&2\necho "{dotnet}" > .venv/ready-$3\n'
    python = write_script(tmp_path / "a python", set_up)

    def make():
        command = ["make", "compare", "ARGS=--json --seed 3", f"PYTHON={python}"]
        environment = {"PATH": os.environ["PATH"]}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.stdout == b"-m interop compare --json --seed 3\n"
        return done.stderr

    assert [make(), make()] == [b"set up base\n", b""]
    os.utime(tmp_path / ".venv/ready-base", (0, 0))
    assert [make(), make()] == [b"set up base\n", b""]
    dotnet.unlink()
    assert make() == b"set up base\n"


@pytest.fixture
def clone(tmp_path):
    """Enough of a checkout to start `compare_losses`, with a command line that tells on itself."""
    for name in ("__init__.py", "system/__init__.py", "system/checkout.py", "compare_losses.py"):
        write_script(tmp_path / "interop" / name, (checkout.ROOT / "interop" / name).read_text())
    write_script(tmp_path / "csharp/TfMirror.csproj", "")
    cli = "import sys\ndef main(argv):\n    print(sys.prefix, *argv)\n    return 3\n"
    write_script(tmp_path / "interop/cli.py", cli)
    return tmp_path


def compare_losses(clone):
    command = [sys.executable, "-m", "interop.compare_losses", "--seed", "1"]
    return subprocess.run(command, cwd=clone, capture_output=True, text=True)


def test_compare_losses_moves_into_the_venv_even_from_a_python_with_numpy(clone):
    assert compare_losses(clone).stdout == f"{sys.prefix} compare --seed 1\n"
    venv.create(clone / ".venv", symlinks=True)
    done = compare_losses(clone)
    assert (done.returncode, done.stdout) == (3, f"{Path(clone, '.venv')} compare --seed 1\n")


def test_compare_losses_in_a_checkout_that_is_not_set_up(clone):
    (clone / "interop/cli.py").write_text("def main(argv):\n    import absent\n")
    done = compare_losses(clone)
    assert done.returncode == 2
    assert done.stderr.startswith(
        "tfmirror: error: the package absent is missing; run `make setup`"
    )
