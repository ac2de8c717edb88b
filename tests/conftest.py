"""Keeps the tests off the user's cache and off the network, and provides the C# engines."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from interop.cache import CACHE_VARIABLE
from interop.engines.dotnet.build import RestoreError
from interop.engines.dotnet.choose import Engine, build_tfnet, prepare_engine
from interop.engines.dotnet.feed import FEED_VARIABLE, chosen_feed, is_remote
from interop.engines.dotnet.sdk import find_sdk
from interop.quiet_tensorflow import QUIET_CPU

TEST_CACHE = Path(__file__).resolve().parent.parent / ".cache"
"""Kept between test runs, since builds are keyed by their sources."""

os.environ.update(QUIET_CPU)
os.environ[CACHE_VARIABLE] = str(TEST_CACHE)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-tfnet",
        action="store_true",
        help="fail, rather than skip, the tests that need TensorFlow.NET when it is missing",
    )


def pytest_configure():
    # Only a folder is ever restored from. `make test` fills this one before the tests start.
    if is_remote(chosen_feed()):
        (TEST_CACHE / "feed").mkdir(parents=True, exist_ok=True)
        os.environ[FEED_VARIABLE] = str(TEST_CACHE / "feed")
    os.environ[FEED_VARIABLE] = chosen_feed()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "tfnet" in item.fixturenames:
            item.add_marker(pytest.mark.tfnet)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--require-tfnet") and _needs_tfnet(item):
        report.outcome = "failed"
        report.longrepr = f"--require-tfnet allows no skip. {report.longrepr[-1]}"
    return report


def _needs_tfnet(item):
    return item.get_closest_marker("tfnet") is not None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    yield
    skipped = [r for r in terminalreporter.stats.get("skipped", []) if "tfnet" in r.keywords]
    if skipped:
        terminalreporter.write_line(
            f"The tfnet engine was NOT tested: TensorFlow.NET is missing ({len(skipped)} skipped).",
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


@pytest.fixture(autouse=True)
def _tfnet_for_marked_tests(request):
    if _needs_tfnet(request.node):
        request.getfixturevalue("tfnet")
