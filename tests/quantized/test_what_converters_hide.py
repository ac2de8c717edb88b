"""Faults that a converter hides in weights and steps, and ranges that several layers share."""

import numpy as np
import pytest

pytest.importorskip("torch")

import onnx
import torch
from torch import nn

from tests.quantized.onnx_support import ROWS, Convnet, blamed, checked, exported, quantized


def test_an_epsilon_that_is_folded_into_the_weights_is_named(tmp_path):
    port = Convnet()
    port.stem_norm.eps = 0.002
    verdict = checked(quantized(port, tmp_path, per_channel=True))
    assert blamed(verdict) == {"stem_norm": "norm-epsilon-differs"}
    assert "ε = 0.002" in verdict.finding.cause.summary


def test_a_bias_that_is_lost_before_the_folding_is_named(tmp_path):
    port = Convnet()
    port.stem.bias.data.zero_()
    assert blamed(checked(quantized(port, tmp_path))) == {"stem": "bias-missing"}


class BatchStatistics(nn.Module):
    def forward(self, x):
        centred = x - x.mean((0, 2, 3), keepdim=True)
        variance = (centred * centred).mean((0, 2, 3), keepdim=True)
        return centred * (variance + 1e-5).rsqrt() + 0.25


def test_a_relu6_after_a_normalization_that_is_not_folded_is_not_blamed(tmp_path):
    model, port = Convnet(), Convnet()
    for own in model, port:
        own.stem_norm.weight.data.fill_(1)
        own.stem_norm.bias.data.fill_(0.25)
    port.stem_norm = BatchStatistics()
    rows = ROWS.copy()
    rows[0, :, 4:7, 4:7] *= 30
    verdict = checked(quantized(port, tmp_path, rows), model, rows)
    assert blamed(verdict) == {"stem_norm": "norm-mode-differs"}


class Scale(nn.Module):
    def forward(self, x):
        return x * torch.linspace(0.5, 1.5, 8).reshape(-1, 1, 1)


@pytest.mark.parametrize("port_has_it", [True, False])
def test_a_range_may_stand_for_the_relu_after_a_multiplication(tmp_path, port_has_it):
    model, port = Convnet(), Convnet()
    model.relu = nn.Sequential(Scale(), nn.ReLU())
    port.relu = model.relu if port_has_it else Scale()
    verdict = checked(quantized(port, tmp_path), model)
    assert verdict.agrees == port_has_it
    assert blamed(verdict) == ({} if port_has_it else {"relu.1": "activation-differs"})


def _pooled():
    model = Convnet()
    model.pool = nn.Sequential(nn.AvgPool2d(3, 1, 1), nn.MaxPool2d(2))
    return model


def test_a_pool_is_not_blamed_for_the_range_that_it_takes_over(tmp_path):
    ends = {"rmin": np.array(0, "f"), "rmax": np.array(0.5, "f")}
    overrides = {"TensorQuantOverrides": {"/Relu_output_0": [ends]}}
    verdict = checked(quantized(_pooled(), tmp_path, extra_options=overrides), _pooled())
    assert list(blamed(verdict).values()) == ["quantization-clipped"]


def test_a_pool_after_a_relu_has_its_own_error(tmp_path):
    verdict = checked(quantized(_pooled(), tmp_path), _pooled())
    layers = [own.layer for own in verdict.quantization.layers]
    assert "pool.0" in layers
    assert "pool.1" not in layers


class Join(nn.Module):
    def forward(self, boxes, scores):
        return torch.cat([boxes, scores], 1)


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.boxes, self.scores, self.join = nn.Conv2d(3, 4, 3), nn.Conv2d(3, 8, 3), Join()
        self.boxes.weight.data *= 300
        self.eval()

    def forward(self, x):
        return self.join(self.boxes(x), self.scores(x))


def test_a_concatenation_is_blamed_for_the_range_that_it_hands_to_its_parts(tmp_path):
    """LiteRT's converter does this unasked."""
    [output] = onnx.load(exported(Detector(), tmp_path)).graph.output
    ends = {"rmin": np.array(-800, "f"), "rmax": np.array(800, "f")}
    overrides = {"TensorQuantOverrides": {"/scores/Conv_output_0": [ends], output.name: [ends]}}
    verdict = checked(quantized(Detector(), tmp_path, extra_options=overrides), Detector())
    assert blamed(verdict) == {"join": "quantization-too-coarse"}
    assert "a tensor of their own" in verdict.finding.cause.summary


def test_the_step_of_a_channel_of_zeros_does_not_excuse_them(tmp_path):
    port = Convnet()
    port.project.weight.data[3] = 0
    assert list(blamed(checked(quantized(port, tmp_path, per_channel=True)))) == ["project"]


class Shift(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.bias = nn.Parameter(size * torch.linspace(-1, 1, 8).reshape(-1, 1, 1))

    def forward(self, x):
        return x + self.bias


def test_the_step_of_a_bias_of_zeros_does_not_excuse_them(tmp_path):
    model, port = Convnet(), Convnet()
    model.after_project, port.after_project = Shift(0.02), Shift(0)
    assert blamed(checked(quantized(port, tmp_path), model)) == {"after_project": "bias-missing"}
