"""docs/transformer.md does what it says. Its Python runs in this process, to import torch once."""

import re
import runpy
import shlex
import shutil
import subprocess

from interop.cli import main
from interop.system.checkout import ROOT
from tests.recorder.manual import BLOCK

EXAMPLE = ROOT / "csharp" / "Transformer"
PAGE = ROOT / "docs" / "transformer.md"

# What each block of commands must print and the page must show, however the rest is worded.
FACTS = [
    [],
    ["inconclusive:", "embed", "blocks.0.attention_norm", "RMSNorm"],
    ["cause: rope-pairing-differs", "diverged:", "wrong: blocks.0.attention"],
    ["equivalent:"],
    ["equivalent:", "5 batches"],
    ["passed", "batch 0, the output: at [0, ", "the limit is"],
]


def run(command, sdk):
    """Its exit code."""
    program, *arguments = shlex.split(command, comments=True)
    if program == "tfmirror":
        return main(arguments)
    if program == "python":
        runpy.run_path(*arguments, run_name="__main__")
        return 0
    environment = sdk.environment() | {"RunAnalyzers": "false", "TreatWarningsAsErrors": "true"}
    assert program == "dotnet"
    return subprocess.run([sdk.dotnet, *arguments], env=environment).returncode


def test_the_walkthrough_does_what_it_says(sdk, tmp_path, monkeypatch, capfd):
    for path in EXAMPLE.glob("*.*"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    blocks = BLOCK.findall(PAGE.read_text("utf-8"))
    for (commands, shown), facts in zip(blocks, FACTS, strict=False):
        for command in commands.splitlines():
            if not command.startswith("mkdir"):
                stated = re.search(r"# exits with (\d)", command)
                assert run(command, sdk) == (int(stated[1]) if stated else 0), command
        pattern = re.compile(".*".join(map(re.escape, facts)), re.DOTALL)
        assert pattern.search(capfd.readouterr().out)
        assert pattern.search(shown)
    assert len(blocks) >= len(FACTS)


def test_the_page_shows_the_examples_own_lines():
    program = (EXAMPLE / "Program.cs").read_text("utf-8")
    snippets = re.findall(r"```csharp\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    lines = "".join(snippets).splitlines()
    assert lines
    assert [line for line in lines if line not in program] == []
