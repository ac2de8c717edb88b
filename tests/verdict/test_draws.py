"""Dropout and noise whose draws are shared, stuck or repeated, where the reference's are not."""

from statistics import NormalDist

import numpy as np
import pytest

from interop.models.measuring.draws import read_gate, surely_read
from interop.models.protocol import Draws
from interop.training.draws.check import DrawCheck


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


SHAPE = (32, 64)


def judged_stream(draw, keep, *, seeds=(None, None), steps=24):
    """`draw(step, layer)` gives standard normal numbers, of which a mask is made."""
    hiding, check = np.random.default_rng(0), DrawCheck()
    for step in range(steps):
        by_layer = {}
        for layer, seed in enumerate(seeds):
            values = draw(step, layer)
            values = values if keep is None else values < NormalDist().inv_cdf(keep)
            values = np.where(hiding.random(values.shape) < 0.5, np.nan, values)
            by_layer[f"drop{layer}"] = Draws(values, keep, seed)
        check.add(step, by_layer)
    return check.finding and check.finding.cause.summary


def normal(*seed, shape=SHAPE):
    return np.random.default_rng([1, *seed]).standard_normal(shape)


def with_stuck(index):
    def draw(step, layer):
        values = normal(step, layer)
        values[index] = -0.01
        return values

    return draw


FAULTS = {
    "one seed in both layers": (lambda step, layer: normal(step), "in drop1 as in drop0"),
    "the same, in layers of two sizes": (
        lambda step, layer: normal(step, shape=(32, 64 >> layer)),
        "in drop1 as in drop0",
    ),
    "four threads with one seed": (
        lambda step, layer: np.tile(normal(step, layer, shape=(8, 64)), (4, 1)),
        "repeat those 512 elements before",
    ),
    "each number twice": (
        lambda step, layer: normal(step, layer, shape=(32, 32)).repeat(2, 1),
        "repeat those 1 element before",
    ),
    "seeded at each step": (lambda step, layer: normal(layer), "at each step"),
    "seeded at each epoch": (lambda step, layer: normal(step % 10, layer), "drop0 at step 10"),
    "the last unit left out": (with_stuck(np.s_[:, -1]), "at index 63 of axis 1"),
    "the last row left out": (with_stuck(np.s_[-1]), "at index 31 of axis 0"),
}


@pytest.mark.parametrize("keep", [0.7, 0.5, None])
@pytest.mark.parametrize(("draw", "words"), FAULTS.values(), ids=FAULTS)
def test_stuck_and_repeated_draws_are_named(draw, words, keep):
    assert words in judged_stream(draw, keep, steps=60)


@pytest.mark.parametrize("keep", [0.99, 0.9, 0.5, 0.05, None])
def test_independent_layers_pass(keep):
    assert judged_stream(normal, keep, steps=100) is None


def test_layers_that_the_reference_seeds_alike_may_draw_alike():
    assert judged_stream(lambda step, layer: normal(step), 0.5, seeds=(42, 42)) is None
    assert judged_stream(lambda step, layer: normal(step), 0.5, seeds=(42, 43))


def test_the_gate_of_a_value_that_may_have_underflowed_is_not_counted():
    kept, recorded = np.array([1.0, 0.5, 2.0, -1e-12]), np.array([1.0, 0.0, 2.0, 0.0])
    gates = read_gate(recorded, np.zeros(4), kept, (4,))
    assert np.array_equal(surely_read(gates, np.zeros(4), kept), [1, 0, 1, np.nan], equal_nan=True)
