import json
from dataclasses import dataclass

import pytest

from interop.cli import main
from interop.export import browser, web_runtime
from tests.export.support import save_run


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def results(self):
        return [(check["target"], check["result"]) for check in self.json["checks"]]


@pytest.fixture(autouse=True)
def _offline_in_a_new_folder(monkeypatch, tmp_path, tmp_path_factory):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("npm_config_offline", "true")
    monkeypatch.setenv("npm_config_cache", str(tmp_path_factory.getbasetemp() / "npm"))


@pytest.fixture
def tfmirror(capfd):
    def run(*arguments):
        capfd.readouterr()
        return Finished(main([str(it) for it in arguments]), *capfd.readouterr())

    return run


@pytest.fixture
def weights(tmp_path):
    """Those of `net.run`, a 2-4-3 ReLU network."""
    return save_run(tmp_path / "net.run")


@pytest.fixture(scope="session")
def web_parts():
    if web_runtime.cached() is None:
        pytest.skip("onnxruntime-web is not in the tests' cache; `make test` fetches it with npm")


@pytest.fixture(scope="session")
def web(web_parts):
    if browser.find_browser() is None:
        pytest.skip("there is no Chromium or Chrome on the PATH")
