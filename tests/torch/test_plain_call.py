"""The reference does what the user's own call does, or else says that it does not."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.torch.functions import Function, checked, normal, seeded, trained, watched


def encoder(**settings):
    layer = seeded(nn.TransformerEncoderLayer, 16, 2, 32, batch_first=True)
    part = nn.TransformerEncoder(layer, 2, nn.LayerNorm(16), **settings)
    return Function(
        lambda own, x, pad: own.part(x, src_key_padding_mask=pad).mean(1), part=part
    ).eval()


SENTENCES = [normal(4, 7, 16), torch.arange(7) >= torch.tensor([[7], [3], [5], [2]])]


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_an_encoder_zeroes_its_padding_where_its_fast_path_does(tmp_path):
    fast, slow = encoder(), encoder(enable_nested_tensor=False)
    with torch.no_grad():
        zeroed, kept = fast(*SENTENCES), slow(*SENTENCES)
    assert checked(tmp_path, fast, SENTENCES, zeroed)["verdict"] == "equivalent"
    assert watched(tmp_path, fast, SENTENCES)["verdict"] == "equivalent"
    assert checked(tmp_path, slow, SENTENCES, kept)["verdict"] == "equivalent"
    assert "gives zeros" in checked(tmp_path, fast, SENTENCES, kept)["cause"]["summary"]
    assert checked(tmp_path, slow, SENTENCES, zeroed)["verdict"] == "diverged"


def other_when_traced(own, x):
    return own.linear(x) * (1.5 if torch.overrides.has_torch_function((x,)) else 1)


@pytest.mark.parametrize("factor", [1, 1.5])
def test_a_model_that_tracing_changes_is_our_fault(factor, tmp_path):
    model, x = Function(other_when_traced, linear=seeded(nn.Linear, 4, 3)), normal(5, 4)
    y = normal(5, 3, seed=1)

    def port_loss(port, x, y):
        return functional.mse_loss(factor * port.linear(x), y)

    for verdict in (
        checked(tmp_path, model, x, factor * model.linear(x)),
        trained(tmp_path, model, x, y, port_loss=port_loss),
    ):
        assert verdict["verdict"] == "inconclusive"
        assert "no fault of the port" in verdict["summary"]


X = normal(30, 9)
BYTES = (normal(30, 9).abs() * 100).clamp(max=255).to(torch.uint8)
AS_FLOAT32 = {
    "minus infinity": (
        lambda x: x.masked_fill(x < 0, -torch.inf),
        X,
        lambda x: x.masked_fill(x < 0, -1e9),
    ),
    "a sentinel": (
        lambda x: torch.where(x == -999.9, 0, x),
        torch.where(X > 1, -999.9, X),
        lambda x: x,
    ),
    "a whole sentinel": (
        lambda x: x.masked_fill(x == -99999, 0),
        torch.where(X > 1, -99999, X),
        lambda x: x,
    ),
    "an infinity made a number": (lambda x: (1 / x.relu()).nan_to_num(), X, lambda x: 1 / x.relu()),
    "a NaN made zero": (lambda x: x.nan_to_num() + 1, X.log(), lambda x: x + 1),
    "bytes that wrap": (lambda x: (x + 200) / 255, BYTES, lambda x: (x.long() + 200) / 255),
    "a round trip": (lambda x: (x * 1.1).half().float(), X, lambda x: x * 1.1),
    "huge scores": (
        lambda x: functional.scaled_dot_product_attention(x, x.flip(1), x),
        30 * normal(2, 50, 32),
        lambda x: functional.scaled_dot_product_attention(x, x.flip(1), x) * 1.001,
    ),
}


@pytest.mark.parametrize(("function", "x", "wrong"), AS_FLOAT32.values(), ids=AS_FLOAT32)
def test_the_reference_means_what_float32_does(function, x, wrong, tmp_path):
    model = Function(lambda own, x: function(x))
    verdict = checked(tmp_path, model, x, function(x))
    assert verdict["verdict"] == "equivalent" and verdict["coverage"]["output"] > 0.9
    assert checked(tmp_path, model, x, wrong(x))["verdict"] == "diverged"


@pytest.mark.parametrize(
    ("before", "after", "corners"), [(16, 32, True), (64, 128, True), (513, 700, False)]
)
def test_a_resize_rounds_its_positions_and_no_more(before, after, corners, tmp_path):
    def resized(x):
        return functional.interpolate(x, (after, 40), mode="bilinear", align_corners=corners)

    model, x = Function(lambda own, x: resized(x)), normal(1, 2, before, 20).abs()
    assert checked(tmp_path, model, x, resized(x))["verdict"] == "equivalent"
    shifted = x + 1e-2 * (x.roll(1, 2) - x)  # By a hundredth of a pixel.
    assert checked(tmp_path, model, x, resized(shifted))["verdict"] == "diverged"


def test_a_round_trip_through_half_precision_counts_in_training(tmp_path):
    model = Function(lambda own, x: own.linear(x).half().float(), linear=seeded(nn.Linear, 9, 3))
    y = normal(30, 3, seed=1)
    assert trained(tmp_path, model, X, y)["verdict"] == "equivalent"

    def without(port, x, y):
        return functional.mse_loss(port.linear(x), y)

    assert trained(tmp_path, model, X, y, port_loss=without)["verdict"] == "diverged"
