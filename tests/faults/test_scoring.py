"""The benchmark must fail a verdict that deserves it."""

import re
from dataclasses import replace

import pytest

from benchmarks.faults.cases import Plan, cases, usual_cases
from benchmarks.faults.criteria import missed_criteria
from benchmarks.harness.answers import Answer
from benchmarks.harness.marks import LOOK_ALIKES, Case, marks
from benchmarks.ports.experiments import as_problem, named_experiment
from benchmarks.ports.faults import IDS
from benchmarks.ports.truth import locate
from interop.system import checkout

PLANTED, ALIKE, OTHER = "bias-missing", "gradient-missing", "loss-scaled"
RIGHT = Answer("diverged", cause=PLANTED, place=(2, "update"))
GOOD = Case("experiments", "sample", "", RIGHT, PLANTED, places=((1, "update"), (2, "update")))


@pytest.mark.parametrize(
    ("answer", "truth", "mark", "passes"),
    [
        ({}, {}, "named", True),
        ({"cause": ALIKE, "alternatives": (PLANTED,)}, {}, "named", True),
        ({"cause": ALIKE}, {}, "wrong", False),
        ({"cause": OTHER, "alternatives": (PLANTED,)}, {}, "wrong", False),
        ({"cause": OTHER}, {"counts": False}, "wrong", False),
        ({"cause": "unknown"}, {}, "not named", True),
        ({"place": (0, "update")}, {}, "misplaced", False),
        ({"place": (3, "update")}, {}, "misplaced", False),
        ({"place": (2, "loss")}, {}, "misplaced", False),
        ({"wrong_layers": {"a": PLANTED, "b": OTHER}}, {"layer": "a"}, "another blamed", False),
        ({"wrong_layers": {"a": OTHER}}, {"layer": "a"}, "wrong", False),
        ({"outcome": "inconclusive", "cause": None}, {}, "inconclusive", False),
        ({"outcome": "equivalent", "cause": None}, {}, "passed", False),
        ({"outcome": "equivalent", "cause": None}, {"counts": False}, "did not count", True),
        ({"outcome": "traceback", "cause": None}, {"counts": False}, "no verdict", False),
        ({"outcome": "inconclusive"}, {"planted": None}, "false alarm", False),
        ({"outcome": "equivalent"}, {"planted": None}, "runs", True),
    ],
)
def test_one_result_among_good_ones(answer, truth, mark, passes):
    case = replace(GOOD, answer=replace(RIGHT, **answer), **truth)
    assert mark in marks(case)
    assert (not missed_criteria([case, *[GOOD] * 19], whole=True)) == passes


def test_too_few_named_or_no_case_that_counts_fails():
    unknown = replace(GOOD, answer=replace(RIGHT, cause="unknown"))
    assert missed_criteria([unknown, *[GOOD] * 18], whole=True)
    assert missed_criteria([replace(GOOD, counts=False)], whole=True)


def test_the_manual_lists_the_look_alikes_that_the_benchmarks_allow():
    manual = (checkout.ROOT / "docs" / "causes.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w-]+)` \| `([\w-]+)` \|", manual, re.MULTILINE)
    assert set(map(frozenset, rows)) == LOOK_ALIKES


def test_the_default_run_leaves_out_no_case_on_experiments_and_is_always_the_same():
    usual = usual_cases()
    assert usual == usual_cases()
    assert set(usual) - set(cases("keras")) == {*cases("experiments"), *cases("correct")}


def test_every_id_is_planted_on_three_networks_with_five_seeds():
    planted = cases("experiments")
    only_in_keras = {"regularizer-missing", "rmsprop-epsilon-form"}
    assert {case.id for case in cases("keras")} == {None, *IDS} - {"data-order-differs"}
    for id_ in set(IDS) - only_in_keras:
        assert len({case.network for case in planted if case.id == id_}) >= 3, id_
        assert len({case.seed for case in planted if case.id == id_}) >= 5, id_


@pytest.mark.parametrize(
    ("id_", "variant", "with_gradients", "without"),
    [
        ("initial-weights-differ", "own-seed", (0, "weights"), (0, "weights")),
        ("data-truncated", "drops-short-batch", (2, "data"), (2, "data")),
        ("loss-scaled", "short-batch", (2, "loss"), (2, "loss")),
        ("bias-missing", "still-trained", (1, "loss"), (1, "loss")),
        ("gradient-accumulated", "never-reset", (1, "gradient"), (1, "update")),
        ("learning-rate-differs", "staircase", (10, "update"), (10, "update")),
    ],
)
def test_the_truth_is_where_the_fault_must_show(id_, variant, with_gradients, without):
    problem = as_problem(named_experiment("binary", "sgd", 0))
    port = Plan("experiments", "binary", "sgd", 0, id_, variant).fault.plant(problem)
    assert locate(problem, port)[0] == [with_gradients]
    assert locate(problem, replace(port, records_gradients=False))[0] == [without]
