from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ports.experiments import named_experiment
from benchmarks.ports.switches import Port
from interop.base.errors import InputError
from tests.verdict.runs import checked, place, rewritten, trained

EXPERIMENT = named_experiment("classes", "sgd", 0)  # 44 rows in batches of 16
X, Y = EXPERIMENT.data.inputs, EXPERIMENT.data.targets


def fed(rows, **changes):
    return replace(
        EXPERIMENT, data=replace(EXPERIMENT.data, inputs=X[rows], targets=Y[rows]), **changes
    )


def against_data(tmp_path, experiment=EXPERIMENT, port=None, data=(X, Y)):
    return checked(trained(tmp_path / "a", experiment, port), EXPERIMENT, data=data)


def test_data_may_come_in_any_order_and_with_class_numbers(tmp_path):
    verdict = against_data(tmp_path, port=Port(order="reshuffled"), data=(X, Y.argmax(1)))
    assert verdict.outcome == "equivalent"
    assert "data" in verdict.checked_stages


@pytest.mark.parametrize("seed", range(12))
def test_rows_drawn_with_replacement_are_no_fault(tmp_path, seed):
    random = np.random.RandomState(seed)
    size, steps = [1, 4, 16][seed % 3], [6, 40][seed % 2]
    drawn = fed(random.randint(len(X), size=size * steps), batch_size=size, iterations=steps)
    assert against_data(tmp_path, drawn).outcome == "equivalent"


def test_equal_rows_in_the_data_are_not_repeats(tmp_path):
    rows = np.arange(44) % 5
    assert against_data(tmp_path, fed(rows), data=(X[rows], Y[rows])).outcome == "equivalent"


def test_rounding_in_the_inputs_is_no_fault(tmp_path):
    port = Port(inputs=lambda x: (x * np.float32(255)) * np.float32(1 / 255))
    assert against_data(tmp_path, port=port).outcome == "equivalent"


def test_a_short_batch_dropped_after_each_shuffle_is_named(tmp_path):
    random = np.random.RandomState(0)
    rows = np.concatenate([random.permutation(44)[:32] for _ in range(20)])
    verdict = against_data(tmp_path, fed(rows))
    assert place(verdict) == (2, "data", "data-truncated")
    assert "32 of the 44 rows a pass; keep the last, short batch" in verdict.finding.cause.summary


@pytest.mark.parametrize(
    ("scale", "summary"),
    [
        (lambda x: x * 255, "times 255"),
        (lambda x: x / 3, "divided by 3"),
        (lambda x: 2 * x - 1, "times 2, plus -1"),
        (lambda x: (x - x.mean(0)) / x.std(0), "in each column"),
    ],
)
def test_scaled_inputs_are_named_though_shuffled(tmp_path, scale, summary):
    verdict = against_data(tmp_path, port=Port(order="reshuffled", inputs=scale))
    assert place(verdict) == (0, "data", "data-scaled")
    assert summary in verdict.finding.cause.summary


def test_targets_shuffled_apart_from_their_inputs_are_located(tmp_path):
    apart = replace(EXPERIMENT, data=replace(EXPERIMENT.data, targets=Y[::-1]))
    verdict = against_data(tmp_path, apart)
    assert (*place(verdict), verdict.finding.divergence.tensor) == (0, "data", "unknown", "targets")
    assert "other targets" in verdict.finding.cause.summary


@pytest.mark.parametrize(
    ("experiment", "step", "cause", "summary"),
    [
        (fed(slice(1, None)), 0, "data-truncated", "43 of the 44 rows"),
        (fed(slice(None), batch_size=8), 0, "unknown", "has 8 rows, the reference's 16"),
        (fed(slice(None, None, -1)), 0, "data-order-differs", "another order"),
    ],
)
def test_an_experiments_batches_are_checked_in_order(tmp_path, experiment, step, cause, summary):
    verdict = checked(trained(tmp_path / "a", experiment), EXPERIMENT)
    assert place(verdict) == (step, "data", cause)
    assert summary in verdict.finding.cause.summary


def test_a_batch_that_the_model_cannot_take_is_refused(tmp_path):
    run = trained(tmp_path / "a", EXPERIMENT)
    narrow = rewritten(run, steps=lambda it: replace(it, inputs=it.inputs[:, :4]))
    with pytest.raises(InputError, match=r"inputs has shape \(4,\), and the model takes \(5,\)"):
        checked(narrow, EXPERIMENT)


def test_batches_that_move_on_by_one_row_are_named(tmp_path):
    rows = np.concatenate([np.arange(step, step + 16) for step in range(4)])
    assert place(against_data(tmp_path, fed(rows, iterations=4))) == (1, "data", "data-repeated")
