"""The generator itself: its programs mean the same everywhere, and its oracles can fail."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

from benchmarks.generated.__main__ import meets_the_goal, table
from benchmarks.generated.cases import Case, Setting, case_of
from benchmarks.generated.examine import Result
from benchmarks.generated.ports import run_port
from benchmarks.generated.programs import FIRST_STEPS, KINDS, Program, Step
from benchmarks.generated.shrink import shrink
from benchmarks.generated.truth import Truth
from benchmarks.harness.answers import Answer

FLOAT32 = Setting("pytorch", "inference", "float32")
INPUTS = {kind: values for values, kind in FIRST_STEPS.items()}


def one_step(kind, setting=FLOAT32):
    shape = {2: (3, 8), 3: (3, 5, 4), 4: (3, 6, 6, 3)}[KINDS[kind].ranks[0]]
    step = Step("step0", kind, "x", seed=1, other="x" if KINDS[kind].reads == "other" else "")
    program = Program(0, shape, INPUTS.get(kind, "normal"), 1e9, (step,), ("step0",))
    return Case(program, setting, "pytorch", False, (), False, "sgd", "squared error")


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_the_same_in_every_framework(kind):
    case = one_step(kind)
    own = run_port(case).passes[0].values["step0"]
    for port in ("keras", "onnx"):
        other = run_port(replace(case, port=port)).passes[0].values["step0"]
        np.testing.assert_allclose(other, own, rtol=1e-4, atol=1e-5)


def test_a_seed_gives_the_same_case_each_time():
    assert case_of(7) == case_of(7) != case_of(8)


def test_a_fault_is_visible_only_beyond_rounding():
    def shows(precision, fault):
        case = one_step("dense", replace(FLOAT32, precision=precision))
        truth = Truth(case, run_port(case).passes[0])
        return truth.shows(case.with_program(case.program.with_fault("step0", fault)))

    assert shows("float32", "2% smaller")
    assert not shows("bfloat16", "2% smaller")
    assert shows("bfloat16", "doubled")
    assert not shows("float32", "gradient 10% larger")


def test_a_failure_shrinks_to_the_step_that_causes_it():
    def has_dense(case):
        return any(step.kind == "dense" for step in case.program.steps)

    large = next(c for c in map(case_of, range(99)) if has_dense(c) and len(c.program.steps) > 5)
    small = shrink(large, has_dense)
    assert [step.kind for step in small.program.steps] == ["dense"]
    assert small.program.shape[0] <= 3 and small.program.values == "normal"


@pytest.mark.parametrize(
    ("right", "wrong", "failure"),
    [
        ("equivalent", "equivalent", "wrong pass"),
        ("diverged", "diverged", "false alarm"),
        ("equivalent", "traceback", "traceback"),
        ("inconclusive", "diverged", None),
        ("refused", "refused", None),
    ],
)
def test_each_failure_misses_the_goal(right, wrong, failure):
    good = Result(0, FLOAT32, Answer("equivalent", ""), Answer("inconclusive", ""))
    bad = Result(1, FLOAT32, Answer(right, ""), Answer(wrong, ""))
    assert bad.failure == failure
    assert meets_the_goal([good])
    assert not meets_the_goal([good] * 50 + [bad])
    assert meets_the_goal([good] * 100 + [bad]) == (failure is None)
    assert "| all | all | 2 |" in table([good, bad])
