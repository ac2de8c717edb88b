"""The package, built as a wheel and installed away from the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from interop.system import checkout
from interop.system.csharp_sources import project_files


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    builder = WheelBuilder(str(checkout.ROOT))
    (path,) = builder.build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    return Path(path)


def test_the_wheel_holds_the_csharp_sources_and_no_build_output(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    sources = project_files(checkout.ROOT / "csharp", everything=True)
    assert "Recorder/Recorder.cs" in sources
    assert {f"interop/csharp/{name}" for name in sources} <= names
    assert not [name for name in names if {"bin", "obj", "__pycache__"} & set(name.split("/"))]
    assert {name.split("/")[0].split("-")[0] for name in names} == {
        "interop",
        "pysample",
        "tfmirror",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="the paths are those of Linux")
def test_compare_works_from_the_wheel_in_an_odd_path_and_a_german_locale(
    wheel, sdk, tmp_path, processes
):
    home = tmp_path / "機械 学習 (it's 100%41; A, @(B) & more)"
    venv.create(home / "env", symlinks=True)
    (packages,) = home.glob("env/lib/*/site-packages")
    python = home / "env/bin/python"
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--python"]
    install = [*pip, python, "install", "--no-index", "--no-deps", "--no-compile", wheel]
    subprocess.run(install, check=True, capture_output=True)
    # The dependencies are borrowed. The link to the checkout that lies among them is not followed.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    installed = project_files(packages / "interop/csharp", everything=True)

    done = subprocess.run(
        [home / "env/bin/tfmirror", "compare", "--engine", "capi", "--json", "--out", "結果 1"],
        cwd=home,
        env={
            **os.environ,
            "DOTNET_ROOT": str(sdk.root),
            "TFMIRROR_CACHE": str(home / "$(cache)"),
            "PYTHONPATH": "",
            "LC_ALL": "de_DE.UTF-8",
        },
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    verdict = json.loads(done.stdout)
    assert verdict["engines"] == ["python", "capi"]
    assert verdict["losses"]["port"][0] == pytest.approx(0.6931, abs=2e-4)
    assert (home / "結果 1/port.run").is_dir()
    assert len(list(home.glob("$(cache)/builds/capi-*/TfMirror.dll"))) == 1
    assert project_files(packages / "interop/csharp", everything=True) == installed
    assert not list(packages.glob("interop/**/obj"))
    processes.assert_none_left()
