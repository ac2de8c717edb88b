"""Does each recorded step again in float64, and keeps score of how close the run came."""

from collections import deque

import numpy as np

from interop.arrays import Array
from interop.checks.blocks import Block
from interop.checks.theory import (
    Comparison,
    Prediction,
    Theory,
    predict,
    predict_fairly,
    reference_model,
)
from interop.models.protocol import Effort, Reference
from interop.numerics.rounding import ROUNDING
from interop.optimizers.rules import Memory
from interop.verdict import Divergence, Stage

_RECENT_STEPS = 8


class Replay:
    """Feed it a run's blocks in order. It holds a few numbers a step, never the tensors."""

    def __init__(self, reference: Reference, steps: int) -> None:
        self.reference = reference
        self.steps = 0
        self.divergence: Divergence | None = None
        self.out_of_range: int | None = None
        """The step at which the run left float32's range, if no step failed before it."""
        self.losses = np.full(steps, np.nan)
        self.shares: dict[Stage, Array] = {}
        self.tensor_shares: dict[Stage, Array] = {}
        self.kink_step: int | None = None
        """The first step that agrees only if a unit took the other side of a kink."""
        self.effort = Effort.USUAL
        """What it takes to agree with this port: a second look, if it has another kink rule."""
        self.updates = 0
        self.undecided_updates = 0
        self.recent: deque[Block] = deque(maxlen=_RECENT_STEPS)
        self._memory = Memory()
        self._stopped = False

    def add(self, block: Block) -> None:
        if self._stopped:
            return
        reference = self.reference
        theory, model = Theory(reference.rule), reference_model(reference)
        unchecked = reference.unchecked_updates
        if self.divergence is None:
            prediction = predict_fairly(theory, model, block, self._memory, unchecked)
        else:
            prediction = predict(theory, block, model(block, self.effort), self._memory, unchecked)
        self._memory = prediction.memory
        self.losses[block.first : block.first + len(block)] = prediction.evaluation.loss.value
        count = self._steps_in_range(prediction)
        if self.divergence is None:
            self._note_kinks(prediction)
            if prediction.failure is not None and prediction.failure[0] < count:
                self.divergence = locate(prediction, *prediction.failure)
            elif count < len(block):
                self.out_of_range = block.first + count
        self._stopped = count < len(block)
        self._score(prediction, count)
        self.steps += count
        self.recent.extend(block[n : n + 1] for n in range(max(0, count - _RECENT_STEPS), count))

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
        missing = set(block.packing.names) - block.with_gradient
        for stage, comparison in prediction.stages.items():
            by_step = comparison.by_step[:count]
            if not len(by_step):
                continue
            if stage not in self.shares:
                self.shares[stage] = np.full(len(self.losses), np.nan)
            self.shares[stage][block.first : block.first + len(by_step)] = by_step
            if stage != "loss":
                worst = block.packing.largest(comparison.share[:count]).max(0)
                if comparison.checked is not None:
                    worst[~block.packing.largest(comparison.checked)] = np.nan
                self.tensor_shares[stage] = np.fmax(worst, self.tensor_shares.get(stage, np.nan))
            if stage == "update":
                self.updates += comparison.share[:count].size
                if missing:
                    self.undecided_updates += _undecided(comparison, block)

    def _note_kinks(self, prediction: Prediction) -> None:
        if self.kink_step is not None:
            return
        block, slack = prediction.block, prediction.evaluation.kink_slack
        if prediction.second_look and self.reference.experiment is not None:
            self.kink_step, self.effort = block.first, Effort.SECOND_LOOK
        elif slack is not None and (comparison := prediction.stages.get("gradient")):
            needed = (comparison.share * comparison.expected.error) > (
                comparison.expected.error - slack
            )
            steps = needed.any(1) & (comparison.by_step <= 1)
            if steps.any():
                self.kink_step = block.first + int(steps.argmax())


def locate(prediction: Prediction, step: int, stage: Stage) -> Divergence:
    """Where a step of the block fails. Gradients flow from the last layer, so look there first."""
    block, comparison = prediction.block, prediction.stages[stage]
    if stage == "loss":
        return Divergence(block.first + step, stage, None, comparison.mismatch(step, slice(1), ()))
    packing = block.packing
    shares = dict(zip(packing.names, packing.largest(comparison.share[step]), strict=True))
    failing = [name for name, share in shares.items() if share > 1]
    if stage == "gradient":
        layer = failing[-1].rpartition("/")[0]
        failing = [name for name in failing if name.rpartition("/")[0] == layer]
    mismatch = comparison.mismatch(step, packing.columns[failing[0]], packing.shapes[failing[0]])
    return Divergence(block.first + step, stage, failing[0], mismatch)


def _undecided(update: Comparison, block: Block) -> int:
    """How many updates may be anything, because their gradient is within its own bound of zero."""
    before = block.weights[: len(update.actual)]
    step = np.abs(update.expected.value - before)
    return int((update.expected.error > step + 100 * ROUNDING * np.abs(before) + 1e-12).sum())
