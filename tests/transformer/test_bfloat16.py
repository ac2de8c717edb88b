"""Ports in bfloat16, whose errors are judged together: what passes, and what is still caught."""

from dataclasses import replace
from functools import cache

import pytest

pytest.importorskip("transformers")

import numpy as np
import torch
from torch import nn

from benchmarks.decoders.experts import MIXTURES
from benchmarks.decoders.families import FAMILIES
from interop.frontends.loading import network_of
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.ports import one_batch
from interop.inference.prediction_weights import with_model_weights
from interop.numerics.precision import BFLOAT16
from interop.runs.prediction import Prediction
from tests.transformer.halves import predicted


def checked(model, prediction):
    return check_predictions(
        Settings(network_of(model), BFLOAT16),
        one_batch("port", prediction),
        judge=lambda batch: with_model_weights(replace(batch, with_causes=False)),
    )


@cache
def one_block():
    llama = FAMILIES["llama"].with_blocks(1)
    return llama.model(), llama.inputs()


def with_a_factor(layer, where, error, records):
    def scaled(y):
        y[where] *= 1 + error
        return y

    model, inputs = one_block()
    return checked(model, predicted(model, inputs, "cast", records, {layer: scaled}))


@pytest.mark.parametrize(
    ("name", "way", "records"),
    [("llama", "cast", "layers"), ("bert", "fused", "blocks"), ("mixtral", "fused", "layers")],
)
def test_a_right_port_agrees(name, records, way):
    family = (FAMILIES | MIXTURES)[name]
    model = family.model()
    verdict = checked(model, predicted(model, family.inputs(), way, records))
    assert verdict.outcome == "equivalent", str(verdict)


@pytest.mark.parametrize(
    ("layer", "error", "records"),
    [("mlp.down_proj", 0.01, "layers"), ("mlp.down_proj", 0.025, "blocks")],
)
def test_a_small_factor_on_one_layer_is_caught(layer, error, records):
    verdict = with_a_factor(f"model.layers.0.{layer}", ..., error, records)
    assert verdict.outcome == "diverged"
    assert verdict.finding.divergence.stage == "layer"


@pytest.mark.parametrize("where", [np.s_[..., 5], np.s_[1, 7]], ids=["channel", "position"])
def test_five_percent_on_one_line_of_a_block_does_not_pass(where):
    assert with_a_factor("model.layers.0", where, 0.05, "blocks").outcome != "equivalent"


@pytest.mark.parametrize(
    ("layer", "records", "error"),
    [("model.layers.0.mlp.down_proj", "layers", 0.05), ("model.layers.0", "blocks", 0.5)],
)
def test_one_element_beyond_its_own_bound_does_not_pass(layer, records, error):
    def moved(y):
        y[1, 7, 5] += error * y.std()
        return y

    model, inputs = one_block()
    prediction = predicted(model, inputs, "cast", records, {layer: moved})
    assert checked(model, prediction).outcome != "equivalent"


@pytest.mark.parametrize("recorded", ["012", "02", ""])
@pytest.mark.parametrize(("slope", "outcome"), [(0, "equivalent"), (0.01, "diverged")])
def test_a_leak_in_a_relu_is_caught(slope, outcome, recorded):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 16)).requires_grad_(False)
    x = torch.randn(32, 32)
    values, layers = x.bfloat16(), {}
    for name, layer in model.named_children():
        if isinstance(layer, nn.ReLU):
            values = nn.functional.leaky_relu(values, slope)
        else:
            values = nn.functional.linear(values, layer.weight.bfloat16(), layer.bias.bfloat16())
        layers |= {name: values.float().numpy()} if name in recorded else {}
    assert checked(model, Prediction(x.numpy(), values.float().numpy(), layers)).outcome == outcome
