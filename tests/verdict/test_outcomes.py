import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ports.experiments import as_problem, named_experiment
from benchmarks.ports.switches import Forward, Port
from interop.experiment.spec import Experiment, Init, Optimizer
from interop.report.reported import reported
from interop.runs.reader import Run
from interop.sample.compare import compare_runs
from tests.verdict.runs import checked, place, rewritten, trained

SAMPLE = Experiment()
RULE = as_problem(SAMPLE).rule


def compared(tmp_path, ours=None, theirs=None, experiment=SAMPLE, **limits):
    runs = trained(tmp_path / "a", experiment, ours), trained(tmp_path / "b", experiment, theirs)
    return reported(compare_runs(*runs, **limits))


def test_equal_bits_are_identical_and_rounding_is_equivalent(tmp_path):
    assert compared(tmp_path / "1").outcome == "identical"
    verdict = compared(tmp_path / "2", theirs=Port(np.float64))
    assert (verdict.outcome, verdict.finding, verdict.learned) == ("equivalent", None, True)
    assert verdict.checked_stages == ("weights", "data", "loss", "gradient", "update")
    assert (verdict.checked_steps, verdict.not_checked, verdict.warnings) == (100, (), ())


def test_one_other_bit_in_one_gradient_is_not_identical(tmp_path):
    def nudge(steps):
        bias = steps.gradients["output/bias"]
        bias[50] = np.nextafter(bias[50], np.float32(1))
        return steps

    run = trained(tmp_path / "a", SAMPLE)
    assert compare_runs(run, rewritten(run, steps=nudge)).outcome == "equivalent"


@pytest.mark.parametrize("side", ["ours", "theirs"])
def test_a_rate_a_thousandth_off_diverges_on_either_side(tmp_path, side):
    verdict = compared(tmp_path, **{side: Port(rule=replace(RULE, rate=0.1001))})
    assert place(verdict) == (0, "update", "learning-rate-differs")
    assert verdict.finding.cause.summary == "the port steps with 0.1001, the reference with 0.1"
    assert any("reference's run" in note for note in verdict.notes) == (side == "ours")


def test_the_same_fault_on_both_sides_is_not_agreement(tmp_path):
    wrong = Port(rule=replace(RULE, epsilon=1e-7))
    verdict = compared(tmp_path, wrong, wrong)
    assert (verdict.outcome, verdict.finding) == ("inconclusive", None)
    assert "ε = 1e-7, the reference 1e-8" in verdict.summary


def test_a_mismatch_gives_the_count_the_worst_element_both_values_and_the_limit(tmp_path):
    def spoil(steps):
        steps.gradients["hidden/kernel"][7, 0, 2] += 0.5
        return steps

    run = rewritten(trained(tmp_path / "a", SAMPLE), steps=spoil)
    verdict = checked(run, SAMPLE)
    divergence = verdict.finding.divergence
    assert (*place(verdict), divergence.tensor) == (7, "gradient", "unknown", "hidden/kernel")
    mismatch = divergence.mismatch
    assert (mismatch.count, mismatch.size, mismatch.index) == (1, 3, (0, 2))
    assert mismatch.actual - mismatch.expected == pytest.approx(0.5, abs=1e-6)
    assert 0 < mismatch.limit < 1e-5


@pytest.mark.parametrize(("stage", "step"), [("loss", 3), ("gradient", 3), ("update", 2)])
def test_a_nan_on_one_side_diverges(tmp_path, stage, step):
    def spoil(steps):
        name = "output/bias"
        spoilt = {
            "loss": steps.loss,
            "gradient": steps.gradients[name],
            "update": steps.weights[name],
        }
        spoilt[stage][3] = np.nan
        return steps

    run = rewritten(trained(tmp_path / "a", SAMPLE), steps=spoil)
    assert place(checked(run, SAMPLE)) == (step, stage, "unknown")


@pytest.mark.parametrize(
    "experiment",
    [
        replace(named_experiment("regression", "sgd", 0), optimizer=Optimizer("sgd", 1e4)),
        Experiment(init=Init(stddev=30), seed=3),
        Experiment(optimizer=Optimizer(epsilon=0.0), seed=2),
    ],
    ids=["exploding weights", "the sample's own formula", "zero over zero"],
)
def test_both_sides_overflowing_is_inconclusive(tmp_path, experiment):
    verdict = compared(tmp_path, experiment=experiment)
    assert not np.isfinite(verdict.port.losses).all()
    assert (verdict.outcome, verdict.exit_code) == ("inconclusive", 3)
    assert "range of float32" in verdict.summary


def test_a_curve_that_stops_short_is_inconclusive(tmp_path):
    shorter = trained(tmp_path / "b", replace(SAMPLE, iterations=60))
    verdict = reported(compare_runs(trained(tmp_path / "a", SAMPLE), shorter))
    assert verdict.outcome == "inconclusive"
    assert "100 losses, the port 60" in verdict.summary


def test_a_shorter_reference_that_agrees_does_not_pass_a_port_in_doubt(tmp_path):
    port = trained(tmp_path / "b", SAMPLE, Port(np.float64))
    manifest = port.folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"closed": False}))
    shorter = trained(tmp_path / "a", replace(SAMPLE, iterations=60))
    assert compare_runs(shorter, Run(port.folder)).reason.id == "never-closed"


def test_a_run_with_no_update_is_inconclusive(tmp_path):
    run = rewritten(trained(tmp_path / "a", SAMPLE), steps=lambda it: it[:1], final=False)
    verdict = checked(run, SAMPLE)
    assert verdict.outcome == "inconclusive"
    assert "no update to check" in verdict.summary


def test_a_run_that_does_not_learn_agrees_with_a_warning(tmp_path):
    verdict = compared(tmp_path, experiment=Experiment(seed=2))
    assert (verdict.outcome, verdict.learned) == ("identical", False)
    assert "ReLU units are dead" in verdict.warnings[0]
    assert "proves little" in verdict.warnings[0]


def test_drift_is_called_rounding_unless_the_user_limits_it(tmp_path):
    # At this rate Adam oscillates, which amplifies rounding.
    fast = named_experiment("binary", "adam", 0)
    fast = replace(fast, iterations=150, optimizer=Optimizer("adam", 0.5))
    verdict = compared(tmp_path / "1", theirs=Port(np.float64), experiment=fast)
    assert verdict.outcome == "equivalent"
    assert "That is rounding" in verdict.notes[0]
    gaps = np.abs(verdict.port.losses - verdict.reference.losses)
    limited = compared(tmp_path / "2", theirs=Port(np.float64), experiment=fast, atol=1e-5)
    assert place(limited) == ((gaps > 1e-5).argmax(), "loss", "unknown")


def test_the_other_derivative_at_a_kink_agrees_with_a_warning(tmp_path):
    experiment = named_experiment("labels", "adam", 0)
    run = trained(tmp_path / "a", experiment, Port(forward=Forward(right_derivative=True)))
    for recorded in (run, rewritten(run, steps=lambda it: replace(it, gradients={}))):
        verdict = checked(recorded, experiment)
        assert verdict.outcome == "equivalent"
        assert "kink" in verdict.warnings[0]


def test_a_run_of_weights_alone_is_checked_and_says_what_was_not(tmp_path):
    def bare(run):
        return rewritten(run, steps=lambda it: replace(it, loss=None, gradients={}), final=False)

    experiment = named_experiment("binary", "sgd", 0)
    verdict = checked(bare(trained(tmp_path / "a", experiment)), experiment)
    assert (verdict.outcome, verdict.checked_stages) == (
        "equivalent",
        ("weights", "data", "update"),
    )
    for phrase in ("the loss", "the gradients", "the update at step 39"):
        assert any(it.startswith(phrase) for it in verdict.not_checked)
    wrong = trained(
        tmp_path / "b", experiment, Port(forward=Forward(activation=("hidden", "relu")))
    )
    assert place(checked(bare(wrong), experiment)) == (0, "update", "activation-differs")


def test_another_start_diverges_and_the_steps_are_still_checked(tmp_path):
    elsewhere = Port(start=lambda start: {name: 2 * w for name, w in start.items()})
    run = trained(tmp_path / "a", SAMPLE, elsewhere)
    verdict = checked(run, SAMPLE)
    assert place(verdict) == (0, "weights", "initial-weights-differ")
    assert verdict.after_start is None
    assert "rounding explains every difference in 100 steps" in verdict.notes[0]
    assert checked(run, SAMPLE, any_start=True).outcome == "equivalent"
    both = trained(tmp_path / "b", SAMPLE, replace(elsewhere, rule=replace(RULE, beta_1=0.8)))
    assert checked(both, SAMPLE).after_start.cause.id == "adam-beta-differs"


def test_the_first_of_two_faults_is_named(tmp_path):
    experiment = named_experiment("classes", "adam", 0)
    rule = replace(as_problem(experiment).rule, rate=0.001)
    run = trained(tmp_path / "a", experiment, Port(forward=Forward(squashed=True), rule=rule))
    verdict = checked(run, experiment)
    assert place(verdict) == (0, "loss", "logits-squashed-twice")
    assert "a later stage is wrong too" in verdict.finding.cause.summary


def test_the_other_derivative_at_a_kink_does_not_hide_a_fault(tmp_path):
    experiment = named_experiment("labels", "adam", 0)
    rule = replace(as_problem(experiment).rule, rate=0.01)
    run = trained(
        tmp_path / "a", experiment, Port(forward=Forward(right_derivative=True), rule=rule)
    )
    assert place(checked(run, experiment)) == (0, "update", "learning-rate-differs")
