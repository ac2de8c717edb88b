"""`python -m interop.compare_losses` is `tfmirror compare`.

In a checkout that has been set up, any Python 3 can start it: it moves into `.venv` by itself.
"""

import os
import subprocess
import sys
from pathlib import Path

from interop.system import checkout

_OLDEST_PYTHON = (3, 11)


def main() -> int:
    if _outside_the_checkouts_venv():
        return _run_in_venv()
    if sys.version_info < _OLDEST_PYTHON:
        return _not_set_up("this Python is older than 3.11")

    from interop import cli

    try:
        return cli.main(["compare", *sys.argv[1:]])
    except ModuleNotFoundError as error:
        return _not_set_up(f"the package {error.name} is missing")


def _outside_the_checkouts_venv() -> bool:
    return (
        checkout.in_checkout()
        and checkout.VENV_PYTHON.exists()
        and (checkout.VENV / "pyvenv.cfg").exists()
        and not Path(sys.prefix).samefile(checkout.VENV)
    )


def _run_in_venv() -> int:
    command = [str(checkout.VENV_PYTHON), "-m", "interop.compare_losses", *sys.argv[1:]]
    os.environ.pop("PYTHONHOME", None)  # As activating does.
    if os.name != "nt":
        os.execv(command[0], command)
    # Windows has no exec that keeps the exit code.
    try:
        return subprocess.call(command)
    except KeyboardInterrupt:
        return 130


def _not_set_up(problem: str) -> int:
    remedy = "install tfmirror again"
    if checkout.in_checkout():
        remedy = f"run `make setup` or `python -m scripts.bootstrap` in {checkout.ROOT}"
    print(f"tfmirror: error: {problem}; {remedy}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
