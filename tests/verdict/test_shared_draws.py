"""Dropout and noise whose draws are shared along an axis, where the reference's are not."""

import numpy as np
import pytest

from interop.models.protocol import Draws
from interop.training.draws import DrawCheck


def judged(shape, drawn, keep, *, steps=4, seed=0, own_keep=None, hidden=0.5, misread=0.0):
    """The port draws in the shape `drawn`. A ReLU before the layer hides some."""
    random, check = np.random.default_rng(seed), DrawCheck()
    for step in range(steps):
        if keep is None:
            values = np.broadcast_to(random.standard_normal(drawn), shape)
        else:
            kept = random.random(drawn) < (own_keep or keep)
            values = kept & (random.random(shape) >= misread)
        values = np.where(random.random(shape) < hidden, np.nan, values)
        check.add(step, {"drop": Draws(values, keep)})
    return check.finding and check.finding.cause


@pytest.mark.parametrize("keep", [0.9, 0.5, None])
@pytest.mark.parametrize(
    ("shape", "drawn", "words"),
    [
        ((8, 64), (1, 64), "axis 0 in"),
        ((64, 64), (1, 64), "axis 0 in"),
        ((16, 64), (16, 1), "axis 1 in"),
        ((4, 12, 16), (4, 1, 16), "axis 1 in"),
        ((4, 8, 6, 6), (4, 8, 1, 1), "axes 2 and 3 in"),
    ],
)
def test_the_shared_axes_are_named(shape, drawn, words, keep):
    for seed in range(10):
        cause = judged(shape, drawn, keep, seed=seed)
        assert words in cause.summary
        assert cause.id == ("unknown" if keep is None else "dropout-differs")


def test_two_rows_suffice():
    assert "axis 0" in judged((2, 64), (1, 64), 0.5, steps=1, hidden=0).summary


def test_a_few_misread_gates_do_not_hide_it():
    assert "axis 0" in judged((64, 512), (1, 512), 0.9, steps=1, misread=0.002).summary


@pytest.mark.parametrize("keep", [1.0 - 1e-3, 0.9, 0.5, 0.05, None])
@pytest.mark.parametrize("shape", [(2,), (2, 2), (8, 1, 16), (3, 5, 7), (16, 64)])
def test_independent_draws_pass(shape, keep):
    assert not any(judged(shape, shape, keep, steps=20, seed=seed) for seed in range(10))


@pytest.mark.parametrize("own_keep", [1.0, 0.999, 0.5])
def test_another_rate_is_not_taken_for_sharing(own_keep):
    assert "drops" in judged((32, 64), (32, 64), 0.8, own_keep=own_keep).summary
