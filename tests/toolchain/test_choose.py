import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from interop.base.errors import InputError, SetupError
from interop.cli import main
from interop.sample.engines.dotnet import feed
from interop.sample.engines.dotnet.choose import build_tfnet, prepare_engine
from interop.sample.engines.dotnet.workspace import RestoreError, Workspace
from tests.toolchain.stand_ins import TINY_PROJECT, ballast, feed_index, loopback_server, wait_until

NOT_FOUND = "echo 'a.csproj : error NU1101: Unable to find package.'; exit 1"


def test_auto_is_tfnet_when_the_restore_works(fake_sdk):
    engine = prepare_engine("auto")
    assert (engine.name, engine.warnings) == ("tfnet", ())


def test_auto_falls_back_says_why_and_remembers(fake_sdk):
    fake_sdk.on("restore", "tfnet", NOT_FOUND)
    first, second = prepare_engine("auto"), prepare_engine("auto")
    assert first.name == second.name == "capi"
    assert "NU1101: Unable to find package" in first.warnings[0]
    assert "NU1101: Unable to find package (remembered" in second.warnings[0]
    assert fake_sdk.calls.count("restore tfnet") == 1


def test_a_failure_is_remembered_for_its_own_feed_only(fake_sdk, monkeypatch):
    fake_sdk.on("restore", "tfnet", NOT_FOUND)
    assert prepare_engine("auto").name == "capi"
    fake_sdk.on("restore", "tfnet", "")
    monkeypatch.setenv("TFMIRROR_NUGET_SOURCE", "another")
    assert prepare_engine("auto").name == "tfnet"


def test_tfnet_always_tries_again_and_never_falls_back(fake_sdk, tiny_sources, capsys):
    fake_sdk.on("restore", "tfnet", NOT_FOUND)
    assert [main(["train-cs", "--engine", "tfnet"]) for _ in range(2)] == [2, 2]
    assert fake_sdk.calls == ["restore tfnet"] * 2
    assert "Set TFMIRROR_NUGET_SOURCE" in capsys.readouterr().err
    fake_sdk.on("restore", "tfnet", "")
    prepare_engine("tfnet")
    (tiny_sources / "Program.cs").write_text("// so that no cached build hides the memory")
    assert prepare_engine("auto").name == "tfnet"


def test_commands_that_start_together_wait_for_the_feed_once(fake_sdk):
    fake_sdk.on("restore", "tfnet", f"sleep 0.5; {NOT_FOUND}")
    with ThreadPoolExecutor(3) as pool:
        assert {engine.name for engine in pool.map(prepare_engine, ["auto"] * 3)} == {"capi"}
    assert fake_sdk.calls.count("restore tfnet") == 1


@pytest.mark.parametrize(("verb", "code"), [("build", "CS1002"), ("restore", "MSB4025")])
def test_broken_sources_are_no_reason_to_fall_back(fake_sdk, verb, code):
    fake_sdk.on(verb, "tfnet", f"echo 'a(1,1): error {code}: broken'; exit 1")
    with pytest.raises(SetupError, match=code):
        prepare_engine("auto")
    fake_sdk.on(verb, "tfnet", "")
    assert prepare_engine("auto").name == "tfnet"


def test_a_password_in_the_feed_is_neither_shown_nor_stored(fake_sdk, cache, monkeypatch):
    monkeypatch.setenv("TFMIRROR_NUGET_SOURCE", "http://me:hunter2@127.0.0.1/index.json")
    fake_sdk.on("restore", "tfnet", NOT_FOUND)
    assert "from http://127.0.0.1/index.json" in prepare_engine("auto").warnings[0]
    assert not any(b"hunter2" in p.read_bytes() for p in cache.rglob("*") if p.is_file())


def test_an_unknown_engine_is_refused():
    with pytest.raises(InputError, match="choose from auto, tfnet, capi"):
        prepare_engine("torch")


@pytest.fixture
def clock(monkeypatch):
    """The time that the wait for a feed sees. The feed moves it, so no test is timed."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(feed, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return clock


def test_a_silent_feed_is_given_up_within_20_seconds(sdk, cache, clock, processes, monkeypatch):
    over = threading.Event()

    def stay_silent(request):
        clock.now = 18.0
        over.wait(60)

    with loopback_server(stay_silent) as url:
        monkeypatch.setenv("TFMIRROR_NUGET_SOURCE", f"{url}/index.json")
        with pytest.raises(RestoreError, match=f"from {url}/index.json: no answer came within"):
            build_tfnet(sdk, retry=False)
        processes.assert_none_left()
        over.set()


def test_a_folder_feed_may_have_any_name(sdk, tmp_path):
    folder = tmp_path / "荷物 a;b%41&'c'"
    folder.mkdir()
    (folder / "ballast.1.0.0.nupkg").write_bytes(ballast())
    space = Workspace(tmp_path, sdk, "tfnet", tmp_path)
    space.fill({space.project: TINY_PROJECT.encode()})
    space.restore(str(folder))
    assert (space.packages / "ballast/1.0.0/ballast.bin").is_file()


def test_a_slow_download_is_waited_for(sdk, tmp_path, clock):
    content = ballast()
    pieces = [content[start : start + 100_000] for start in range(0, len(content), 100_000)]
    sent = 0

    def saved():
        return max(path.stat().st_size for path in (tmp_path / "downloads").rglob("*"))

    def dawdle():
        nonlocal sent
        sent += 100_000
        wait_until(lambda: saved() > sent - 50_000)
        time.sleep(0.3)
        clock.now += 25

    def serve(request):
        if request.path.endswith(".nupkg"):
            request.reply(*pieces, between=dawdle)
        else:
            request.reply(feed_index(url))

    space = Workspace(tmp_path, sdk, "tfnet", tmp_path)
    space.fill({space.project: TINY_PROJECT.encode()})
    with loopback_server(serve) as url:
        space.restore(f"{url}/index.json")
    assert clock.now > 2 * feed.NEXT_ANSWER_SECONDS
    assert (space.packages / "ballast/1.0.0/ballast.bin").stat().st_size == 500_000


def test_a_download_that_stands_still_is_given_up(tmp_path, clock):
    silence = feed.Silence(tmp_path)
    (tmp_path / "part").write_bytes(b"first bytes")
    verdicts = []
    for clock.now in (10, 69, 71):
        verdicts.append(silence.too_long())
    assert verdicts == [False, False, True]
    assert str(silence) == "the download stood still for 60 s"
