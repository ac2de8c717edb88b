"""Judges batches of inference against a reference, layer by layer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from interop.arrays import Array, Arrays, Tensors, each, named
from interop.checks.data.given import Data, read_data
from interop.checks.data.predictions import data_finding, missing_input
from interop.checks.layers import findings
from interop.checks.layers.outputs import pair_outputs
from interop.checks.layers.walk import Walked, walk
from interop.checks.low_precision import advice
from interop.checks.prediction_weights import port_weights
from interop.checks.sentences import counted
from interop.models.graph import Network
from interop.numerics.precision import FLOAT32, Precision
from interop.report.progress import Progress, silent
from interop.runs.prediction import Prediction
from interop.runs.reader import Run
from interop.runs.steps import Steps
from interop.text.names import some_of
from interop.text.percent import percent
from interop.verdict import STAGES, Cause, Curve, Divergence, Finding, Stage, Verdict, WrongLayer

Explain = Callable[[Walked, WrongLayer], Cause | None]
"""A cause that the port's own file shows, for a layer that no replay explains."""


class Recorded(Sequence[Prediction]):
    """A run's predictions, each read when it is asked for."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def __len__(self) -> int:
        return self._run.predictions

    def __getitem__(self, index: Any) -> Any:
        return self._run.prediction(range(len(self))[index])


def inputs_only(network: Network, batch: Steps) -> Steps:
    return Steps(batch.rows, network.shaped(batch.inputs), {}, {})


@np.errstate(all="ignore")  # A faulty run may hold anything; non-finite results are judged.
def check_predictions(
    network: Network,
    predictions: Sequence[Prediction],
    engine: str = "port",
    precision: Precision = FLOAT32,
    *,
    data: Data | None = None,
    any_start: bool = False,
    has_extra_layers: bool = False,
    explain: Explain | None = None,
    progress: Progress = silent,
) -> Verdict:
    """The batches are judged in order, up to the first that diverges.

    With `has_extra_layers`, records that match no layer are expected, and only counted.
    """
    check = _Check(network, precision, any_start, has_extra_layers, progress)
    given = None if data is None else read_data(data, partial(inputs_only, network))
    in_data = missing_input(network, predictions[0], given)
    if given is not None and in_data is None:
        in_data = data_finding(network, predictions, given, precision)
    last = len(predictions) if in_data is None else in_data.divergence.step
    for index in range(last):
        check.add(index, predictions[index], explain)
        if check.finding:
            break
    later = check.finding or in_data
    finding = check.start or later
    agrees_at = None
    if check.finding and check.walked and not (check.start or in_data):
        rest = range(check.count, len(predictions))
        lower = findings.lower_precisions(check.walked, precision)
        agrees_at = next(
            (it for it in lower if check.would_agree(it, map(predictions.__getitem__, rest))), None
        )
    stages = {*check.shares, *["data"] * (given is not None), *["weights"] * check.saw_weights}
    notes = (
        [f"With its own weights, {check.doubt or check.agreement()}."]
        if check.start and not later
        else []
    )
    explained = check.finding and check.finding.cause.id not in ("unknown", "weights-rounded")
    notes += [advice(agrees_at)] if agrees_at and not explained else []
    nothing = Curve(np.empty(0))
    return Verdict(
        "diverged" if finding else "inconclusive" if check.doubt else "equivalent",
        _where(finding.divergence, check.wrong) if finding else check.doubt or check.agreement(),
        (network.name, engine),
        nothing,
        nothing,
        tuple(it for it in STAGES if it in stages),
        0,
        finding,
        later if check.start else None,
        (
            *["the weights, which were taken to be the model's"] * (not check.saw_weights),
            *["the data (give it with --data)"] * (given is None and not has_extra_layers),
            *check.not_checked,
            *[f"{counted(len(predictions) - check.count, 'later batch', 'es')}"]
            * (0 < check.count < len(predictions)),
        ),
        tuple(check.warnings),
        tuple(notes),
        shares={stage: np.array(values) for stage, values in check.shares.items()},
        versions=network.versions,
        resolution=check.resolution,
        wrong_layers=tuple(check.wrong),
        layers=findings.layer_reports(check.walked) if check.walked else (),
        checked_predictions=max(check.count, bool(in_data)),
        precision=precision.name,
        agrees_at=agrees_at.name if agrees_at else None,
    )


@dataclass
class _Check:
    network: Network
    precision: Precision
    any_start: bool
    has_extra_layers: bool
    progress: Progress
    count: int = 0
    saw_weights: bool = False
    start: Finding | None = None
    finding: Finding | None = None
    doubt: str | None = None
    walked: Walked | None = None
    """The batch that diverged, or else the one that came nearest its bound."""
    wrong: list[WrongLayer] = field(default_factory=list)
    shares: dict[Stage, list[float]] = field(default_factory=dict)
    resolution: dict[Stage, float] = field(default_factory=dict)
    not_checked: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)

    def add(self, index: int, prediction: Prediction, explain: Explain | None) -> None:
        inputs = self.network.shaped(prediction.inputs)
        layouts, start = port_weights(self.network, prediction.weights, self.precision, index)
        self.saw_weights |= bool(prediction.weights) and not self.any_start
        self.start = self.start or (None if self.any_start else start)
        forms = product(_readings(inputs), layouts)
        walks = (self._walk(prediction, *it, self.precision) for it in forms)
        walked = next(walks)
        walked = walked if _agrees(walked) else next(filter(_agrees, walks), walked)
        self.count += 1
        if not all(np.isfinite(it).all() for it in named(inputs).values()):
            self.doubt = self.doubt or f"the inputs of batch {index} are not finite"
            return
        if names := [it.layer.name for it in walked.layers if it.but_for_padding]:
            self.not_checked[f"the padded positions of {some_of(names, 4)}, which differ"] = None
        for name, match in walked.outputs.items():
            record, (order, _) = match.option.record, match.option.layout
            told = record.shape == tuple(match.shape[it] for it in order) != match.shape
            if match.judgement.passes and order != tuple(sorted(order)) and not told:
                subject = f"output {name!r}" if name else "output"
                warning = f"the port's {subject} agrees only with its axes in the order {order}"
                self.warnings[warning] = None
        self._score(walked)
        self.finding, self.wrong = findings.wrong_layers(walked, index)
        if self.finding and explain:
            self._explain(walked, explain, self.finding)
        varied = any(
            len(it) > 1 and (it != it[0]).any() for it in named(inputs).values() if it.ndim
        )
        self.doubt = self.doubt or (None if self.finding else findings.blind_spot(walked, varied))

    def would_agree(self, precision: Precision, predictions: Iterator[Prediction]) -> bool:
        return all(
            _agrees(self._walk(it, self.network.shaped(it.inputs), weights, precision))
            for it in predictions
            for weights in port_weights(self.network, it.weights, precision, 0)[0][:1]
        )

    def agreement(self) -> str:
        recorded = len({it.layer.name for it in self.walked.layers}) if self.walked else 0
        what = f"{counted(recorded, 'layer')} and the output" if recorded else "the output"
        worst = max((np.nanmax(it) for it in self.shares.values()), default=0)
        batches = counted(self.count, "batch", "es")
        return (
            f"rounding explains every difference in {what}, on {batches}; "
            f"the worst used {percent(worst, 2)} of its bound"
        )

    def _walk(
        self, prediction: Prediction, inputs: Arrays, weights: Tensors, precision: Precision
    ) -> Walked:
        graph, outputs, left_out = pair_outputs(
            self.network.graph(inputs, weights), prediction.outputs
        )
        self.not_checked |= dict.fromkeys(left_out)

        def progress(done: int, total: int, label: str | None = None, /) -> None:
            self.progress(done, total, f"layers of batch {self.count}")

        causes = precision is self.precision
        return walk(
            graph, prediction.layers, outputs, precision, with_causes=causes, progress=progress
        )

    def _score(self, walked: Walked) -> None:
        before = max((np.nanmax(it) for it in self.shares.values()), default=-1)
        for stage, _, match in findings.stages(walked):
            shares = self.shares.setdefault(stage, [])
            shares += [np.nan] * (self.count - len(shares))
            shares[-1] = np.fmax(shares[-1], match.judgement.share)
            if not np.isnan(resolution := match.judgement.resolution):
                self.resolution[stage] = max(resolution, self.resolution.get(stage, 0))
        if max(it.judgement.share for _, _, it in findings.stages(walked)) > before:
            self.walked = walked
        if walked.unmatched and self.has_extra_layers:
            count = counted(len(walked.unmatched), "value")
            self.not_checked[f"{count} inside the port's layers, except through those"] = None
        elif walked.unmatched:
            names = some_of(map(repr, walked.unmatched))
            self.not_checked[f"recorded layers that match none of the model's: {names}"] = None

    def _explain(self, walked: Walked, explain: Explain, first: Finding) -> None:
        for place, wrong in enumerate(self.wrong):
            if wrong.cause.id == "unknown" and (cause := explain(walked, wrong)):
                self.wrong[place] = replace(wrong, cause=cause)
                if wrong.cause is first.cause:
                    self.finding = replace(first, cause=cause)


def _readings(inputs: Arrays) -> list[Arrays]:
    """The shape of an image with as many channels as rows and columns does not tell them apart."""

    def is_cube(values: Array) -> bool:
        return values.ndim > 3 and len({*values.shape[1:]}) == 1

    if not any(map(is_cube, named(inputs).values())):
        return [inputs]

    def moved(source: int, destination: int) -> Arrays:
        return each(lambda it: np.moveaxis(it, source, destination) if is_cube(it) else it, inputs)

    return [inputs, moved(1, -1), moved(-1, 1)]


def _agrees(walked: Walked) -> bool:
    return all(it.judgement.passes for _, _, it in findings.stages(walked))


def _where(divergence: Divergence, wrong: list[WrongLayer]) -> str:
    place = f"first in batch {divergence.step}, stage {divergence.stage}"
    if wrong and divergence.stage in ("layer", "output"):
        names = [f"{it.span[0]} to {it.layer}" if it.span else it.layer for it in wrong]
        return f"{place}; wrong: {some_of(names, 4)}"
    return place + (f", in {divergence.tensor}" if divergence.tensor else "")


def after_training(training: Verdict, inference: Verdict) -> Verdict:
    """One verdict for a run that holds both. Its training has not diverged."""
    leading = (
        inference if inference.finding or (training.agrees and not inference.agrees) else training
    )
    stages = {*training.checked_stages, *inference.checked_stages}
    resolution = {
        it: max(training.resolution.get(it, 0), inference.resolution.get(it, 0))
        for it in STAGES
        if it in training.resolution or it in inference.resolution
    }
    return replace(
        training,
        outcome=leading.outcome,
        summary=leading.summary if leading is training else f"in inference, {leading.summary}",
        finding=inference.finding,
        checked_stages=tuple(it for it in STAGES if it in stages),
        not_checked=(
            *training.not_checked,
            *(f"in inference, {it}" for it in inference.not_checked[1:]),
        ),
        warnings=training.warnings + inference.warnings,
        notes=training.notes + inference.notes,
        resolution=resolution,
        wrong_layers=inference.wrong_layers,
        layers=inference.layers,
        checked_predictions=inference.checked_predictions,
        agrees_at=inference.agrees_at,
    )
