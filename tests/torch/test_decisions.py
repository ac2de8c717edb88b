"""Models whose outputs are decisions: labels, flags, rankings and routes."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import interop
from tests.torch.functions import Function, checked, normal, seeded, trained, watched


def network(outputs, seed=0):
    first = seeded(nn.Linear, 10, 32, seed=seed)
    return nn.Sequential(first, nn.ReLU(), nn.Linear(32, outputs))


def in_batches(folder, model, port, batches):
    with interop.Recorder(folder / "port.run", overwrite=True) as recorder:
        for x in batches:
            recorder.predict(x, port(x))
    return interop.check(folder / "port.run", model)


@pytest.mark.parametrize("sizes", [[32, 32], [32, 32, 1], [1] * 20, [1]])
def test_a_flag_that_is_never_raised_shows_nothing(sizes, tmp_path):
    def detector(seed):
        return Function(lambda own, x: own.scores(x) > 5, scores=network(1, seed))

    batches = normal(sum(sizes), 10).split(sizes)
    assert in_batches(tmp_path, detector(0), detector(1), batches).outcome == "inconclusive"


def test_single_rows_count_together(tmp_path):
    model = Function(lambda own, x: own.scores(x).argmax(-1), scores=network(10))
    assert in_batches(tmp_path, model, model, normal(200, 10).split(1)).outcome == "equivalent"


def test_labels_pass_only_if_wrong_weights_would_change_some(tmp_path):
    model = Function(lambda own, x: own.scores(x).argmax(-1), scores=network(3))
    x = normal(2000, 10)
    best, second = model.scores(x).topk(2).values.T
    clear = x[best - second > 0.2][:32]
    assert len(model(clear).unique()) > 1
    verdict = checked(tmp_path, model, clear, model(clear))
    assert verdict["verdict"] == "inconclusive"
    assert "if the weights of scores.0 and scores.2 were 5% off" in verdict["summary"]
    layers = {"scores": model.scores(clear)}
    assert checked(tmp_path, model, clear, model(clear), layers=layers)["verdict"] == "equivalent"
    assert checked(tmp_path, model, x, model(x))["verdict"] == "equivalent"


def test_labels_pass_beside_their_scores(tmp_path):
    model = Function(lambda own, x: (y := own.scores(x), y.argmax(-1)), scores=network(3))
    x = normal(2, 10)
    assert checked(tmp_path, model, x, model(x))["verdict"] == "equivalent"


def test_one_saturated_row_shows_nothing(tmp_path):
    model = Function(lambda own, x: (1e4 * own.scores(x)).softmax(-1), scores=network(3))
    x = normal(1, 10)
    assert checked(tmp_path, model, x, model(x))["verdict"] == "inconclusive"


@pytest.mark.parametrize("x", [torch.zeros(1, 10), torch.zeros(4, 10), torch.ones(4, 10)])
def test_an_input_of_one_value_shows_too_little(x, tmp_path):
    verdict = watched(tmp_path, network(3), [x])
    assert verdict["verdict"] == "inconclusive"
    assert "each input holds one value" in verdict["summary"]


def test_a_state_of_zeros_beside_real_inputs(tmp_path):
    model = Function(lambda own, x, state: own.scores(x + state), scores=network(3))
    assert watched(tmp_path, model, [normal(4, 10), torch.zeros(4, 10)])["verdict"] == "equivalent"


def test_a_tie_that_float32_computes_exactly_is_no_excuse(tmp_path):
    pixels = (normal(2, 3, 16, 16).sigmoid() * 255).round()
    model = Function(lambda own, x: functional.avg_pool2d(x, 2).round())
    assert checked(tmp_path, model, pixels, model(pixels))["verdict"] == "equivalent"
    half_up = (functional.avg_pool2d(pixels, 2) + 0.5).floor()
    assert checked(tmp_path, model, pixels, half_up)["verdict"] == "diverged"


def test_one_wrong_vote_is_caught_and_given_no_cause(tmp_path):
    model = Function(lambda own, x: (own.scores(x) > 0).float().mean(1) > 0.5, scores=network(6))
    x = normal(64, 10)
    tied = (model.scores(x) > 0).sum(1) == 3
    wrong = model(x)
    wrong[tied.nonzero()[0]] = True
    verdict = checked(tmp_path, model, x, wrong)
    assert (verdict["verdict"], verdict["cause"]["id"]) == ("diverged", "unknown")


def test_equal_scores_may_be_ranked_in_any_order(tmp_path):
    model = Function(lambda own, x: tuple(own.scores(x).relu().topk(7)), scores=network(10))
    x = normal(8, 10)
    values, backwards = model.scores(x).relu().flip(-1).topk(7)
    indices = 9 - backwards
    assert (indices != model(x)[1]).any()
    assert checked(tmp_path, model, x, (values, indices))["verdict"] == "equivalent"
    indices[0, :2] = indices[0, :2].flip(0)
    assert checked(tmp_path, model, x, (values, indices))["verdict"] == "diverged"


def test_distances_may_be_computed_through_squares(tmp_path):
    model = Function(lambda own, x: torch.cdist(x, x + 1e-2))
    x = normal(40, 8)
    assert checked(tmp_path, model, x, model(x))["verdict"] == "equivalent"
    assert checked(tmp_path, model, x, model(x) * 1.00002)["verdict"] == "diverged"


def test_a_wrong_mixture_of_experts(tmp_path):
    def mixture(own, x, renormalizes=True):
        gates, chosen = own.router(x).softmax(-1).topk(2)
        gates = gates / gates.sum(-1, keepdim=True) if renormalizes else gates
        y = torch.zeros_like(x)
        for index, expert in enumerate(own.experts):
            rows, places = torch.where(chosen == index)
            y = y.index_add(0, rows, expert(x[rows]) * gates[rows, places, None])
        return y

    experts = nn.ModuleList(network(10, seed) for seed in range(4))
    parts, x = {"experts": experts, "router": seeded(nn.Linear, 10, 4)}, normal(64, 10)
    model, port = (
        Function(mixture, **parts),
        Function(lambda own, x: mixture(own, x, False), **parts),
    )
    assert watched(tmp_path, model, [x])["verdict"] == "equivalent"
    with interop.Recorder(tmp_path / "wrong.run") as recorder, torch.no_grad():
        recorder.watch(port)
        recorder.predict(x, port(x))
    assert interop.check(tmp_path / "wrong.run", model).outcome == "diverged"


@pytest.mark.parametrize("fill", [-torch.inf, -1e9, -1e4])
def test_masked_classes_in_a_cross_entropy(fill, tmp_path):
    def loss(model, x, y):
        return functional.cross_entropy(model(x).masked_fill(torch.arange(8) >= 5, fill), y)

    def larger(model, x, y):
        return 1.0001 * loss(model, x, y)

    arguments = tmp_path, network(8), normal(32, 10), torch.arange(32) % 5
    assert trained(*arguments, loss=loss)["verdict"] == "equivalent"
    assert trained(*arguments, loss=loss, port_loss=larger)["first_divergence"]["stage"] == "loss"


def test_a_saturated_sigmoid_in_a_binary_cross_entropy(tmp_path):
    def loss(model, x, y):
        return functional.binary_cross_entropy(model(x).sigmoid(), y)

    model, x = network(1), normal(32, 10)
    x *= 15 / model(x).max().item()
    labels = (model(x) > 0).float()
    assert trained(tmp_path, model, x, labels, loss=loss)["verdict"] == "equivalent"
