"""Keeps the tests off the user's cache and off the network, and provides the C# engines."""

import os

import pytest
from hypothesis import settings

from interop.sample.engines.dotnet.choose import Engine, build_tfnet, prepare_engine
from interop.sample.engines.dotnet.sdk import find_sdk
from interop.sample.engines.dotnet.workspace import RestoreError
from interop.system.collector import importing_framework
from interop.system.quiet_tensorflow import QUIET_CPU
from scripts.fetch_for_tests import stay_local

os.environ.update(QUIET_CPU)
stay_local()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-tfnet",
        action="store_true",
        help="fail, rather than skip, the tests that need TensorFlow.NET when it is missing",
    )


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
    if report.skipped and item.config.getoption("--require-tfnet") and _needs_tfnet(item):
        report.outcome = "failed"
        report.longrepr = f"--require-tfnet allows no skip. {report.longrepr[-1]}"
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
