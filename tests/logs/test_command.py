import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from interop.cli import main
from interop.logs.compare import compare_logs
from interop.logs.reader import read_log

SAMPLES = Path(__file__).parent / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
SAMPLE, KERAS = str(SAMPLES / "sample.txt"), str(SAMPLES / "keras3_terminal.txt")


@pytest.mark.parametrize("name", EXPECTED)
def test_sample_gives_its_series(name):
    assert read_log(SAMPLES / name).values.tolist() == EXPECTED[name]


def test_every_pairing_is_equivalent():
    logs = [read_log(SAMPLES / name) for name in EXPECTED]
    assert len(logs) == 14
    for reference, port in itertools.product(logs, repeat=2):
        verdict = compare_logs(reference, port)
        assert (verdict.outcome, verdict.checked_steps) == ("equivalent", 8), verdict.engines


def test_every_pairing_finds_a_planted_jump():
    for ours, theirs in itertools.product(EXPECTED, repeat=2):
        port = read_log(SAMPLES / theirs)
        port.values[5:] += 0.1
        verdict = compare_logs(read_log(SAMPLES / ours), port)
        assert verdict.outcome == "diverged", verdict.engines
        assert verdict.finding.divergence.step == 5


def test_says_what_it_read(capsys):
    assert main(["logs", KERAS, SAMPLE]) == 0
    out = capsys.readouterr().out
    assert f"read from {SAMPLE}: 8 values of 'loss', from 0.7378 on line 1" in out
    assert out.splitlines()[-1].startswith("equivalent: ")


@pytest.mark.parametrize(("flags", "code"), [([], 3), (["--same-start"], 1)])
def test_json_and_exit_codes(tmp_path, capsys, flags, code):
    port = tmp_path / "port.log"
    port.write_text("iter 0: Loss=0.9000\niter 1: Loss=NaN\n")
    assert main(["logs", SAMPLE, str(port), "--json", *flags]) == code
    document = json.loads(capsys.readouterr().out)
    assert document["losses"] == {"reference": EXPECTED["sample.txt"], "port": [0.9, "NaN"]}
    assert document["checked"] == {"stages": ["loss"], "steps": 2}


def test_one_key_for_both_or_one_each(capsys):
    other = str(SAMPLES / "torchsharp_train_and_validation.txt")
    assert main(["logs", KERAS, other, "--key", "val_loss"]) == 0
    assert "from 0.8292 on line 2" in capsys.readouterr().out
    assert main(["logs", KERAS, other, "--key", "val_loss", "--key", "loss"]) == 3
    assert main(["logs", KERAS, SAMPLE, "--key", "val_loss"]) == 2


def test_page_and_plot(tmp_path):
    page, plot = tmp_path / "logs.html", tmp_path / "logs.png"
    assert main(["logs", KERAS, SAMPLE, "--html", str(page), "--plot", str(plot)]) == 0
    assert "equal to the printed digits" in page.read_text(encoding="utf-8")
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("content", [None, b"", b"Build succeeded.\n", bytes(range(256))])
def test_a_file_with_no_losses_exits_with_2(tmp_path, capsys, content):
    port = tmp_path / "port.log"
    if content is not None:
        port.write_bytes(content)
    assert main(["logs", SAMPLE, str(port)]) == 2
    assert str(port) in capsys.readouterr().err


def test_loads_no_heavy_library():
    code = "import sys; from interop.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code, "logs", KERAS, SAMPLE], text=True)
    loaded = set(out.splitlines()[-1].split())
    assert "interop.logs.compare" in loaded
    assert not {"tensorflow", "matplotlib", "scipy", "pydantic"} & loaded
