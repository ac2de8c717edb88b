"""Judges the predictions of a recorded run, alone or beside its training."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from interop.base.errors import InputError
from interop.base.remarks import Doubt, Unchecked
from interop.base.verdict import STAGES, Verdict
from interop.data.given import Data
from interop.graph.graph import Network
from interop.inference.check import check_predictions
from interop.inference.ports import recorded_port
from interop.inference.prediction_weights import with_model_weights
from interop.inference.trained_weights import TrainedWeights
from interop.models.protocol import Model
from interop.numerics.precision import Precision
from interop.runs.reader import Run
from interop.system.progress import Progress


def check_inference(
    run: Run,
    network: Network,
    precision: Precision,
    *,
    data: Data | None,
    any_start: bool,
    outputs: Sequence[str] | None,
    progress: Progress,
) -> Verdict:
    """For a run without steps."""
    judge = partial(with_model_weights, any_start=any_start)
    verdict = _check(
        run, network, precision, data=data, outputs=outputs, judge=judge, progress=progress
    )
    unseen = []
    if "weights" not in verdict.checked_stages:
        unseen.append(Unchecked("weights"))
    if data is None:
        unseen.append(Unchecked("data"))
    is_cut_short = verdict.agrees and not run.manifest.closed
    reason = Doubt("never-closed") if is_cut_short else verdict.reason
    return replace(verdict, reason=reason, remarks=(*unseen, *verdict.remarks))


def check_after_training(
    run: Run,
    model: Model,
    training: Verdict,
    network: Network,
    *,
    outputs: Sequence[str] | None,
    progress: Progress,
) -> Verdict:
    """One verdict for a run that holds both. Its training has not diverged."""
    judge = TrainedWeights(run, model).judge
    inference = _check(
        run, network, model.precision, outputs=outputs, judge=judge, progress=progress
    )
    if inference.finding or (training.agrees and not inference.agrees):
        training = replace(training, reason=inference.reason.within("inference"), caveat=None)
    remarks = (
        remark.within("inference") if isinstance(remark, Unchecked) else remark
        for remark in (Unchecked("inputs"), *inference.remarks)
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
    )


def _check(run: Run, network: Network, precision: Precision, **options: Any) -> Verdict:
    try:
        return check_predictions(network, recorded_port(run), precision, **options)
    except InputError as error:
        raise InputError(f"{run.folder}: {error}") from None
