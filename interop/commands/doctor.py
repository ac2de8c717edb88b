"""`tfmirror doctor`: what was found, whether it trains, and the remedy for what is missing."""

import argparse
import platform
import sys
from collections.abc import Callable
from functools import partial
from importlib import metadata
from importlib.util import find_spec

from interop.base.errors import SetupError, TfmirrorError
from interop.experiment.seeded import initial_weights
from interop.experiment.spec import Experiment
from interop.sample.engines.dotnet.choose import build_tfnet, prepare_engine
from interop.sample.engines.dotnet.feed import FEED_VARIABLE, chosen_feed, without_passwords
from interop.sample.engines.dotnet.native import find_library
from interop.sample.engines.dotnet.sdk import find_sdk
from interop.sample.engines.dotnet.worker import Worker
from interop.sample.engines.dotnet.workspace import RestoreError
from interop.sample.engines.protocol import Job
from interop.system.cache import cache_dir
from interop.text.printable import printable_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Builds each C# engine if need be, and trains one step on it. "
        "Exits with 0 if `tfmirror compare` can run, and with 2 if not."
    )


def run(args: argparse.Namespace) -> int:
    _row("Python", f"{platform.python_version()} on {platform.machine()}, {sys.executable}")
    packages = [_check(name, partial(_version, name)) for name in ("tensorflow", "pythonnet")]
    toolchain = [_check(".NET SDK", _sdk), _check("native library", lambda: str(find_library()))]
    _row("NuGet feed", without_passwords(chosen_feed() or "those in your NuGet settings"))
    _row("cache", str(cache_dir()))
    auto = None
    if all(toolchain):
        auto = _check_engines()
    else:
        _row("engines", "not tried: they need the SDK and the native library")
    if auto and all(packages):
        print(f"\nReady: `tfmirror compare` will use {auto}.")
        return 0
    print("\nNot ready: `tfmirror compare` cannot run until the problem above is mended.")
    return 2


def _check_engines() -> str | None:
    """Try both, and return the one that `auto` picks, if it works."""
    restored = True

    def tfnet() -> str:
        nonlocal restored
        try:
            build_tfnet(find_sdk(), retry=False)
        except RestoreError as error:
            restored = False
            raise SetupError(
                f"{error}.\n  Check the network or set {FEED_VARIABLE} to a feed that has it, "
                "then run `tfmirror train-cs --engine tfnet`."
            ) from None
        return _one_step("tfnet")

    works = {"tfnet": _check("engine tfnet", tfnet)}
    works["capi"] = _check("engine capi", lambda: _one_step("capi"))
    auto = "tfnet" if restored else "capi"
    return auto if works[auto] else None


def _one_step(engine: str) -> str:
    sample = Experiment(iterations=1)
    with Worker(prepare_engine(engine), Job(sample, initial_weights(sample))) as worker:
        return f"works: the sample's first loss is {worker.wait()[0]:.4f}"


def _sdk() -> str:
    sdk = find_sdk()
    return f"{sdk.version} in {sdk.root}"


def _version(package: str) -> str:
    if find_spec(package) is None:
        raise SetupError(f"not installed; run `pip install {package}`")
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "installed under another name"  # Such as tensorflow-cpu.


def _check(label: str, describe: Callable[[], str]) -> bool:
    try:
        _row(label, describe())
    except TfmirrorError as error:
        _row(label, f"PROBLEM: {error}")
        return False
    return True


def _row(label: str, text: str) -> None:
    print(printable_lines(f"{label:<16}{text}").replace("\n  ", "\n" + " " * 16), flush=True)
