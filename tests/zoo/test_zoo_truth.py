"""The rule for what counts, and the ports and float64 models that it is applied to."""

import numpy as np
import pytest

from benchmarks.harness import rule
from benchmarks.models.framework import float_type, keras, layers, tf
from benchmarks.models.zoo import MODELS
from benchmarks.ports import truth
from benchmarks.ports.loop import train
from benchmarks.zoo import faults, keras_training
from benchmarks.zoo.float64 import replace_float32_layers
from benchmarks.zoo.network import ROUNDINGS, Port, Training
from benchmarks.zoo.planted import PLANTED


@pytest.fixture(scope="module")
def training():
    return Training(MODELS["recommender"], steps=3)


def test_the_real_error_is_the_largest_gap_of_each_number():
    computations = [np.array([1.5, 2.0]), np.array([0.75, 1.75])]
    assert rule.real_error(np.array([1.0, 2.0]), computations).tolist() == [0.5, 0.25]


@pytest.mark.parametrize(("units", "counts"), [(0.49, False), (0.5, True)])
def test_a_move_counts_from_half_a_unit_in_the_last_place(units, counts):
    exact = np.array([1.0, 3.0])
    faulty = exact + np.array([units * 2.0**-23, 0])
    assert rule.counts(rule.movement(faulty, exact, [exact + 1e-12])) == counts


def test_zero_is_never_covered_and_an_exact_number_always_is():
    values, errors = np.array([0, 1e-9, -1001, 1000, np.nan]), np.array([0, 0, 1, 1, 1])
    assert rule.covered(rule.in_errors(values, errors)).tolist() == [False, True, True, False, True]


@pytest.mark.parametrize(
    ("fault", "counts"),
    [
        (faults.rate_times(1.0), False),
        (faults.loss_times(1 + 1e-14), False),
        (faults.rate_times(1.001), True),
        (faults.DENSE_GRADIENTS, True),
        (faults.OTHER_START, True),
    ],
)
def test_a_fault_counts_only_beyond_rounding(training, fault, counts):
    assert truth.counts(training, fault.port, ROUNDINGS) == counts


def test_the_correct_port_trains_as_keras_does(training):
    own = list(keras_training.train(training.entry, seed=0, steps=3))
    for expected, actual in zip(own, train(training, Port()), strict=True):
        numbers = (truth.numbers(step).values() for step in (expected, actual))
        for a, b in zip(*numbers, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6)


def test_a_wrong_element_is_the_only_one_in_a_sparse_gradient(training):
    sizes = truth.gradient_sizes(training, ROUNDINGS)
    ((tensor, index),) = faults.sample_elements(sizes, 1)
    fault = faults.one_element(tensor, sizes[tensor].shape, index)
    right, wrong = (next(train(training, it)) for it in (Port(), fault.port))
    right, wrong = right.gradients[tensor], wrong.gradients[tensor]
    assert np.argwhere(right != wrong).tolist() == [list(index)]
    assert wrong[index] / right[index] == pytest.approx(1.01, rel=1e-4)


def test_half_of_the_sampled_elements_are_the_least_well_covered():
    sizes = {"a": np.full((200, 50), 1e6), "b": np.arange(1101.0)}
    chosen = list(faults.sample_elements(sizes, 6))
    assert len(set(chosen)) == 6
    assert all(sizes[name][index] > 1000 for name, index in chosen)
    assert [name for name, _ in chosen].count("b") == 3


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: layers.MaxPool3D(2), (2, 5, 4, 7, 3)),
        (lambda: layers.Resizing(3, 4), (2, 6, 8, 3)),
        (lambda: layers.UpSampling2D(interpolation="bilinear"), (2, 3, 5, 3)),
    ],
)
def test_float64_forms_compute_what_keras_does(make, shape):
    x = np.random.default_rng(0).normal(size=shape)
    with float_type("float64"):
        model = keras.Sequential([keras.Input(shape[1:]), make()])
    replace_float32_layers(model)
    exact = model(tf.constant(x)).numpy()
    np.testing.assert_allclose(exact, make()(x.astype("float32")), atol=1e-6)
    assert (exact != exact.astype("float32")).all()


def test_every_model_has_faults_with_distinct_names():
    assert PLANTED.keys() == MODELS.keys()
    for planted in PLANTED.values():
        assert len({(fault.id, fault.variant) for fault in planted}) == len(planted) >= 5
