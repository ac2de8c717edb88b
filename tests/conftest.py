"""Keeps the tests off the user's cache, and provides the C# engines.

Only a test that asks for `hub_file` or `libraries_feed` may use the network.
"""

import os

import pytest
from hypothesis import settings

from interop.sample.engines.dotnet.choose import Engine, build_tfnet, prepare_engine
from interop.sample.engines.dotnet.feed import chosen_feed
from interop.sample.engines.dotnet.sdk import find_sdk
from interop.sample.engines.dotnet.workspace import RestoreError
from interop.system.collector import importing_framework
from interop.system.quiet_tensorflow import QUIET_CPU
from scripts.fetch_for_tests import stay_local

os.environ.update(QUIET_CPU)
USERS_FEED = chosen_feed()
stay_local()

OPTIONAL = {"tfnet": "TensorFlow.NET", "libraries": "the packages of csharp/Libraries"}
"""Markers of the tests that are skipped without these. Each has a flag, --require-MARKER."""

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    for marker, needed in OPTIONAL.items():
        parser.addoption(
            f"--require-{marker}",
            action="store_true",
            help=f"fail, rather than skip, the tests that need {needed}",
        )


def pytest_configure(config):
    config.addinivalue_line("markers", f"libraries: needs {OPTIONAL['libraries']}")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with importing_framework():
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "tfnet" in item.fixturenames:
            item.add_marker(pytest.mark.tfnet)
        if _needs_tfnet(item):
            # First, so that a missing package skips the test before another fixture trips on it.
            item.fixturenames = ["tfnet", *item.fixturenames]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    for marker in OPTIONAL:
        is_required = item.config.getoption(f"--require-{marker}")
        if report.skipped and is_required and item.get_closest_marker(marker):
            report.outcome = "failed"
            report.longrepr = f"--require-{marker} allows no skip. {report.longrepr[-1]}"
    return report


def _needs_tfnet(item):
    return item.get_closest_marker("tfnet") is not None


def pytest_unconfigure(config):
    """The last line of all, below pytest's own summary."""
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    skipped = terminal.stats.get("skipped", []) if terminal else []
    if count := sum("tfnet" in getattr(report, "keywords", ()) for report in skipped):
        terminal.write_line(
            f"The tfnet engine was NOT tested: {count} of its tests could not run. "
            "`make test-tfnet` shows why.",
            yellow=True,
            bold=True,
        )


@pytest.fixture(scope="session")
def sdk():
    return find_sdk()


@pytest.fixture(scope="session")
def capi() -> Engine:
    return prepare_engine("capi")


@pytest.fixture(scope="session")
def tfnet(sdk) -> Engine:
    try:
        build_tfnet(sdk, retry=True)
    except RestoreError as error:
        pytest.skip(str(error))
    return prepare_engine("tfnet")


@pytest.fixture(scope="session")
def libraries_feed(pytestconfig):
    """The user's feed if the libraries are required, and else a folder. None is NuGet's default."""
    return USERS_FEED if pytestconfig.getoption("--require-libraries") else chosen_feed()


@pytest.fixture(scope="session")
def hub_file():
    """Gives a file of a Hugging Face model, or skips the test."""
    hub = pytest.importorskip("huggingface_hub")

    def download(model, name):
        try:
            return hub.hf_hub_download(model, name)
        except (hub.errors.LocalEntryNotFoundError, hub.errors.HfHubHTTPError) as error:
            pytest.skip(f"{name} of {model} cannot be had from the Hugging Face hub: {error}")

    return download
