"""PyTorch ports in lower precisions, simulated on the CPU."""

import pytest

pytest.importorskip("torch")

import torch

import interop
from benchmarks.models.pytorch import REFERENCES, Entry
from benchmarks.pytorch.planted import GRADIENTS, INFERENCE, LAYERS, WEIGHTS
from benchmarks.pytorch.precisions import PROBED, PROBES
from benchmarks.pytorch.simulated import record
from tests.torch.training import mlp

ENTRY = Entry(
    mlp,
    lambda random: (random.normal(size=(8, 4)).astype("f4"), random.integers(3, size=8)),
    lambda it: torch.optim.lr_scheduler.StepLR(torch.optim.SGD(it.parameters(), 0.05, 0.9), 2, 0.5),
)


def checked(folder, precision, mode=GRADIENTS, change=None, **options):
    port = ENTRY.parts(0)
    if change:
        change(port["optimizer"])
    run = record(folder, port, ENTRY.batches(0, 4), precision, mode, **options)
    return interop.check(run, **ENTRY.parts(0))


def test_tf32_agrees_if_stated_and_is_suggested_if_not(tmp_path):
    assert checked(tmp_path / "a", "tf32").outcome == "equivalent"
    verdict = checked(tmp_path / "b", "tf32", stated=False)
    assert (verdict.outcome, verdict.agrees_at) == ("diverged", "tf32")
    assert "allow_tf32" in str(verdict)


def test_the_ceiling_holds_in_bfloat16_and_a_fault_in_the_update_is_still_named(tmp_path):
    deeper = REFERENCES["mlp"]
    run = record(tmp_path / "a", deeper.parts(0), deeper.batches(0, 2), "bfloat16", GRADIENTS)
    verdict = interop.check(run, **deeper.parts(0))
    assert verdict.outcome == "inconclusive"
    assert "check the same code in float32 too" in verdict.summary

    def faster(scheduler):
        scheduler.optimizer.param_groups[0]["lr"] *= 1.01

    assert (
        checked(tmp_path / "b", "bfloat16", change=faster).finding.cause.id
        == "learning-rate-differs"
    )


@pytest.mark.parametrize("counts", [True, False], ids=["counts it", "waits"])
def test_a_schedule_may_or_may_not_count_a_skipped_step(counts, tmp_path):
    def wait_once(scheduler):
        scheduler.step = lambda: vars(scheduler).pop("step")

    verdict = checked(tmp_path, "float16", change=None if counts else wait_once)
    assert verdict.outcome == "equivalent", str(verdict)
    assert any("step 0, which the port skipped" in it for it in verdict.not_checked)


@pytest.mark.parametrize(("mode", "outcome"), [(GRADIENTS, "diverged"), (WEIGHTS, "inconclusive")])
def test_a_step_that_is_left_out_without_an_overflow_does_not_pass(mode, outcome, tmp_path):
    def leave_out_the_last(scheduler):
        optimizer, updates = scheduler.optimizer, iter([True, True, False])
        step = optimizer.step
        optimizer.step = lambda: step() if next(updates) else None

    verdict = checked(tmp_path, "float16", mode, leave_out_the_last)
    assert verdict.outcome == outcome
    assert "step 3" in verdict.summary


@pytest.mark.parametrize(("mode", "stage"), [(LAYERS, "layer"), (GRADIENTS, "loss")])
def test_the_forward_pass_of_a_skipped_step_is_checked(mode, stage, tmp_path):
    port = ENTRY.parts(0)
    port["model"][1] = torch.nn.Sigmoid()
    run = record(tmp_path, port, ENTRY.batches(0, 3), "float16", mode)
    finding = interop.check(run, **ENTRY.parts(0)).finding
    assert (finding.divergence.step, finding.divergence.stage) == (0, stage)
    assert finding.cause.id == "activation-differs"


@pytest.mark.parametrize("mode", [INFERENCE, LAYERS])
@pytest.mark.parametrize(("precision", "error"), [("float16", 0.003), ("bfloat16", 0.02)])
def test_a_factor_within_each_elements_bound_shows_in_all_together(
    precision, error, mode, tmp_path
):
    plant, _ = PROBES["one layer's scale, in inference"]
    plant(port := PROBED.parts(0), 1 + error)
    run = record(tmp_path, port, PROBED.batches(0, 3), precision, mode)
    at = interop.check(run, **PROBED.parts(0)).finding.divergence
    assert (at.stage, at.tensor) == ("layer", "1")
