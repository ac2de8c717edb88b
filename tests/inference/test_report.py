"""The layers in the terminal, on the page and in the plot."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

import interop
from interop.base.verdict import LayerReport
from interop.report import page, plot
from tests.inference.support import convnet, noisy, outputs_of, record


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    convnet().save(folder / "model.keras")
    found = outputs_of(convnet(stem_bn={"epsilon": 1e-5}), spoil={"hidden": noisy})
    record(folder, found, found.keys() - {"flatten", "logits"})
    return folder


@pytest.fixture(scope="module")
def verdict(folder):
    return interop.check(folder / "port.run", folder / "model.keras")


def test_the_terminal_has_a_mark_for_each_layer(verdict):
    lines = str(verdict).splitlines()
    assert any(it.replace("o", ".") == "  .X...._X." for it in lines)
    assert "wrong: flatten to hidden (the port's op7), off throughout" in lines
    assert lines[-1].endswith("wrong: stem_bn and flatten to hidden (keras vs port)")


def test_the_page_pictures_each_wrong_layer_and_keeps_names_as_text(verdict):
    name = "<script>$\\x$"
    wrong = replace(verdict.wrong_layers[0], layer=name, port=name)
    layers = tuple(LayerReport(f"{name}{n}", name, name, (1,), n / 290, 1e-6) for n in range(300))
    html = page.render(replace(verdict, wrong_layers=(wrong,) * 8, layers=layers))
    assert "<script>" not in html
    assert html.count("<img") == 1 + page.PICTURED_LAYERS
    assert "Step by step" not in html


def test_a_verdict_without_layers_still_has_a_plot(verdict):
    for it in (verdict, replace(verdict, layers=(), wrong_layers=())):
        assert plot.png(it).startswith(b"\x89PNG")


def test_a_keras_reference_never_imports_pytorch(folder):
    program = (
        "import interop, json, sys; verdict = interop.check('port.run', 'model.keras');"
        "print(json.dumps([verdict.outcome, 'torch' in sys.modules]))"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True)
    assert json.loads(done.stdout) == ["diverged", False]
