"""Does each recorded step again in float64, and keeps score of how close the run came."""

from collections import deque

import numpy as np

from interop.base.arrays import Array
from interop.base.remarks import Doubt
from interop.base.verdict import Divergence, Stage
from interop.models.protocol import Effort, Evaluation, Reference
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.comparison import Comparison
from interop.numerics.rounding import ROUNDING, Bounded
from interop.optimizers.chain import Memory
from interop.runs.steps import Steps
from interop.text.names import owner
from interop.training.blocks import Block
from interop.training.chaos import fails_by_chaos
from interop.training.draws.check import DrawCheck
from interop.training.prediction import (
    Prediction,
    StepVariant,
    evaluating,
    predict,
    predict_with_second_look,
)
from interop.training.resolution import Resolutions
from interop.training.skipping import Skips
from interop.training.unreplayed import not_finite_in

_RECENT_STEPS = 8
_KEPT_STEPS, _KEPT_NUMBERS = 40, 1 << 24


class Replay:
    """Feed it a run's blocks in order. It holds a few numbers a step, never the tensors."""

    def __init__(self, reference: Reference, steps: int, effort: Effort = Effort.USUAL) -> None:
        self.reference = reference
        self.steps = 0
        self.divergence: Divergence | None = None
        self.out_of_range: int | None = None
        """The step at which the run left the range of its numbers, if no step failed before it."""
        self.chaotic: Divergence | None = None
        """The first excess in a tensor that is too sensitive to rounding to convict the port."""
        self.arithmetic = Arithmetic()
        """The profile of the latest step, which allows all that those before it needed."""
        self.losses = np.full(steps, np.nan)
        self.shares: dict[Stage, Array] = {}
        self.tensor_shares: dict[Stage, Array] = {}
        self.kink_step: int | None = None
        """The first step that agrees only if a unit took the other side of a kink."""
        self.effort = effort
        """What it takes to agree with this port: a second look, if it has another kink rule."""
        self.updates = 0
        self.undecided_updates = 0
        self.recent: deque[Steps] = deque(maxlen=_RECENT_STEPS)
        """The last few batches."""
        self.last_weights = self.last_gradient = np.empty(0)
        self.predicted: Bounded | None = None
        """The weights after the last step, if the run has none."""
        self.since_failure: dict[int, Evaluation] = {}
        """By step, a few costly evaluations that the search for a cause will want again."""
        self.resolutions = Resolutions(reference.packing)
        self.draws, self.skips = DrawCheck(), Skips()
        self.not_finite: Doubt | None = None
        self._memory = Memory()
        self._stopped = False

    def add(self, block: Block) -> None:
        if self._stopped:
            return
        reference = self.reference
        variant, model = StepVariant(reference.optimizer), evaluating(reference)
        if self.divergence is None:
            effort = self.effort if reference.measured else Effort.USUAL
            prediction = predict_with_second_look(variant, model, block, self._memory, effort)
        else:
            prediction = predict(variant, block, model(block, self.effort, None), self._memory)
        self._memory = prediction.memory
        self.arithmetic = prediction.evaluation.arithmetic
        self.losses[block.first : block.first + len(block)] = prediction.evaluation.loss.value
        count = self._steps_in_range(prediction)
        if self.divergence is None:
            self._note_kinks(prediction)
            if prediction.skipped:
                self.skips.add(block)
            self.draws.add(block.first, prediction.evaluation.draws)
            self.not_finite = self.not_finite or not_finite_in(block.first, block.batches)
            if prediction.failure is not None and prediction.failure[0] < count:
                failure = locate(prediction, *prediction.failure)
                if fails_by_chaos(prediction, failure.stage):
                    self.chaotic = self.chaotic or failure
                else:
                    self.divergence = failure
            elif count < len(block):
                self.out_of_range = block.first + count
        room = min(_KEPT_STEPS, _KEPT_NUMBERS / block.packing.size)
        if self.divergence and reference.measured and len(self.since_failure) < room:
            self.since_failure[block.first] = prediction.evaluation
        self._stopped = count < len(block)
        self._score(prediction, count)
        self.steps += count
        self.resolutions.add(prediction, count)
        self.predicted = prediction.unrecorded
        if count:
            recent = range(max(0, count - _RECENT_STEPS), count)
            self.recent.extend(block.batches[n : n + 1] for n in recent)
            latest = block.after if len(block.after) >= count else block.weights
            self.last_weights = latest[count - 1 : count]
            self.last_gradient = prediction.evaluation.gradient.value[count - 1] != 0

    @staticmethod
    def _steps_in_range(prediction: Prediction) -> int:
        """Steps near overflow count while they pass. One that fails says nothing of the port."""
        failed = np.zeros(len(prediction.block), bool)
        for comparison in prediction.stages.values():
            failed[: len(comparison.by_step)] |= comparison.by_step > 1
        lost = failed & prediction.out_of_range if failed.any() else failed
        return int(lost.argmax()) if lost.any() else len(lost)

    def _score(self, prediction: Prediction, count: int) -> None:
        block = prediction.block
        for stage, comparison in prediction.stages.items():
            by_step = comparison.by_step[:count]
            if not len(by_step):
                continue
            if stage not in self.shares:
                self.shares[stage] = np.full(len(self.losses), np.nan)
            self.shares[stage][block.first : block.first + len(by_step)] = by_step
            if stage in ("gradient", "update"):
                worst = block.packing.largest(comparison.share[:count]).max(0)
                if comparison.checked is not None:
                    worst[~block.packing.largest(comparison.checked)] = np.nan
                self.tensor_shares[stage] = np.fmax(worst, self.tensor_shares.get(stage, np.nan))
            if stage == "update":
                self.updates += comparison.share[:count].size
                if not block.has_every_gradient:
                    self.undecided_updates += _undecided(comparison, block)

    def _note_kinks(self, prediction: Prediction) -> None:
        if self.kink_step is not None:
            return
        block, slack = prediction.block, prediction.evaluation.kink_slack
        if prediction.evaluation.crossed_kinks:
            self.kink_step = block.first
        elif prediction.second_look and not self.reference.measured:
            self.kink_step, self.effort = block.first, Effort.SECOND_LOOK
        elif slack is not None and (comparison := prediction.stages.get("gradient")):
            bound = comparison.expected.error
            needed = comparison.share * bound > bound - slack
            steps = needed.any(1) & (comparison.by_step <= 1)
            if steps.any():
                self.kink_step = block.first + int(steps.argmax())


def locate(prediction: Prediction, step: int, stage: Stage) -> Divergence:
    """Where a step of the block fails. Gradients flow from the last layer, so look there first."""
    block, comparison = prediction.block, prediction.stages[stage]
    failing = comparison.failing(step, most=stage == "gradient" and prediction.evaluation.measured)
    if stage == "gradient":
        failing = [name for name in failing if owner(name) == owner(failing[-1])]
    mismatch = comparison.mismatch(step, failing[0])
    return Divergence(block.first + step, stage, failing[0] or None, mismatch)


def _undecided(update: Comparison, block: Block) -> int:
    """How many updates may be anything, because their gradient is within its own bound of zero."""
    before = block.weights[: len(update.actual)]
    step = np.abs(update.expected.value - before)
    return int((update.expected.error > step + 100 * ROUNDING * np.abs(before) + 1e-12).sum())
