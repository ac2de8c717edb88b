"""A step that is recorded as one batch, and computed in parts."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import interop
from benchmarks.models.synthetic import Batch
from benchmarks.ports.experiments import as_problem, named_experiment
from benchmarks.ports.experiments import record as record_port
from benchmarks.ports.loop import Evaluation
from benchmarks.ports.switches import Port
from tests.models.training import (
    assert_equivalent,
    dense,
    found,
    keras,
    layers,
    record,
    regression,
    sequential,
)
from tests.verdict.runs import checked, place

EXPERIMENT = named_experiment("binary", "adam", 0)


def by_size(x):
    return len(x)


def alike(x):
    return 1


def in_numpy(folder, size, loss_weight, gradient_weight):
    problem = as_problem(EXPERIMENT)

    def build(*settings):
        network = problem.build(*settings)

        def accumulate(weights, batch):
            x, y = batch.inputs, batch.targets
            parts = [(x[n : n + size], y[n : n + size]) for n in range(0, len(x), size)]
            losses, gradients = zip(
                *(network(weights, Batch(*it))[:2] for it in parts), strict=True
            )

            def mean(values, weight):
                shares = np.float32([weight(x) for x, _ in parts])
                return np.average(values, 0, shares)

            slopes = {
                name: mean([it[name] for it in gradients], gradient_weight) for name in weights
            }
            return Evaluation(mean(losses, loss_weight), slopes)

        return accumulate

    return checked(record_port(folder, replace(problem, build=build), Port()), EXPERIMENT)


def test_parts_that_are_weighted_by_their_size_are_equivalent(tmp_path):
    assert in_numpy(tmp_path, 5, by_size, by_size).outcome == "equivalent"


@pytest.mark.parametrize(
    ("loss", "gradient", "stage", "says"),
    [
        (alike, alike, "loss", "loss and gradient are"),
        (alike, by_size, "loss", "reported loss is"),
        (by_size, alike, "gradient", "port's gradient is"),
    ],
)
def test_a_mean_of_unequal_parts_is_named(tmp_path, loss, gradient, stage, says):
    verdict = in_numpy(tmp_path, 5, loss, gradient)
    assert place(verdict) == (0, stage, "loss-mean-of-means")
    assert f"{says} the mean of the means of parts of 5, 5" in verdict.finding.cause.summary


def in_keras(cuts, weight):
    def loss(model, x, y):
        parts = [(x[a:b], y[a:b]) for a, b in pairwise(cuts)]
        losses = [weight(x) * model.compute_loss(x, y, model(x, training=True)) for x, y in parts]
        return sum(losses) / sum(weight(x) for x, _ in parts)

    return loss


def test_equal_parts_with_masked_tokens_must_be_weighted_by_those(tmp_path):
    def tagger():
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        body = (lambda: layers.Embedding(9, 4, mask_zero=True), dense(3))
        return sequential((5,), *body, loss=loss, dtype="int32")

    random = np.random.RandomState(0)
    texts = random.randint(1, 9, (2, 8, 5)) * (np.arange(5) <= random.randint(5, size=(2, 8, 1)))
    batches = [(it, it % 3) for it in texts]
    right = in_keras([0, 2, 4, 6, 8], lambda x: float(np.count_nonzero(x)))
    assert_equivalent(
        interop.check(record(tmp_path / "a", tagger(), batches, loss=right), tagger())
    )
    run = record(tmp_path / "b", tagger(), batches, loss=in_keras([0, 2, 4, 6, 8], alike))
    verdict = interop.check(run, tagger())
    assert found(verdict) == (0, "loss", None, "loss-mean-of-means")
    assert "4 parts of 2 rows" in verdict.finding.cause.summary
    assert "later stage" not in verdict.finding.cause.summary


def test_parts_that_a_batch_normalization_sees_alone_are_no_mean_of_means(tmp_path):
    def model():
        return sequential((3,), layers.BatchNormalization, dense(1))

    run = record(tmp_path, model(), regression(2), loss=in_keras([0, 8, 16], alike))
    assert found(interop.check(run, model())) == (0, "loss", None, "unknown")
