"""`.tflite` files as ports."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import interop
from interop.base.errors import InputError, SetupError
from interop.litert import runtime
from interop.litert.opening import open_litert
from tests.quantized.litert_files import Convnet, File

NET = Convnet()


@pytest.fixture
def check(tmp_path):
    def check(file, reference=NET.reference, **options):
        onnx.save(reference, tmp_path / "model.onnx")
        path = file.save(tmp_path / "port.tflite") if isinstance(file, File) else file
        model = tmp_path / "model.onnx"
        return interop.check(path, model=model, data=NET.x, progress=False, **options)

    return check


def blamed(verdict):
    return [(own["layer"], own["cause"]["id"]) for own in verdict.to_dict()["wrong_layers"]]


def test_a_float_file_agrees_and_prints_nothing(check, capfd):
    assert check(NET.port(signature=None)).outcome == "equivalent"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("form", ["float16", "dynamic", "int4", "uint8"])
def test_an_honest_quantized_file_agrees(check, form):
    verdict = check(NET.port(form), precision="quantized", accept_error=0.2)
    assert verdict.outcome == "equivalent"
    cost = verdict.to_dict()["quantization"]
    assert cost["output_error"] > 1e-5
    assert {own["layer"] for own in cost["layers"]} <= {"the input", "conv", "mean", "dense"}


def test_float16_weights_may_be_judged_as_half_precision(check):
    verdict = check(NET.port("float16"), precision="float16")
    assert verdict.outcome == "equivalent"
    assert verdict.to_dict()["quantization"] is None


def test_a_range_may_stand_for_a_relu(check):
    assert check(NET.port("int8", "no relu"), precision="quantized").outcome == "equivalent"


@pytest.mark.parametrize(
    ("form", "fault", "cause"),
    [("int8", "flip", "kernel-flipped"), ("dynamic", "bias", "bias-missing")],
)
def test_a_fault_is_named_in_its_layer(check, form, fault, cause):
    assert blamed(check(NET.port(form, fault), precision="quantized")) == [("conv", cause)]


def test_levels_that_are_moved_onto_another_grid_are_a_fault_of_the_file(check):
    verdict = check(NET.port("int8", "grid"), precision="quantized")
    assert blamed(verdict) == [("mean", "factor-differs")]


def with_signatures(**faults):
    """After one that takes other inputs and cannot be run, and one that gives other outputs."""
    file = File()
    graph = file.graph()
    y = graph.apply("CUSTOM", [graph.input("path", (), "string")], "y", custom="FlexRestore")
    graph.gives("restore", y=y)
    graph = file.graph()
    graph.gives("features", y=graph.apply("ABS", [graph.input("x", (None, 5, 6, 2))], "y"))
    for name, fault in faults.items():
        NET.port(fault=fault, file=file, signature=name)
    return file


def test_every_signature_that_fits_is_checked(check):
    file = with_signatures(right=None, wrong="flip")
    verdict = check(file)
    assert blamed(verdict) == [("conv", "kernel-flipped")]
    assert "port.tflite, signature 'wrong'" in str(verdict)
    assert "the signatures 'restore' and 'features'" in str(verdict)
    assert check(file, signature="right").outcome == "equivalent"


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        (None, r"no signature .* 'features' takes float32\[\?, 5, 6, 2\]"),
        ("serve", "no signature 'serve'; it has 'restore' and 'features'"),
        ("restore", "the TensorFlow operator 'FlexRestore'"),
    ],
)
def test_signatures_that_do_not_fit_are_refused(check, signature, message):
    with pytest.raises(InputError, match=message):
        check(with_signatures(), signature=signature)


def test_outputs_come_in_order_and_no_run_sees_the_state_of_another(tmp_path):
    graph = File().graph()
    x, state = graph.input("x", (1, 2)), graph.tensor("state", (1, 2))
    graph.table.tensors[state].isVariable = True
    weights = [graph.constant("w", own) for own in (np.eye(2), np.eye(2), np.zeros(2))]
    y = graph.apply("RNN", [x, *weights, state], "a/b/c/y;d", options=schema.RNNOptionsT())
    ends = {name: graph.apply("NEG", [y], "a/b/c/y") for name in ("output_10", "output_2")}
    inputs = np.ones((1, 2), "f")
    with open_litert(graph.gives("serve", **ends).save(tmp_path / "rnn.tflite")) as signatures:
        port = signatures["serve"].port()
        port.pair_with(inputs)
        first, second = port.predict(inputs), port.predict(inputs)
    assert list(first.outputs) == ["output_2", "output_10"]
    assert list(first.layers) == ["b/c/y", "output_10", "output_2"]
    assert second.layers["b/c/y"].tolist() == [[1, 1]]


def _sparse(model):
    model.subgraphs[0].tensors[1].sparsity = schema.SparsityParametersT()


def _custom(model):
    model.operatorCodes[0] = schema.OperatorCodeT(32, "Detect", builtinCode=32)


def _by_block(model):
    own = model.subgraphs[0].tensors[1].quantization
    own.detailsType, own.details = 2, schema.BlockwiseQuantizationT(blockSize=2)


def _recurrent(model):
    model.operatorCodes[0] = schema.OperatorCodeT(44, builtinCode=44)


def _no_scale(model):
    model.subgraphs[0].tensors[0].quantization.scale[0] = np.nan


def _no_stride(model):
    model.subgraphs[0].operators[0].builtinOptions.strideW = 0


def _lost_tensor(model):
    model.subgraphs[0].operators[0].inputs[0] = 99


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_sparse, "its tensor 'kernel' is sparse"),
        (_custom, "the custom operator 'Detect'"),
        (_by_block, "'kernel' is quantized in a way that is not supported: it has scales by block"),
        (_recurrent, "UNIDIRECTIONAL_SEQUENCE_LSTM operator rounds at each time step"),
        (_no_scale, "damaged.* the scale of 'x' is no positive number"),
        (_no_stride, "LiteRT cannot prepare it"),
        (_lost_tensor, "damaged.* a tensor that its graph lacks"),
    ],
)
def test_what_cannot_be_checked_is_refused_by_name(check, change, message):
    file = NET.port("int8")
    change(file.model)
    with pytest.raises(InputError, match=message):
        check(file, precision="quantized")


@pytest.mark.parametrize("share", [0, 0.01, 0.4, 0.99])
def test_a_file_that_is_cut_short_is_refused(check, tmp_path, share):
    path = NET.port("int8").save(tmp_path / "cut.tflite")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cut\.tflite"):
        check(path)


@pytest.mark.parametrize("seed", range(4))
def test_a_file_with_flipped_bytes_is_refused(check, tmp_path, seed):
    path = NET.port("int8").save(tmp_path / "flipped.tflite")
    content = np.fromfile(path, np.uint8)
    content[np.random.default_rng(seed).integers(8, len(content), 8)] ^= 0xFF
    content.tofile(path)
    with pytest.raises(InputError, match=r"flipped\.tflite"):
        check(path)


@pytest.fixture
def workers(monkeypatch):
    started, start = [], subprocess.Popen

    def noted(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(runtime.subprocess, "Popen", noted)
    return started


def test_a_crash_of_the_runtime_is_a_refusal(tmp_path, workers):
    with open_litert(NET.port().save(tmp_path / "port.tflite")) as signatures:
        port = signatures["serve"].port()
        port.pair_with(NET.x)
        workers[0].kill()
        with pytest.raises(InputError, match="may be damaged: LiteRT crashes on it"):
            port.predict(NET.x)


def test_an_endless_loop_is_refused_and_ended(tmp_path, workers):
    file = File()
    graph, options = file.graph(), schema.WhileOptionsT(1, 2)
    graph.gives(y=graph.apply("WHILE", [graph.input("x", (1,))], "y", options=options))
    for kind, dtype in (("EQUAL", "bool"), ("MAXIMUM", "float32")):
        graph = file.graph()
        graph.gives(y=graph.apply(kind, [graph.input("x", (1,))] * 2, "y", dtype))
    x = np.ones(1, "f")
    with open_litert(file.save(tmp_path / "loop.tflite")) as signatures:
        port = signatures[""].port()
        port.pair_with(x)
        port._runtime._limit = 0.05
        with pytest.raises(InputError, match="does not finish"):
            port.predict(x)
    assert [own.poll() is None for own in workers] == [False]


def test_one_worker_serves_a_check_and_ends_with_it(check, workers):
    assert check(NET.port("int8")).to_dict()["agrees_at"] == "quantized"
    assert [own.poll() is None for own in workers] == [False]


def test_a_missing_extra_is_named(check, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.schema_py_generated", None)
    with pytest.raises(SetupError, match=r"\[litert\]"):
        check(NET.port())


def test_a_range_from_blank_data_is_blamed_and_not_the_kernel_that_overflows(check):
    graph = File().graph()
    x = graph.apply("QUANTIZE", [graph.input("x", NET.x.shape)], "levels", "int8", (1e-10, 0))
    file = graph.gives("serve", y=graph.apply("DEQUANTIZE", [x], "y"))
    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 17]>
        net (float[n, 2, 5, 6] x) => (float[n, 2, 5, 6] y) { y = Identity(x) }"""
    )
    verdict = check(file, model, precision="quantized")
    assert blamed(verdict) == [("the input", "quantization-clipped")]
