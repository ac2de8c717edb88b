"""Judges batches of inference against a reference, and sums them up in a verdict."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from interop.base.errors import InputError
from interop.base.verdict import (
    STAGES,
    Cause,
    Curve,
    Divergence,
    Finding,
    Outcome,
    Stage,
    Verdict,
    WrongLayer,
)
from interop.data.given import Data, read_inputs
from interop.data.predictions import data_finding, missing_input
from interop.graph.graph import Network
from interop.inference.batch import Batch, Judged
from interop.inference.cubes import as_in_the_data
from interop.inference.filtered_outputs import EmptyOutputs
from interop.inference.output_shapes import layout_warning
from interop.inference.plain_call import doubt_about_the_reference
from interop.inference.ports import Port
from interop.inference.prediction_weights import BatchResult, with_model_weights
from interop.layers import findings
from interop.layers.records import Layout
from interop.layers.sight import Sight, suspect_record
from interop.layers.walk import Walked
from interop.models.advice import lower_precision
from interop.numerics.arithmetic import Arithmetic, widest
from interop.numerics.coverage import Coverage
from interop.numerics.precision import FLOAT32, Precision
from interop.system.progress import Progress, silent
from interop.text.amounts import counted
from interop.text.names import some_of
from interop.text.percent import percent

JudgeBatch = Callable[[Batch], BatchResult]
"""Judges a batch with the weights that it should have."""


@np.errstate(all="ignore")  # A faulty run may hold anything; non-finite results are judged.
def check_predictions(
    network: Network,
    port: Port,
    precision: Precision = FLOAT32,
    *,
    data: Data | None = None,
    outputs: Sequence[str] | None = None,
    judge: JudgeBatch = with_model_weights,
    progress: Progress = silent,
) -> Verdict:
    """The batches are judged in order, up to the first that diverges.

    `outputs` names those of the model's that the port is meant to give.
    """
    given = None
    if data is not None:
        # A model that takes one batch size learns from a real batch which form its inputs have.
        with suppress(InputError):
            network.shaped(port.predict(0).inputs)
        given = read_inputs(data, network)
        port = as_in_the_data(port, given.inputs, network)
    in_data = missing_input(network, port.predict(0), given)
    if given is not None and in_data is None:
        in_data = data_finding(network, port, given, precision)

    def batch(index: int) -> Batch:
        return Batch(
            network,
            index,
            port.predict(index),
            precision,
            outputs,
            progress=progress,
            layouts_shown=tally.layouts,
        )

    tally = _Tally(port)
    for index in range(port.batches if in_data is None else in_data.divergence.step):
        current = batch(index)
        tally.add(current, judge(current))
        if tally.finding:
            break
    tally.doubt = tally.doubt or tally.empty.doubt() or tally.sight.doubt()
    later = tally.finding or in_data
    finding = tally.wrong_weights or later

    notes, agrees_at = [], None
    if tally.wrong_weights and not later:
        notes.append(f"With its own weights, {tally.doubt or tally.agreement()}.")
    if finding and finding is tally.finding and tally.walked and not (in_data or tally.misshapen):
        for lower in findings.lower_precisions(tally.walked, precision):
            if _would_agree(map(batch, range(tally.count, port.batches)), lower, judge):
                agrees_at = lower
                break
        if agrees_at and finding.cause.id in ("unknown", "weights-rounded"):
            notes.append(lower_precision(agrees_at))
    for cause in tally.misshapen:
        if finding and cause is not finding.cause:
            notes.append(f"Besides, {cause.summary}.")

    stages = set(tally.shares)
    if given is not None:
        stages.add("data")
    if tally.compared_weights:
        stages.add("weights")
    if tally.misshapen:
        stages.add("output")
    not_checked = list(tally.not_checked)
    if 0 < tally.count < port.batches:
        not_checked.append(counted(port.batches - tally.count, "later batch", "es"))
    outcome: Outcome
    if finding:
        outcome, summary = "diverged", _where(finding.divergence, tally.wrong)
    elif tally.doubt:
        outcome, summary = "inconclusive", tally.doubt
    else:
        outcome, summary = "equivalent", tally.agreement()
    return Verdict(
        outcome=outcome,
        summary=summary,
        engines=(network.name, port.name),
        reference=Curve(np.empty(0)),
        port=Curve(np.empty(0)),
        checked_stages=tuple(stage for stage in STAGES if stage in stages),
        checked_steps=0,
        finding=finding,
        after_start=later if tally.wrong_weights else None,
        not_checked=tuple(not_checked),
        warnings=tuple(tally.warnings.values()),
        notes=tuple(notes),
        shares={stage: np.array(shares) for stage, shares in tally.shares.items()},
        versions=network.versions | port.versions,
        resolution=tally.resolution,
        coverage={stage: seen.share for stage, seen in tally.coverage.items()},
        arithmetic=str(widest(tally.profiles)) if tally.profiles and not finding else None,
        wrong_layers=tuple(tally.wrong),
        layers=findings.layer_reports(tally.walked) if tally.walked else (),
        checked_predictions=max(tally.count, bool(in_data)),
        precision=precision.name,
        agrees_at=agrees_at.name if agrees_at else None,
    )


@dataclass
class _Tally:
    """What the batches so far have shown."""

    port: Port
    count: int = 0
    compared_weights: bool = False
    wrong_weights: Finding | None = None
    finding: Finding | None = None
    doubt: str | None = None
    walked: Walked | None = None
    """The batch that diverged, or else the one that came nearest its bound."""
    wrong: list[WrongLayer] = field(default_factory=list)
    misshapen: list[Cause] = field(default_factory=list)
    """Of the outputs that are missing, or have a wrong shape."""
    shares: dict[Stage, list[float]] = field(default_factory=dict)
    resolution: dict[Stage, float] = field(default_factory=dict)
    coverage: dict[Stage, Coverage] = field(default_factory=dict)
    sight: Sight = field(default_factory=Sight)
    empty: EmptyOutputs = field(default_factory=EmptyOutputs)
    profiles: set[Arithmetic] = field(default_factory=set)
    """Those that its layers and outputs needed."""
    not_checked: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)
    """By output."""
    layouts: dict[str, Layout] = field(default_factory=dict)
    """Of the outputs that have warnings."""

    def add(self, batch: Batch, result: BatchResult) -> None:
        self.count += 1
        self.compared_weights |= result.compared_weights
        self.wrong_weights = self.wrong_weights or result.wrong_weights
        self.doubt = self.doubt or result.doubt
        if (judged := result.judged) is None:
            return
        plain = judged.plain_outputs()
        if plain is not None and (doubt := doubt_about_the_reference(judged.walked, plain)):
            self.doubt = doubt
            return
        self.doubt = self.doubt or judged.doubt
        self.empty.add(judged.walked, judged.empty_outputs)
        self._remark(judged)
        self._score(judged.walked)
        self.finding, self.wrong = findings.wrong_layers(judged.walked, batch.index)
        if self.finding:
            self._explain(judged.walked, self.finding)
        self.misshapen = list(judged.output_faults.values())
        if self.misshapen and not (self.finding and self.finding.divergence.stage == "layer"):
            name, cause = next(iter(judged.output_faults.items()))
            self.finding = Finding(Divergence(batch.index, "output", name or None), cause)
        if not self.finding:
            self.sight.add(judged.walked, batch.inputs)
        if not (self.finding or self.doubt or self.port.is_file):
            self.doubt = suspect_record(judged.walked)

    def agreement(self) -> str:
        recorded = len({match.layer.name for match in self.walked.layers}) if self.walked else 0
        what = f"{counted(recorded, 'layer')} and the output" if recorded else "the output"
        batches = counted(self.count, "batch", "es")
        return (
            f"rounding explains every difference in {what}, on {batches}; "
            f"the worst used {percent(self._worst_share(default=0), 2)} of its bound"
        )

    def _worst_share(self, default: float) -> float:
        return max((np.nanmax(shares) for shares in self.shares.values()), default=default)

    def _remark(self, judged: Judged) -> None:
        walked, unseen = judged.walked, list(judged.not_checked)
        if names := [match.layer.name for match in walked.layers if match.but_for_padding]:
            unseen.append(f"the padded positions of {some_of(names, 4)}, which differ")
        if walked.unmatched and self.port.is_file:
            count = counted(len(walked.unmatched), "value")
            unseen.append(f"{count} inside the port's layers, except through those")
        elif walked.unmatched:
            unmatched = some_of(map(repr, walked.unmatched))
            unseen.append(f"recorded layers that match none of the model's: {unmatched}")
        self.not_checked |= dict.fromkeys(unseen)
        for name, match in walked.outputs.items():
            agrees = match.judgement.passes and name not in judged.output_faults
            if agrees and (
                warning := layout_warning(name, match, flat_is_usual=not self.port.is_file)
            ):
                self.warnings.setdefault(name, warning)
                self.layouts.setdefault(name, match.option.layout)

    def _score(self, walked: Walked) -> None:
        before = self._worst_share(default=-1)
        for stage, _, match in findings.stages(walked):
            shares = self.shares.setdefault(stage, [])
            shares += [np.nan] * (self.count - len(shares))
            shares[-1] = np.fmax(shares[-1], match.judgement.share)
            if not np.isnan(resolution := match.judgement.resolution):
                self.resolution[stage] = max(resolution, self.resolution.get(stage, 0))
            self.coverage[stage] = self.coverage.get(stage, Coverage()) + match.judgement.coverage
            self.profiles.add(match.judgement.arithmetic)
            if match.judgement.share > before:
                self.walked = walked

    def _explain(self, walked: Walked, first: Finding) -> None:
        for place, wrong in enumerate(self.wrong):
            if wrong.cause.id == "unknown" and (cause := self.port.explain(walked, wrong)):
                self.wrong[place] = replace(wrong, cause=cause)
                if wrong.cause is first.cause:
                    self.finding = replace(first, cause=cause)


def _would_agree(batches: Iterable[Batch], precision: Precision, judge: JudgeBatch) -> bool:
    for batch in batches:
        judged = judge(replace(batch, precision=precision, with_causes=False)).judged
        if judged is None or judged.output_faults or judged.doubt or not judged.values_agree:
            return False
    return True


def _where(divergence: Divergence, wrong: list[WrongLayer]) -> str:
    place = f"first in batch {divergence.step}, stage {divergence.stage}"
    if wrong and divergence.stage in ("layer", "output"):
        names = [f"{one.span[0]} to {one.layer}" if one.span else one.layer for one in wrong]
        return f"{place}; wrong: {some_of(names, 4)}"
    return place + (f", in {divergence.tensor}" if divergence.tensor else "")
