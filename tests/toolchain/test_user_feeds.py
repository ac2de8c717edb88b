"""Restores with NuGet settings of the user's own, which name only folders and loopback servers."""

import base64

import pytest

from interop.sample.engines.dotnet.workspace import RestoreError, Workspace
from tests.toolchain.stand_ins import TINY_PROJECT, ballast, feed_index, loopback_server

LOGIN = """<packageSourceCredentials><My_x0020_feed>
  <add key="Username" value="me" /><add key="ClearTextPassword" value="hunter2" />
</My_x0020_feed></packageSourceCredentials>"""
BASIC = "Basic " + base64.b64encode(b"me:hunter2").decode()
MAPPING = """<packageSourceMapping>
  <packageSource key="other"><package pattern="*" /></packageSource>
</packageSourceMapping>"""


@pytest.fixture
def restore(sdk, tmp_path, monkeypatch):
    """Restores from `feed` for a user who has these sources, and says if the package came."""
    home = tmp_path / "home"
    for name in ("HOME", "DOTNET_CLI_HOME"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("APPDATA", str(home / ".nuget"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NUGET_ENHANCED_MAX_NETWORK_TRY_COUNT", "1")
    (home / ".nuget/NuGet").mkdir(parents=True)
    (tmp_path / "work").mkdir()

    def restore(feed, sources, more=""):
        added = "".join(
            f'<add key="{name}" value="{place}" allowInsecureConnections="true" />'
            for name, place in sources.items()
        )
        settings = f"<packageSources><clear />{added}</packageSources>{more}"
        (home / ".nuget/NuGet/NuGet.Config").write_text(
            f"<configuration>{settings}</configuration>"
        )
        space = Workspace(tmp_path / "work", sdk, "tfnet", tmp_path)
        space.fill({space.project: TINY_PROJECT.encode()})
        space.restore(feed, private=True)
        return (space.packages / "ballast/1.0.0/ballast.bin").is_file()

    return restore


@pytest.fixture
def folder_feed(tmp_path):
    (tmp_path / "feed").mkdir()
    (tmp_path / "feed/ballast.1.0.0.nupkg").write_bytes(ballast())
    return tmp_path / "feed"


@pytest.mark.parametrize("status", [401, 500])
def test_broken_feeds_do_not_hide_one_that_has_the_package(restore, folder_feed, tmp_path, status):
    with loopback_server(lambda request: request.send_error(status)) as url:
        broken = {"server": f"{url}/index.json", "gone": tmp_path / "gone"}
        assert restore(None, broken | {"good": folder_feed})


def test_a_broken_feed_is_named_if_no_other_has_the_package(restore, tmp_path):
    with pytest.raises(RestoreError, match=r"NU1101: Unable to find.*; NU1801: .*gone' doesn't"):
        restore(None, {"broken": tmp_path / "gone"})


def test_the_chosen_feed_keeps_its_credentials_and_is_the_only_one_asked(restore):
    others = []

    def serve(request):
        if request.path.startswith("/other"):
            others.append(request.path)
        if request.headers["Authorization"] == BASIC:
            request.reply(ballast() if request.path.endswith(".nupkg") else feed_index(url))
        else:
            request.send_response(401)
            request.send_header("WWW-Authenticate", 'Basic realm="feed"')
            request.end_headers()

    with loopback_server(serve) as url:
        feed = f"{url}/my%20project/index.json"
        sources = {"other": f"{url}/other/index.json", "My feed": feed}
        assert restore(feed, sources, LOGIN + MAPPING)
    assert others == []


def test_credentials_never_go_to_another_feed(restore):
    logins = []

    def refuse(request):
        logins.append(request.headers["Authorization"])
        request.send_response(401)
        request.send_header("WWW-Authenticate", 'Basic realm="feed"')
        request.end_headers()

    with loopback_server(refuse) as url, pytest.raises(RestoreError, match="NU1301"):
        restore(f"{url}/index.json", {"My feed": f"{url}/mine/index.json"}, LOGIN)
    assert logins and BASIC not in logins
