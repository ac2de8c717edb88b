"""What a check spares itself, and that it still sees what it would have seen."""

from collections import Counter

import numpy as np
import pytest

from interop.frontends.onnx.network import OnnxNetwork
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Layer, Node
from interop.graph.memo import Memo
from interop.inference import plain_call
from interop.layers.records import Layout
from interop.layers.walk import walk
from interop.numerics.precision import FLOAT32
from tests.onnx_reference.support import build, normal, verdict_on

X = np.float32(np.random.default_rng(0).normal(size=(4, 16))).astype(float)


def counting_graph(calls):
    """Two layers. The second has a step inside it."""

    def node(source, result, function, layer):
        def compute(inputs, noise):
            calls[result] += 1
            values = function(inputs[0] * inputs[1])
            return [noise.stored(values, 4) if noise else values]

        return Node((source, "w"), (result,), compute, layer)

    nodes = [node("x", "a", np.sin, "one"), node("a", "s", np.exp, "two")]
    nodes.append(node("s", "b", np.cos, "two"))
    layers = [Layer("a", "one", "sin"), Layer("b", "two", "cos")]
    return Graph(nodes, {"x": X, "w": np.full(16, 0.5)}, {"": "x"}, {"": "b"}, layers)


def test_evaluators_share_only_what_follows_from_the_same_pins():
    calls, memo = Counter(), Memo()
    graph = counting_graph(calls)
    one, same, other = (Evaluator(graph, memo) for _ in range(3))
    one.pin("a", load := lambda: X)
    same.pin("a", load)
    other.pin("a", lambda: -X)
    assert one.value("b") is same.value("b")
    assert np.array_equal(other.value("b"), np.cos(np.exp(-X / 2) / 2))
    assert calls == {"s": 2, "b": 2}


def test_a_second_walk_does_not_compute_a_layer_again():
    a = np.float32(np.sin(X / 2))
    s = np.float32(np.exp(a / 2))
    b = np.float32(np.cos(s / 2))
    once, twice = Counter(), Counter()
    walk(counting_graph(once), {"a": a, "b": b}, {"": b}, FLOAT32)
    walked = walk(counting_graph(twice), {"a": a, "s": s, "b": b}, {"": b}, FLOAT32)
    assert [match.layer.tensor for match in walked.layers] == ["a", "s", "b"]
    assert twice["a"] == once["a"]


def test_heads_that_stay_in_order_are_no_other_layout():
    shape, split = (2, 3, 8), (2, 3, 2, 4)
    assert Layout((0, 1, 2, 3), split=split).simplest(shape) == Layout((0, 1, 2))
    heads_first = Layout((0, 2, 1, 3), split=split)
    assert heads_first.simplest(shape) == heads_first


@pytest.mark.parametrize(("error", "outcome"), [(0, "equivalent"), (1e-3, "inconclusive")])
def test_the_last_layers_alone_vouch_for_the_plain_call(tmp_path, monkeypatch, error, outcome):
    """The last record is a copy, so its own bound is too narrow for that."""
    x, kernel = normal(8, 256), normal(256, 4, seed=1)
    body = "wave = Sin(x)  logits = MatMul(wave, kernel)  y = Identity(logits)"
    wave = np.sin(x)
    logits = np.float32(wave.astype(float) @ kernel)
    own = OnnxNetwork.plain_outputs
    monkeypatch.setattr(
        OnnxNetwork, "plain_outputs", lambda *given: {"": own(*given)[""] * (1 + error)}
    )
    if not error:
        monkeypatch.delattr(plain_call, "judge")  # It reruns the whole model.
    layers = {"wave": wave, "logits": logits, "y": logits}
    found = verdict_on(build(body, x, kernel=kernel), x, logits, tmp_path, layers=layers)
    assert found.outcome == outcome, str(found)
    assert (found.reason.id == "copy-differs") == bool(error)
