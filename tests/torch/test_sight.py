"""Each element's bound comes from its own arithmetic, and a pass says how much it saw."""

import pytest
import torch
from torch import nn

from tests.torch.functions import Function, checked, normal, seeded, trained


@pytest.mark.parametrize("rows", [1, 16, 1000])
@pytest.mark.parametrize("shown", [0.5, 0.05])
def test_a_mask_hides_nothing_beside_it(rows, shown, tmp_path):
    def masked(seed):
        linear = seeded(nn.Linear, 8, 20, seed=seed)
        return Function(lambda own, x, mask: own.linear(x) + (1 - mask) * -1e9, linear=linear)

    mask = (torch.special.ndtr(normal(rows, 20, seed=1)) < shown).float()
    mask[:, 0] = 1
    inputs, model = [normal(rows, 8), mask], masked(0)
    right = model(*inputs)
    verdict = checked(tmp_path, model, inputs, right)
    assert verdict["verdict"] == "equivalent"
    assert verdict["coverage"]["output"] > 0.999
    for wrong in (masked(1)(*inputs), right * (1 - mask), right * (1 + 1e-4 * mask)):
        assert checked(tmp_path, model, inputs, wrong)["verdict"] == "diverged"


@pytest.mark.parametrize("rows", [16, 1000])
def test_one_huge_input_does_not_hide_a_wrong_bias(rows, tmp_path):
    model, x = seeded(nn.Linear, 8, 20), normal(rows, 8)
    x[3, 2] = 1e6
    assert checked(tmp_path, model, x, model(x))["verdict"] == "equivalent"
    assert checked(tmp_path, model, x, model(x) + 1e-3 * model.bias)["verdict"] == "diverged"


def test_a_mask_hides_nothing_in_a_layer_of_a_training_step(tmp_path):
    hidden = torch.arange(20) % 2 * -1e9
    masking = Function(
        lambda own, x: own.linear(x) + own.hidden, linear=seeded(nn.Linear, 8, 20), hidden=hidden
    )
    model, x, y = nn.Sequential(masking, nn.Softmax(-1)), normal(32, 8), normal(32, 20, seed=1)

    def verdict(offset):
        # A softmax loses the offset, so that only the record shows it.
        return trained(tmp_path, model, x, y, layers=lambda port: {"0": port[0](x) + offset})

    assert verdict(0)["verdict"] == "equivalent"
    assert verdict(0.01)["first_divergence"]["stage"] == "layer"


@pytest.mark.parametrize(
    ("blind", "outcome"), [(0, "equivalent"), (3, "inconclusive"), (20, "inconclusive")]
)
def test_elements_that_rounding_swamps_are_not_covered(blind, outcome, tmp_path):
    offsets = torch.tensor([3e7] * blind + [0.0] * (20 - blind))
    model = Function(lambda own, x: x * 0.3 + own.offsets - own.offsets, offsets=offsets)
    x = normal(50, 20)
    verdict = checked(tmp_path, model, x, model(x))
    assert verdict["verdict"] == outcome
    assert verdict["coverage"]["output"] == pytest.approx(1 - blind / 20, abs=0.02)


def test_masked_scores_do_not_vouch_for_the_others(tmp_path):
    mask = (torch.arange(40) < 4).float()
    model = Function(lambda own, x: (x + 300 - 300) * 0.7 + (1 - own.mask) * -1e9, mask=mask)
    x = normal(50, 40)
    with torch.no_grad():
        outputs = (x.bfloat16() + 300 - 300).float() * 0.7 + (1 - mask) * -1e9
    assert checked(tmp_path, model, x, outputs, precision="bfloat16")["verdict"] == "inconclusive"


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_an_argmax_is_exact_but_for_near_ties(precision, tmp_path):
    model = Function(lambda own, x: own.conv(x).argmax(1), conv=seeded(nn.Conv2d, 3, 21, 3))
    x = normal(2, 3, 24, 24)
    with torch.autocast("cpu", getattr(torch, precision)):
        classes = model(x)
    assert (classes != model(x)).any() or precision == "float16"
    assert checked(tmp_path, model, x, classes, precision=precision)["verdict"] == "equivalent"
    scores = model.conv(x).topk(2, 1).values
    classes.view(-1)[(scores[:, 0] - scores[:, 1]).argmax()] += 1
    assert checked(tmp_path, model, x, classes, precision=precision)["verdict"] == "diverged"


def test_a_rounded_level_may_differ_only_at_its_edge(tmp_path):
    model = Function(lambda own, x: (torch.sigmoid(x) * 255).round())
    x = torch.cat([torch.logit((torch.arange(60, 250).double() + 0.5) / 255).float(), normal(500)])[
        None
    ]
    levels = model(x)
    assert (levels != model(x.double())).any()
    assert checked(tmp_path, model, x, levels)["verdict"] == "equivalent"
    levels[0, -1] += 1
    assert checked(tmp_path, model, x, levels)["mismatch"]["index"] == [0, x.shape[1] - 1]


def test_an_approximated_function_is_named_and_hides_no_more_than_its_error(tmp_path):
    model, x = nn.ELU(), normal(50, 20) * torch.logspace(-3, 0, 20)
    plain = checked(tmp_path, model, x, model(x))
    by_hand = torch.where(x > 0, x, x.exp() - 1)
    approximated = checked(tmp_path, model, x, by_hand)
    assert (plain["verdict"], plain["arithmetic"]) == ("equivalent", "float32, sums one by one")
    assert approximated["verdict"] == "equivalent"
    assert "approximated functions" in approximated["arithmetic"]
    assert checked(tmp_path, model, x, by_hand + 5e-6)["verdict"] == "diverged"


def test_an_approximation_that_is_magnified_does_not_pass_a_wrong_port(tmp_path):
    sizes = torch.tensor([1e-7] * 4 + [1.0] * 16)
    model = Function(lambda own, x: torch.tanh(x * own.sizes) / own.sizes, sizes=sizes)
    x = normal(50, 20)
    assert checked(tmp_path, model, x, model(x))["verdict"] == "equivalent"
    wrong = model(x)
    wrong[:, :4] *= 1.5
    assert checked(tmp_path, model, x, wrong)["verdict"] != "equivalent"


def test_an_overflow_in_float16_is_neither_passed_nor_blamed(tmp_path):
    model = Function(lambda own, x: x / (x * x).sum(-1, keepdim=True).sqrt())
    x = normal(20, 8)
    x[0] *= 300
    verdict = checked(tmp_path, model, x, model(x.half()), precision="float16")
    assert verdict["verdict"] == "inconclusive"
    assert "leave the range of float16" in verdict["summary"]
    assert (
        checked(tmp_path, model, x, model(x.half()) * 1.02, precision="float16")["verdict"]
        == "diverged"
    )


HIDING = {
    "a factor, by a normalization": (lambda y: y * 3, nn.LayerNorm(12, eps=1e-12)),
    "an offset, by a softmax": (lambda y: y + 2, nn.Softmax(-1)),
    "a missing half, by an argmax": (torch.relu, Function(lambda own, y: y.argmax(-1))),
}


@pytest.mark.parametrize(("spoil", "later"), HIDING.values(), ids=HIDING)
def test_a_record_shows_a_fault_that_the_next_layer_hides(spoil, later, tmp_path):
    model, x = nn.Sequential(seeded(nn.Linear, 8, 12), later), normal(6, 8)
    wrong = spoil(model[0](x))
    verdict = checked(tmp_path, model, x, later(wrong), layers={"mine": wrong})
    assert [(layer["layer"], layer["port"]) for layer in verdict["wrong_layers"]] == [("0", "mine")]


def test_a_wrong_form_of_a_layer_does_not_sit_beside_a_pass(tmp_path):
    model = nn.Sequential(seeded(nn.Linear, 8, 12), nn.Tanh(), seeded(nn.Linear, 12, 3))
    x = normal(6, 8)
    verdict = checked(tmp_path, model, x, model(x), layers={"mine": 1.5 * model[:2](x)})
    assert verdict["verdict"] == "inconclusive"
    assert "the record 'mine' stands where" in verdict["summary"]
    unrelated = checked(tmp_path, model, x, model(x), layers={"mine": normal(6, 12, seed=5)})
    assert unrelated["verdict"] == "equivalent"


@pytest.mark.parametrize("largest", [6.5, 30])
@pytest.mark.parametrize("recorded", ["sum max min next", "max min next", "sum max min"])
def test_the_maximum_inside_a_relu6_is_not_taken_for_a_layer(largest, recorded, tmp_path):
    first, second = seeded(nn.Linear, 64, 4096), seeded(nn.Linear, 4096, 8)
    model, x = nn.Sequential(first, nn.ReLU6(), second), normal(16, 64)
    x *= largest / first(x).max().item()

    def wrong_layers(factor):
        values = {"sum": first(x), "max": first(x).relu(), "min": model[:2](x)}
        values["next"] = model(x) * factor
        layers = {name: values[name] for name in recorded.split()}
        verdict = checked(tmp_path, model, x, values["next"], layers=layers)
        return verdict["verdict"], [layer["layer"] for layer in verdict["wrong_layers"]]

    assert wrong_layers(1) == ("equivalent", [])
    outcome, layers = wrong_layers(1.01)
    assert outcome == "diverged"
    assert set(layers) <= {"2"}


@pytest.mark.parametrize(
    ("later", "inner"),
    [
        (nn.Softmax(-1), lambda y: y - y.amax(-1, keepdim=True)),
        (nn.LayerNorm(12), lambda y: y - y.mean(-1, keepdim=True)),
    ],
)
def test_the_first_step_of_a_layer_is_no_wrong_form_of_the_one_before(later, inner, tmp_path):
    model, x = nn.Sequential(seeded(nn.Linear, 8, 12), later), normal(6, 8)
    layers = {"inner": inner(model[0](x))}
    assert checked(tmp_path, model, x, model(x), layers=layers)["verdict"] == "equivalent"
