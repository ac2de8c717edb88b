"""`interop.check`, with an ONNX file as the model and a port in NumPy."""

import numpy as np
import onnx
import pytest

import interop
from tests.onnx_reference.support import build, normal

X = normal(16, 6)
BODY = """["hidden"] h = Gemm(x, w, b) ["norm"] n = LayerNormalization<epsilon=1e-3>(h, s, o)
    ["squash"] t = Tanh(n) ["head"] y = MatMul(t, v)"""


@pytest.fixture
def model(tmp_path):
    made = build(BODY, X, w=(6, 8), b=(8,), s=(8,), o=(8,), v=(8, 3))
    onnx.save(made, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def record(model, epsilon):
    w, b, s, o, v = map(onnx.numpy_helper.to_array, onnx.load(model).graph.initializer)
    h = X @ w + b
    n = (h - h.mean(1, keepdims=True)) / np.sqrt(h.var(1, keepdims=True) + epsilon) * s + o
    with interop.Recorder(model.with_name("port.run")) as recorder:
        recorder.predict(X, np.tanh(n) @ v, layers={"fc": h, "ln": n, "act": np.tanh(n)})
    return model.with_name("port.run")


def test_a_correct_port_agrees(model):
    assert interop.check(record(model, 1e-3), model=model).outcome == "equivalent"


def test_the_wrong_node_is_named(model):
    [wrong] = interop.check(record(model, 1e-5), model=model).to_dict()["wrong_layers"]
    assert (wrong["layer"], wrong["port"]) == ("norm", "ln")
    assert wrong["cause"]["id"] == "norm-epsilon-differs"


def test_training_is_refused(model, tmp_path):
    with interop.Recorder(tmp_path / "steps.run") as recorder:
        recorder.step(X, X, {"w": X})
    with pytest.raises(interop.TfmirrorError, match="can only check inference"):
        interop.check(tmp_path / "steps.run", model=model)


def against(folder, body, x, own, port_body=None, **changed):
    """The verdict on a second file as the port."""
    onnx.save(build(body, x, **own), folder / "model.onnx")
    onnx.save(build(port_body or body, x, **own | changed), folder / "port.onnx")
    return interop.check(folder / "port.onnx", model=folder / "model.onnx", data=(x,)).to_dict()


def test_a_kernel_that_is_read_in_another_order_is_named(tmp_path):
    kernel = normal(4, 3, 2, 2)
    misread = kernel.reshape(2, 2, 3, 4).transpose(3, 2, 0, 1)
    found = against(tmp_path, "y = Conv(x, w)", normal(2, 3, 5, 5), {"w": kernel}, w=misread)
    assert found["cause"]["id"] == "weights-transposed"
    assert "as Keras does" in found["cause"]["summary"]


def test_no_constant_is_fitted_to_one_number(tmp_path):
    x = np.float32([[-0.8]])
    found = against(tmp_path, "y = Relu(x)", x, {"k": [[0.37]]}, "y = Neg(k)")
    assert (found["verdict"], found["cause"]["id"]) == ("diverged", "unknown")


def test_a_bias_that_is_added_apart_is_named(tmp_path):
    body = 'z = MatMul(x, w) ["shift"] s = Add(z, b) y = Tanh(s)'
    found = against(tmp_path, body, X, {"w": (6, 4), "b": (4,)}, b=np.zeros(4))
    [wrong] = found["wrong_layers"]
    assert (wrong["layer"], wrong["cause"]["id"]) == ("shift", "bias-missing")


def test_a_mask_that_hides_nothing_is_no_blind_spot(tmp_path):
    body = "g = Greater(x, zero) m = Cast<to=1>(g) e = Gather(w, x) y = Mul(e, m)"
    ids = np.arange(1, 9).reshape(2, 4)
    assert against(tmp_path, body, ids, {"zero": 0, "w": (9,)})["verdict"] == "equivalent"
