"""Experiments for the engines' tests, and an exact comparison of their steps."""

from itertools import cycle, product
from typing import get_args

import numpy as np
import pytest

from interop.experiment.spec import Activation, Dataset, Experiment, Init, Layer, Loss, Optimizer

CSHARP_ENGINES = ["capi", pytest.param("tfnet", marks=pytest.mark.tfnet)]

# No value is a default, so that an engine cannot pass by ignoring one.
OPTIMIZERS = (Optimizer("adam", 0.03, 0.8, 0.95, 1e-3), Optimizer("sgd", 0.2))


def dataset(inputs, targets):
    inputs, targets = np.asarray(inputs, np.float32), np.asarray(targets, np.float32)
    features = tuple(f"x{n}" for n in range(inputs.shape[1]))
    return Dataset(inputs, targets, features, tuple(f"y{n}" for n in range(targets.shape[1])))


def classifier(activation, loss, optimizer, rows=9, widths=(5, 6, 6, 3), batch_size=4):
    """By default its batches have 4, 4 and 1 rows, and a square kernel would show a transpose."""
    random = np.random.RandomState(1)
    features, *hidden, classes = widths
    targets = np.eye(classes)[random.randint(classes, size=rows)]
    return Experiment(
        data=dataset(random.standard_normal((rows, features)), targets),
        batch_size=batch_size,
        layers=(*(Layer(units, activation) for units in hidden), Layer(classes)),
        init=Init("glorot_uniform"),
        loss=loss,
        optimizer=optimizer,
    )


# Each loss with each optimizer, and every activation at least once.
CASES = {
    f"{activation}-{loss}-{optimizer.kind}": classifier(activation, loss, optimizer)
    for activation, (loss, optimizer) in zip(
        cycle(get_args(Activation)), product(get_args(Loss), OPTIMIZERS)
    )
}
WIDE = classifier(
    "relu", "softmax_cross_entropy", Optimizer(learning_rate=0.001), 200, (784, 128, 10), 128
)


def assert_same_bits(actual, expected, what=""):
    if isinstance(expected, dict):
        assert list(actual) == list(expected), what
        for name in expected:
            assert_same_bits(actual[name], expected[name], f"{what} {name}")
        return
    assert actual.dtype == expected.dtype, what
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits), what, strict=True)


def assert_same_steps(actual, expected):
    assert_same_bits(vars(actual), vars(expected))
