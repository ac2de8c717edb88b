import signal
import subprocess
import sys

import pytest

from interop.base.errors import SetupError
from interop.cli import main
from interop.sample.engines.dotnet import workspace
from interop.sample.engines.dotnet.build import Build
from interop.sample.engines.dotnet.sdk import find_sdk
from tests.toolchain.stand_ins import loopback_server, wait_until

BUILD = [
    sys.executable,
    "-c",
    "from interop.sample.engines.dotnet import build, sdk\n"
    "print(build.Build(sdk.find_sdk(), 'capi').ensure())",
]


def build(engine="capi"):
    return Build(find_sdk(), engine).ensure()


def folders(cache):
    return [path.name for path in (cache / "builds").iterdir() if path.is_dir()]


def test_a_cached_build_starts_no_process(fake_sdk, monkeypatch):
    assembly = build()
    assert fake_sdk.calls == ["restore capi", "build capi"]
    monkeypatch.delattr(subprocess, "Popen")
    assert build() == assembly


def test_source_sdk_engine_and_feed_each_make_a_new_build(fake_sdk, tiny_sources, monkeypatch):
    builds = [build(), build("tfnet")]
    monkeypatch.setenv("TFMIRROR_NUGET_SOURCE", "another")
    builds.append(build("tfnet"))
    (tiny_sources / "Program.cs").write_text("// changed")
    builds.append(build())
    fake_sdk.add("9.0.100")
    builds.append(build())
    assert len(set(builds)) == 5


def test_other_projects_and_build_output_do_not_make_a_new_build(fake_sdk, tiny_sources):
    first = build()
    for name in ("obj/A.cs", "bin/A.cs", "Recorder/A.cs", "Example/A.cs", ".#Program.cs", "a.md"):
        (tiny_sources / name).parent.mkdir(exist_ok=True)
        (tiny_sources / name).touch()
    assert build() == first


def test_a_build_that_lost_a_file_is_made_again(fake_sdk):
    build().unlink()
    assert build().is_file()


def test_commands_that_start_together_build_once(fake_sdk):
    fake_sdk.on("build", "capi", "sleep 1")
    commands = [subprocess.Popen(BUILD, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert {command.communicate()[0] for command in commands} == {f"{build()}\n"}
    assert fake_sdk.calls == ["restore capi", "build capi"]


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupted_build_leaves_no_process_and_no_build(fake_sdk, cache, processes, how):
    fake_sdk.on("build", "capi", 'mkdir out; touch out/TfMirror.dll "$here/began"; sleep 600')
    command = [sys.executable, "-m", "interop", "train-cs", "--engine", "capi"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until((fake_sdk.root / "began").exists)
        process.send_signal(signal.Signals[how])
        err = process.communicate()[1]
    processes.assert_none_left()
    if how == "SIGINT":
        assert (process.returncode, err.splitlines()[-1]) == (130, "tfmirror: interrupted")
        assert folders(cache) == []
    assert not Build(find_sdk(), "capi").is_cached()
    fake_sdk.on("build", "capi", "")
    assert [build().parent.name] == folders(cache)


def test_a_build_that_hangs_is_stopped(fake_sdk, cache, processes, monkeypatch):
    fake_sdk.on("restore", "capi", "sleep 600")
    monkeypatch.setattr(workspace, "COMMAND_SECONDS", 0.3)
    with pytest.raises(SetupError, match=r"dotnet was stopped after 0\.3 s"):
        build()
    processes.assert_none_left()
    assert folders(cache) == []


def test_a_cache_that_cannot_be_written_to_names_the_variable(fake_sdk, cache):
    cache.touch()
    with pytest.raises(SetupError, match="set TFMIRROR_CACHE to another folder"):
        build()


def test_a_compile_error_is_short_and_points_into_the_sources(
    tiny_sources, cache, processes, capsys, monkeypatch
):
    (tiny_sources / "Program.cs").write_text("\n" + "Absent();\n" * 9)
    # Settings above the cache, and the user's language, must not reach the build.
    (cache.parent / "Directory.Build.props").write_text("not XML")
    (cache.parent / "global.json").write_text('{"sdk": {"version": "1.0.0"}}')
    monkeypatch.setenv("DOTNET_CLI_UI_LANGUAGE", "de")
    requests = []
    with loopback_server(requests.append) as url:
        monkeypatch.setenv("TFMIRROR_NUGET_SOURCE", f"{url}/index.json")
        assert main(["train-cs", "--engine", "capi"]) == 2
    lines = capsys.readouterr().err.splitlines()
    assert lines[2].startswith(f"  {tiny_sources / 'Program.cs'}(2,1): error CS0103: The name")
    assert lines[5:] == ["  and 6 more"]
    assert requests == [], "capi needs no feed"
    assert sorted(path.name for path in tiny_sources.iterdir()) == ["Program.cs", "TfMirror.csproj"]
    assert folders(cache) == []
    processes.assert_none_left()
