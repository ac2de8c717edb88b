"""The zoo's criteria and tables, on made-up results."""

import pytest

from benchmarks.harness import cost, report, rule
from benchmarks.harness.answers import Answer
from benchmarks.harness.marks import ANY, Case, marks
from benchmarks.zoo.cost import SPEED_LIMIT, Peak, judge_memory
from benchmarks.zoo.criteria import Coverage, missed_criteria, show_tables

AGREES = Answer("equivalent", resolution={"loss": 5e-6, "gradient": 2e-4}, seconds=3.0)


def fault(outcome, cause=None, *alternatives, planted="bias-missing", movement=1e3, model="net"):
    answer = Answer(outcome, "why", cause, alternatives)
    return Case("faults", model, "a fault", answer, planted, rule.counts(movement))


def failures(*cases, timings=(), peaks=()):
    costs = [cost.Cost("net", plain, answer.seconds, answer) for plain, answer in timings]
    return [*missed_criteria(cases), *cost.judge("", costs, SPEED_LIMIT), *judge_memory(peaks)]


NAMED = fault("diverged", "bias-missing")


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (NAMED, {"caught", "named"}),
        (fault("diverged", "gradient-missing", "bias-missing"), {"caught", "named"}),
        (fault("diverged", "gradient-missing"), {"caught", "not named", "wrong"}),
        (fault("diverged", "loss-scaled", "bias-missing"), {"caught", "not named", "wrong"}),
        (fault("diverged", "unknown"), {"caught", "not named"}),
        (fault("inconclusive"), {"inconclusive", "not named"}),
        (fault("equivalent"), {"passed", "not named"}),
        (fault("traceback"), {"no verdict", "not named"}),
    ],
)
def test_the_marks_of_a_fault_that_counts(case, expected):
    assert marks(case) == expected | {"counted", "with an id"}


def test_a_slight_fault_may_pass_but_not_be_named_wrongly():
    assert failures(NAMED, fault("equivalent", movement=10)) == []
    assert "passed: 1" in failures(NAMED, fault("equivalent", movement=10.1))
    assert failures(NAMED, fault("diverged", "loss-scaled", movement=1)) == ["wrong: 1"]
    assert failures(fault("equivalent", movement=1)) == ["net: no fault counts"]


def test_a_fault_in_no_catalogue_must_not_get_an_id():
    assert failures(fault("diverged", "unknown", planted="unknown")) == []
    assert failures(fault("diverged", "loss-scaled", planted="unknown")) == ["wrong: 1"]


def test_each_model_needs_nine_faults_in_ten_named():
    unnamed = fault("inconclusive")
    others = [fault("diverged", "bias-missing", model="other")] * 50
    assert failures(*[NAMED] * 9, unnamed) == []
    assert failures(*[NAMED] * 8, unnamed, *others) == ["net: only 8 of 9 faults are named"]


@pytest.mark.parametrize("outcome", ["diverged", "inconclusive", "refused", "traceback"])
def test_a_correct_run_must_be_equivalent(outcome):
    assert failures(Case("correct", "net", "seed 0", Answer(outcome))) == ["false alarm: 1"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer("refused", "lstm draws with StatelessRandomUniformV2"), []),
        (Answer("refused", "the model is random"), ["not refused: 1"]),
        (Answer("traceback", "StatelessRandomUniformV2"), ["not refused: 1"]),
        (AGREES, ["not refused: 1"]),
    ],
)
def test_hidden_randomness_must_be_refused_by_name(answer, expected):
    assert failures(Case("correct", "net", "seed 0", answer, refusal=r"Random[A-Z]")) == expected


def test_a_wrong_element_must_diverge():
    assert failures(Case("elements", "net", "w[0]", Answer("diverged"), ANY)) == []
    assert failures(Case("elements", "net", "w[0]", Answer("inconclusive"), ANY)) == [
        "inconclusive: 1"
    ]


def test_the_limits_on_time_and_memory():
    assert failures(timings=[(0.7, AGREES)]) == []
    assert "6.00 times" in failures(timings=[(0.5, AGREES)])[0]
    assert "refused" in failures(timings=[(1.0, Answer("refused"))])[0]
    short = Peak(1000, 10, 1.0, AGREES)
    assert failures(peaks=[short, Peak(1000, 100, 1.05, AGREES), Peak(9000, 30, 7, AGREES)]) == []
    assert "1.50 times" in failures(peaks=[Peak(1000, 100, 1.5, AGREES), short])[0]
    assert "8.2 GB" in failures(peaks=[Peak(9000, 3, 8.2, AGREES)])[0]


def test_the_tables_hold_the_results(capsys):
    coarser = Answer("equivalent", resolution={"loss": 1e-6, "gradient": 3e-3})
    cases = [Case("correct", "net", "seed", answer) for answer in (AGREES, coarser)]
    cases += [
        NAMED,
        fault("inconclusive"),
        Case("elements", "net", "w[0]", Answer("diverged"), ANY),
    ]
    show_tables(cases, [Coverage("net", 2000, 1000, 900)])
    failures(timings=[(1.5, AGREES)], peaks=[Peak(25_000_000, 3, 4.2, AGREES)])
    text = " ".join(capsys.readouterr().out.split())
    assert "| net | 2 | 2 | 0 | 0 | 0 |" in text
    assert "| net | 5.0e-06 | 3.0e-03 |" in text
    assert "| bias-missing | 2 | 0 | 1 | 2 | 1 | 0 | 1 | 0 | 0 |" in text
    assert "| net | 2,000 | 45.00% | 90.00% | 1 | 1 |" in text
    assert "| net | 1.50 | 3.00 | 2.00 |" in text
    assert "| 25,000,000 | 3 | 4.20 | 3 |" in text
    show_tables([], [])
    failures()
    assert capsys.readouterr().out == ""


def test_a_miss_is_described():
    assert report.describe(fault("equivalent")).startswith(
        "passed, not named: faults, net, a fault"
    )
