"""Installs a .NET SDK into the checkout, unless the machine has one."""

import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path

from interop.base.errors import SetupError
from interop.sample.engines.dotnet.sdk import (
    HOW_TO_INSTALL,
    OLDEST,
    PUNCTUATION,
    Sdk,
    can_hold_sdk,
    find_sdk,
    sdk_in,
)
from interop.system import checkout

CONDA_CLIENTS = ("micromamba", "mamba", "conda")
SCRIPT_URL = "https://dot.net/v1/dotnet-install" + (".ps1" if os.name == "nt" else ".sh")


def say(message: str) -> None:
    print(f"setup: {message}", file=sys.stderr, flush=True)


def ensure_sdk() -> Sdk:
    try:
        return find_sdk()
    except SetupError:
        return install_sdk(checkout.DOTNET)


def install_sdk(target: Path) -> Sdk:
    """Try each conda client on the PATH, and then Microsoft's install script."""
    if not can_hold_sdk(target):
        raise SetupError(
            f"a .NET SDK cannot work in {target}, {PUNCTUATION}; "
            f"move the checkout, or {HOW_TO_INSTALL}"
        )
    ways: dict[str, Callable[[Path], None]] = {
        f"conda-forge, through {name}": partial(_with_conda, client)
        for name in CONDA_CLIENTS
        if (client := shutil.which(name))
    }
    ways["Microsoft's install script"] = _with_script
    # Made under another name, so that an interrupted install is never taken for an SDK.
    unfinished = target.with_name(target.name + ".partial")
    for name, install in ways.items():
        say(f"installing a .NET SDK into {target} from {name}")
        shutil.rmtree(unfinished, ignore_errors=True)
        try:
            install(unfinished)
            if sdk_in(unfinished):
                shutil.rmtree(target, ignore_errors=True)
                unfinished.rename(target)
                if sdk := sdk_in(target):
                    say(f"installed .NET SDK {sdk.version}")
                    return sdk
            say("that left no SDK")
        except OSError as error:
            say(f"that failed: {error}")
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
    raise SetupError(f"no .NET SDK could be installed; {HOW_TO_INSTALL}")


def _with_conda(client: str, target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # Downloads go to a scratch folder, and conda leaves its list of environments alone.
        settings = {"CONDA_PKGS_DIRS": scratch, "CONDA_REGISTER_ENVS": "false"}
        command = [client, "create", "--yes", "--quiet", "--prefix", str(target)]
        command += ["--override-channels", "--channel", "conda-forge", f"dotnet-sdk>={OLDEST}"]
        _run(command, settings)


def _with_script(target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch, SCRIPT_URL.rpartition("/")[2])
        with urllib.request.urlopen(SCRIPT_URL, timeout=30) as response:
            script.write_bytes(response.read())
        shell = ["bash"]
        if os.name == "nt":
            shell = ["powershell", "-NoProfile", "-ExecutionPolicy", "Bypass", "-File"]
        # Both scripts take this spelling of the options.
        _run([*shell, str(script), "-Channel", "LTS", "-InstallDir", str(target), "-NoPath"], {})


def _run(command: list[str], settings: dict[str, str]) -> None:
    done = subprocess.run(
        command,
        env={**os.environ, **settings},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode != 0:
        ending = done.stdout.decode(errors="replace").strip().splitlines()[-5:]
        raise OSError("\n  ".join([f"exit code {done.returncode}", *ending]))
