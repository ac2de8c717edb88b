"""Mixtures of experts, whose trace depends on where each token was sent."""

from copy import deepcopy
from dataclasses import replace

import pytest

pytest.importorskip("transformers")

import numpy as np
import torch
from torch import nn

from benchmarks.decoders.experts import MIXTURES
from interop.frontends.loading import network_of
from interop.graph.evaluator import Evaluator
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.ports import one_batch
from interop.inference.prediction_weights import with_model_weights
from interop.runs.prediction import Prediction

WIDTH, EXPERTS = 8, 6


def model_of(mixture, implementation):
    """`eager` loops over the experts in Python, and `grouped_mm` sorts the tokens by expert."""
    model = mixture.model()
    model.set_experts_implementation(implementation)
    return model


def checked(model, inputs, outputs, layers, with_causes=True, weights=None):
    port = one_batch("port", Prediction(inputs, outputs, layers, weights=weights or {}))
    return check_predictions(
        Settings(network_of(model)),
        port,
        judge=lambda batch: with_model_weights(replace(batch, with_causes=with_causes)),
    )


def blamed(verdict):
    return [(wrong.layer, wrong.cause.id) for wrong in verdict.wrong_layers]


class Routed(nn.Module):
    """Its Python skips idle experts, or else goes through the tokens."""

    def __init__(self, by_token):
        super().__init__()
        self.by_token, self.count, self.normalizes, self.nudge = by_token, 2, True, 0
        self.router = nn.Linear(WIDTH, EXPERTS)
        self.experts = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(EXPERTS))

    def forward(self, x):
        weights, chosen = (self.router(x) + self.nudge).softmax(-1).topk(self.count)
        if self.normalizes:
            weights = weights / weights.sum(-1, keepdim=True)
        y = x.clone()
        if self.by_token:
            for token, experts in enumerate(chosen.tolist()):
                for rank, index in enumerate(experts):
                    y[token] += weights[token, rank].item() * self.experts[index](x[token])
            return y
        for index, expert in enumerate(self.experts):
            tokens, ranks = torch.where(chosen == index)
            if len(tokens):
                y.index_add_(0, tokens, weights[tokens, ranks, None] * expert(x[tokens]))
        return y


def handwritten(by_token=False, tokens=3):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), Routed(by_token), Routed(by_token))
    return model.requires_grad_(False), torch.randn(tokens, WIDTH)


def against(model, port, x, with_blocks=True, **options):
    layers, y = {}, x
    for name, block in port.named_children():
        y = block(y)
        layers[name] = y.numpy()
    return checked(model, x.numpy(), y.numpy(), layers if with_blocks else {}, **options)


@pytest.mark.parametrize(
    ("implementation", "with_blocks"), [("grouped_mm", False), ("eager", True)]
)
@pytest.mark.parametrize("name", MIXTURES)
def test_a_right_port_agrees(name, implementation, with_blocks):
    mixture = MIXTURES[name]
    model, inputs = model_of(mixture, implementation), mixture.inputs()
    port = mixture.port(model)
    outputs = port(inputs)
    verdict = checked(model, inputs, outputs, port.block_outputs() if with_blocks else {})
    assert verdict.outcome == "equivalent", str(verdict)


@pytest.mark.parametrize("implementation", ["grouped_mm", "eager", "batched_mm"])
def test_the_graph_follows_other_tokens_to_other_experts(implementation):
    mixture = MIXTURES["mixtral"]
    model, traced = model_of(mixture, implementation), mixture.inputs(rows=1, length=2)
    graph = network_of(model).graph(traced, {})
    [ids], [logits] = graph.inputs.values(), graph.outputs.values()
    for seed in range(1, 4):
        inputs = mixture.inputs(rows=1, length=2, seed=seed)
        evaluator = Evaluator(graph).fork(pins={ids: inputs["input_ids"].copy})
        np.testing.assert_allclose(evaluator.value(logits), mixture.port(model)(inputs), atol=1e-4)


@pytest.mark.parametrize("by_token", [False, True])
def test_only_the_wrong_layer_is_blamed_when_it_changes_the_routes(by_token):
    model, x = handwritten(by_token)
    port = deepcopy(model)
    port[0].weight.copy_(model[0].weight.T)
    chosen = [
        set(own[1].router(own[0](x)).topk(2).indices.ravel().tolist()) for own in (model, port)
    ]
    assert chosen[1] - chosen[0]
    assert blamed(against(model, port, x)) == [("0", "weights-transposed")]


@pytest.mark.parametrize(
    ("setting", "value", "words", "with_blocks"),
    [
        ("count", 1, "to 1 of", False),
        ("count", 3, "to 3 of", True),
        ("normalizes", False, "does not divide", True),
    ],
)
def test_another_routing_is_named(setting, value, words, with_blocks):
    model, x = handwritten()
    port = deepcopy(model)
    setattr(port[1], setting, value)
    verdict = against(model, port, x, with_blocks)
    assert blamed(verdict) == [("1", "routing-differs")]
    assert words in verdict.finding.cause.summary


def test_more_experts_are_named_where_tokens_are_sorted_by_expert():
    mixture = MIXTURES["mixtral"]
    model, inputs = model_of(mixture, "grouped_mm"), mixture.inputs(rows=1, length=6)
    port = mixture.port(model)
    port.routing["block.1"] = replace(mixture.routing, count=3)
    verdict = checked(model, inputs, port(inputs), port.block_outputs())
    assert blamed(verdict) == [("model.layers.1.mlp.gate", "routing-differs")]


@pytest.mark.parametrize("with_blocks", [True, False])
@pytest.mark.parametrize(("margin", "outcome"), [(1e-7, "equivalent"), (1e-5, "diverged")])
def test_only_a_near_tie_may_fall_either_way(margin, outcome, with_blocks):
    model, x = handwritten(tokens=4)
    scores, order = model[1].router(model[0](x))[0].sort(descending=True)
    model[1].router.bias[order[2]] += scores[1] - scores[2] - margin
    port = deepcopy(model)
    port[1].nudge = torch.zeros(len(x), EXPERTS)
    port[1].nudge[0, order[2]] = margin + 3e-7
    assert (port(x) - model(x)).abs().max() > 0.05
    weights = {name: values.numpy() for name, values in port.state_dict().items()}
    verdict = against(model, port, x, with_blocks, with_causes=False, weights=weights)
    assert verdict.outcome == outcome
