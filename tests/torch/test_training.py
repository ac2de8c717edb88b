"""Training against a PyTorch reference: the model and its loss."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import interop
from benchmarks.generated.unexplained import without_causes
from interop.base.errors import InputError
from tests.torch.modules import MASK, ConvNet, Decoder, Language, Recurrent, normal, tokens
from tests.torch.training import assert_equivalent, classes, found, mlp, parts, train

IMAGES = classes(4, 3, 8, 8)


def next_token(model, inputs, targets):
    return F.cross_entropy(model(**inputs).logits.transpose(1, 2), targets)


def first_step(model, x, y):
    return F.nll_loss(model(x)["mixed"][:, 0].log_softmax(1), y)


def text(step):
    return {"ids": tokens(3, 5, seed=step), "mask": MASK}, np.where(MASK, tokens(3, 5), -100)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -0.5 * gradient


class Odd(nn.Module):
    """Kinks of many kinds, a backward pass of its own, and a branch on a value."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 12), nn.Linear(6, 3)
        self.first.bias.requires_grad_(False)

    def forward(self, x):
        x = Reversed.apply(self.first(x)).view(-1, 6, 2)
        x = x.amax(2).clamp(-1, 1) + x.min(2).values.abs() + F.relu6(x[..., 0])
        return self.second(x if x.sum() > 0 else -x)


STEPS = {
    "convnet": (ConvNet, None, IMAGES),
    "language": (Language, next_token, text),
    "recurrent": (Recurrent, first_step, classes(4, 2, 3)),
    "decoder": (Decoder, lambda m, x, y: m(x).square().mean(), classes(2, 2, 3, 3)),
    "odd": (Odd, None, classes(8, 4)),
}


@pytest.mark.parametrize(
    ("name", "watch"), [*((it, True) for it in STEPS), ("convnet", False), ("odd", False)]
)
def test_the_models_own_training_is_equivalent(name, watch, tmp_path):
    build, loss, batches = STEPS[name]
    build = (lambda: ConvNet(0.0)) if name == "convnet" and not watch else build
    run = train(tmp_path, parts(build, loss=loss), batches, 2, watch=watch)
    verdict = interop.check(run, **parts(build, loss=loss))
    assert_equivalent(verdict)
    # The decoder's biases all but cancel in the normalizations after them.
    assert verdict.resolution["gradient"] < 2e-3 or name == "decoder"


def test_without_gradients_a_factor_on_one_still_shows(tmp_path):
    assert_equivalent(interop.check(train(tmp_path / "a", parts(), gradients=False), **parts()))
    halved = train(
        tmp_path / "b", parts(), gradients=False, before_step=lambda it: it[0].weight.grad.mul_(0.5)
    )
    assert found(interop.check(halved, **parts())) == ("update", "gradient-scaled")


@pytest.mark.parametrize(
    ("port", "cause"),
    [
        ({"build": lambda: mlp(nn.Sigmoid)}, "activation-differs"),
        ({"loss": nn.CrossEntropyLoss(reduction="sum")}, "loss-scaled"),
        ({"loss": lambda m, x, y: F.cross_entropy(m(x).softmax(1), y)}, "logits-squashed-twice"),
        ({"loss": lambda m, x, y: F.mse_loss(m(x), F.one_hot(y, 3).float())}, "loss-differs"),
    ],
)
def test_a_fault_in_the_forward_pass_is_named(port, cause, tmp_path):
    assert found(interop.check(train(tmp_path, parts(**port)), **parts())) == ("loss", cause)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_missing_penalty_is_named(in_place, tmp_path):
    def loss(model, x, y):
        total = F.cross_entropy(model(x), y)
        if not in_place:
            return 1e-3 * sum(it.abs().sum() for it in model.parameters()) + total
        for weights in model.parameters():
            total += 1e-3 * weights.square().sum()
        return total

    assert_equivalent(interop.check(train(tmp_path / "a", parts(loss=loss)), **parts(loss=loss)))
    verdict = interop.check(train(tmp_path / "b", parts()), **parts(loss=loss))
    assert found(verdict) == ("loss", "regularizer-missing")


@pytest.mark.parametrize("width", [1, 3])
def test_whole_numbers_as_a_regressions_targets_are_no_classes(width, tmp_path):
    def counts(step):
        return normal(8, 4, seed=step), np.random.default_rng(step).integers(5, size=(8, width))

    def regression(loss):
        return parts(lambda: nn.Linear(4, width), loss=loss())

    run = train(tmp_path / "port.run", regression(nn.L1Loss), counts)
    assert_equivalent(interop.check(run, **regression(nn.L1Loss)))
    assert found(interop.check(run, **regression(nn.MSELoss))) == ("loss", "loss-differs")


def test_a_skipped_derivative_is_named(tmp_path):
    def loss(model, x, y):
        z = model[0](x)
        return F.cross_entropy(model[2](z + (z.tanh() - z).detach()), y)

    verdict = interop.check(train(tmp_path, parts(loss=loss)), **parts())
    assert found(verdict) == ("gradient", "activation-gradient-missing")


@pytest.mark.parametrize(
    ("layer", "setting", "expected"),
    [
        ("block.norm", {"eps": 1e-3}, ("layer", "norm-epsilon-differs")),
        ("block.norm", {"momentum": 0.01}, ("update", "norm-momentum-differs")),
        ("drop", {"p": 0.5}, ("layer", "dropout-differs")),
    ],
)
def test_a_wrong_layer_is_named(layer, setting, expected, tmp_path):
    port = parts(ConvNet)
    vars(port["model"].get_submodule(layer)).update(setting)
    verdict = interop.check(train(tmp_path, port, IMAGES, 2, watch=True), **parts(ConvNet))
    assert found(verdict) == expected
    assert verdict.finding.divergence.tensor.startswith(layer)


def test_a_crossed_kink_is_singled_out(tmp_path):
    def on_the_kink(step):
        x, y = classes(8, 4)(step)
        layer = parts()["model"][0]
        w, b = layer.weight[2].detach().double().numpy(), layer.bias[2].item()
        x[0] -= (x[0] @ w + b) * w / (w @ w)
        return x, y

    def other_side(model, x, y):
        z, layer = model[0](x), model[0]
        slope = F.linear(x.double(), layer.weight.double(), layer.bias.double()) > 0
        slope[0, 2] ^= bool(z[0, 2].abs() < 1e-6)
        return F.cross_entropy(model[2](z.relu().detach() + (z - z.detach()) * slope), y)

    def build():
        return mlp(nn.ReLU)

    run = train(tmp_path, parts(build, loss=other_side), on_the_kink, 2)
    verdict = interop.check(run, **parts(build))
    assert_equivalent(verdict)
    assert any("kink" in it for it in verdict.warnings)
    assert verdict.resolution["gradient"] < 1e-4


def test_dropout_needs_its_record_or_to_be_off(tmp_path):
    run = train(tmp_path, parts(lambda: ConvNet(0.0)), IMAGES, 2)
    with pytest.raises(InputError, match=r"layer 'drop' \(Dropout\) is random: record the output"):
        interop.check(run, **parts(ConvNet))
    assert_equivalent(interop.check(run, **parts(ConvNet), without_dropout=True))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"loss": None}, "needs its loss"),
        ({"optimizer": None}, "needs its optimizer"),
        ({"optimizer": torch.optim.SGD(mlp().parameters())}, "not the model's"),
        ({"loss": lambda m, x, y: m(x + torch.rand_like(x)).sum()}, "random, through rand_like"),
        ({"loss": lambda m, x, y: m(x + np.random.rand()).sum()}, "two evaluations"),
        ({"loss": lambda m, x, y: m(x).sum().item()}, "must return a tensor of floats, not float"),
    ],
)
def test_a_step_that_cannot_be_followed_is_refused(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        interop.check(train(tmp_path, parts(), steps=1), **parts() | given)


def test_the_model_and_optimizer_come_back_unchanged(tmp_path):
    def scheduled(model):
        return torch.optim.lr_scheduler.StepLR(torch.optim.Adagrad(model.parameters()), 1)

    run = train(tmp_path, parts(ConvNet, scheduled), IMAGES, 2, watch=True)
    own = parts(ConvNet, scheduled)
    held = own["model"].eval(), own["optimizer"], own["optimizer"].optimizer
    before, state = copy.deepcopy([it.state_dict() for it in held]), torch.get_rng_state()
    assert_equivalent(interop.check(run, **own))
    assert repr([it.state_dict() for it in held]) == repr(before)
    assert not own["model"].training
    assert all(it.grad is None for it in own["model"].parameters())
    assert torch.equal(state, torch.get_rng_state())


class WeightedBag(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag, self.weights = nn.EmbeddingBag(20, 3, mode="sum"), nn.Parameter(torch.randn(20))

    def forward(self, ids):
        return self.bag(ids, per_sample_weights=self.weights[ids])


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.0001, "diverged")])
def test_a_bag_that_sums_with_learned_weights(tmp_path, factor, expected):
    def batch(step):
        return np.random.default_rng(step).integers(20, size=(4, 7)), np.arange(4) % 3

    def spoil(model):
        model.weights.grad *= factor

    run = train(tmp_path, parts(WeightedBag), batch, 2, before_step=spoil)
    assert interop.check(run, **parts(WeightedBag)).outcome == expected


def test_huge_scores_that_float32_makes_equal_cannot_be_resolved(tmp_path):
    def build():
        model = nn.Sequential(nn.Linear(1, 2), nn.Softmax(1), nn.Linear(2, 3))
        model[0].load_state_dict(
            {"weight": torch.full((2, 1), 1e12), "bias": torch.tensor([1e4, 0])}
        )
        return model

    def batch(step):
        return 1 + np.abs(normal(8, 1)), np.arange(8) % 3

    verdict = interop.check(train(tmp_path, parts(build), batch, 1), **parts(build))
    assert verdict.reason.id == "step-unresolved"


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.001, "diverged")])
def test_rivals_that_float32_makes_equal_share_the_gradient(tmp_path, factor, expected):
    def largest(model, x, y):
        return (model(x) + 2**20).amax(1).mean()

    def spoil(model):
        model.weight.grad *= factor

    def port():
        return parts(lambda: nn.Linear(4, 3), loss=largest)

    run = train(tmp_path, port(), classes(8, 20, 4), 1, before_step=spoil)
    with without_causes():
        assert interop.check(run, **port()).outcome == expected
