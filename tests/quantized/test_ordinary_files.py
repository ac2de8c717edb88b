"""What real quantizers make of ordinary models and ordinary mistakes."""

import copy

import numpy as np
import pytest

pytest.importorskip("torch")

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from tests.quantized.onnx_support import (
    OPERATORS,
    ROWS,
    Convnet,
    blamed,
    checked,
    exported,
    quantized,
)


@pytest.mark.parametrize("form", [{}, OPERATORS], ids=["qdq", "operators"])
def test_a_layer_that_is_left_in_float_may_be_quantized_by_the_runtime(tmp_path, form):
    options = {"nodes_to_exclude": ["/project/Conv", "/hidden/Gemm"], **form}
    assert checked(quantized(Convnet(), tmp_path, **options)).agrees
    port = Convnet()
    port.project.weight.data[2, 3] += 0.006  # About two of the runtime's steps.
    verdict = checked(quantized(port, tmp_path, **options))
    assert blamed(verdict) == {"project": "initial-weights-differ"}


def test_a_new_normalization_that_is_not_folded_keeps_its_scale_of_one(tmp_path):
    model = Convnet()
    model.tanh = nn.Sequential(nn.BatchNorm1d(24), nn.ReLU()).eval()
    assert checked(quantized(model, tmp_path), model).agrees


def with_scale(path, name, change):
    model = onnx.load(path)
    [tensor] = (own for own in model.graph.initializer if own.name == name)
    tensor.CopyFrom(
        numpy_helper.from_array(np.asarray(change(numpy_helper.to_array(tensor))), name)
    )
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("logits.weight_scale", lambda scale: scale * 1.05, "1.05 times"),
        ("logits.weight_scale", np.flip, "a factor for each channel"),
        ("logits.bias_quantized_scale", lambda scale: scale * 2, "2 times"),
    ],
)
def test_a_wrong_scale_is_named(tmp_path, name, change, words):
    verdict = checked(with_scale(quantized(Convnet(), tmp_path, per_channel=True), name, change))
    assert blamed(verdict) == {"logits": "initial-weights-differ"}
    assert words in verdict.finding.cause.summary


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.shared = nn.Conv2d(3, 3, 1)

    def forward(self, x):
        return self.shared(self.shared(x).tanh())


def test_a_bias_that_integer_kernels_share_has_one_scale_too_few(tmp_path):
    """ONNX Runtime's quantizer makes this mistake itself."""
    verdict = checked(quantized(Twice(), tmp_path, **OPERATORS), Twice())
    assert blamed(verdict) == {"shared#2": "initial-weights-differ"}
    assert "share a bias" in verdict.finding.cause.summary


def test_weights_of_another_checkpoint_are_named(tmp_path):
    port = Convnet()
    port.logits.reset_parameters()
    assert blamed(checked(quantized(port, tmp_path))) == {"logits": "initial-weights-differ"}


def test_a_kernel_for_bgr_is_not_blamed_for_being_quantized(tmp_path):
    port = Convnet()
    port.stem.weight.data = port.stem.weight.data.flip(1)
    verdict = checked(quantized(port, tmp_path))
    assert (verdict.finding.cause.id, blamed(verdict)) == ("data-channels-swapped", {})


def test_a_relu6_that_only_the_range_shows_is_named(tmp_path):
    model, rows = Convnet(), ROWS * 1.9
    model.stem_relu = nn.ReLU()
    verdict = checked(quantized(Convnet(), tmp_path, rows), model, rows, accept_error=0.5)
    assert blamed(verdict) == {"stem": "activation-differs"}
    assert verdict.quantization.output_error < 0.05
    assert "ReLU6" in verdict.finding.cause.summary


class SevenBits(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def forward(self, x):
        return torch.fake_quantize_per_tensor_affine(x, self.step, 64, 0, 127)


@pytest.mark.parametrize(("step", "causes"), [(0.02, []), (0.002, ["quantization-clipped"])])
def test_pytorch_writes_a_range_of_seven_bits_as_a_clip_of_levels(tmp_path, step, causes):
    port = Convnet()
    port.after_project = SevenBits(step)
    verdict = checked(exported(port, tmp_path))
    assert (verdict.agrees, list(blamed(verdict).values())) == (not causes, causes)


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_pytorch_has_converted_to_integers_agrees(tmp_path):
    """Its file casts levels to their own type, and computes each bias's zero point."""
    model = nn.Sequential(Convnet().stem)
    port = torch.ao.quantization.QuantWrapper(copy.deepcopy(model)).eval()
    port.qconfig = torch.ao.quantization.default_qconfig
    torch.ao.quantization.prepare(port, inplace=True)(torch.tensor(ROWS))
    assert checked(exported(torch.ao.quantization.convert(port), tmp_path), model).agrees


def test_a_pool_and_not_the_flatten_after_it_has_its_cost(tmp_path):
    model = nn.Sequential(Convnet().stem, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4))
    verdict = checked(quantized(model, tmp_path), tmp_path / "floats.onnx")
    layers = [own.layer for own in verdict.quantization.layers]
    assert layers == ["the input", "/0/Conv", "/1/GlobalAveragePool", "/3/Gemm"]


class Fifth(nn.Module):
    def forward(self, x):
        return 0.2 * x


def test_a_python_number_may_be_folded_into_weights(tmp_path):
    model, port = Convnet(), Convnet()
    model.after_project = Fifth()
    for weight in port.project.parameters():
        weight.data *= 0.2
    assert checked(quantized(port, tmp_path), model).agrees


def test_a_kernel_of_the_size_of_its_bias_is_not_taken_for_that(tmp_path):
    convnet = Convnet()
    model = nn.Sequential(convnet.stem, nn.Conv2d(8, 8, 1, groups=8), convnet.stem_norm).eval()
    assert checked(quantized(model, tmp_path, per_channel=True), model).agrees


def test_an_integer_pad_may_quantize_its_constant_as_it_runs(tmp_path):
    model = Convnet()
    model.project = nn.Sequential(nn.ConstantPad2d(1, 0.25), nn.Conv2d(8, 8, 3))
    assert checked(quantized(model, tmp_path, **OPERATORS), model).agrees


def test_swapped_layers_are_blamed_though_only_one_has_a_relu(tmp_path):
    torch.manual_seed(0)
    first, second = nn.Conv2d(3, 3, 3), nn.Conv2d(3, 3, 3)
    model, port = (nn.Sequential(a, nn.ReLU(), b) for a, b in [(first, second), (second, first)])
    verdict = checked(quantized(port, tmp_path), model)
    assert blamed(verdict) == {"0": "weights-swapped", "2": "weights-swapped"}
    assert verdict.quantization.output_error < 0.05


def test_a_range_may_stand_for_the_relu_after_a_normalization_that_is_only_a_factor(tmp_path):
    model, port = Convnet(), Convnet()
    model.tanh = nn.Sequential(nn.BatchNorm1d(24, eps=1e-12), nn.ReLU()).eval()
    model.tanh[0].weight.data.fill_(0.2)
    port.tanh = nn.Sequential(Fifth(), nn.ReLU())
    assert checked(quantized(port, tmp_path), model).agrees


def test_ones_and_zeros_do_not_say_which_relu_a_range_stands_for(tmp_path):
    torch.manual_seed(0)
    before, normalization = nn.BatchNorm2d(3), nn.InstanceNorm2d(3, affine=True)
    model = nn.Sequential(nn.Conv2d(3, 3, 1), before, nn.Tanh(), normalization, nn.ReLU()).eval()
    model.append(nn.Conv2d(3, 3, 1))
    assert checked(quantized(model, tmp_path), model).agrees
