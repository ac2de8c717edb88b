"""Moving averages of a port that adds up each batch in a plain loop."""

import numpy as np
import pytest
import torch
from torch import nn

import interop
from tests.torch.modules import normal
from tests.torch.training import assert_equivalent, found, parts, train


class LoopNorm(nn.BatchNorm1d):
    def forward(self, x):
        values = x.detach().numpy()
        mean = np.cumsum(values, 0, dtype=np.float32)[-1] / np.float32(len(values))
        self.running_mean.lerp_(torch.tensor(mean), self.momentum)
        self.running_var.lerp_(x.detach().var(0), self.momentum)
        normalized = nn.functional.batch_norm(x.double(), None, None, training=True)
        return normalized.float() * self.weight + self.bias


def batches(rows, step):
    """Mostly one background value, so that every addition rounds the same way."""
    x = np.full((rows, 4), 0.7, np.float32) + normal(1, 4, seed=step)
    x[:64] += normal(64, 4, seed=step)
    return x, np.arange(rows) % 3


@pytest.mark.parametrize("rows", [1024, 8192])
@pytest.mark.parametrize("momentum", [0.1, 0.3])
def test_another_momentum_is_named_in_spite_of_the_loop(momentum, rows, tmp_path):
    def loss(model, x, y):
        return nn.functional.cross_entropy(model(x)[:16], y[:16])

    port = parts(lambda: nn.Sequential(LoopNorm(4, momentum=momentum), nn.Linear(4, 3)), loss=loss)
    reference = parts(lambda: nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 3)), loss=loss)
    verdict = interop.check(train(tmp_path, port, lambda step: batches(rows, step)), **reference)
    if momentum == 0.1:
        assert_equivalent(verdict)
    else:
        assert found(verdict) == ("update", "norm-momentum-differs")
        assert "keep 0.7 of their old value" in verdict.finding.cause.summary
