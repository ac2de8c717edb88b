"""A quick, seeded part of `python -m benchmarks.faults`."""

import pytest

from benchmarks.faults.cases import cases
from benchmarks.faults.criteria import missed_criteria
from benchmarks.faults.examine import examine
from benchmarks.harness.marks import marks
from benchmarks.harness.report import describe
from benchmarks.ports.faults import IDS

PLANTED = cases("experiments")
KERAS_CASES = [
    "keras/dense/adamw/0",
    "keras/convolutional/nesterov/0",
    "keras/recurrent/schedule/0",
    "keras/regularizer-missing/all/dense/*",
    "keras/rmsprop-epsilon-form/outside-root/convolutional/*",
    "keras/gradient-scaled/one-negated/recurrent/*",
]


def assert_criteria_met(results):
    assert not missed_criteria(results, whole=True), "\n".join(map(describe, results))


@pytest.mark.parametrize("id_", [id_ for id_ in IDS if any(case.id == id_ for case in PLANTED)])
def test_a_planted_fault_is_caught_located_and_named(id_):
    one_of_each = {it.variant: it for it in PLANTED if it.id == id_ and it.seed == 1}
    results = [result for case in one_of_each.values() for result in examine(case)]
    assert_criteria_met(results)


@pytest.mark.parametrize("case", cases("correct")[:52], ids=lambda case: case.name)
def test_a_correct_port_raises_no_alarm(case):
    assert_criteria_met(examine(case))


@pytest.mark.parametrize("name", KERAS_CASES)
def test_a_keras_model_is_judged_rightly_with_and_without_gradients(name):
    (case,) = (case for case in cases("keras") if case.name.startswith(name.rstrip("*")))
    results = examine(case)
    assert_criteria_met(results)
    if case.id:
        assert {"located", "named"} <= marks(results[0])
