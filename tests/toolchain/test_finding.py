import os

import pytest

from interop.base.errors import SetupError
from interop.cli import main
from interop.sample.engines.dotnet import native
from interop.sample.engines.dotnet import sdk as sdks
from interop.system import checkout
from interop.system.cache import cache_dir
from tests.toolchain.stand_ins import FakeSdk, write_script

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no SDK anywhere."""
    monkeypatch.delenv("DOTNET_ROOT", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(checkout, "DOTNET", tmp_path / ".dotnet")
    monkeypatch.setattr(sdks, "_USUAL_ROOTS", (str(tmp_path / "usual"),))
    return tmp_path


def test_places_are_tried_in_order(bare, monkeypatch):
    usual = FakeSdk(bare / "usual", "10.0.100")
    assert sdks.find_sdk().root == usual.root
    local = FakeSdk(bare / ".dotnet/lib/dotnet")
    assert sdks.find_sdk().root == local.root
    on_path = FakeSdk(bare / "linked")
    (bare / "bin").mkdir()
    (bare / "bin/dotnet").symlink_to(on_path.root / "dotnet")
    assert sdks.find_sdk().root == on_path.root
    named = FakeSdk(bare / "名前 付き")
    monkeypatch.setenv("DOTNET_ROOT", str(named.root))
    assert sdks.find_sdk().root == named.root
    assert usual.calls == local.calls == on_path.calls == named.calls == []


@pytest.mark.parametrize(
    ("versions", "newest"),
    [
        (["8.0.408", "10.0.100", "9.0.300"], "10.0.100"),
        (["10.0.100-rc.2.25502.107", "10.0.100"], "10.0.100"),
        (["6.0.428", "11.0.100-preview.1"], "11.0.100-preview.1"),
    ],
)
def test_the_newest_version_is_taken(bare, versions, newest):
    FakeSdk(bare / "usual", *versions)
    assert sdks.find_sdk().version == newest


def test_a_wrapper_on_the_path_is_asked_where_its_sdk_is(bare):
    hidden = FakeSdk(bare / "cellar [1]/libexec")
    write_script(bare / "bin/dotnet", f"#!/bin/sh\necho '8.0.100 [{hidden.root}/sdk]'\n")
    assert sdks.find_sdk().root == hidden.root


@pytest.mark.parametrize(
    ("folder", "version", "problem"),
    [("old", "7.0.410", "7.0.410 in .* is too old"), ("a;b", "8.0.100", "punctuation")],
)
def test_an_sdk_that_will_not_serve_is_passed_over(bare, monkeypatch, folder, version, problem):
    monkeypatch.setenv("DOTNET_ROOT", str(FakeSdk(bare / folder, version).root))
    with pytest.raises(SetupError, match=problem):
        sdks.find_sdk()
    assert FakeSdk(bare / "usual").root == sdks.find_sdk().root


def test_a_missing_sdk_is_one_line_with_the_remedy(bare, cache, capsys):
    assert main(["train-cs"]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "no .NET SDK was found; run `make setup`" in err
    assert not cache.exists()


def test_doctor_gives_a_remedy_for_each_missing_part(bare, monkeypatch, capsys):
    monkeypatch.setenv("TFMIRROR_TENSORFLOW_LIB", str(bare / "absent.so"))
    assert main(["doctor"]) == 2
    out = capsys.readouterr().out
    assert "install the .NET SDK 8 or later" in out
    assert "absent.so, which is not a file" in out
    assert "Not ready" in out


def test_variables_that_msbuild_would_misread_are_dropped(bare, monkeypatch):
    monkeypatch.setenv("Platform", "MCD")
    monkeypatch.setenv("HTTPS_PROXY", "kept")
    environment = sdks.Sdk(bare, "8.0.100").environment()
    assert "Platform" not in environment
    assert (environment["HTTPS_PROXY"], environment["DOTNET_ROOT"]) == ("kept", str(bare))


@pytest.mark.parametrize(
    ("library", "neighbour"),
    [
        ("libtensorflow_cc.so.2", "libtensorflow_framework.so.2"),
        ("libtensorflow_cc.2.dylib", "libtensorflow_framework.2.dylib"),
        ("python/_pywrap_tensorflow_common.dll", "python/_pywrap_tensorflow_internal.pyd"),
    ],
)
def test_each_wheel_layout_is_known(tmp_path, library, neighbour):
    (tmp_path / "python").mkdir()
    with pytest.raises(SetupError, match="TFMIRROR_TENSORFLOW_LIB"):
        native.library_in(tmp_path)
    (tmp_path / library).touch()
    (tmp_path / neighbour).touch()
    assert native.library_in(tmp_path) == tmp_path / library


def test_relative_settings_become_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.so").touch()
    monkeypatch.setenv("TFMIRROR_TENSORFLOW_LIB", "own.so")
    monkeypatch.setenv("TFMIRROR_CACHE", "builds")
    assert (native.find_library(), cache_dir()) == (tmp_path / "own.so", tmp_path / "builds")
