"""Finds that a file is wrong at one size of an axis that it declares free."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from interop.base.arrays import Arrays, named
from interop.base.remarks import Difference, Note, Unchecked
from interop.base.verdict import Cause, Divergence, Finding, Verdict
from interop.graph.calling import own_outputs
from interop.inference.batch import Batch, Judged, Settings
from interop.inference.file_port.batches import Shapes, in_shapes, shapes_of
from interop.inference.file_port.size_trials import Trial
from interop.layers.findings import layers_in
from interop.layers.pins import Match
from interop.layers.walk import Walked
from interop.port_files.protocol import PortFailedError, PortFile
from interop.runs.prediction import Prediction
from interop.system.progress import silent
from interop.text.names import some_of

_CAUSE = "free-axis-differs"
_SIGNS_OF_A_FIXED_SIZE = ("unknown", "factor-differs", "output-shape-differs", "output-missing")
_LUCK = 0.01
"""The most that the chance may be of a wrong file agreeing at a size, for that to count."""


@dataclass(frozen=True)
class FreeAxes:
    settings: Settings
    port: PortFile
    batches: list[Arrays]

    def failure(self) -> Verdict | None:
        """If the file cannot be run at one of the sizes."""
        shapes = [shapes_of(batch) for batch in self.batches]
        errors, running = {}, []
        for index in sorted({shapes.index(shape) for shape in shapes}):
            try:
                self.port.predict(self.batches[index], with_layers=False)
                running.append(shapes[index])
            except PortFailedError as error:
                errors[index] = error
        if not errors:
            return None
        index = min(errors)
        own_outputs(
            self.settings.network, self.batches[index]
        )  # It raises if the data is at fault.
        if not running and any(feed.is_guess for feed in self.port.feeds.values()):
            raise errors[index]
        summary = f"the file has free axes, and fails on inputs of shape {_text(shapes[index])}"
        if running:
            summary += f" though it runs on {_text(running[0])}"
        cause = Cause(_CAUSE, f"{summary}; tracing may have baked a size in. {errors[index]}")
        return Verdict(
            reason=Difference("file-fails", fault=summary),
            engines=(self.settings.network.name, self.port.path.name),
            checked_stages=("output",),
            finding=Finding(Divergence(index, "output"), cause),
            remarks=(Unchecked("values"),),
            versions=self.settings.network.versions | self.port.versions,
            checked_predictions=len(errors) + len(running),
            precision=self.settings.precision.name,
        )

    def with_cause(self, verdict: Verdict, finding: Finding) -> Verdict:
        """Blames the size, if the worst row agrees at the other one. A replayed cause stays."""
        at = finding.divergence
        wrong = shapes_of(self.batches[at.step])
        ends = (shapes_of(self.batches[0]), shapes_of(self.batches[-1]))
        other = next((shapes for shapes in ends if shapes != wrong), None)
        if other is None or not self._agrees_at(other, verdict, at):
            return verdict
        if finding.cause.id not in _SIGNS_OF_A_FIXED_SIZE:
            return verdict.with_remarks(Note("size-matters", right=other, wrong=wrong))
        cause = Cause(
            _CAUSE,
            f"the file agrees on inputs of shape {_text(other)}, and not on {_text(wrong)}; "
            "tracing may have baked a size in, or it mixes the rows of a batch",
        )
        wrong_layers = tuple(
            replace(layer, cause=cause) if layer.cause is finding.cause else layer
            for layer in verdict.wrong_layers
        )
        return replace(verdict, finding=replace(finding, cause=cause), wrong_layers=wrong_layers)

    @np.errstate(all="ignore")
    def _agrees_at(self, shapes: Shapes, verdict: Verdict, at: Divergence) -> bool:
        """Whether what was wrong is right in these shapes, and not merely by luck."""
        batch, mismatch = self.batches[at.step], at.mismatch
        worst_row = mismatch.index[0] if mismatch and mismatch.index else 0
        inputs = in_shapes(batch, shapes, worst_row)
        # The outputs alone mostly settle it, and to place wrong layers' records is dear.
        if not self._judged(self.port.predict(inputs, with_layers=False)).agrees:
            return False
        judged = self._judged(self.port.predict(inputs))
        if not judged.agrees or judged.doubt:
            return False
        if mismatch is None:  # A shape was wrong.
            return bool(judged.walked.outputs)
        # A fault at another size need not show in every element, as it does not in a label.
        same_rows = [shape[1:] for shape in shapes] == [shape[1:] for shape in shapes_of(batch)]
        for match in _showing(judged.walked, verdict, at):
            has_worst_row = same_rows and match.shape[:1] == shapes[0][:1]
            luck = (1 - mismatch.count / mismatch.size) ** prod(match.shape)
            if match.judgement.is_sharp and (has_worst_row or luck <= _LUCK):
                return True
        return False

    @np.errstate(all="ignore")
    def is_off(self, trial: Trial) -> bool:
        """Whether the file fails at this size, or its outputs are out of bounds."""
        try:
            prediction = self.port.predict(trial.inputs, with_layers=False)
        except PortFailedError:
            return True
        if trial.is_matched_by(named(prediction.outputs), self.settings.precision):
            return False
        return not self._judged(prediction).agrees

    def _judged(self, prediction: Prediction) -> Judged:
        settings = replace(self.settings, progress=silent)
        return Batch(settings, 0, prediction, with_causes=False).judge([{}])


def _showing(walked: Walked, verdict: Verdict, at: Divergence) -> list[Match]:
    """The records of another batch in which the same fault would show."""
    if at.stage == "output":
        return [match for name, match in walked.outputs.items() if name == (at.tensor or "")]
    blamed = {at.tensor, *(wrong.layer for wrong in verdict.wrong_layers[:1])}
    return [
        match
        for match in walked.layers
        if blamed & {match.layer.title, *layers_in(walked.evaluator, match)}
    ]


def _text(shapes: Shapes) -> str:
    return some_of(map(str, shapes))
