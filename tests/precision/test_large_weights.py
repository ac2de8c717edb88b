"""A large model's weights are neither copied nor widened as a whole."""

import tracemalloc

import pytest

pytest.importorskip("torch")

import numpy as np
import torch
from torch import nn

from interop.frontends.torch import sharing
from interop.frontends.torch.network import TorchNetwork
from interop.graph.evaluator import Evaluator
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.noise import Noise
from interop.numerics.precision import BFLOAT16

IDS = np.array([[3, 1, 4]])


@pytest.mark.parametrize("noise", [None, Noise(0, Arithmetic(BFLOAT16))], ids=["exact", "noisy"])
def test_a_matrix_is_read_by_rows_with_the_same_result(noise):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(33_000, 128), nn.Linear(128, 33_000))
    graph = TorchNetwork(model).graph(IDS, {})
    tracemalloc.start()
    by_rows = Evaluator(graph).computed(graph.outputs[""], noise)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * model[1].weight.numel()
    # A matrix that is pinned is read as a whole.
    whole = Evaluator(graph).fork(pins={"1.weight": graph.given["1.weight"].copy})
    np.testing.assert_allclose(by_rows, whole.computed(graph.outputs[""], noise), atol=1e-9)


def test_shared_weights_are_handed_back_as_they_were(monkeypatch):
    monkeypatch.setattr(sharing, "LARGE_MODEL", 0)
    model, addresses = nn.Embedding(5, 8, max_norm=0.1), set()
    model.register_forward_hook(lambda own, *_: addresses.add(own.weight.data_ptr()))
    before = model.weight.detach().clone()
    outputs = TorchNetwork(model).plain_outputs(IDS, {})
    assert addresses == {model.weight.data_ptr()}
    np.testing.assert_allclose(np.linalg.norm(outputs[""], axis=-1), 0.1, rtol=1e-4)
    assert torch.equal(model.weight, before)
