"""A record that equals a value inside a layer, which the next layer cannot tell from its result."""

import numpy as np
import pytest

from tests.onnx_reference.support import build, verdict_on

X = np.float32([[3.1, -4.2, 5.3, -6.4], [-7.5, 8.6, -9.7, 4.8]])
BODY = "inner = Relu(x)  act = Mul(inner, half)  next = {}  y = Add(next, x)"


def verdict(folder, name, following, after):
    model = build(BODY.format(following), X, half=0.5, top=0.3)
    layers = {name: np.maximum(X, 0), "next": after}
    return verdict_on(model, X, after + X, folder, layers=layers)


@pytest.mark.parametrize(("name", "outcome"), [("act", "diverged"), ("own", "equivalent")])
def test_its_name_decides(tmp_path, name, outcome):
    found = verdict(tmp_path, name, "Min(act, top)", np.clip(X, 0, 0.3))
    assert found.outcome == outcome, str(found)
    assert [layer.port for layer in found.wrong_layers] == ["act"] * (name == "act")


def test_a_next_layer_that_can_tell_outweighs_its_name(tmp_path):
    found = verdict(tmp_path, "act", "Sin(act)", np.sin(np.maximum(X, 0) / 2))
    assert found.outcome == "equivalent", str(found)
