"""Fetches what some tests need into the tests' own cache, since no test may use the network.

Whatever cannot be fetched is reported, and the tests that need it are skipped.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from interop.base.errors import SetupError
from interop.sample.engines.dotnet.feed import FEED_VARIABLE, chosen_feed, is_remote
from interop.sample.engines.dotnet.sdk import find_sdk
from interop.sample.engines.dotnet.workspace import Workspace, scratch_folder
from interop.system import checkout
from interop.system.cache import CACHE_VARIABLE
from scripts.install_sdk import say
from scripts.nuget_project import TENSORFLOW_KERAS, TENSORFLOW_NET, project_with

TEST_CACHE = checkout.ROOT / ".cache"
"""Kept between test runs, since builds are keyed by their sources."""
FETCHED_FEED = TEST_CACHE / "feed"


def stay_local() -> None:
    """Point this process and its children at the tests' cache, and at a feed that is a folder."""
    feed = chosen_feed()
    if feed is None or is_remote(feed):
        FETCHED_FEED.mkdir(parents=True, exist_ok=True)
        feed = str(FETCHED_FEED)
    os.environ.update({CACHE_VARIABLE: str(TEST_CACHE), FEED_VARIABLE: feed})
    os.environ.update(npm_config_offline="true", ORT_DISABLE_TELEMETRY="1")


def fetch_tfnet() -> None:
    if not is_remote(chosen_feed()) or (FETCHED_FEED / "tensorflow.keras").is_dir():
        return
    say(f"fetching TensorFlow.NET and its Keras into {FETCHED_FEED}")
    try:
        TEST_CACHE.mkdir(exist_ok=True)
        with scratch_folder(near=TEST_CACHE) as scratch:
            workspace = Workspace(Path(scratch), find_sdk(), "tfnet", Path(scratch))
            workspace.fill({workspace.project: project_with(TENSORFLOW_NET, TENSORFLOW_KERAS)})
            workspace.restore(chosen_feed(), private=True)
            # A folder of restored packages is itself a feed.
            shutil.rmtree(FETCHED_FEED, ignore_errors=True)
            shutil.move(workspace.packages, FETCHED_FEED)
    except SetupError as error:
        say(str(error))


def fetch_web_runtime() -> None:
    command = [sys.executable, "-m", "interop.export.web_runtime"]
    if subprocess.run(command, stdout=sys.stderr).returncode != 0:
        say("going on without the browser runtime")


if __name__ == "__main__":
    os.environ[CACHE_VARIABLE] = str(TEST_CACHE)
    for name in sys.argv[1:]:
        {"tfnet": fetch_tfnet, "web": fetch_web_runtime}[name]()
