"""Correct float32 and float64 runs from one start never count as diverged; a doubled rate does."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from interop.experiment.files import load_experiment
from interop.experiment.seeded import initial_weights
from interop.experiment.spec import Experiment, Layer, Optimizer
from interop.logs.compare import compare_logs
from interop.logs.reader import parse_log

FRUIT = load_experiment(Path(__file__).parents[2] / "examples" / "fruit.toml")
RESTLESS = replace(
    FRUIT,
    iterations=500,
    layers=(Layer(32, "relu"), Layer(32, "relu"), Layer(3)),
    optimizer=Optimizer(learning_rate=0.03),
)


def train(experiment, seeds, dtype, rate=1):
    """The losses of a ReLU network under Adam, one row for each seed, all trained at once."""
    starts = [initial_weights(replace(experiment, seed=seed)) for seed in range(seeds)]
    weights = [np.array([np.atleast_2d(it[name]) for it in starts], dtype) for name in starts[0]]
    moments = [(np.zeros_like(it), np.zeros_like(it)) for it in weights]
    size, data, losses = experiment.batch_rows, experiment.data, []
    for step in range(1, experiment.iterations + 1):
        first = (step - 1) % -(-len(data.inputs) // size) * size
        x, y = (it[first : first + size].astype(dtype) for it in (data.inputs, data.targets))
        inputs = [x]
        for kernel, bias in zip(weights[::2], weights[1::2], strict=True):
            z = inputs[-1] @ kernel + bias
            inputs.append(np.maximum(z, 0))
        # One logit is softmax against a second logit of zero.
        total = np.logaddexp.reduce(z, -1, keepdims=True) if y.shape[1] > 1 else np.logaddexp(z, 0)
        losses.append((total[..., 0] - (z * y).sum(-1)).mean(-1))
        slope, gradients = (np.exp(z - total) - y) / len(x), []
        for kernel, below in zip(weights[-2::-2], inputs[-2::-1], strict=True):
            gradients[:0] = below.swapaxes(-1, -2) @ slope, slope.sum(1, keepdims=True)
            slope = slope @ kernel.swapaxes(1, 2) * (below > 0)
        alpha = rate * experiment.optimizer.learning_rate * (1 - 0.999**step) ** 0.5
        for weight, (mean, square), gradient in zip(weights, moments, gradients, strict=True):
            mean += (gradient - mean) * 0.1
            square += (gradient**2 - square) * 0.001
            weight -= alpha / (1 - 0.9**step) * mean / (np.sqrt(square) + 1e-8)
    return np.array(losses, float).T


def logs(losses):
    """Every step, every tenth step, and means over epochs of 50, each with 4 and 7 decimals."""
    means = losses.reshape(-1, 50).mean(axis=1)
    for word, values, stride in (("step", losses, 1), ("step", losses, 10), ("epoch", means, 1)):
        for digits in (4, 7):
            rows = (f"{n},{values[n]:.{digits}f}\n" for n in range(0, len(values), stride))
            yield parse_log(f"{word},loss\n{''.join(rows)}", "log")


def outcomes(ours, theirs):
    pairs = zip(logs(ours), logs(theirs), strict=True)
    return [compare_logs(*pair, same_start=True).outcome for pair in pairs]


@pytest.mark.parametrize(("experiment", "seeds"), [(Experiment(), 1000), (RESTLESS, 30)])
def test_rounding_is_never_called_a_divergence(experiment, seeds):
    single, double = train(experiment, seeds, np.float32), train(experiment, seeds, np.float64)
    gaps = np.abs(single - double).max(axis=1)
    assert gaps.max() > 1e-3
    for seed in np.argsort(gaps)[-12:]:
        assert "diverged" not in outcomes(single[seed], double[seed])


@pytest.mark.parametrize("experiment", [Experiment(), replace(FRUIT, init=Experiment().init)])
def test_own_seeds_are_never_called_a_divergence(experiment):
    runs = train(replace(experiment, iterations=50), 20, np.float32)
    assert np.ptp(runs[:, 0]) < 0.01  # Small weights: every run starts near ln 2 or ln 3.
    for ours, theirs in combinations([next(logs(run)) for run in runs], 2):
        assert compare_logs(ours, theirs).outcome != "diverged"


def test_a_doubled_learning_rate_is():
    experiment = replace(RESTLESS, iterations=100)
    right, wrong = train(experiment, 5, np.float32), train(experiment, 5, np.float32, rate=2)
    for ours, theirs in zip(right, wrong, strict=True):
        assert outcomes(ours, theirs)[:2] == ["diverged", "diverged"]
