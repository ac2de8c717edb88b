"""Every framework × every sample of `interop.ops`: the right port passes, and faults get one id."""

import importlib
import pkgutil
from functools import cache

import numpy as np
import pytest

from interop import ops
from interop.frontends.loading import network_of
from interop.frontends.onnx.network import OnnxNetwork
from interop.graph.evaluator import Evaluator
from interop.graph.faults import FaultContext
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.ports import one_batch
from interop.ops.spelled_out import all_operations
from interop.runs.prediction import Prediction

pytest.importorskip("torch")

from tests.conformance import in_fused_onnx, in_keras, in_pytorch

KINDS = [
    importlib.import_module(f"interop.ops.{m.name}") for m in pkgutil.iter_modules(ops.__path__)
]
SAMPLES = {
    f"{kind.__name__.rpartition('.')[2]}, {name}": sample
    for kind in KINDS
    for name, sample in getattr(kind, "SAMPLES", {}).items()
}
FRAMEWORKS = ("pytorch", "keras", "onnx 20", "onnx 14")
"""The older opset spells out more."""
FUSED = "fused onnx"
"""Only for the samples that have attention. No softmax shows in it, so that has no other axis."""

LEFT_OUT = {
    ("dropout, a quarter", "onnx 20"): "the exporter removes a dropout that is off",
    ("dropout, a quarter", "onnx 14"): "the exporter removes a dropout that is off",
    ("pooling, average with padding", "keras"): "Keras never counts the padding",
    ("resize, cubic", "keras"): "Keras's cubic has a = -0.5, and PyTorch's -0.75",
}
"""By sample and framework, why it is not checked."""

IDS = {
    "embedding": {"position-differs", "term-missing"},
    "factor": {"factor-differs"},
    "heads": {"head-order-differs", "weights-swapped"},
    "operands": {"operands-swapped"},
    "rotary": {"rope-pairing-differs", "rope-frequency-differs", "position-differs"},
    "sliding_window": {"attention-window-differs"},
    "soft_cap": {"soft-cap-differs"},
    "sums": {"term-missing", "factor-differs"},
    "twin_weights": {"weights-swapped"},
}
"""What must be found in each kind's samples. A pattern that no framework finds has no faults."""

BY_STORAGE = (
    "weights-transposed",
    "weights-rounded",
    "gate-order-differs",
    "shuffle-order-differs",
)
"""What these do depends on the order in which a framework keeps things, so each plants its own."""


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    @cache
    def of(name):
        op, shapes = SAMPLES[name].operation, SAMPLES[name].shapes
        random = np.random.default_rng(0)
        weights = {
            tensor: random.normal(size=shape).astype("f")
            for tensor, shape in shapes.items()
            if tensor != "y"
        }
        x = 3 * weights.pop("x")
        if "variance" in weights:
            weights["variance"] = weights["variance"] ** 2
        found = {}
        for framework in FRAMEWORKS:
            if (name, framework) in LEFT_OUT:
                continue
            if framework == "keras":
                found[framework] = network_of(in_keras.model_of(op, weights, shapes))
            elif framework == "pytorch":
                found[framework] = network_of(in_pytorch.module_of(op, weights, shapes))
            else:
                path = tmp_path_factory.mktemp("onnx") / "model.onnx"
                in_pytorch.export(
                    in_pytorch.module_of(op, weights, shapes), x, path, int(framework[-2:])
                )
                found[framework] = OnnxNetwork(path)
        path = tmp_path_factory.mktemp("fused") / "model.onnx"
        if in_fused_onnx.write(op, weights, x, path):
            found[FUSED] = OnnxNetwork(path)
        return x, found

    return of


@np.errstate(all="ignore")
def planted(network, x):
    """Each of the graph's own faults that shows, with the outputs that it gives."""
    graph, found = network.graph(x, {}), []
    right, output = Evaluator(graph), graph.outputs[""]
    for operation in all_operations(right, graph.nodes):
        for fault in operation.faults(FaultContext(right, output, right.value(output))):
            fault = fault.at(*fault.unknown.guesses[:1] if fault.unknown else ())
            y = right.fork(fault.overrides()).value(output)
            if np.isfinite(y).all() and not np.allclose(y, right.value(output), 1e-4, 1e-4):
                found.append((fault, y))
    return found


def named(network, x, y):
    port = one_batch("port", Prediction(x, y.astype("f")))
    finding = check_predictions(Settings(network), port).finding
    return finding and {finding.cause.id, *finding.cause.alternatives}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_framework_is_a_right_port_of_the_others(name, networks):
    x, by_framework = networks(name)
    for port, own in by_framework.items():
        prediction = Prediction(x, own.plain_outputs(x, {})[""], {})
        for reference, network in by_framework.items():
            verdict = check_predictions(Settings(network), one_batch(port, prediction))
            assert verdict.outcome == "equivalent", (port, reference, verdict.reason)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_fault_gets_the_same_id_from_every_framework(name, networks):
    x, by_framework = networks(name)
    faults = {framework: planted(network, x) for framework, network in by_framework.items()}
    first_of_each = {fault.id: y for fault, y in reversed(faults["pytorch"])}
    assert IDS.get(name.partition(",")[0], set()) <= first_of_each.keys() and first_of_each
    for framework, network in by_framework.items():
        known, absent = faults[framework], {"axis-differs"} if framework == FUSED else set()
        for fault, y in faults["pytorch"]:
            alike = {own.id for own, gives in known if np.allclose(gives, y, 1e-5, 1e-5)}
            assert fault.id in alike or fault.id in {*BY_STORAGE, *absent}, (
                framework,
                fault.summary,
            )
        for id, y in first_of_each.items():
            if id in BY_STORAGE:
                y = next(gives for own, gives in known if own.id == id)
            assert id in absent or id in named(network, x, y), (framework, id)
    if "keras" in faults:
        assert {fault.id for fault, _ in faults["keras"]} == set(first_of_each)
