"""Makes an environment in which each dependency is at the lower bound that pyproject.toml gives."""

import subprocess
import sys
import tomllib
import venv
from pathlib import Path

from interop.system import checkout
from scripts.install_sdk import say

_NOT_FOR_THESE_TESTS = (
    "import-linter",
    "mypy",
    "polygraphy",
    "ruff",
    "tf-keras",
    "torch",
    "transformers",
)


def main(folder: Path) -> int:
    project = tomllib.loads((checkout.ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    bounds = *project["dependencies"], *extras["export"], *extras["torch"]
    pins = [it.replace(">=", "==") for it in bounds]
    tools = [it for it in extras["dev"] if not it.startswith(_NOT_FOR_THESE_TESTS)]
    say(f"installing {', '.join(pins)} into {folder}")
    builder = venv.EnvBuilder(with_pip=True)
    builder.create(folder)
    python = builder.ensure_directories(folder).env_exe
    command = [python, "-m", "pip", "install", "--quiet", "--editable", str(checkout.ROOT)]
    return subprocess.call([*command, *pins, *tools], stdout=sys.stderr)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
