"""Faults that are planted in ports of a model with every kind of layer."""

import pytest

from benchmarks.models import inference

pytest.importorskip("torch")

from benchmarks.layers.cases import ENGINES, Bench
from benchmarks.layers.planted import PLANTED

MAKERS = (inference.every_image_layer, inference.every_sequence_layer)


@pytest.fixture(scope="module")
def benches(tmp_path_factory):
    made = [Bench(*make(), tmp_path_factory.mktemp("port")) for make in MAKERS]
    return [(it, it.faults()) for it in made]


@pytest.mark.parametrize("engine", ENGINES)
def test_correct_ports_agree(benches, engine):
    assert [bench.case(engine, None, None).answer.outcome for bench, _ in benches] == [
        "equivalent"
    ] * 2


@pytest.mark.parametrize("planted", PLANTED, ids=lambda it: it.key)
def test_a_fault_in_a_pytorch_port_is_named(benches, planted):
    bench, layer = next(
        (bench, at) for bench, faults in benches for it, at in faults if it is planted
    )
    assert bench.case("pytorch", planted, layer).answer.wrong_layers == {layer.name: planted.id}


@pytest.mark.parametrize("key", ["epsilon", "padding", "flatten", "corners"])
def test_a_fault_in_an_onnx_file_with_folded_normalization_is_named(benches, key):
    bench, faults = benches[0]
    planted, layer = next(it for it in faults if it[0].key == key)
    assert bench.case("onnx", planted, layer).answer.wrong_layers == {layer.name: planted.id}
