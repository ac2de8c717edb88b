"""The ports are the yardstick of the verdict, so they are checked against TensorFlow."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.faults.cases import cases
from benchmarks.faults.examine import examine
from benchmarks.models.synthetic import Batch
from benchmarks.ports import dense, tensorflow_port
from benchmarks.ports.experiments import (
    as_problem,
    correct_ports,
    named_experiment,
    random_experiment,
    record,
)
from benchmarks.ports.faults import FAULTS
from benchmarks.ports.keras_models import MODELS, RULES, keras_model, keras_update, small_problem
from benchmarks.ports.loop import Stepper, train
from benchmarks.ports.switches import Forward, Port
from interop.experiment.seeded import batch_spans, span_rows
from interop.experiment.spec import Experiment


def assert_same(actual, expected, tolerance):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        limit = tolerance * np.abs(values).max() + 1e-15
        np.testing.assert_allclose(actual[name], values, rtol=0, atol=limit, err_msg=name)


def off_the_kinks(problem):
    random = np.random.RandomState(0)
    return {name: w + 0.3 * random.standard_normal(w.shape) for name, w in problem.start.items()}


@pytest.mark.parametrize("network", ["sample", "binary", "classes", "regression", "labels"])
def test_every_forward_pass_has_the_gradient_of_finite_differences(network):
    problem = as_problem(named_experiment(network, "adam", 0))
    ports = [fault.plant(problem) for fault in FAULTS] + [*correct_ports(problem.rule).values()]
    weights = off_the_kinks(problem)
    batch = Batch(problem.inputs[:7].astype(float), problem.targets[:7].astype(float))
    for forward in {port.forward for port in ports if port} | {Forward(clip=0.4)}:
        if forward.no_derivative or forward.trains_unused_bias:
            continue
        evaluate = dense.build(problem.model, forward, np.float64)
        for name, gradient in evaluate(weights, batch).gradients.items():
            nudge = 1e-6 * np.random.RandomState(1).standard_normal(gradient.shape)
            up, down = (
                evaluate(weights | {name: weights[name] + d}, batch).loss for d in (nudge, -nudge)
            )
            assert (up - down) / 2 == pytest.approx((gradient * nudge).sum(), 1e-5, 1e-13), forward


@pytest.mark.parametrize(
    ("network", "forward"),
    [
        ("binary", Forward(transposed="hidden_2", no_derivative="hidden", broadcast=True)),
        ("binary", Forward(no_bias="hidden", trains_unused_bias=True, clip=0.4)),
        ("classes", Forward(squashed=True, leaky_slope=0.3, reduction="sum")),
        ("classes", Forward(clip=0.2, no_bias="output")),
        ("regression", Forward(activation=("hidden", "relu"), reduction="full_batch")),
    ],
)
def test_numpy_and_tensorflow_plant_the_same_faults(network, forward):
    problem = as_problem(named_experiment(network, "adam", 0))
    ours, theirs = (
        Stepper(replace(problem, build=build), Port(np.float64, forward=forward))(
            off_the_kinks(problem)
        )
        for build in (dense.build, tensorflow_port.build)
    )
    assert ours.loss == pytest.approx(theirs.loss, 1e-12)
    assert_same(ours.gradients, theirs.gradients, 1e-11)


@pytest.mark.parametrize("network", MODELS)
def test_the_tensorflow_port_steps_as_its_keras_model_does(network):
    problem = small_problem(network, "sgd", 0)
    step, model = next(train(problem, Port())), keras_model(problem)
    model.run_eagerly = True
    assert model.train_on_batch(*step.batch[:2]) == pytest.approx(step.loss, 1e-5)
    assert_same(step.updated, dict(zip(problem.start, model.get_weights(), strict=True)), 1e-6)


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_the_rules_are_those_of_keras(rule):
    problem = replace(as_problem(named_experiment("regression", "adam", 0)), rule=rule, steps=12)
    *_, ours = train(problem, Port())
    *_, theirs = train(problem, Port(optimizer=keras_update))
    assert_same(ours.updated, theirs.updated, 5e-5)


@pytest.mark.parametrize("seed", range(12))
def test_correct_ports_differ_by_rounding_alone(seed):
    problem = as_problem(random_experiment(seed))
    weights = off_the_kinks(problem)
    exact = Stepper(problem, Port(np.float64))(weights)
    for port in correct_ports(problem.rule).values():
        step = Stepper(problem, replace(port, dtype=np.float64))(weights)
        assert step.loss == pytest.approx(exact.loss, 1e-9)
        assert_same(step.updated, exact.updated, 1e-9)


def test_every_port_keeps_to_float32():
    problem = as_problem(named_experiment("binary", "adam", 0))
    ports = [fault.plant(problem) for fault in FAULTS] + [*correct_ports(problem.rule).values()]
    for port in filter(None, ports):
        *_, step = train(replace(problem, steps=2), port)
        arrays = [step.loss, step.batch.inputs, *step.gradients.values(), *step.updated.values()]
        assert {array.dtype.type for array in arrays} == {port.dtype}, port


def test_each_order_of_summation_rounds_in_its_own_way():
    a, b = np.random.RandomState(0).standard_normal((2, 20, 20)).astype(np.float32)
    orders = ("sequential", "reversed", "fused", "blocks")
    assert len({dense.product(order, a, b).tobytes() for order in orders}) == len(orders)


def test_the_sample_starts_at_ln_2_and_learns():
    curves = [[s.loss for s in train(as_problem(Experiment(seed=n)), Port())] for n in range(4)]
    assert [curve[0] for curve in curves] == pytest.approx([np.log(2)] * 4, 1e-3)
    assert min(curve[-1] for curve in curves) < 0.01


def test_a_run_holds_the_experiments_batches_with_or_without_gradients(tmp_path):
    experiment = named_experiment("classes", "sgd", 0)
    problem, port = as_problem(experiment), Port(outputs_first=True)
    (full,) = record(tmp_path / "full", problem, port).blocks()
    (bare,) = record(tmp_path / "bare", problem, replace(port, records_gradients=False)).blocks()
    rows = span_rows(batch_spans(experiment, 0, experiment.iterations))
    np.testing.assert_array_equal(full.inputs, experiment.data.inputs[rows])
    assert full.gradients["output/kernel"].shape == (40, 3, 7)
    assert not bare.gradients
    assert_same(bare.weights, full.weights, 0)


def test_a_right_gradient_that_cancels_in_most_elements_is_no_doubt():
    [case] = (plan for plan in cases("correct", None) if plan.seed == 793)
    assert examine(case)[0].answer.agrees
