"""A scripted `dotnet`, a loopback NuGet feed, and a way to see which processes are left."""

import io
import json
import threading
import time
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MARKER = "TFMIRROR_TEST_PROCESS"

TINY_PROJECT = """<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType>
    <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
    <UseAppHost>false</UseAppHost>
  </PropertyGroup>
  <ItemGroup Condition="'$(Engine)' == 'tfnet'">
    <PackageReference Include="ballast" Version="1.0.0" />
  </ItemGroup>
</Project>
"""

_FAKE_DOTNET = """#!/bin/sh
here=$(dirname "$0")
echo "$1 $Engine" >> "$here/calls"
[ -f "$here/on-$1-$Engine" ] && . "$here/on-$1-$Engine"
[ "$1" = build ] && mkdir out && touch out/TfMirror.dll out/TfMirror.runtimeconfig.json
exit 0
"""


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


class FakeSdk:
    """Laid out like an SDK. Its `dotnet` notes each call, and builds empty files."""

    def __init__(self, root, *versions):
        self.root = root
        write_script(root / "dotnet", _FAKE_DOTNET)
        for version in versions or ["8.0.100"]:
            self.add(version)

    def add(self, version):
        (self.root / "sdk" / version).mkdir(parents=True)
        (self.root / "sdk" / version / "dotnet.dll").touch()

    def on(self, verb, engine, shell):
        (self.root / f"on-{verb}-{engine}").write_text(shell)

    @property
    def calls(self):
        calls = self.root / "calls"
        return calls.read_text().splitlines() if calls.exists() else []


class Processes:
    def __init__(self, token):
        self._entry = f"{MARKER}={token}".encode()

    def running(self):
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if self._entry in (folder / "environ").read_bytes():
                    found.append(int(folder.name))
        return found

    def assert_none_left(self):
        wait_until(lambda: not self.running(), seconds=10)


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "the condition never came true"
        time.sleep(0.02)


def ballast():
    """A package that holds nothing but weight."""
    package = io.BytesIO()
    with zipfile.ZipFile(package, "w") as archive:
        metadata = "<id>ballast</id><version>1.0.0</version>"
        archive.writestr("ballast.nuspec", f"<package><metadata>{metadata}</metadata></package>")
        archive.writestr("ballast.bin", bytes(500_000))
    return package.getvalue()


def feed_index(url):
    """Serves both as a feed's index and as its list of a package's versions."""
    resources = [{"@id": f"{url}/flat/", "@type": "PackageBaseAddress/3.0.0"}]
    return json.dumps({"version": "3.0.0", "resources": resources, "versions": ["1.0.0"]}).encode()


@contextmanager
def loopback_server(answer):
    """Yields the URL of a server that calls `answer(request)` for each GET."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                answer(self)

        def reply(self, *pieces, between=lambda: None):
            self.send_response(200)
            self.send_header("Content-Length", str(sum(map(len, pieces))))
            self.end_headers()
            for piece in pieces[:-1]:
                self.wfile.write(piece)
                between()
            self.wfile.write(pieces[-1])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
