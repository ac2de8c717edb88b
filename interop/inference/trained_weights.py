"""Holds each prediction of a run that trains to the weights that the run had then."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from interop.base.arrays import Tensors
from interop.base.remarks import Doubt
from interop.base.verdict import Cause, Divergence, Finding
from interop.inference.batch import Batch, Judged
from interop.inference.prediction_weights import BatchResult, recorded_layouts, weights_finding
from interop.matching.tensors import same_start
from interop.models.protocol import Model
from interop.runs.prediction import shapes
from interop.runs.reader import Run
from interop.text.amounts import counted
from interop.training.blocks import batches_of, one_step
from interop.training.check import check_run
from interop.training.first_step import match_run

_CAUSE = "prediction-weights-differ"


class _Moment(NamedTuple):
    """The run's weights at some time, in the model's terms."""

    updates: int
    weights: Tensors


class TrainedWeights:
    """A prediction whose file does not say when it was made is taken to follow the last step."""

    def __init__(self, run: Run, model: Model) -> None:
        self._run, self._model = run, model
        reference, self._matching, _ = match_run(run, model)
        self._state = reference.packing.state
        self._final = run.final_weights()
        self._unrecorded_averages = self._find_unrecorded_averages()

    def judge(self, batch: Batch) -> BatchResult:
        steps = batch.prediction.trained_steps
        if steps is None:
            steps = self._run.trained_steps
        if batch.prediction.weights:
            return self._with_recorded_weights(batch, steps)
        return self._with_the_runs_weights(batch, steps)

    def _with_the_runs_weights(self, batch: Batch, steps: int) -> BatchResult:
        expected, judged = self._after(steps), None
        doubt = self._doubt_about_averages(batch, steps, recorded={})
        if expected is None:
            doubt = self._why_unknown(batch, steps)
        elif doubt is None:
            judged = batch.judge([expected])
            if judged.values_agree:
                return BatchResult(judged)
        nearest = min(self._moments(steps), key=lambda moment: batch.distance(moment.weights))
        if nearest.updates != steps:
            with_nearest = replace(batch, with_causes=False).judge([nearest.weights])
            if with_nearest.values_agree:
                return self._from_another_time(batch, with_nearest, nearest.updates, steps, doubt)
        doubt = doubt or self._doubt_about_time(batch)
        return BatchResult(None, doubt=doubt) if doubt else BatchResult(judged)

    def _with_recorded_weights(self, batch: Batch, steps: int) -> BatchResult:
        expected = self._after(steps)
        likely = expected or self._after(self._run.steps - 1) or {}
        layouts = recorded_layouts(batch, likely)
        judged = batch.judge([likely | layout for layout in layouts])
        doubt = self._doubt_about_averages(batch, steps, recorded=layouts[0])
        finding = None
        if expected is not None:
            finding = self._difference(batch, expected)
            if finding is None:
                return BatchResult(judged, compared_weights=True, doubt=doubt)
        for moment in self._moments(steps):
            if self._difference(batch, moment.weights) is None:
                return self._from_another_time(batch, judged, moment.updates, steps, doubt)
        if finding is None and self._could_be_final(batch, steps):
            return self._as_final_weights(batch, judged, doubt)
        if finding is None:
            return BatchResult(judged, doubt=self._why_unknown(batch, steps))
        if doubt := self._doubt_about_time(batch):
            return BatchResult(judged, doubt=doubt)
        return self._wrong(batch, judged, finding.divergence, steps)

    def _difference(self, batch: Batch, expected: Tensors) -> Finding | None:
        recorded = recorded_layouts(batch, expected)[0]
        for name in self._unrecorded_averages:
            recorded.pop(name, None)
        return weights_finding(batch, recorded, expected)

    def _could_be_final(self, batch: Batch, steps: int) -> bool:
        run = self._run
        holds_all = shapes(batch.prediction.weights).items() >= run.manifest.tensors.items()
        return holds_all and steps == run.steps == run.trained_steps

    def _as_final_weights(self, batch: Batch, judged: Judged, doubt: Doubt | None) -> BatchResult:
        """The run lacks them, so the prediction's must be what its last update gives."""
        run = self._run
        final = {name: batch.prediction.weights[name] for name in run.manifest.tensors}
        verdict = check_run(run.ending_with(final), self._model, any_start=True)
        if verdict.finding is None:
            self._final = final
            return BatchResult(judged, compared_weights=True, doubt=doubt)
        if batch.prediction.trained_steps is None:
            return BatchResult(judged, doubt=self._why_unknown(batch, run.steps))
        at = replace(verdict.finding.divergence, step=batch.index, stage="weights")
        return self._wrong(batch, judged, at, run.steps)

    def _wrong(self, batch: Batch, judged: Judged, at: Divergence, steps: int) -> BatchResult:
        summary = (
            f"batch {batch.index} has other values in {at.tensor} than {counted(steps, 'step')} "
            "of training gave; predict with the model that was trained, or record other weights "
            "in a run of their own"
        )
        finding = Finding(at, Cause(_CAUSE, summary))
        return BatchResult(judged, compared_weights=True, wrong_weights=finding)

    def _from_another_time(
        self, batch: Batch, judged: Judged, updates: int, steps: int, doubt: Doubt | None
    ) -> BatchResult:
        """The prediction has the weights after `updates`, and was recorded after `steps`."""
        if updates > steps:  # A port may record a step later than it makes it.
            return BatchResult(judged, doubt=doubt)
        if batch.prediction.trained_steps is None:
            doubt = Doubt("earlier-weights", batch=batch.index, updates=updates)
            return BatchResult(judged, doubt=doubt)
        if updates == steps - 1:
            return BatchResult(judged, doubt=Doubt("before-update", batch=batch.index, steps=steps))
        weights = f"weights after {counted(updates, 'step')}" if updates else "untrained weights"
        summary = (
            f"batch {batch.index} has the {weights}, and was recorded after "
            f"{counted(steps, 'step')}; predict with the model that was trained"
        )
        finding = Finding(Divergence(batch.index, "weights"), Cause(_CAUSE, summary))
        return BatchResult(judged, compared_weights=True, wrong_weights=finding)

    def _why_unknown(self, batch: Batch, steps: int) -> Doubt:
        are_final = steps == self._run.trained_steps
        return Doubt("weights-unknown", batch=batch.index, steps=steps, are_final=are_final)

    def _doubt_about_time(self, batch: Batch) -> Doubt | None:
        """For a prediction that has none of the weights that the run holds."""
        if batch.prediction.trained_steps is not None or self._run.steps == self._run.trained_steps:
            return None
        return Doubt("time-unknown", batch=batch.index)

    def _doubt_about_averages(self, batch: Batch, steps: int, recorded: Tensors) -> Doubt | None:
        """Those that only the prediction holds are taken on trust, unless they never moved."""
        unknown = [
            name
            for name in self._unrecorded_averages
            if name not in recorded or same_start(recorded[name], self._model.start[name])
        ]
        if not unknown or not steps:
            return None
        return Doubt("averages-unknown", batch=batch.index, names=unknown)

    def _find_unrecorded_averages(self) -> list[str]:
        model, recorded = self._model, self._matching.pairs
        if recorded.keys() >= model.start.keys():
            return []
        first = batches_of(self._run, model, 0, next(self._run.blocks(size=1)))
        with_all = model.reference_for(replace(first, weights=one_step(model.start)))
        return [name for name in with_all.anatomy.averages if name not in recorded]

    def _moments(self, steps: int) -> Iterator[_Moment]:
        """All that the run holds, and that just before the last of `steps` updates."""
        for updates in [*range(self._run.steps), self._run.trained_steps]:
            if (weights := self._after(updates)) is not None:
                yield _Moment(updates, weights)
        before, after = self._after(steps - 1), self._after(steps)
        if before and after and self._state:  # Its forward pass has moved the averages.
            yield _Moment(steps - 1, before | {name: after[name] for name in self._state})

    def _after(self, updates: int) -> Tensors | None:
        """All of the model's weights, or None if the run does not hold those of that time."""
        run, late = self._run, self._matching.earlier_state
        if updates == run.trained_steps and self._final is not None:
            return self._converted(self._final)
        if not 0 <= updates < run.steps:
            return None
        weights = self._converted(run.weights_before(updates))
        if late:  # Each step holds the state from after its own forward pass.
            earlier = self._converted(run.weights_before(updates - 1)) if updates else late
            weights |= {name: earlier[name] for name in late}
        return weights

    def _converted(self, recorded: Tensors) -> Tensors:
        converted = self._matching.convert(one_step(recorded))
        return self._model.start | {name: values[0] for name, values in converted.items()}
