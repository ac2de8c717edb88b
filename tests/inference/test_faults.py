"""Tests that are generated from the rows of faults, and from the ports that plant them."""

from functools import cache

import numpy as np
import pytest

from benchmarks.layers import models
from interop.frontends.tensorflow.network import TensorFlowNetwork
from interop.graph.evaluator import Evaluator
from interop.inference.check import check_predictions
from interop.layers.causes.fault import Scene
from interop.layers.causes.table import ROWS
from interop.runs.prediction import Prediction

pytest.importorskip("torch")

from benchmarks.layers.cases import ENGINES, Bench
from benchmarks.layers.planted import PLANTED

MAKERS = (models.every_image_layer, models.every_sequence_layer)


@cache
def networks():
    return [(TensorFlowNetwork(model), x) for model, x in (make() for make in MAKERS)]


@pytest.mark.parametrize("kind", ROWS, ids=lambda it: it.__name__)
def test_each_id_of_a_row_is_named_in_its_layer(kind):
    tried = set()
    for network, x in networks():
        graph = network.graph(x, {})
        own, end = Evaluator(graph), graph.outputs[""]
        for op in (it for it in graph.operations if type(it) is kind):
            for fault in ROWS[kind](op, Scene(own, end, own.value(end))):
                fault = fault.at(*fault.unknown.guesses[:1] if fault.unknown else ())
                port = own.fork(fault.overrides())
                if fault.id in tried or np.allclose(port.value(end), own.value(end), 1e-5, 0):
                    continue
                tried.add(fault.id)
                seen = {
                    f"op{n}": port.value(it.tensor).astype("f") for n, it in enumerate(graph.layers)
                }
                verdict = check_predictions(network, [Prediction(x, port.value(end), seen)])
                assert [(it.layer, it.cause.id) for it in verdict.wrong_layers] == [
                    (op.layer, fault.id)
                ]
    assert tried


@pytest.fixture(scope="module")
def benches(tmp_path_factory):
    made = [Bench(*make(), tmp_path_factory.mktemp("port")) for make in MAKERS]
    return [(it, it.faults()) for it in made]


@pytest.mark.parametrize("engine", ENGINES)
def test_correct_ports_agree(benches, engine):
    assert [bench.case(engine, None, None).outcome for bench, _ in benches] == ["equivalent"] * 2


@pytest.mark.parametrize("planted", PLANTED, ids=lambda it: it.key)
def test_a_fault_in_a_pytorch_port_is_named(benches, planted):
    bench, layer = next(
        (bench, at) for bench, faults in benches for it, at in faults if it is planted
    )
    assert bench.case("pytorch", planted, layer).blamed == {layer.name: planted.id}


@pytest.mark.parametrize("key", ["epsilon", "padding", "flatten", "corners"])
def test_a_fault_in_an_onnx_file_with_folded_normalization_is_named(benches, key):
    bench, faults = benches[0]
    planted, layer = next(it for it in faults if it[0].key == key)
    assert bench.case("onnx", planted, layer).blamed == {layer.name: planted.id}
