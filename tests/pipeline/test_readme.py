"""The README's example of a wrong tokenizer does what it says."""

import subprocess

import interop
from tests.recorder.building import environment_with_icu
from tests.recorder.manual import follow, section, unix

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BUG = "Rune.IsPunctuation(rune) ||"
MENDED = "Rune.IsPunctuation(rune) || (rune.IsAscii && Rune.IsSymbol(rune)) ||"


@unix
def test_the_readme_finds_the_tokenizers_fault_and_the_mended_one_agrees(sdk, hub_file, tmp_path):
    hub_file(MINILM, "vocab.txt")
    text = section("README.md", "Find the wrong token")
    (verdict,) = follow(text, "Tokenizer", sdk, tmp_path, with_icu=True)
    assert verdict.startswith("diverged:")

    folder = tmp_path / "out" / "tokenizer"
    source = folder / "WordPiece.cs"
    source.write_text(source.read_text("utf-8").replace(BUG, MENDED), "utf-8")
    run = [sdk.dotnet, "run", "--no-restore", "probes/texts.json"]
    subprocess.run(run, cwd=folder, env=environment_with_icu(sdk), check=True)
    assert interop.check(folder / "port.run", model=f"hf:{MINILM}").outcome == "equivalent"
