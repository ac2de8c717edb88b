"""Runs the commands of docs/walkthrough.md in a copy, and holds them to the output it shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from interop.checkout import ROOT

EXAMPLE = ROOT / "csharp" / "Example"
BLOCK = re.compile(r"```sh\n(.*?)```(?:\s*```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.skipif(os.name == "nt", reason="the commands are for a Unix shell")
def test_the_walkthrough_does_what_it_says(sdk, tmp_path):
    copy = tmp_path / "csharp" / "Example"
    shutil.copytree(EXAMPLE, copy, ignore=shutil.ignore_patterns("bin", "obj"))
    environment = sdk.environment()
    tools = [str(Path(sys.executable).parent), str(sdk.root), environment["PATH"]]
    environment |= {"PATH": os.pathsep.join(tools), "PYTHONUTF8": "1"}
    folder, printed = tmp_path, []
    for commands, shown in BLOCK.findall((ROOT / "docs" / "walkthrough.md").read_text("utf-8")):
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
    verdicts = [line.split(":")[0] for line in printed if re.match("equivalent:|diverged:", line)]
    assert verdicts == ["equivalent", "diverged"]


def test_the_recorder_adds_eight_lines_to_the_example():
    lines = [line for path in EXAMPLE.glob("*.cs") for line in path.read_text().splitlines()]
    added = [line for line in lines if line.endswith("// recorder")]
    rest = [line for line in lines if line not in added and not line.startswith("//")]
    assert len(added) == 8
    assert not re.search("[Rr]ecord|Named", "\n".join(rest))
