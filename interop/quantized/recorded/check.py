"""Checks a run of inference, as a quantized one if its recorded weights are quantized."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from interop.base.arrays import named
from interop.base.errors import InputError, errors_in
from interop.base.remarks import Caution, Doubt
from interop.base.verdict import Finding, Quantization, Verdict
from interop.data.given import Data
from interop.inference.batch import Settings
from interop.inference.ports import Port
from interop.inference.prediction_weights import with_model_weights
from interop.inference.recorded import check_inference
from interop.quantized.recorded import evidence
from interop.quantized.recorded.inputs import InputRounding
from interop.quantized.recorded.judge import QuantizedJudge, WeightsOfRun
from interop.quantized.verdicts import Intent, concluded, diverged
from interop.runs.reader import Run


@np.errstate(all="ignore")  # A faulty run may hold anything.
def check_recorded(
    run: Run, port: Port, settings: Settings, *, data: Data | None, any_start: bool, intent: Intent
) -> Verdict:
    if any_start and intent.is_quantized:
        raise InputError("quantized weights are judged by the model's, so leave out --any-start")
    sought = range(run.predictions) if intent.is_quantized else range(port.number(0) + 1)
    first = next((number for number in sought if run.prediction(number).weights), None)
    if first is not None and not any_start:
        with errors_in(run.folder):
            weights = WeightsOfRun(run, settings, first)
        if weights.first.are_quantized or (intent.is_quantized and weights.first.values):
            return _QuantizedCheck(run, port, settings, weights, data).verdict(intent)
        del weights  # They may be large.

    judge = partial(with_model_weights, any_start=any_start)
    verdict = check_inference(run, port, settings, data=data, judge=judge)
    if intent.is_quantized and first is None and _fault_in_the_network(verdict):
        raise InputError(
            f"{run.folder} does not agree as a port in floats, and records no weights; to check "
            "it as quantized, give them dequantized in the weights= of its first prediction"
        )
    return verdict


@dataclass(frozen=True, eq=False)
class _QuantizedCheck:
    run: Run
    port: Port
    settings: Settings
    weights: WeightsOfRun
    data: Data | None

    def verdict(self, intent: Intent) -> Verdict:
        verdict, judge = self._second_look(*self._with(self._shown_at_once()))
        if verdict.arithmetic and judge.rounding:
            verdict = replace(verdict, arithmetic=f"{verdict.arithmetic}, {judge.rounding}")
        if judge.not_nearest:
            verdict = verdict.with_remarks(
                Caution("weights-not-nearest", layers=[*judge.not_nearest])
            )

        # A fault would count as quantization's cost.
        cost = None if verdict.finding else judge.quantization()
        last = replace(concluded(verdict, cost or Quantization(0, ()), intent), quantization=cost)
        if intent.is_quantized or (verdict.finding and _is_named(verdict.finding)):
            return last
        rounded = self.weights.first.as_rounded(self.weights.first_batch)
        last = diverged(last, rounded)
        return replace(last, after_start=verdict.finding, wrong_layers=verdict.wrong_layers)

    def _with(self, rounding: InputRounding | None) -> tuple[Verdict, QuantizedJudge]:
        if rounding and rounding.group == "tensor" and self.port.continuing_calls:
            raise InputError(
                f"{self.run.folder} has {rounding}, so its results depend on how a sequence is "
                "cut into calls; record whole sequences, without continues="
            )
        judge = QuantizedJudge(self.settings, self.weights, rounding)
        verdict = check_inference(self.run, self.port, judge.settings, data=self.data, judge=judge)
        return verdict, judge

    def _shown_at_once(self) -> InputRounding | None:
        """By the first few records of the first call, with no walk."""
        prediction, network = self.port.predict(0), self.settings.network
        records = prediction.layers or named(prediction.outputs)
        _, weights = self.weights.of(self.port.number(0))
        with suppress(InputError):  # The check itself says what is wrong with the inputs.
            graph = network.graph(network.shaped(prediction.inputs), weights.values)
            return evidence.shown_by(evidence.first_witnesses(graph, records, weights))
        return None

    def _second_look(
        self, verdict: Verdict, judge: QuantizedJudge
    ) -> tuple[Verdict, QuantizedJudge]:
        """For a port that fails. Its records have now been placed, and may show more."""
        fault = _fault_in_the_network(verdict)
        if fault is None or judge.last is None or evidence.mostly_agree(*judge.last):
            return verdict, judge
        witnesses = evidence.wrong_witnesses(*judge.last)
        if (shown := evidence.shown_by(witnesses)) not in (None, judge.rounding):
            return self._with(shown)
        if judge.rounding or _is_named(fault) or not witnesses:
            return verdict, judge
        if guess := witnesses[0].guess(by_tensor=not self.port.continuing_calls):
            other, other_judge = self._with(guess.rounding)
            fault = _fault_in_the_network(other)
            if (fault and _is_named(fault)) or (not fault and other.finding):
                return other, other_judge
            if not fault and guess.is_of_the_size:
                doubt = Doubt("rounding-unproven")
                return replace(other, reason=doubt, arithmetic=None), other_judge
        return verdict, judge


def _fault_in_the_network(verdict: Verdict) -> Finding | None:
    finding = verdict.after_start or verdict.finding
    return finding if finding and finding.divergence.stage in ("layer", "output") else None


def _is_named(finding: Finding) -> bool:
    return not finding.cause.may_be_rounding
