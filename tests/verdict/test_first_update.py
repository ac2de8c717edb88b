"""The bound on an adaptive optimizer's first step, from a gradient that was not recorded."""

import numpy as np
import pytest

from interop.numerics.packing import Packing
from interop.numerics.rounding import Bounded
from interop.optimizers.chain import Flow, Memory
from interop.optimizers.transforms import ScaleByAdam, ScaleByRms, adam, rmsprop

GRADIENT = np.geomspace(1e-7, 1, 200)[np.newaxis] * (-1) ** np.arange(200)
RATE, EPSILON = np.float32(0.01), np.float32(1e-7)


def by_adam(g):
    beta_1, beta_2 = np.float32([0.9, 0.999])
    rate = RATE * np.sqrt(1 - beta_2) / (1 - beta_1)
    return -rate * (g * (1 - beta_1)) / (np.sqrt(g * g * (1 - beta_2)) + EPSILON)


def by_rmsprop(g):
    return -RATE * g / np.sqrt(g * g * np.float32(0.1) + EPSILON)


def predicted(optimizer, share):
    flow = Flow(Bounded(GRADIENT, share * np.abs(GRADIENT)))
    return optimizer.next_weights(Packing({"w": (200,)}), 0, 0 * GRADIENT, flow, Memory(), GRADIENT)


@pytest.mark.parametrize(
    ("optimizer", "port"),
    [(adam(0.01, ScaleByAdam()), by_adam), (rmsprop(0.01, ScaleByRms()), by_rmsprop)],
)
def test_the_bound_holds_every_right_gradient_and_no_factor_that_moves_the_step(optimizer, port):
    value, error = predicted(optimizer, 1e-3)

    def moved(factor):
        return np.abs(port((factor * GRADIENT).astype(np.float32)) - value)

    assert all((moved(it) <= error).all() for it in (0.999, 1.0, 1.001))
    visible = moved(1.01) > 1e-4 * np.abs(value)
    assert visible.sum() > 50
    assert (moved(1.01) > error)[visible].all()


def test_the_sign_of_a_coarse_gradient_does_not_count_as_a_resolved_step():
    value, error = predicted(adam(0.01, ScaleByAdam()), 0.1)
    assert (error > 0.05 * np.abs(value)).all()
