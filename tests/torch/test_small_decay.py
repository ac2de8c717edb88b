"""Weight decay at fine-tuning rates, where it moves a weight by about its last place."""

import numpy as np
import pytest
import torch
from torch import nn, optim

import interop
from tests.torch.training import assert_equivalent, classes, found, parts, train

ULP = 2.0**-24
"""A decay of half this share moves no weight by half a unit in its last place."""


def normalized():
    return nn.Sequential(nn.Linear(4, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 3))


def side(kind, rate, **settings):
    return parts(normalized, lambda model: kind(model.parameters(), rate, **settings))


def checked(folder, port, reference, steps=4, **options):
    return interop.check(train(folder, port, classes(16, 4), steps, **options), **reference)


def assert_blames_decay(verdict, words):
    assert found(verdict) == ("update", "weight-decay-differs"), str(verdict)
    assert words in verdict.finding.cause.summary


@pytest.mark.parametrize("rate", [1.5e-5, 1e-5, 5e-6, 0.6 * ULP / 0.01])
def test_adam_for_adamw_and_the_reverse(rate, tmp_path):
    verdict = checked(tmp_path / "a", side(optim.Adam, rate), side(optim.AdamW, rate))
    assert_blames_decay(verdict, "has no weight decay")
    verdict = checked(tmp_path / "b", side(optim.AdamW, rate), side(optim.Adam, rate))
    assert_blames_decay(verdict, "the reference has no decay")


def test_it_shows_without_gradients(tmp_path):
    verdict = checked(tmp_path, side(optim.Adam, 1e-5), side(optim.AdamW, 1e-5), gradients=False)
    assert_blames_decay(verdict, "has no weight decay")


def test_a_decay_that_float32_loses_is_no_fault(tmp_path):
    rate = 0.45 * ULP / 0.01
    assert_equivalent(checked(tmp_path, side(optim.Adam, rate), side(optim.AdamW, rate)))


def test_decay_of_norms_and_biases(tmp_path):
    def kernels_only(model):
        kernels = [weight for weight in model.parameters() if weight.ndim > 1]
        vectors = [weight for weight in model.parameters() if weight.ndim == 1]
        return optim.AdamW([{"params": kernels}, {"params": vectors, "weight_decay": 0}], 5e-6)

    verdict = checked(tmp_path, side(optim.AdamW, 5e-6), parts(normalized, kernels_only))
    assert_blames_decay(verdict, "by 0.01")


def test_another_factor(tmp_path):
    port = side(optim.AdamW, 2e-5, weight_decay=0.004)
    assert_blames_decay(checked(tmp_path, port, side(optim.AdamW, 2e-5)), "by 0.004")


def test_decay_through_the_gradient(tmp_path):
    reference = side(optim.SGD, 1e-4, weight_decay=5e-4)
    assert_blames_decay(checked(tmp_path, side(optim.SGD, 1e-4), reference), "no weight decay")


def warming_up(optimizer):
    return optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 100)


def one_cycle(optimizer):
    """It cycles β1 too, so the optimizer is replayed as it runs."""
    return optim.lr_scheduler.OneCycleLR(optimizer, 1e-5, total_steps=15)


@pytest.mark.parametrize("schedule", [warming_up, one_cycle])
def test_under_a_schedule(schedule, tmp_path):
    def scheduled(kind):
        return parts(normalized, lambda model: schedule(kind(model.parameters(), 5e-5)))

    assert_equivalent(checked(tmp_path / "a", scheduled(optim.AdamW), scheduled(optim.AdamW), 12))
    verdict = checked(tmp_path / "b", scheduled(optim.Adam), scheduled(optim.AdamW), 12)
    assert_blames_decay(verdict, "has no weight decay")


@pytest.mark.parametrize(("kind", "rate"), [(optim.RAdam, 1e-5), (optim.NAdam, 1.5e-5)])
def test_optimizers_without_a_derived_rule(kind, rate, tmp_path):
    def decayed():
        return side(kind, rate, weight_decay=0.01, decoupled_weight_decay=True)

    assert_equivalent(checked(tmp_path / "a", decayed(), decayed()))
    assert_blames_decay(checked(tmp_path / "b", side(kind, rate), decayed()), "no weight decay")


@pytest.mark.parametrize("form", [{"foreach": False}, {"foreach": True}, {"fused": True}])
@pytest.mark.parametrize("share", [0.49, 0.5, 0.51, 1.49, 1.5, 2.51, 168.5])
def test_a_factor_that_rounds_either_way(form, share, tmp_path):
    rate = share * ULP / 0.01
    assert_equivalent(checked(tmp_path, side(optim.AdamW, rate, **form), side(optim.AdamW, rate)))


class ShrinkingSGD(optim.SGD):
    """w = (1 − rate · decay) · w − rate · g, as many textbooks have it."""

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for weight in group["params"]:
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(group["lr"] * weight.grad)


@pytest.mark.parametrize("share", [0.51, 1.49, 8.51])
def test_plain_sgd_may_shrink_its_weights_by_a_factor(share, tmp_path):
    port, reference = (
        side(kind, 1e-3, weight_decay=share * ULP / 1e-3) for kind in (ShrinkingSGD, optim.SGD)
    )
    assert_equivalent(checked(tmp_path, port, reference))


def lookup_side(kind, rate, **settings):
    def build():
        return nn.Sequential(nn.Embedding(40, 8, sparse=True), nn.Flatten(), nn.Linear(32, 3))

    return parts(build, lambda model: kind(model.parameters(), rate, **settings))


def tokens(step):
    random = np.random.default_rng(step)
    return random.integers(5, size=(16, 4)), random.integers(3, size=16)


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_sparse_gradient_rounds_a_row_once_for_each_lookup(momentum, tmp_path):
    run = train(tmp_path, lookup_side(optim.SGD, 0.01, momentum=momentum), tokens, 6)
    assert_equivalent(interop.check(run, **lookup_side(optim.SGD, 0.01, momentum=momentum)))


@pytest.mark.parametrize(("row", "ulps"), [(0, 32), (39, 2)])
def test_a_row_gets_no_more_than_its_own_lookups(row, ulps, tmp_path):
    port = lookup_side(optim.SGD, 0.01)
    table = port["model"][0].weight.data
    port["optimizer"].register_step_post_hook(lambda *_: table[row].mul_(1 + 2 * ulps * ULP))
    verdict = interop.check(train(tmp_path, port, tokens), **lookup_side(optim.SGD, 0.01))
    assert found(verdict)[0] == "update"
    assert verdict.finding.divergence.mismatch.index[0] == row
