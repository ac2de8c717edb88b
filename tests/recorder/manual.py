"""Runs a worked example of the manual in a copy, and holds it to the output that is shown."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from interop.system.checkout import ROOT
from tests.recorder.building import environment_with_icu

BLOCK = re.compile(r"```sh\n(.*?)```(?:\s*```text\n(.*?)```)?", re.DOTALL)


unix = pytest.mark.skipif(os.name == "nt", reason="the commands are for a Unix shell")


def section(page, heading):
    text = (ROOT / page).read_text("utf-8")
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def follow(text, example, sdk, folder, *, with_icu=False):
    """Run each block of commands, and give the verdicts that they print."""
    copy = folder / "csharp" / example
    shutil.copytree(ROOT / "csharp" / example, copy, ignore=shutil.ignore_patterns("bin", "obj"))
    environment = environment_with_icu(sdk) if with_icu else sdk.environment()
    tools = [str(Path(sys.executable).parent), str(sdk.root), environment["PATH"]]
    environment |= {"PATH": os.pathsep.join(tools), "PYTHONUTF8": "1"}
    printed = []
    for commands, shown in BLOCK.findall(text):
        done = subprocess.run(
            ["sh", "-ec", f"trap pwd EXIT\n{commands}"],
            cwd=folder,
            env=environment,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == (1 if "# exits with 1" in commands else 0), done
        *lines, folder = done.stdout.splitlines()
        pattern = ".*".join(re.escape(line.removesuffix("...")) for line in shown.splitlines())
        assert re.search(pattern, done.stdout, re.DOTALL), done.stdout
        assert not any("warning CS" in line for line in lines)
        printed += lines
    return [line for line in printed if re.match("equivalent:|diverged:", line)]
