"""Keras's weight decay where it moves a weight by about one unit in its last place."""

import pytest

import interop
from tests.models.training import (
    assert_equivalent,
    dense,
    found,
    keras,
    record,
    regression,
    sequential,
)

optimizers = keras.optimizers


def wide(optimizer, **options):
    return sequential((3,), dense(64, "tanh", "hidden", **options), dense(1), optimizer=optimizer)


@pytest.mark.parametrize(
    ("kind", "rate", "decay", "settings"),
    [
        (optimizers.Adam, 2e-5, 0.004, {}),
        (optimizers.Lion, 1e-5, 0.01, {}),
        (optimizers.SGD, 1e-3, 1e-4, {"momentum": 0.9, "nesterov": True}),
    ],
)
def test_a_missing_decay(kind, rate, decay, settings, tmp_path):
    def decayed():
        return wide(kind(rate, weight_decay=decay, **settings))

    assert_equivalent(interop.check(record(tmp_path / "a", decayed(), regression()), decayed()))
    run = record(tmp_path / "b", wide(kind(rate, **settings)), regression())
    assert found(interop.check(run, decayed()))[-1] == "weight-decay-differs"


class Shrinking:
    """Plain SGD that takes an L2 penalty's gradient out, and multiplies by a factor for it."""

    def __init__(self, rate, penalty, extra):
        self.rate, self.slope, self.factor = rate, 2 * penalty, 1 - 2 * rate * penalty - extra

    def apply_gradients(self, pairs):
        for gradient, weight in pairs:
            if weight.path.endswith("hidden/kernel"):
                weight.assign(self.factor * weight - self.rate * (gradient - self.slope * weight))
            else:
                weight.assign_sub(self.rate * gradient)


@pytest.mark.parametrize(("extra", "outcome"), [(0, "equivalent"), (2.0**-23, "diverged")])
def test_an_l2_penalty_as_a_factor(extra, outcome, tmp_path):
    rate, penalty = 1e-3, 8.51 * 2.0**-24 / 2e-3

    def penalized():
        return wide(optimizers.SGD(rate), kernel_regularizer=keras.regularizers.L2(penalty))

    run = record(tmp_path, penalized(), regression(), optimizer=Shrinking(rate, penalty, extra))
    assert interop.check(run, penalized()).outcome == outcome
