"""What every engine promises. Each test runs on python, capi and tfnet."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose

from interop.base.errors import EngineError
from interop.experiment.seeded import batch_spans, initial_weights
from interop.experiment.spec import Activation, Experiment, Layer, Optimizer
from interop.runs.reader import Run
from interop.runs.steps import join
from interop.sample.engines import protocol
from interop.sample.engines.protocol import Job, drive
from tests.engines import equations
from tests.engines.cases import CASES, WIDE, assert_same_bits, assert_same_steps, dataset

MINI_BATCHES = CASES["linear-sample_cross_entropy-adam"]


def assert_follows_the_equations(trainer, experiment, count):
    steps, final = trainer.record(batch_spans(experiment, 0, count)), trainer.weights()
    for index in range(count):
        step = steps[index : index + 1]
        weights = {name: values[0] for name, values in step.weights.items()}
        loss, gradients = equations.loss_and_gradients(
            experiment, weights, step.inputs, step.targets
        )
        assert_allclose(step.loss[0], loss, rtol=2e-6, err_msg=f"loss at step {index}")
        for name, gradient in gradients.items():
            near = 1e-5 * abs(gradient).max() + 1e-8
            assert_allclose(step.gradients[name][0], gradient, 0, near, err_msg=f"{name} {index}")
    for name, weights in steps.weights.items():
        moves = np.diff([*weights, final[name]], axis=0)
        expected = list(equations.updates(experiment.optimizer, steps.gradients[name]))
        rounding = np.spacing(abs(weights).max())
        assert_allclose(moves, expected, 2e-5, rounding + 1e-8, err_msg=f"update of {name}")


@pytest.mark.parametrize(
    "experiment", [Experiment(), WIDE, *CASES.values()], ids=["sample", "wide", *CASES]
)
def test_first_steps_follow_the_equations(start_trainer, experiment):
    assert_follows_the_equations(start_trainer(experiment), experiment, count=7)


def test_the_cases_hold_every_activation():
    assert {case.layers[0].activation for case in CASES.values()} == set(get_args(Activation))


@pytest.mark.parametrize(
    ("activation", "loss", "logits"),
    [
        ("linear", "sample_cross_entropy", [0, -80, 1e4]),
        ("linear", "sigmoid_cross_entropy", [0, -100, 100, -1e4, 1e4]),
        ("linear", "softmax_cross_entropy", [0, -100, 100, -1e4, 1e4]),
        ("softplus", "mean_squared_error", [0, -100, 100, -1e4]),
        ("sigmoid", "mean_squared_error", [0, -100, 100, -1e4, 1e4]),
        ("relu", "mean_squared_error", [0, -1, 1]),
        ("leaky_relu", "mean_squared_error", [0, -1, 1]),
    ],
)
def test_logits_of_zero_and_of_great_size(start_trainer, activation, loss, logits):
    """One layer whose bias is the logits, so that each one's slope is a gradient of its own."""
    size = len(logits)
    experiment = Experiment(
        data=dataset(np.zeros((size, 1)), np.eye(size)),
        layers=(Layer(size, activation),),
        loss=loss,
        optimizer=Optimizer("sgd"),
    )
    start = {**initial_weights(experiment), "output/bias": np.array(logits, np.float32)}
    assert_follows_the_equations(start_trainer(experiment, start), experiment, count=1)


def test_an_overflow_is_a_result_and_not_an_error(start_trainer):
    start = {**initial_weights(Experiment()), "output/bias": np.array([-100], np.float32)}
    losses = start_trainer(Experiment(), start).train(batch_spans(Experiment(), 0, 2))
    assert np.isposinf(losses[0])
    assert np.isnan(losses[1])


def test_the_default_seed_learns_and_another_seed_differs(start_trainer):
    spans = batch_spans(Experiment(), 0, 100)
    losses = start_trainer(Experiment()).train(spans)
    assert (losses.dtype, losses.shape) == (np.float32, (100,))
    assert losses[0] == pytest.approx(0.6931, abs=0.0002)
    assert losses[-1] <= 0.005
    assert abs(start_trainer(Experiment(seed=1)).train(spans) - losses).max() > 1e-3


def test_a_record_holds_the_start_and_the_batches(start_trainer, engine_name):
    start, data = initial_weights(MINI_BATCHES), MINI_BATCHES.data
    # Neither the order of the names nor the layout in memory may matter.
    given = {name: np.array(start[name], order="F") for name in reversed(start)}
    trainer = start_trainer(MINI_BATCHES, given)
    assert trainer.name == engine_name
    assert trainer.versions["tensorflow"].startswith("2.")
    before = trainer.weights()
    steps = trainer.record(batch_spans(MINI_BATCHES, 0, 4))
    rows = [*range(9), *range(4)]
    assert steps.rows.tolist() == [4, 4, 1, 4]
    assert_same_bits(steps.inputs, data.inputs[rows])
    assert_same_bits(steps.targets, data.targets[rows])
    assert_same_bits({name: values[0] for name, values in steps.weights.items()}, start)
    assert_same_bits(before, start)
    assert_same_bits({name: given[name] for name in start}, start)


@pytest.mark.parametrize("experiment", [Experiment(), MINI_BATCHES], ids=["sample", "batches"])
def test_neither_recording_nor_chunks_change_a_bit(start_trainer, experiment):
    spans = batch_spans(experiment, 0, 60)
    whole, pieces = start_trainer(experiment), start_trainer(experiment)
    expected = whole.record(spans)
    assert_same_bits(pieces.train(spans[:1]), expected.loss[:1])
    assert_same_steps(pieces.record(spans[1:2]), expected[1:2])
    assert_same_bits(pieces.train(spans[2:40]), expected.loss[2:40])
    assert_same_steps(pieces.record(spans[40:]), expected[40:])
    assert_same_bits(pieces.weights(), whole.weights())


def test_a_driven_run_reads_back(start_trainer, engine_name, tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_CHUNK_STEPS", 7)
    experiment = replace(MINI_BATCHES, iterations=30)
    job = Job(experiment, initial_weights(experiment), tmp_path, record_steps=17)
    losses = drive(start_trainer(experiment), job)
    whole = start_trainer(experiment)
    expected, run = whole.record(batch_spans(experiment, 0, 30)), Run(tmp_path)
    assert run.manifest.engine == engine_name
    assert_same_bits(losses, expected.loss)
    assert_same_steps(join(list(run.blocks())), expected[:17])
    assert_same_bits(run.final_weights(), whole.weights())


def test_rows_outside_the_data_are_one_line_of_error(start_trainer, engine_name):
    with pytest.raises(EngineError, match=rf"^the {engine_name} engine failed: .+\Z"):
        start_trainer(Experiment()).train(np.array([[2, 4]], np.int32))
