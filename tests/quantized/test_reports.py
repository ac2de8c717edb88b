"""What the command says of a quantized port."""

import json

import numpy as np
import pytest

pytest.importorskip("torch")

from interop.base.verdict import Quantization, QuantizedLayer
from interop.cli import main
from interop.report.quantization import lines
from tests.quantized.onnx_support import ROWS, Convnet, exported, quantized


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    quantized(Convnet(), folder)
    exported(Convnet(), folder)
    np.savez(folder / "data.npz", x=ROWS)
    return folder


@pytest.fixture
def check(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(*flags):
        code = main(["check", "port.onnx", "--model", "floats.onnx", "--data", "data.npz", *flags])
        printed = capsys.readouterr()
        return code, printed.out or printed.err

    return run


def test_each_report_gives_the_cost_by_layer(check, folder):
    code, text = check("--precision", "quantized", "--json", "--html", "a.html", "--plot", "a.png")
    cost = json.loads(text)["quantization"]
    assert (code, set(cost)) == (0, {"output_error", "layers"})
    assert set(cost["layers"][0]) == {"layer", "error", "clipped", "levels", "effect"}
    together = np.linalg.norm([layer["effect"] for layer in cost["layers"]])
    assert together == pytest.approx(cost["output_error"], rel=0.4)
    page = (folder / "a.html").read_text(encoding="utf-8")
    assert "What quantization costs" in page
    assert all(layer["layer"] in page for layer in cost["layers"])
    costliest = max(cost["layers"], key=lambda layer: layer["effect"])["layer"]
    rows = check("--precision", "quantized")[1].partition(" most\n")[2].splitlines()
    assert rows[1].strip().startswith(costliest)


@pytest.mark.parametrize(("share", "code"), [("0.5%", 3), ("0,005", 3), ("10 %", 0), ("10", 2)])
def test_an_error_is_accepted_as_a_share_or_a_percentage(share, code, check):
    assert check("--precision", "quantized", "--accept-error", share)[0] == code


def test_only_a_quantized_port_has_an_error_to_accept(check):
    code, message = check("--accept-error", "0.1")
    assert (code, "--precision quantized" in message) == (2, True)


@pytest.mark.parametrize(("effect", "first"), [(0.09, "measured"), (0.01, "lossy")])
def test_a_layer_is_called_costly_only_if_it_explains_the_error(effect, first):
    layers = (
        QuantizedLayer(layer="measured", error=0.01, effect=effect),
        QuantizedLayer(layer="lossy", error=0.05),
    )
    title, _, row, *_ = lines(Quantization(0.1, layers))
    assert (row.split()[0], "costs most" in title) == (first, first == "measured")
