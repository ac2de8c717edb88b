"""Faults that a converter hides in its weights, and ranges that several layers share."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch import nn

from tests.quantized.onnx_support import ROWS, Convnet, blamed, checked, quantized


@pytest.mark.parametrize(("epsilon", "said"), [(1e-3, "ε = 0.001"), (0.02, "ε = 0.02")])
def test_an_epsilon_that_is_folded_into_the_weights_is_named(tmp_path, epsilon, said):
    port = Convnet()
    port.stem_norm.eps = epsilon
    verdict = checked(quantized(port, tmp_path, per_channel=True))
    assert blamed(verdict) == {"stem_norm": "norm-epsilon-differs"}
    assert said in verdict.finding.cause.summary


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
