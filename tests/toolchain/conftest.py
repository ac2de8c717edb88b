import os
import sys
import uuid

import pytest

from interop.system import csharp_sources
from tests.toolchain.stand_ins import MARKER, TINY_PROJECT, FakeSdk, Processes


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFMIRROR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def fake_sdk(tmp_path, monkeypatch, cache):
    if os.name == "nt":
        pytest.skip("the stand-in for dotnet is a shell script")
    fake = FakeSdk(tmp_path / "sdk")
    monkeypatch.setenv("DOTNET_ROOT", str(fake.root))
    return fake


@pytest.fixture
def tiny_sources(tmp_path, monkeypatch):
    """A one-line project in place of the engines' sources."""
    folder = tmp_path / "csharp"
    folder.mkdir()
    (folder / csharp_sources.PROJECT).write_text(TINY_PROJECT)
    (folder / "Program.cs").write_text("System.Console.WriteLine();\n")
    monkeypatch.setattr(csharp_sources, "csharp_dir", lambda: folder)
    return folder


@pytest.fixture
def processes(monkeypatch):
    """The processes that this test starts, and theirs, known by a variable that they inherit."""
    if sys.platform != "linux":
        pytest.skip("processes are listed through /proc")
    token = uuid.uuid4().hex
    monkeypatch.setenv(MARKER, token)
    return Processes(token)
