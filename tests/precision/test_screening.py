"""The quick look that spares a long span its reruns in each lower precision."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from interop.frontends.loading import network_of
from interop.graph.evaluator import Evaluator
from interop.layers import screening
from interop.numerics.precision import BFLOAT16, FLOAT16, TF32


def ruled_out(depth, port, precision):
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(32, 32, bias=False) for _ in range(depth)))
    for layer in model:
        torch.nn.init.orthogonal_(layer.weight)
    x = torch.randn(16, 32)
    graph = network_of(model.eval()).graph(x.numpy(), {})
    actual = port(model, x).detach().double().numpy()
    return screening.is_ruled_out(Evaluator(graph), graph.outputs[""], actual, precision)


def in_type(dtype):
    return lambda model, x: model.to(dtype)(x.to(dtype))


def five_percent_off(model, x):
    return 1.05 * model(x)


@pytest.mark.parametrize(
    ("depth", "port", "precision", "expected"),
    [
        (2, in_type(torch.float16), FLOAT16, False),
        (2, in_type(torch.bfloat16), BFLOAT16, False),
        (2, five_percent_off, TF32, True),
        (2, five_percent_off, FLOAT16, True),
        (150, in_type(torch.bfloat16), BFLOAT16, True),
    ],
)
def test_only_a_precision_that_cannot_agree_is_ruled_out(
    depth, port, precision, expected, monkeypatch
):
    monkeypatch.setattr(screening, "LONG", 0)
    with np.errstate(all="ignore"):
        assert ruled_out(depth, port, precision) is expected


def test_a_short_span_is_judged_in_full():
    assert not ruled_out(2, five_percent_off, TF32)
