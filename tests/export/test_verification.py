"""Verification fails on every damaged file, and says in which layer the damage is."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from interop.export import source, targets, web_page
from interop.export.exporter import open_source
from interop.export.verify import Verifier
from interop.frontends.keras_file import import_keras
from interop.onnx_tools import text_form
from tests.export.support import save_run


def _verify(verifier, name, file, damage):
    target, folder = targets.load(name), Path("staged")
    folder.mkdir()
    target.write(verifier, folder)
    content = (folder / file).read_bytes()
    damaged = damage(content)
    assert damaged != content
    (folder / file).write_bytes(damaged)
    return target.verify(verifier, folder)[0]


def _nudge(weights):
    """Move one output bias by 0.01%, wherever the file stores it."""

    def damage(content):
        value = weights["output/bias"][0]
        forms = (np.float32.tobytes, lambda it: str(it).encode())
        form = next(it for it in forms if it(value) in content)
        return content.replace(form(value), form(value * np.float32(1.0001)))

    return damage


def _truncate(_):
    return lambda content: content[: len(content) // 2]


def _swap(old, new):
    return lambda _: lambda content: content.replace(old, new)


def _other_expectations(_):
    zeros = web_page.packed(np.zeros((web_page.SELF_CHECK_ROWS, 3)).tobytes()).encode()
    return lambda content: re.sub(rb'"expected": "[^"]+', b'"expected": "' + zeros, content)


@pytest.mark.parametrize(
    ("name", "file", "damage", "result", "detail"),
    [
        ("onnx", "model.onnx", _nudge, "differs", "explains output"),
        ("onnx", "model.onnx", _truncate, "failed", "model.onnx is not an ONNX model, or is dam"),
        ("onnx", "model.onnx", _swap(b"Relu", b"Rexu"), "failed", "the checker refuses"),
        ("onnx", "model.txtpb", _nudge, "failed", "does not hold the same model"),
        ("ort", "model.ort", _nudge, "differs", "explains output"),
        ("ort", "model.ort", _truncate, "failed", "model.ort: ONNX Runtime"),
        ("ort", "required_operators.config", _swap(b"Relu", b"Tanh"), "failed", "14;Relu"),
        ("mps", "weights_2.dat", _truncate, "failed", "of output, has 24 bytes, not 48"),
        ("mps", "bias_2.dat", _nudge, "differs", "explains output"),
        ("mps", "bias_2.dat", lambda _: lambda _: b"\xff" * 12, "differs", "explains output"),
        ("mps", "mps_manifest.json", _swap(b"reLU", b"tanH"), "failed", "contradicts itself"),
        ("mps", "mps_manifest.json", _truncate, "failed", "cannot be read back"),
        ("web", "index.html", _other_expectations, "failed", "self-check fails: 192 of 192"),
        ("web", "index.html", _truncate, "failed", "does not work"),
    ],
)
def test_a_damaged_file_fails(request, weights, name, file, damage, result, detail):
    if name == "web":
        request.getfixturevalue("web")
    check = _verify(Verifier(open_source("net.run")), name, file, damage(weights))
    assert check.bad and check.result == result and detail in check.detail


@pytest.fixture(scope="module")
def convnet(tmp_path_factory):
    keras, path = import_keras(), tmp_path_factory.mktemp("convnet") / "m.keras"
    keras.utils.set_random_seed(0)
    L, bias = keras.layers, {"bias_initializer": "random_normal"}
    first = L.Conv2D(4, 3, 2, "same", activation="relu", name="strided", **bias)
    second = L.Conv2D(5, 2, activation="tanh", name="middle", **bias)
    keras.Sequential([keras.Input((8, 8, 3)), first, second, L.Flatten(), L.Dense(3)]).save(path)
    return Verifier(open_source(str(path)))


def _padded_before(verifier, name, content):
    """As PyTorch would pad it."""
    if name == "mps":
        manifest = json.loads(content)
        manifest["layers"][0]["offset"] = {"x": 0, "y": 0, "z": 0}
        return json.dumps(manifest).encode()
    if name == "ort":
        return content.replace(np.int64([0, 0, 1, 1]).tobytes(), np.int64([1, 1, 0, 0]).tobytes())
    model = onnx.load_from_string(content)
    conv = next(it for it in model.graph.node if it.op_type == "Conv")
    next(it for it in conv.attribute if it.name == "pads").ints[:] = [1, 1, 0, 0]
    return model.SerializeToString()


def _not_transposed(verifier, name, content):
    kernel = verifier.source.original.network.start["middle/kernel"]
    stored = kernel.transpose(3, 0, 1, 2) if name == "mps" else kernel.transpose(3, 2, 0, 1)
    return content.replace(stored.tobytes(), kernel.tobytes())


@pytest.mark.parametrize("name", targets.NAMES)
@pytest.mark.parametrize(
    ("damage", "mps_file", "layer", "cause"),
    [
        (_not_transposed, "weights_2.dat", "middle", "weights-transposed"),
        (_padded_before, "mps_manifest.json", "strided", "padding-differs"),
    ],
)
def test_damage_is_named_in_its_layer(request, convnet, name, damage, mps_file, layer, cause):
    def in_page(content):
        model = damage(convnet, name, convnet.source.onnx.SerializeToString())
        return re.sub(rb'"model": "[^"]+', b'"model": "' + web_page.packed(model).encode(), content)

    if name == "web":
        request.getfixturevalue("web")
        check = _verify(convnet, name, "index.html", in_page)
    else:
        file = mps_file if name == "mps" else f"model.{name}"
        check = _verify(convnet, name, file, lambda content: damage(convnet, name, content))
    assert check.result == "differs" and check.difference > check.limit
    assert [(it.layer, it.cause.id) for it in check.verdict.wrong_layers] == [(layer, cause)]


def test_a_large_output_does_not_hide_a_small_one():
    given = {"output/kernel": np.float32([[1e6, 1e-6]]), "output/bias": np.zeros(2, "f4")}
    save_run(Path("a.run"), [(2, "linear")], width=1, edit=lambda it: it.update(given))
    verifier = Verifier(open_source("a.run"))
    for factor, result in ((1, "verified"), (1.0001, "differs")):
        got = {"output": (verifier.source.expected[""] * [1, factor]).astype(np.float32)}
        assert verifier.check("onnx", "", [got], got, {}).result == result


def test_what_a_runtime_fuses_wrongly_differs(weights):
    verifier = Verifier(open_source("net.run"))
    right = {"output": verifier.source.expected[""].astype(np.float32)}
    check = verifier.check("onnx", "", [{"output": right["output"] * 1.001}], right, {})
    assert check.result == "differs" and "each layer agrees alone" in check.detail


def test_a_long_tensor_comes_back_from_the_text_form(tfmirror):
    save_run(Path("a.run"), [(70, "relu")], width=70)
    assert tfmirror("export", "a.run", "--to", "out", "--targets", "onnx").code == 0
    assert onnx.load("out/model.txtpb") == onnx.load("out/model.onnx")


def test_any_bytes_come_back_from_the_text_form():
    content = bytes(it for byte in range(256) for first in b"\"'\\x0\n" for it in (first, byte))
    weights = onnx.numpy_helper.from_array(np.frombuffer(content, np.uint8), "w")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [weights]))
    text = text_form.to_text(model)
    assert text_form.from_text(text) == onnx.load_from_string(text, "textproto") == model


@pytest.mark.parametrize("name", ["onnx", "ort", "mps"])
def test_one_row_of_a_large_picture_shows_the_wrong_layer(convnet, monkeypatch, name):
    monkeypatch.setattr(source, "LARGE_PICTURE", 100)
    verifier = Verifier(source.Source(convnet.source.original, convnet.source.batch))
    assert verifier.source.layer_rows == 1 < verifier.source.rows
    file = "weights_2.dat" if name == "mps" else f"model.{name}"
    check = _verify(verifier, name, file, lambda content: _not_transposed(verifier, name, content))
    assert [it.layer for it in check.verdict.wrong_layers] == ["middle"]
