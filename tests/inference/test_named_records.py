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


def with_a_copy(folder, name, following, after, **more):
    """The record `name` repeats the one before it, where the model has a ReLU."""
    body = "wave = Sin(x)  act = Relu(wave)  next = {}  y = Add(next, x)"
    model = build(body.format(following), X, top=0.3)
    layers = {"first": np.sin(X), name: np.sin(X), "then": after, **more}
    return verdict_on(model, X, after + X, folder, layers=layers)


@pytest.mark.parametrize(("name", "outcome"), [("act", "diverged"), ("own", "inconclusive")])
def test_a_skipped_layer_that_the_next_one_hides_does_not_pass(tmp_path, name, outcome):
    found = with_a_copy(tmp_path, name, "Max(act, top)", np.maximum(np.sin(X), 0.3))
    assert found.outcome == outcome, str(found)
    assert [layer.port for layer in found.wrong_layers] == ["act"] * (name == "act")


def test_a_recorded_dropout_before_an_unrecorded_layer_passes(tmp_path):
    found = with_a_copy(tmp_path, "dropout", "Cos(act)", np.cos(np.maximum(np.sin(X), 0)))
    assert found.outcome == "equivalent", str(found)


def test_a_port_that_records_copies_elsewhere_is_not_doubted_for_one(tmp_path):
    after = np.maximum(np.sin(X), 0.3)
    found = with_a_copy(tmp_path, "dropout", "Max(act, top)", after, block=after)
    assert found.outcome == "equivalent", str(found)
