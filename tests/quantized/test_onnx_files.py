"""Files from ONNX Runtime's own quantizers: honest ones pass, and a bug keeps its cause."""

import numpy as np
import pytest

pytest.importorskip("torch")

import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import nn

from interop import TfmirrorError
from interop.onnx_tools.quantized.file import QuantizedOnnx
from tests.quantized.onnx_support import (
    OPERATORS,
    ROWS,
    UNSIGNED,
    Convnet,
    blamed,
    checked,
    exported,
    quantized,
)

AS_AFTER_TRAINING = {"ActivationSymmetric": True, "AddQDQPairToWeight": True}
FORMS = {
    "by tensor": {},
    "by channel": {"per_channel": True, **UNSIGNED},
    "operators": {"per_channel": True, **OPERATORS},
    "float weights and biases": {"extra_options": AS_AFTER_TRAINING | {"QuantizeBias": False}},
}


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    return quantized(Convnet(), tmp_path_factory.mktemp("honest"), per_channel=True)


def edited(path, folder, edit):
    model = onnx.load(path)
    edit(model)
    onnx.save(model, folder / "edited.onnx")
    return folder / "edited.onnx"


def change(model, ending, function):
    tensor = next(own for own in model.graph.initializer if own.name.endswith(ending))
    values = function(numpy_helper.to_array(tensor).copy())
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(values), tensor.name))


@pytest.mark.parametrize("form", FORMS)
def test_an_honest_file_agrees_and_its_error_is_the_real_one(form, tmp_path):
    path = quantized(Convnet(), tmp_path, **FORMS[form])
    verdict = checked(path)
    assert verdict.outcome == "equivalent", str(verdict)
    [port] = onnxruntime.InferenceSession(path).run(None, {"x": ROWS})
    exact = Convnet()(torch.tensor(ROWS)).detach().numpy()
    error = np.linalg.norm(port - exact) / np.linalg.norm(exact)
    assert verdict.quantization.output_error == pytest.approx(error, rel=1e-3)


def test_a_dynamically_quantized_file_agrees(tmp_path):
    floats, path = exported(Convnet(), tmp_path), tmp_path / "port.onnx"
    quantization.quantize_dynamic(floats, path, weight_type=quantization.QuantType.QUInt8)
    verdict = checked(path)
    assert verdict.outcome == "equivalent", str(verdict)
    layers = {own.layer: own.levels for own in verdict.quantization.layers}
    assert layers == dict.fromkeys(["stem", "depthwise", "project", "hidden", "logits"])


@pytest.mark.parametrize(
    "options",
    [
        {"is_symmetric": True},
        {"accuracy_level": 4},
        {"quant_format": quantization.QuantFormat.QDQ},
    ],
)
def test_four_bits_pass_only_with_their_error_accepted(options, tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(40, 32), nn.GELU(), nn.Linear(32, 16)).eval()
    rows = np.random.default_rng(0).normal(size=(4, 5, 40)).astype("float32")
    quantizer = MatMulNBitsQuantizer(
        onnx.load(exported(model, tmp_path, rows)), block_size=16, **options
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(path := tmp_path / "port.onnx"))
    found = checked(path, model, rows).to_dict()
    assert (found["verdict"], found["doubt"]) == ("inconclusive", "quantization-error")
    assert f"{100 * found['quantization']['output_error']:.2g}%" in found["summary"]
    assert checked(path, model, rows, accept_error=0.2).outcome == "equivalent"


def _flip(model):
    model.depthwise.weight.data = model.depthwise.weight.data.flip(2, 3)


FAULTS = {
    "padding": (
        lambda m: setattr(m.depthwise, "padding_mode", "replicate"),
        "depthwise",
        "padding-differs",
    ),
    "flipped": (_flip, "depthwise", "kernel-flipped"),
    "slight ε": (lambda m: setattr(m.stem_norm, "eps", 1e-3), "stem_norm", "norm-epsilon-differs"),
    "folded bias": (lambda m: m.stem.bias.data.zero_(), "stem", "bias-missing"),
    "leaky": (lambda m: setattr(m, "relu", nn.LeakyReLU(0.01)), "relu", "activation-differs"),
    "stray ReLU": (
        lambda m: setattr(m, "after_project", nn.ReLU()),
        "project",
        "activation-differs",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bug_has_its_cause_and_layer(fault, tmp_path):
    plant, layer, cause = FAULTS[fault]
    plant(wrong := Convnet())
    assert blamed(checked(quantized(wrong, tmp_path, per_channel=True))) == {layer: cause}


def test_a_stray_relu_is_a_fault_though_it_hardly_moves_the_outputs(tmp_path):
    right, wrong = Convnet(), Convnet()
    for model in (right, wrong):
        model.project.weight.data *= 0.01
        model.project.bias.data *= 0.01
    wrong.after_project = nn.ReLU()
    verdict = checked(quantized(wrong, tmp_path), right, accept_error=0.5)
    assert blamed(verdict) == {"project": "activation-differs"}


def test_a_stray_relu_is_a_fault_though_it_cuts_little(tmp_path):
    right, wrong = Convnet(), Convnet()
    for model in (right, wrong):
        model.project.bias.data += 0.42
    wrong.after_project = nn.ReLU()
    verdict = checked(quantized(wrong, tmp_path), right)
    assert blamed(verdict) == {"project": "activation-differs"}
    [project] = (own for own in verdict.quantization.layers if own.layer == "project")
    assert project.error < 0.05
    assert "none out of bounds" not in str(verdict)


def test_without_the_flag_a_bug_is_still_named_and_an_honest_file_would_agree(honest, tmp_path):
    found = checked(honest, precision=None).to_dict()
    assert (found["verdict"], found["agrees_at"]) == ("diverged", "quantized")
    assert found["cause"]["id"] == "weights-rounded"
    _flip(wrong := Convnet())
    found = checked(quantized(wrong, tmp_path), precision=None).to_dict()
    assert (found["cause"]["id"], found["agrees_at"]) == ("kernel-flipped", None)


@pytest.mark.parametrize(("levels", "outcome"), [(0, "equivalent"), (2, "diverged")])
def test_one_weight_two_levels_off_is_caught(levels, outcome, honest, tmp_path):
    def move(values):
        values[3, np.abs(values[3]).argmin()] += levels
        return values

    verdict = checked(
        edited(honest, tmp_path, lambda m: change(m, "hidden.weight_quantized", move))
    )
    assert verdict.outcome == outcome
    if levels:
        at = verdict.finding.divergence
        assert (at.stage, at.tensor, at.mismatch.count) == ("weights", "hidden", 1)


def test_a_larger_factor_is_not_excused_as_clipped(tmp_path):
    class Scaled(nn.Linear):
        factor = 0.25

        def forward(self, x):
            return super().forward(x).sin() * self.factor

    torch.manual_seed(0)
    model, rows = Scaled(12, 6).eval(), ROWS[:, 0, 0]
    path = quantized(model, tmp_path, rows, op_types_to_quantize=["Gemm", "Mul"])
    assert checked(path, model, rows).outcome == "equivalent"
    model.factor = 0.253
    assert checked(path, model, rows).outcome == "diverged"


def test_levels_that_are_read_with_another_scale_are_a_fault(honest, tmp_path):
    def misread(model):
        reader = next(
            own for own in model.graph.node if own.name.startswith("/tanh/Tanh_output_0_Deq")
        )
        step = next(own for own in model.graph.initializer if own.name == reader.input[1])
        model.graph.initializer.append(
            numpy_helper.from_array(numpy_helper.to_array(step) * np.float32(1.01), "other")
        )
        reader.input[1] = "other"

    assert checked(edited(honest, tmp_path, misread)).outcome == "diverged"


def test_integer_inputs_and_outputs_stand_for_real_values(honest, tmp_path):
    def without_floats(model):
        nodes = model.graph.node
        first = next(own for own in nodes if own.input[:1] == ["x"])
        last = next(own for own in nodes if own.output[0] == model.graph.output[0].name)
        for value, name in (
            (model.graph.input[0], first.output[0]),
            (model.graph.output[0], last.input[0]),
        ):
            value.name, value.type.tensor_type.elem_type = name, onnx.TensorProto.INT8
        nodes.remove(first)
        nodes.remove(last)

    verdict = checked(edited(honest, tmp_path, without_floats))
    assert verdict.outcome == "equivalent", str(verdict)
    assert verdict.quantization.output_error == checked(honest).quantization.output_error


def test_a_kernel_one_step_off_with_optimizations_on_is_blamed(honest, monkeypatch):
    right = QuantizedOnnx.site_values

    def simulated(self, inputs, way):
        values, outputs = right(self, inputs, way)
        if way == self.ways[-1]:
            site = next(own for own in self.sites if own.name == "/logits/Gemm")
            values[site.name][0, 0] += 1.1 * site.grid.step
            outputs = dict.fromkeys(outputs, values[site.name])
        return values, outputs

    monkeypatch.setattr(QuantizedOnnx, "site_values", simulated)
    verdict = checked(honest)
    assert blamed(verdict) == {"logits": "unknown"}
    assert "with optimizations on only" in verdict.finding.cause.summary


def test_the_kernels_that_are_judged_are_those_that_ship(honest):
    file = QuantizedOnnx(honest, onnx.load(honest))
    file.pair_with(ROWS)
    [shipped], [watched] = (
        outputs.values()
        for outputs in (file.predict(ROWS).outputs, file.site_values(ROWS, file.ways[-1])[1])
    )
    assert np.array_equal(shipped, watched)


def test_a_fault_that_shows_only_as_the_file_ships_is_caught(honest, monkeypatch):
    right = QuantizedOnnx.predict

    def simulated(self, inputs, **options):
        prediction = right(self, inputs, **options)
        for values in prediction.outputs.values():
            values *= 1.07
        return prediction

    monkeypatch.setattr(QuantizedOnnx, "predict", simulated)
    verdict = checked(honest, accept_error=0.5)
    assert (verdict.outcome, verdict.finding.divergence.stage) == ("diverged", "output")


def _in_eight_bit_floats(model):
    model.opset_import[0].version, model.ir_version = 19, 9
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "one", "zero"], ["small"], "to_float8"),
        helper.make_node("DequantizeLinear", ["small", "one", "zero"], ["back"]),
    ]
    next(own for own in model.graph.node if own.input[:1] == ["x"]).input[0] = "back"
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    zero = helper.make_tensor("zero", onnx.TensorProto.FLOAT8E4M3FN, [], [0])
    model.graph.initializer.extend([numpy_helper.from_array(np.ones((), "float32"), "one"), zero])


def _with_a_custom_operator(model):
    model.opset_import.append(helper.make_opsetid("acme", 1))
    node = next(own for own in model.graph.node if own.op_type == "Tanh")
    node.domain, node.op_type = "acme", "Squash"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (_in_eight_bit_floats, "'to_float8' .* its levels are float8"),
        (_with_a_custom_operator, "acme:Squash"),
        (lambda m: change(m, "x_scale", lambda step: 0 * step), "'x_scale' is no positive number"),
        (lambda m: change(m, "x_scale", lambda step: np.inf * step), "'x_scale' is infinite"),
        (lambda m: change(m, "hidden.weight_scale", lambda steps: steps[:5]), "edited.onnx"),
    ],
)
def test_what_cannot_be_judged_is_refused_by_name(edit, message, honest, tmp_path):
    with pytest.raises(TfmirrorError, match=message):
        checked(edited(honest, tmp_path, edit))
