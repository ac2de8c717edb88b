"""Makes the checkout's virtual environment, or adopts the one that is there, and fills it."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tomllib

from interop.base.errors import SetupError
from interop.system import checkout
from scripts.install_sdk import ensure_sdk, say

# Each level holds those before it.
EXTRAS = {"base": "", "export": "[export]", "dev": "[export,dev]"}


def set_up(level: str) -> None:
    with open(checkout.ROOT / "pyproject.toml", "rb") as project:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(project, fcntl.LOCK_EX)  # Two set-ups at once take turns.
        dependencies = tomllib.load(project)["project"]["dependencies"]
        is_new = _ensure_venv()
        try:
            _check_wheel(next(d for d in dependencies if d.startswith("tensorflow>=")))
        except SetupError:
            if is_new:  # Otherwise the next try would adopt it, whatever Python that one names.
                shutil.rmtree(checkout.VENV)
            raise
        sdk = ensure_sdk()
        say(f"using .NET SDK {sdk.version} in {sdk.root}")
        _install(EXTRAS[level])
        levels = list(EXTRAS)
        for done in levels[: levels.index(level) + 1]:
            # The Makefile reads these stamps.
            (checkout.VENV / f"ready-{done}").write_bytes(os.fsencode(sdk.dotnet))
    say("done")


def _ensure_venv() -> bool:
    """Leave an environment with pip in it, and say whether it is new."""
    usable = checkout.VENV_PYTHON.exists()
    if usable and (_ask("-m", "pip", "--version") or _ask("-m", "ensurepip")):
        return False
    if checkout.VENV.exists() and any(checkout.VENV.iterdir()):
        raise SetupError(f"{checkout.VENV} is not a working environment; delete it and try again")
    say(f"making a virtual environment in {checkout.VENV} with Python {platform.python_version()}")
    made = False
    try:
        command = [sys.executable, "-m", "venv", str(checkout.VENV)]
        made = subprocess.run(command, stdout=sys.stderr).returncode == 0
    finally:
        if not made:
            shutil.rmtree(checkout.VENV, ignore_errors=True)
    if not made:
        raise SetupError("Python could not make one; on Debian or Ubuntu, install python3-venv")
    return True


def _check_wheel(requirement: str) -> None:
    """Ask pip, which knows this Python, processor and package index, before any large download."""
    if _ask("-m", "pip", "show", "tensorflow"):
        return
    newest = _newest("tensorflow")
    if newest >= _numbers(requirement):
        return
    if not newest and not _newest("pip"):
        raise SetupError("pip cannot reach its package index; check the network and pip's settings")
    python = _ask("--version").strip()
    raise SetupError(
        f"{requirement} has no wheel for {python} on {platform.system()} {platform.machine()}. "
        "Choose a Python and system from https://www.tensorflow.org/install/pip, "
        "and name that Python, as in `make setup PYTHON=python3.12`"
    )


def _newest(package: str) -> tuple[int, ...]:
    """The newest version that has a wheel for the environment, or ()."""
    listing = _ask("-m", "pip", "index", "versions", "--only-binary", ":all:", package)
    match = re.search(rf"^{package} \((.+)\)", listing, re.MULTILINE)
    return _numbers(match[1]) if match else ()


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _install(extras: str) -> None:
    say(f"installing tfmirror{extras} and its packages into {checkout.VENV}")
    say("the first time, TensorFlow makes this take a few minutes")
    command = [str(checkout.VENV_PYTHON), "-m", "pip", "install", "--quiet", "--editable"]
    if subprocess.run([*command, f".{extras}"], cwd=checkout.ROOT, stdout=sys.stderr).returncode:
        raise SetupError("pip could not install the packages; its reason is above")


def _ask(*arguments: str) -> str:
    """What the environment's Python prints, or nothing if it fails."""
    done = subprocess.run([checkout.VENV_PYTHON, *arguments], capture_output=True)
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""
