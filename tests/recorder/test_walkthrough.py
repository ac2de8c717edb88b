"""Runs the manual's two worked examples in a copy, and holds them to the output that it shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from interop.system.checkout import ROOT

BLOCK = re.compile(r"```sh\n(.*?)```(?:\s*```text\n(.*?)```)?", re.DOTALL)


unix = pytest.mark.skipif(os.name == "nt", reason="the commands are for a Unix shell")


def section(page, heading):
    text = (ROOT / page).read_text("utf-8")
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def follow(text, example, sdk, folder):
    """Run each block of commands, and give the verdicts that they print."""
    copy = folder / "csharp" / example
    shutil.copytree(ROOT / "csharp" / example, copy, ignore=shutil.ignore_patterns("bin", "obj"))
    environment = sdk.environment()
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


@unix
def test_the_walkthrough_does_what_it_says(sdk, tmp_path):
    text = section("docs/check.md", "Find a bug in an example")
    verdicts = follow(text, "Example", sdk, tmp_path)
    assert [verdict.split(":")[0] for verdict in verdicts] == ["equivalent", "diverged"]


@unix
def test_the_readme_finds_the_wrong_layer(sdk, tmp_path):
    text = section("README.md", "Find the wrong layer")
    (verdict,) = follow(text, "Convnet", sdk, tmp_path)
    assert verdict.endswith("wrong: stem_bn (keras vs port)")


@pytest.mark.parametrize(("example", "count"), [("Example", 8), ("Convnet", 6)])
def test_the_recorder_adds_few_lines(example, count):
    files = (ROOT / "csharp" / example).glob("*.cs")
    lines = [line for path in files for line in path.read_text().splitlines()]
    added = [line for line in lines if line.endswith("// recorder")]
    rest = [line for line in lines if line not in added and not line.startswith("//")]
    assert len(added) == count
    assert not re.search("[Rr]ecord|Named", "\n".join(rest))
