"""Verification fails on every damaged file, and the limit sits between rounding and faults."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from interop.export import runtime, targets, web_page
from interop.export.activations import KINDS, Activation
from interop.export.graph import build_model
from interop.export.network import Dense, Network, to_half
from interop.export.probe import make_probe
from interop.export.source import Source, open_source


@pytest.fixture
def probe(weights):
    return make_probe(open_source(Path("net.run")))


def _nudge(content, probe):
    """Move one output bias by 0.01%, wherever the file stores it."""
    value = probe.network.layers[-1].bias[0]
    for form in (np.float32.tobytes, lambda it: str(it).encode()):
        if form(value) in content:
            return content.replace(form(value), form(value * np.float32(1.0001)))
    raise AssertionError("the file does not hold the bias")


def _truncate(content, probe):
    return content[: len(content) // 2]


def _swap(old, new):
    return lambda content, probe: content.replace(old, new)


def _untranspose(content, probe):
    return probe.network.layers[0].kernel.tobytes()


def _other_model(content, probe):
    halved = build_model(probe.network.with_kernels(to_half)).SerializeToString()
    return re.sub(rb'"model": "[^"]+', b'"model": "' + web_page.packed(halved).encode(), content)


def _other_expectations(content, probe):
    zeros = web_page.packed(np.zeros((web_page.SELF_CHECK_ROWS, 3)).tobytes()).encode()
    return re.sub(rb'"expected": "[^"]+', b'"expected": "' + zeros, content)


@pytest.mark.parametrize(
    ("name", "file", "damage", "result", "detail"),
    [
        ("onnx", "model.onnx", _nudge, "differs", "the worst is y0 on"),
        ("onnx", "model.onnx", _truncate, "failed", "damaged"),
        ("onnx", "model.onnx", _swap(b"Relu", b"Rexu"), "failed", "the checker refuses"),
        ("onnx", "model.txtpb", _nudge, "failed", "does not hold the same model"),
        ("ort", "model.ort", _nudge, "differs", "266 of 798 outputs"),
        ("ort", "model.ort", _truncate, "failed", "cannot load it"),
        ("ort", "required_operators.config", _swap(b"Relu", b"Tanh"), "failed", "14;Relu"),
        ("mps", "weights_1.dat", _untranspose, "differs", "beyond their limits"),
        ("mps", "weights_2.dat", _truncate, "failed", "has 24 bytes, not 48"),
        ("mps", "bias_2.dat", _nudge, "differs", "the worst is y0 on"),
        ("mps", "bias_2.dat", lambda *_: b"\xff" * 12, "differs", ": nan, where Python has"),
        ("mps", "mps_manifest.json", _swap(b"reLU", b"tanH"), "failed", "contradicts itself"),
        ("mps", "mps_manifest.json", _truncate, "failed", "cannot be read back"),
        ("web", "index.html", _other_model, "differs", "beyond their limits"),
        ("web", "index.html", _other_expectations, "failed", "self-check fails: 192 of 192"),
        ("web", "index.html", _truncate, "failed", "does not work"),
    ],
)
def test_a_damaged_file_fails(request, probe, name, file, damage, result, detail):
    if name == "web":
        request.getfixturevalue("web")
    target, folder = targets.load(name), Path("staged")
    folder.mkdir()
    target.write(probe, folder)
    (folder / file).write_bytes(damage((folder / file).read_bytes(), probe))
    check = target.verify(probe, folder)[0]
    assert check.bad and check.result == result and detail in check.detail


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_differs_even_from_itself(probe, value):
    expected = probe.expected.copy()
    expected[3, 1] = value
    check = replace(probe, expected=expected).judge("onnx", expected, "")
    assert check.result == "differs" and "y1 on training row 3" in check.detail


def _probe_of(layers):
    widths = len(layers[0].kernel), len(layers[-1].bias)
    network = Network(tuple(layers), ("x",) * widths[0], ("y",) * widths[1])
    return make_probe(Source(network, network, "NumPy"))


def test_a_large_output_does_not_hide_a_small_one():
    probe = _probe_of([Dense("out", np.float32([[1e6, 1e-6]]), np.zeros(2, "f4"))])
    assert not probe.judge("onnx", probe.expected.astype(np.float32), "").bad
    assert probe.judge("onnx", probe.expected * [1, 1.0001], "").bad


def test_float16_weights_do_not_pass_as_float32_in_a_wide_network():
    random = np.random.RandomState(0)
    kernels = [random.uniform(-0.1, 0.1, it).astype("f4") for it in ((784, 128), (128, 10))]
    probe = _probe_of(
        [
            Dense("hidden", kernels[0], np.zeros(128, "f4"), (Activation("relu"),)),
            Dense("output", kernels[1], np.zeros(10, "f4")),
        ]
    )
    halved = probe.network.with_kernels(to_half)(probe.inputs)
    assert probe.judge("mps", halved, "").bad
    assert not probe.judge("mps", halved, "", half=True).bad


@given(
    widths=st.lists(st.sampled_from([1, 2, 3, 16, 200]), min_size=2, max_size=6),
    gain=st.sampled_from([0.01, 1, 30]),
    equal_weights=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_a_correct_runtime_stays_within_the_limit(widths, gain, equal_weights, seed):
    random, layers = np.random.RandomState(seed), []
    for number, shape in enumerate(pairwise(widths)):
        kernel = np.full(shape, 0.1) if equal_weights else random.standard_normal(shape)
        kernel = (gain * kernel / shape[0] ** 0.5).astype("f4")
        activation = Activation(str(random.choice(list(KINDS))), 0.3)
        bias = random.standard_normal(shape[1]).astype("f4")
        layers.append(Dense(f"layer_{number}", kernel, bias, (activation,)))
    probe = _probe_of(layers)
    got = runtime.run(build_model(probe.network).SerializeToString(), {"input": probe.inputs})[0]
    assert probe.judge("onnx", got, "").result == "verified"
