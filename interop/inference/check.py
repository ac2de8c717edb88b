"""Judges batches of inference against a reference, and sums them up in a verdict."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from interop.base.errors import InputError
from interop.base.remarks import Agreement, Difference, Doubt, Note, Remark, Unchecked
from interop.base.verdict import STAGES, Cause, Divergence, Finding, Stage, Verdict, WrongLayer
from interop.data.given import Data, read_inputs
from interop.data.predictions import data_finding, missing_input
from interop.inference.batch import Batch, Judged, Settings
from interop.inference.cubes import as_in_the_data
from interop.inference.next_layer import Reached
from interop.inference.output_shapes import layout_warning
from interop.inference.plain_call import doubt_about_the_reference
from interop.inference.ports import Port
from interop.inference.prediction_weights import BatchResult, with_model_weights
from interop.layers import findings
from interop.layers.records import Layout
from interop.layers.sight import Sight, suspect_record
from interop.layers.walk import Walked
from interop.numerics.arithmetic import Arithmetic, widest
from interop.numerics.coverage import Coverage

JudgeBatch = Callable[[Batch], BatchResult]
"""Judges a batch with the weights that it should have."""


@np.errstate(all="ignore")  # A faulty run may hold anything; non-finite results are judged.
def check_predictions(
    settings: Settings,
    port: Port,
    *,
    data: Data | None = None,
    judge: JudgeBatch = with_model_weights,
) -> Verdict:
    """The batches are judged in order, up to the first that diverges."""
    network, precision, given = settings.network, settings.precision, None
    if data is not None:
        # A model that takes one batch size learns from a real batch which form its inputs have.
        with suppress(InputError):
            network.shaped(port.predict(0).inputs)
        given = read_inputs(data, network)
        port = as_in_the_data(port, given.inputs, network)
    in_data = missing_input(network, port.predict(0), given)
    if given is not None and in_data is None:
        in_data = data_finding(network, port, given, precision)

    def batch(index: int, settings: Settings = settings) -> Batch:
        return Batch(settings, port.number(index), port.predict(index), layouts_shown=tally.layouts)

    tally = _Tally(port)
    for index in range(port.batches if in_data is None else in_data.divergence.step):
        current = batch(index)
        tally.add(current, judge(current))
        if tally.finding:
            break
    if in_data:
        number = port.number(in_data.divergence.step)
        in_data = replace(in_data, divergence=replace(in_data.divergence, step=number))
    later = tally.finding or in_data
    finding = tally.wrong_weights or later

    remarks, agrees_at = list(tally.remarks), None
    unjudged = range(tally.count, port.batches)
    if tally.count and unjudged:
        remarks.append(Unchecked("later-batches", count=len(unjudged)))
    if tally.wrong_weights and not later:
        remarks.append(Note("own-weights", reason=tally.reason()))
    if finding and finding is tally.finding and tally.walked and not (in_data or tally.misshapen):
        for lower in findings.lower_precisions(tally.walked, precision):
            coarser = replace(settings, precision=lower)
            if all(_agrees(batch(index, coarser), judge) for index in unjudged):
                agrees_at = lower
                break
        if agrees_at and finding.cause.may_be_rounding:
            remarks.append(Note("lower-precision", precision=agrees_at, is_conclusive=True))
    for cause in tally.misshapen:
        if finding and cause is not finding.cause:
            remarks.append(Note("other-cause", cause=cause))

    stages = set(tally.shares)
    if given is not None:
        stages.add("data")
    if tally.compared_weights:
        stages.add("weights")
    if tally.misshapen:
        stages.add("output")
    where = finding and Difference("in-batch", at=finding.divergence, wrong=tally.wrong)
    reason = where or tally.reason()
    is_right_so_far = reason.id == "half-written"
    return Verdict(
        reason=reason,
        engines=(network.name, port.name),
        checked_stages=tuple(stage for stage in STAGES if stage in stages),
        finding=finding,
        after_start=later if tally.wrong_weights else None,
        remarks=tuple(remarks),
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
        agrees_through=tally.reached.layer if tally.reached and is_right_so_far else None,
    )


@dataclass
class _Tally:
    """What the batches so far have shown."""

    port: Port
    count: int = 0
    compared_weights: bool = False
    wrong_weights: Finding | None = None
    finding: Finding | None = None
    doubt: Doubt | None = None
    walked: Walked | None = None
    """The batch that diverged, or else the one that came nearest its bound."""
    wrong: list[WrongLayer] = field(default_factory=list)
    misshapen: list[Cause] = field(default_factory=list)
    """Of the outputs that are missing, or have a wrong shape."""
    shares: dict[Stage, list[float]] = field(default_factory=dict)
    resolution: dict[Stage, float] = field(default_factory=dict)
    coverage: dict[Stage, Coverage] = field(default_factory=dict)
    sight: Sight = field(default_factory=Sight)
    empty_outputs: list[str] = field(default_factory=list)
    """Those that are empty on both sides in some batch. They agree there, but show nothing."""
    compared_outputs: set[str] = field(default_factory=set)
    profiles: set[Arithmetic] = field(default_factory=set)
    """Those that its layers and outputs needed."""
    remarks: list[Remark] = field(default_factory=list)
    layouts: dict[str, Layout] = field(default_factory=dict)
    """Of the outputs that have warnings."""
    without_outputs: list[int] = field(default_factory=list)
    """The batches that have only layers."""
    reached: Reached | None = None
    """The farthest that those have come."""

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
        self.empty_outputs += judged.empty_outputs
        self.compared_outputs.update(judged.walked.outputs)
        self._remark(judged)
        self._score(judged.walked, batch.index)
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
        if judged.reached and not self.finding:
            self.without_outputs.append(batch.index)
            candidates = filter(None, (self.reached, judged.reached()))
            self.reached = max(candidates, key=lambda reached: reached.count, default=None)

    def reason(self) -> Doubt | Agreement:
        """If no batch has diverged."""
        if self.doubt:
            return self.doubt
        for name in self.empty_outputs:
            if name not in self.compared_outputs:
                return Doubt("output-empty", name=name, has_others=bool(self.compared_outputs))
        if doubt := self.sight.doubt():
            return doubt
        if self.without_outputs:
            return self._unfinished()
        layers = len({match.layer.name for match in self.walked.layers}) if self.walked else 0
        return Agreement("batches", layers=layers, batches=self.count, worst=self._worst_share(0))

    def _unfinished(self) -> Doubt:
        if len(self.without_outputs) < self.count:
            return Doubt("some-without-outputs", batch=self.without_outputs[0])
        if self.reached is None:
            return Doubt("no-layer-found")
        reached = self.reached
        return Doubt(
            "half-written", layer=reached.layer, following=reached.following, stray=reached.stray
        )

    def _worst_share(self, default: float) -> float:
        return max((np.nanmax(shares) for shares in self.shares.values()), default=default)

    def _remark(self, judged: Judged) -> None:
        walked, unseen = judged.walked, list(judged.not_checked)
        if names := [match.layer.name for match in walked.layers if match.but_for_padding]:
            unseen.append(Unchecked("padding", layers=names))
        if walked.unmatched and self.port.is_file:
            unseen.append(Unchecked("inner-values", count=len(walked.unmatched)))
        elif walked.unmatched:
            unseen.append(Unchecked("unmatched-layers", names=walked.unmatched))
        self.remarks += [remark for remark in unseen if remark not in self.remarks]
        for name, match in walked.outputs.items():
            if name in self.layouts or name in judged.output_faults or not match.judgement.passes:
                continue
            if warning := layout_warning(name, match, flat_is_usual=not self.port.is_file):
                self.remarks.append(warning)
                self.layouts[name] = match.option.layout

    def _score(self, walked: Walked, number: int) -> None:
        before = self._worst_share(default=-1)
        for stage, _, match in findings.stages(walked):
            shares = self.shares.setdefault(stage, [])
            shares += [np.nan] * (number + 1 - len(shares))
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


def _agrees(batch: Batch, judge: JudgeBatch) -> bool:
    judged = judge(replace(batch, with_causes=False)).judged
    return judged is not None and judged.agrees and not judged.doubt
