"""Sums up what the batches of a check of inference have shown."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from interop.base.remarks import Agreement, Doubt, Note, Remark, Unchecked
from interop.base.verdict import Cause, Divergence, Finding, Stage, WrongLayer
from interop.inference.batch import Batch, Judged
from interop.inference.decoding.half_cache import half_cache
from interop.inference.decoding.judge import Decoded
from interop.inference.experts import ExpertsSeen
from interop.inference.next_layer import Reached
from interop.inference.output_shapes import layout_warning
from interop.inference.plain_call import doubt_about_the_reference
from interop.inference.ports import Port
from interop.inference.prediction_weights import BatchResult
from interop.layers import findings
from interop.layers.records import Layout
from interop.layers.sight import Sight, suspect_record
from interop.layers.walk import Walked
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.coverage import Coverage
from interop.numerics.precision import Precision


@dataclass
class Tally:
    """What the batches so far have shown."""

    port: Port
    count: int = 0
    calls: int = 0
    """With those that continue a batch."""
    decoded: Decoded | None = None
    """The batch that diverged, if it is a sequence that was decoded."""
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
    experts: ExpertsSeen = field(default_factory=ExpertsSeen)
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

    def add(self, batch: Batch, result: BatchResult, decoded: Decoded | None) -> None:
        self.count += 1
        self.calls += len(decoded.chain.calls) if decoded else 1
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
        if self.finding and decoded:
            self.finding, self.wrong = decoded.placed(self.finding, self.wrong)
            self.decoded = decoded
        self.misshapen = list(judged.output_faults.values())
        if self.misshapen and not (self.finding and self.finding.divergence.stage == "layer"):
            name, cause = next(iter(judged.output_faults.items()))
            self.finding = Finding(Divergence(batch.index, "output", name or None), cause)
        if not self.finding:
            self.sight.add(judged.walked, batch.inputs)
        if not (self.finding or judged.reached):
            weights = batch.settings.network.start
            is_real = decoded.chain.is_real if decoded else None
            self.experts.add(judged.walked, weights, judged.own_weights, is_real)
        if not (self.finding or self.doubt or self.port.is_file):
            self.doubt = suspect_record(judged.walked)
        if judged.reached and not self.finding:
            self.without_outputs.append(batch.index)
            candidates = filter(None, (self.reached, judged.reached()))
            self.reached = max(candidates, key=lambda reached: reached.count, default=None)

    def name_the_cause(self, cause: Cause) -> None:
        """One that explains all that is wrong in the batch that diverged."""
        self.finding = self.finding and replace(self.finding, cause=cause)
        self.wrong = [replace(wrong, cause=cause) for wrong in self.wrong]

    def in_lower_precision(
        self, stated: Precision, later_agree: Callable[[Precision], bool]
    ) -> tuple[Precision | None, list[Remark]]:
        """The one at which a run that diverged would agree. It may settle the cause."""
        finding, walked, decoded = self.finding, self.walked, self.decoded
        if finding is None or walked is None or (decoded and decoded.cause):
            return None, []
        may_be_rounding, cache = finding.cause.may_be_rounding, None
        if may_be_rounding:
            cache = decoded.half_cache if decoded else half_cache(walked, stated)
        lower = findings.lower_precisions(walked, stated)
        fitting = (own for own in lower if cache is None or own is cache.precision)
        agrees_at = next(filter(later_agree, fitting), None)
        if cache and cache.cause:
            self.name_the_cause(cache.cause)
        if cache:
            is_shown, agrees = bool(cache.cause), bool(agrees_at)
            note = Note("half-cache", precision=cache.precision, is_shown=is_shown, agrees=agrees)
            return agrees_at, [note]
        if agrees_at and may_be_rounding:
            return agrees_at, [Note("lower-precision", precision=agrees_at, is_conclusive=True)]
        return agrees_at, []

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
        if doubt := self.sight.doubt_about_attention() or self.experts.doubt():
            return doubt
        layers = len({match.layer.title for match in self.walked.layers}) if self.walked else 0
        return Agreement("batches", layers=layers, batches=self.calls, worst=self._worst_share(0))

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
        if names := [match.layer.title for match in walked.layers if match.but_for_padding]:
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
