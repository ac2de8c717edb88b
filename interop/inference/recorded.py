"""Judges the predictions of a recorded run, alone or beside its training."""

from dataclasses import replace

from interop.base.errors import errors_in
from interop.base.remarks import Doubt, Unchecked
from interop.base.verdict import STAGES, Verdict
from interop.data.given import Data
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.ports import Port
from interop.inference.prediction_weights import JudgeBatch
from interop.inference.trained_weights import TrainedWeights
from interop.models.protocol import Model
from interop.runs.reader import Run


def check_inference(
    run: Run, port: Port, settings: Settings, *, data: Data | None, judge: JudgeBatch
) -> Verdict:
    """For a run without steps."""
    with errors_in(run.folder):
        verdict = check_predictions(settings, port, data=data, judge=judge)
    unseen = _skipped(run, port)
    if "weights" not in verdict.checked_stages:
        unseen.append(Unchecked("weights"))
    if data is None:
        unseen.append(Unchecked("data"))
    is_cut_short = verdict.agrees and not run.manifest.closed
    reason = Doubt("never-closed") if is_cut_short else verdict.reason
    return replace(verdict, reason=reason, remarks=(*unseen, *verdict.remarks))


def check_after_training(
    run: Run, port: Port, settings: Settings, model: Model, training: Verdict
) -> Verdict:
    """One verdict for a run that holds both. Its training has not diverged."""
    judge = TrainedWeights(run, model).judge
    with errors_in(run.folder):
        inference = check_predictions(settings, port, judge=judge)
    if inference.finding or (training.agrees and not inference.agrees):
        training = replace(training, reason=inference.reason.within("inference"), caveat=None)
    remarks = (
        remark.within("inference") if isinstance(remark, Unchecked) else remark
        for remark in (Unchecked("inputs"), *_skipped(run, port), *inference.remarks)
    )
    stages = {*training.checked_stages, *inference.checked_stages}
    resolution = {
        stage: max(training.resolution.get(stage, 0), inference.resolution.get(stage, 0))
        for stage in STAGES
        if stage in training.resolution or stage in inference.resolution
    }
    return replace(
        training.with_remarks(*remarks),
        finding=inference.finding,
        after_start=inference.after_start,
        checked_stages=tuple(stage for stage in STAGES if stage in stages),
        resolution=resolution,
        coverage={
            stage: min(training.coverage.get(stage, 1), inference.coverage.get(stage, 1))
            for stage in training.coverage | inference.coverage
        },
        wrong_layers=inference.wrong_layers,
        layers=inference.layers,
        checked_predictions=inference.checked_predictions,
        agrees_at=inference.agrees_at,
        agrees_through=inference.agrees_through,
    )


def _skipped(run: Run, port: Port) -> list[Unchecked]:
    count = run.predictions - port.batches - port.continuing_calls
    return [Unchecked("batches-skipped", count=count)] if count else []
