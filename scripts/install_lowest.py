"""Makes an environment in which each dependency is at the lower bound that pyproject.toml gives."""

import subprocess
import sys
import tomllib
import venv
from pathlib import Path

from interop import checkout
from scripts.install_sdk import say


def main(folder: Path) -> int:
    project = tomllib.loads((checkout.ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    pins = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    say(f"installing {', '.join(pins)} into {folder}")
    builder = venv.EnvBuilder(with_pip=True)
    builder.create(folder)
    python = builder.ensure_directories(folder).env_exe
    command = [python, "-m", "pip", "install", "--quiet", "--editable", f"{checkout.ROOT}[dev]"]
    return subprocess.call([*command, *pins], stdout=sys.stderr)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
