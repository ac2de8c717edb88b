"""A wrong cause is worse than none."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import interop
from tests.torch.modules import seeded
from tests.torch.training import classes, found, parts, train


class Pooled(nn.Module):
    """Uses its mask twice."""

    def __init__(self, masks_scores=True, masks_mean=True):
        super().__init__()
        self.embed, self.mix = nn.Embedding(20, 8), nn.Linear(8, 8)
        self.masks_scores, self.masks_mean = masks_scores, masks_mean

    def forward(self, ids, mask):
        ones, x = torch.ones_like(mask), self.embed(ids)
        hidden = 1 - (mask if self.masks_scores else ones)[:, None]
        x = self.mix((x @ x.mT / 8 - 30 * hidden).softmax(-1) @ x)
        weights = (mask if self.masks_mean else ones)[..., None]
        return (x * weights).sum(1) / weights.sum(1)


def cause_of(folder, **faults):
    mask = (torch.arange(6) < torch.tensor([[6], [4], [2]])).long()
    ids = torch.tensor(np.random.default_rng(0).integers(1, 20, (3, 6))) * mask
    port = seeded(partial(Pooled, **faults))
    with interop.Recorder(folder) as recorder, torch.no_grad():
        recorder.watch(port)
        recorder.predict([ids, mask], port(ids, mask))
    return interop.check(folder, seeded(Pooled)).finding.cause


def test_an_input_that_earlier_layers_use_is_not_missing(tmp_path):
    cause = cause_of(tmp_path, masks_mean=False)
    assert cause.id == "mask-ignored"
    assert "earlier layers" in cause.summary


def test_nor_are_earlier_layers_said_to_use_one_that_they_do_not(tmp_path):
    assert "earlier" not in cause_of(tmp_path, masks_scores=False, masks_mean=False).summary


class TwoHeads(nn.Module):
    def __init__(self, seed, approximate="none"):
        super().__init__()
        torch.manual_seed(seed)
        self.body = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(approximate))
        self.classes, self.inputs = nn.Linear(16, 3), nn.Linear(16, 8)


def two_losses(weight, model, x, y):
    hidden = model.body(x)
    return F.cross_entropy(model.classes(hidden), y) + weight * F.mse_loss(model.inputs(hidden), x)


def side(weight, seed, **options):
    return parts(
        partial(TwoHeads, seed, **options),
        lambda model: torch.optim.SGD(model.parameters(), 1e-4),
        partial(two_losses, weight),
    )


@pytest.mark.parametrize("seed", range(2))
def test_a_slight_error_in_the_loss_is_not_put_down_to_chance_likenesses(seed, tmp_path):
    batch = classes(32, 8)(seed)
    run = train(tmp_path, side(0.0, seed), lambda step: batch)
    assert found(interop.check(run, **side(1e-5, seed))) == ("loss", "unknown")


def test_a_slight_fault_that_follows_the_loss_is_still_named(tmp_path):
    run = train(tmp_path, side(0.0, 0, approximate="tanh"), classes(8, 8))
    assert found(interop.check(run, **side(0.0, 0))) == ("loss", "activation-differs")


def test_clipping_is_named_from_the_norm_where_no_limit_can_be_fitted(tmp_path, monkeypatch):
    # In a deep model, units on the other side of their kinks spoil the fit.
    monkeypatch.setattr("interop.training.causes.search.fit", lambda *_: ())

    def clip(model):
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.15)

    verdict = interop.check(train(tmp_path / "run", parts(), before_step=clip), **parts())
    assert found(verdict) == ("gradient", "gradient-clipped")
    assert "all together to 0.15" in verdict.finding.cause.summary


def test_a_factor_that_only_widens_the_bound_is_not_named(tmp_path):
    """A bias before a normalization has a gradient of zero, summed or averaged."""

    def build():
        model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3, affine=False))
        model[0].weight.requires_grad_(False)
        return model

    def checked(gradient):
        def spoil(model):
            model[0].bias.grad.copy_(gradient * torch.tensor([1.0, -1.0, 0.9]))

        run = train(tmp_path / str(gradient), parts(build), classes(256, 4), 1, before_step=spoil)
        return interop.check(run, **parts(build)).finding

    limit = checked(1.0).divergence.mismatch.limit
    assert checked(50 * limit).cause.id == "unknown"
