"""Training against a PyTorch reference that has stochastic depth or normal noise."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import interop
from interop.base.errors import InputError
from tests.torch.modules import normal
from tests.torch.training import assert_equivalent, classes, found, parts, train

ROWS = classes(32, 4)


class DropPath(nn.Module):
    def __init__(self, rate, rescales):
        super().__init__()
        self.keep, self.rescales = 1 - rate, rescales

    def forward(self, x):
        if self.keep == 1 or not self.training:
            return x
        mask = x.new_empty(len(x), 1).bernoulli_(self.keep)
        return x * (mask.div_(self.keep) if self.rescales else mask)


class Residual(nn.Module):
    def __init__(self, rate=0.25, rescales=True):
        super().__init__()
        self.branch, self.path = nn.Linear(4, 4), DropPath(rate, rescales)
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        return self.head(x + self.path(self.branch(x)))


def test_stochastic_depth_is_read_from_its_output(tmp_path):
    run = train(tmp_path / "a", parts(Residual), ROWS, watch=True)
    assert_equivalent(interop.check(run, **parts(Residual)))
    run = train(tmp_path / "b", parts(partial(Residual, rescales=False)), ROWS, watch=True)
    assert found(interop.check(run, **parts(Residual))) == ("layer", "dropout-differs")


def test_stochastic_depth_needs_its_record_or_to_be_off(tmp_path):
    run = train(tmp_path, parts(partial(Residual, 0.0)), ROWS)
    with pytest.raises(InputError, match=r"layer 'path' \(DropPath\) is random: record the output"):
        interop.check(run, **parts(Residual))
    assert_equivalent(interop.check(run, **parts(Residual), without_dropout=True))


class Variational(nn.Module):
    def __init__(self, power=0.5, width=1.0):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(4, 6), nn.Linear(3, 4)
        self.power, self.width = power, width

    def forward(self, x):
        mean, log_variance = self.encoder(x).chunk(2, 1)
        self.noise = torch.randn_like(mean) * self.width
        return self.decoder(mean + (self.power * log_variance).exp() * self.noise)


def reconstruction(model, x, _):
    return F.mse_loss(model(x), x)


def check_variational(folder, name="randn_like()", **faults):
    port = parts(partial(Variational, **faults), loss=reconstruction)
    model, optimizer = port["model"], port["optimizer"]
    with interop.Recorder(folder) as recorder:
        for step in range(3):
            x = torch.tensor(normal(64, 4, seed=step))
            optimizer.zero_grad()
            (loss := reconstruction(model, x, None)).backward()
            slopes = {key: it.grad for key, it in model.named_parameters()}
            recorder.step(x, None, model.state_dict(), loss, slopes, layers={name: model.noise})
            optimizer.step()
        recorder.finish(model.state_dict())
    return interop.check(folder, **parts(Variational, loss=reconstruction))


def test_recorded_noise_is_fed_and_tested(tmp_path):
    assert_equivalent(check_variational(tmp_path / "a"))
    assert found(check_variational(tmp_path / "b", power=1.0))[0] == "loss"
    assert "times as wide" in check_variational(tmp_path / "c", width=2.0).finding.cause.summary


def test_noise_without_its_record_is_refused_with_the_name_to_use(tmp_path):
    with pytest.raises(InputError, match=r"output of 'randn_like\(\)' with layers=, under that"):
        check_variational(tmp_path, name="epsilon")


class SharedDropout(nn.Module):
    def forward(self, x):
        return x * (torch.rand(x.shape[1]) > 0.1) / 0.9


def dropping(dropout):
    return parts(lambda: nn.Sequential(nn.Linear(4, 64), nn.ReLU(), dropout, nn.Linear(64, 3)))


def test_one_mask_for_all_rows(tmp_path):
    run = train(tmp_path, dropping(SharedDropout()), ROWS, watch=True)
    verdict = interop.check(run, **dropping(nn.Dropout(0.1)))
    assert found(verdict) == ("layer", "dropout-differs")
    assert "same mask all along axis 0" in verdict.finding.cause.summary


def test_a_mask_that_the_reference_shares_too(tmp_path):
    def by_channel(dropout):
        return parts(lambda: nn.Sequential(dropout, nn.Flatten(), nn.Linear(48, 3)))

    run = train(tmp_path, by_channel(nn.Dropout1d(0.3)), classes(16, 4, 12), watch=True)
    assert_equivalent(interop.check(run, **by_channel(nn.Dropout1d(0.3))))
    assert "axis 2" in interop.check(run, **by_channel(nn.Dropout(0.3))).finding.cause.summary
