"""A PyTorch module as a graph of float64 operations."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from interop.base.errors import InputError
from interop.frontends.torch.network import TorchNetwork
from interop.frontends.torch.tensors import default_float
from interop.graph.evaluator import Evaluator
from interop.graph.faults import FaultContext
from interop.numerics.measured import MARGIN, Spread, own_rounding
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32
from interop.ops.activation import Nonlinearity
from interop.ops.attention import AttentionScale, Mask
from interop.ops.concatenation import Concatenation
from interop.ops.convolution import Convolution
from interop.ops.dense import Dense
from interop.ops.dropout import Dropout
from interop.ops.normalization import Normalization
from interop.ops.padding import Padding
from interop.ops.pooling import Pooling
from interop.ops.recurrence import Gates, Recurrence
from interop.ops.resize import Resize
from interop.ops.softmax import Softmax
from interop.ops.spelled_out import all_operations
from interop.ops.weights import Weights
from interop.runs.nested import leaves
from tests.torch.modules import CASES, ConvNet, normal, seeded, tokens


def graph_of(model, inputs):
    network = TorchNetwork(model)
    return network.graph(network.shaped(inputs), network.start)


def case(name):
    build, inputs = CASES[name]
    return graph_of(seeded(build), inputs)


def described(graph, kind):
    return [op for op in all_operations(Evaluator(graph), graph.nodes) if isinstance(op, kind)]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("name", CASES)
def test_the_graph_is_the_model_in_float64_and_its_noise_covers_float32(name, monkeypatch):
    build, inputs = CASES[name]
    model = seeded(build).eval()
    graph = graph_of(model, inputs)

    def outputs(dtype):
        own = copy.deepcopy(model).to(dtype)
        if isinstance(inputs, dict):
            return dict(leaves(own(**{key: torch.tensor(it) for key, it in inputs.items()})))
        return dict(leaves(own(torch.tensor(inputs, dtype=dtype))))

    single = outputs(torch.float32)
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)
    monkeypatch.setattr(torch, "float32", torch.float64)
    with default_float(torch.float64):
        double = outputs(torch.float64)
    monkeypatch.undo()
    assert list(graph.outputs) == list(single)
    for key, tensor in graph.outputs.items():
        exact = Evaluator(graph).value(tensor)
        np.testing.assert_allclose(exact, double[key].detach(), 1e-11, 1e-12)
        reruns = (Evaluator(graph).computed(tensor, Noise(seed)) for seed in range(3))
        bound = MARGIN * Spread(exact, reruns).deviation() + own_rounding(exact, FLOAT32)
        assert 0.003 < (np.abs(single[key].detach().numpy() - exact) / bound).max() < 0.5


def test_layers_have_the_names_that_watch_gives():
    assert [it.name for it in case("convnet").layers] == [
        *("stem", "leaky_relu()", "block.conv", "block.norm", "block.relu", "block.relu#2"),
        *("block", "max_pool2d()", "drop", "head"),
    ]
    names = [it.name for it in case("recurrent").layers]
    assert names == ["gru", "lstm", "lstm:1", "attention"]


def test_an_operation_in_place_leaves_the_earlier_layer_its_value():
    graph = case("convnet")
    values = {it.name: Evaluator(graph).value(it.tensor) for it in graph.layers}
    assert values["block.norm"].min() < 0 == values["block.relu"].min()
    assert len({it.tensor for it in graph.layers}) == len(graph.layers) - 1


def test_a_convnet_is_described():
    graph = case("convnet")
    stem, _ = described(graph, Convolution)
    assert (stem.strides, stem.pads, stem.bias) == ((2, 2), ((1, 1), (1, 1)), "stem.bias")
    assert graph.given[stem.kernel].transpose(stem.kernel_axes).shape == (3, 3, 3, 4)
    (norm,) = described(graph, Normalization)
    assert (norm.axes, norm.epsilon, norm.uses_moving) == ((0, 2, 3), 1e-5, True)
    activations = [str(it.activation) for it in described(graph, Nonlinearity)]
    assert activations == [
        "leaky_relu with slope 0.1",
        "no activation",
        "relu",
        "relu",
        "no activation",
    ]
    (dropout,), (pool,) = described(graph, Dropout), described(graph, Pooling)
    assert (dropout.rate, dropout.x != dropout.output) == (0.25, True)
    assert (pool.size, pool.strides, pool.form) == ((2, 2), (2, 2), "max")
    assert described(graph, Weights)[2].biases == ("block.norm.bias",)
    assert described(graph, Dense)[0].outputs_first


def test_a_decoder_is_described():
    graph = case("decoder")
    up, conv = described(graph, Convolution)
    assert (up.form, up.pads, conv.pads) == ("transposed", ((1, 0),) * 2, ((1, 1),) * 2)
    assert described(graph, Padding)[0].pads == ((0, 0), (0, 0), (0, 1), (1, 0))
    norms = described(graph, Normalization)
    assert [(it.axes, it.groups) for it in norms] == [((1, 2, 3), 2), ((2, 3), 0)]
    assert described(graph, Pooling)[0].form == "average with padding"
    assert described(graph, Resize)[0].grid == "half-pixel"
    assert described(graph, Softmax)[0].axis == described(graph, Concatenation)[0].axis == 1


def test_what_is_spelled_out_by_hand_is_described_too():
    graph = case("language")
    scales = [(it.layer, it.depth, it.heads, it.scale) for it in described(graph, AttentionScale)]
    assert scales == [("attend", 4, 2, 0.5), ("encoder.self_attn", 4, 2, 0.5)]
    assert "gelu's tanh form" in {op.activation.name for op in described(graph, Nonlinearity)}
    rms = described(graph, Normalization)[0]
    assert (rms.layer, rms.epsilon, rms.centres) == ("norm", np.float32(1e-6), False)
    assert "head.weight" not in graph.given


def test_a_mask_can_be_opened():
    build, inputs = CASES["language"]
    graph, unmasked = case("language"), graph_of(seeded(build), {"ids": inputs["ids"]})
    causal, padding = described(graph, Mask)
    [opened] = padding.faults(FaultContext(Evaluator(graph), "", np.empty(0)))
    found = Evaluator(graph).fork(opened.overrides()).value(graph.outputs["hidden"])
    np.testing.assert_allclose(found, Evaluator(unmasked).value(unmasked.outputs["hidden"]))
    assert (causal.layer, causal.open) == ("attend", 0)


def test_each_direction_of_a_recurrent_layer_is_described():
    graph = case("recurrent")
    assert [it.order for it in described(graph, Gates)] == ["rzh", *["ifco"] * 4]
    gru, *others = described(graph, Recurrence)
    value = Evaluator(graph).value
    kernel, _, first, second = gru.unpack(*map(value, gru.weights))
    z, r, h = np.split(value(gru.x)[:, 0] @ kernel + first, 3, 1)
    own_z, own_r, own_h = np.split(second, 3)
    expected = np.tanh(h + own_h / (1 + np.exp(-r - own_r))) / (1 + np.exp(z + own_z))
    np.testing.assert_allclose(value(gru.outputs["sequence"])[:, 0], expected)
    assert len(others) == 4
    assert described(graph, AttentionScale)[0].scale == pytest.approx(3**-0.5)


def test_a_row_that_is_all_masked_loses_its_scores_as_in_float32():
    graph = graph_of(Function(lambda x: (x + torch.full((4,), -1e9)).softmax(-1)), normal(2, 4))
    for noise in (None, Noise(0)):
        np.testing.assert_allclose(Evaluator(graph).computed(graph.outputs[""], noise), 0.25, 1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_inside_a_model_is_followed():
    model = seeded(lambda: nn.Sequential(nn.Linear(4, 4), torch.jit.script(nn.Tanh())))
    graph = graph_of(model, normal(2, 4))
    value = Evaluator(graph).value
    np.testing.assert_allclose(value(graph.outputs[""]), np.tanh(value(graph.layers[0].tensor)))


def test_inputs_come_in_the_ports_forms():
    x = normal(3, 3, 8, 8)
    network = TorchNetwork(seeded(ConvNet))
    for form in (x, np.moveaxis(x, 1, -1), x.reshape(3, -1)):
        np.testing.assert_array_equal(network.shaped(form), x)
    language = TorchNetwork(seeded(CASES["language"][0]))
    assert language.shaped(tokens(3, 5).astype("f4")).dtype == np.int64
    assert graph_of(language.module, {"0": tokens(3, 5), "1": tokens(3, 5)}).outputs
    assert graph_of(Function(lambda x: x["a"] + x["b"]), {"a": x, "b": x}).outputs
    with pytest.raises(InputError, match="no input 'padding'; it takes ids, mask"):
        graph_of(language.module, {"ids": tokens(3, 5), "padding": tokens(3, 5)})
    with pytest.raises(InputError, match=r"cannot evaluate a batch: .*channels.*modules.py, line"):
        graph_of(network.module, normal(3, 5, 8, 8))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: x + torch.randn_like(x),
            r"layer '1' \(Function\) is random, through randn_like",
        ),
        (F.dropout, "layer '1' .* is random, through dropout"),
        (lambda x: x if torch.rand(()) < 2 else -x, "is random, through rand"),
        (lambda x: x + random.random(), "two evaluations of one batch differ"),
        (lambda x: torch.from_numpy(np.tanh(x.numpy())), "layer '1' computes outside PyTorch"),
    ],
)
def test_what_cannot_be_replayed_is_refused_by_name(function, message):
    with pytest.raises(InputError, match=message):
        graph_of(nn.Sequential(nn.Linear(4, 4), Function(function)), normal(2, 4))


def test_the_model_comes_back_unchanged():
    model = seeded(ConvNet).half()
    model.block.eval()
    model.head.weight.grad = gradient = torch.ones_like(model.head.weight)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    network, x = TorchNetwork(model), normal(3, 3, 8, 8)
    graph = network.graph(x, {name: 0 * it + 0.5 for name, it in network.start.items()})
    assert np.ptp(Evaluator(graph).value(graph.outputs[""]), axis=1).max() < 1e-9
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (model.training, model.block.training) == (True, False)
    assert model.head.weight.grad is gradient
    assert torch.equal(state, torch.get_rng_state())
    assert not any(it._forward_hooks or it._forward_pre_hooks for it in model.modules())
