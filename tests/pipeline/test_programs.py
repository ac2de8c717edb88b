"""A fault before, in and after the network are all named in one check."""

from benchmarks.harness import marks
from benchmarks.pipeline import programs
from benchmarks.pipeline.trials import cases_of


def test_a_fault_in_each_stage_is_named(tmp_path):
    trial = next(trial for trial in programs.trials() if len(trial.planted) == 3)
    cases = cases_of("programs", trial, tmp_path)
    assert [case.answer.cause for case in cases] == list(trial.planted)
    assert marks.failures(cases, marks.FAILURES) == []
