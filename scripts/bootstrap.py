"""Sets a checkout up: `python -m scripts.bootstrap [base|export|dev]`.

This file runs on any Python 3, so that one which is too old is told so.
"""

import argparse
import platform
import sys

OLDEST_PYTHON = (3, 11)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.bootstrap",
        description="Make .venv/ with the packages, and .dotnet/ if there is no .NET SDK.",
    )
    parser.add_argument(
        "level",
        nargs="?",
        default="base",
        choices=["base", "export", "dev"],
        help="base (the default) trains and compares; export adds ONNX; dev adds the test tools",
    )
    level = parser.parse_args().level
    if sys.version_info < OLDEST_PYTHON:
        sys.stderr.write(
            "setup: error: tfmirror needs Python 3.11 or later, and this is "
            + platform.python_version()
            + "; name another, as in `make setup PYTHON=python3.12`\n"
        )
        return 2

    from interop.base.errors import SetupError
    from scripts.install_packages import set_up
    from scripts.install_sdk import say

    try:
        set_up(level)
    except (SetupError, OSError) as error:
        say("error: " + str(error))
        return 2
    except KeyboardInterrupt:
        say("interrupted; run it again to go on")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
