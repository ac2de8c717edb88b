"""The manual's worked examples do what it says."""

import re

import pytest

from interop.system.checkout import ROOT
from tests.recorder.manual import follow, section, unix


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


@pytest.mark.parametrize(("example", "count"), [("Example", 8), ("Convnet", 6), ("Tokenizer", 3)])
def test_the_recorder_adds_few_lines(example, count):
    files = (ROOT / "csharp" / example).glob("*.cs")
    lines = [line for path in files for line in path.read_text().splitlines()]
    added = [line for line in lines if line.endswith("// recorder")]
    rest = [line for line in lines if line not in added and not line.startswith("//")]
    assert len(added) == count
    assert not re.search("[Rr]ecord|Named", "\n".join(rest))
