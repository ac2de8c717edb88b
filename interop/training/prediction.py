"""What a training step predicts from the port's own recorded state, stage by stage.

The replay takes the reference's step. Each candidate cause is a variant of it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Stage
from interop.models.protocol import UNCHANGED, Change, Effort, Evaluation, Gap, Reference
from interop.numerics.comparison import SCALAR, Comparison
from interop.numerics.precision import FLOAT32
from interop.numerics.rounding import ROUNDING, Bounded, where
from interop.optimizers.chain import Flow, Memory, Optimizer
from interop.optimizers.own import at_rate
from interop.optimizers.transforms import Clip
from interop.training.blocks import Block
from interop.training.postprocessing import Postprocessing
from interop.training.skipping import was_skipped
from interop.training.update_forms import allow_for_other_forms

Evaluate = Callable[[Block, Effort, Gap | None], Evaluation]

REPLAYED: tuple[Stage, ...] = ("layer", "loss", "gradient", "update")

_RERUN_GAIN = 1000.0
_COUNTS = "whether the schedule counts skipped steps"


@dataclass(frozen=True)
class StepVariant:
    """What a port may do at each step. With only the reference's optimizer, it is right."""

    optimizer: Optimizer
    postprocessing: Postprocessing | None = None
    model: Evaluate | None = None
    """In place of the reference's."""


@dataclass(frozen=True, eq=False)
class Prediction:
    block: Block
    evaluation: Evaluation
    stages: dict[Stage, Comparison]
    memory: Memory
    """For the block that follows."""
    unrecorded: Bounded | None = None
    """The weights after the last step, where the block has none to compare them with."""
    second_look: bool = False
    skipped: bool = False
    """Whether the port rightly left this step out, so that it has no gradient and no update."""

    @cached_property
    def passed(self) -> tuple[int, int]:
        """How many steps pass before the first that fails, and how many of that step's stages."""
        failures = [
            (int((comparison.by_step > 1).argmax()), REPLAYED.index(stage))
            for stage, comparison in self.stages.items()
            if (comparison.by_step > 1).any()
        ]
        return min(failures, default=(len(self.block), 0))

    @property
    def failure(self) -> tuple[int, Stage] | None:
        steps, stages = self.passed
        return (steps, REPLAYED[stages]) if steps < len(self.block) else None

    @cached_property
    def out_of_range(self) -> Array:
        """The steps that a correct float32 program may not get through."""
        evaluation = self.evaluation
        size = np.maximum(_largest(evaluation.gradient.value), _largest(self.block.weights))
        size = np.maximum(size, 100 * np.sqrt(np.abs(evaluation.loss.value)))
        if update := self.stages.get("update"):
            after = np.sqrt(_largest(update.expected.value))
            if gradient := self.stages.get("gradient"):
                # An update from wrong gradients is the port's doing, however wild.
                after = np.maximum(after, _largest(gradient.actual[: len(after)]))
                after[gradient.by_step[: len(after)] > 1] = 0
            size[: len(after)] = np.maximum(size[: len(after)], after)
        return evaluation.out_of_range | ~(size < FLOAT32.square_limit)


def _largest(packed: Array) -> Array:
    return np.maximum(packed.max(1), -packed.min(1))


def evaluating(reference: Reference, change: Change = UNCHANGED) -> Evaluate:
    return lambda block, effort, gap: reference.evaluate(
        block.batches, block.weights, change, effort, gap
    )


def predict_with_second_look(
    variant: StepVariant,
    model: Evaluate,
    block: Block,
    memory: Memory,
    effort: Effort = Effort.USUAL,
    give_up_at: float = np.inf,
) -> Prediction:
    """Predict a block. If it fails, and a second look could help, take one.

    A block that fails by more than `give_up_at` bounds gets none.
    """
    first = predict(variant, block, model(block, effort, None), memory)
    if first.failure is None:
        return first
    evaluation, passed, (_, stage) = first.evaluation, first.passed, first.failure
    has_gradients = block.has_every_gradient and not first.skipped
    share, measured = first.stages[stage].by_step.max(), evaluation.measured
    # Kinks can put a gradient any number of bounds off. Nothing else gains much from more reruns.
    shows_gradient = stage == "gradient" or (stage == "update" and not block.has_every_gradient)
    is_hopeless = _RERUN_GAIN < share < np.inf and not (shows_gradient or evaluation.may_jump)
    if share > give_up_at or (measured and is_hopeless):
        return first
    if measured:
        if stage == "update" and not (shows_gradient or evaluation.drift):
            return first
        del first  # A large model has no memory for both.

    def gap(gradient: Array) -> Array:
        trial = replace(
            evaluation, gradient=Bounded(gradient[np.newaxis], evaluation.gradient.error)
        )
        found = predict(variant, block, trial, memory, updates=False).stages["gradient"]
        if variant.postprocessing is None:
            return found.gap[0]
        # The gap is judged by the model's own bound, which a factor has not scaled.
        return found.gap[0] * evaluation.gradient.error[0] / found.expected.error[0]

    def look_again(at: Stage) -> Prediction:
        # In half precision, a moving average may need extreme reruns that no gradient calls for.
        is_guided = has_gradients and not (at == "update" and evaluation.precision.is_half)
        closer = model(block, Effort.SECOND_LOOK, gap if is_guided else None)
        return replace(predict(variant, block, closer, memory), second_look=True)

    second = look_again(stage)
    looked_elsewhere = has_gradients and stage != "update" and second.failure == (0, "update")
    if looked_elsewhere and evaluation.drift:  # The moving averages have sums of their own.
        second = look_again("update")
    return second if measured or second.passed > passed else first


def predict(
    variant: StepVariant,
    block: Block,
    evaluation: Evaluation,
    memory: Memory,
    *,
    updates: bool = True,
) -> Prediction:
    """Compare every stage that the block recorded."""
    memory, packing = memory.copy(), block.packing
    loss, drift = evaluation.loss, evaluation.drift
    flow = Flow(evaluation.gradient, evaluation.squares, evaluation.slices)
    if variant.postprocessing is not None:
        loss, flow, drift = variant.postprocessing.applied(block, evaluation, memory)
    stages: dict[Stage, Comparison] = {}
    if evaluation.layers is not None:
        stages["layer"] = evaluation.layers
    if block.loss is not None and evaluation.has_loss:
        stages["loss"] = Comparison(SCALAR, loss.at(np.s_[:, None]), block.loss[:, np.newaxis])
    if was_skipped(block, evaluation.precision):
        memory.skipped += 1
        return Prediction(block, evaluation, stages, memory, skipped=True)
    if block.gradient is not None:
        clip = variant.optimizer.find(Clip)
        stages["gradient"], flow = _recorded_gradient(block, block.gradient, flow, clip)
    if not updates:
        return Prediction(block, evaluation, stages, memory)
    after = _next_weights(variant.optimizer, block, flow, memory)
    allow_for_other_forms(after.error, variant.optimizer, block, evaluation, memory)
    if drift is not None:
        after.value[:] += drift.value
        after.error[:] += drift.error
    if block.rounding is not None:
        after.error[:] += block.rounding
    if count := len(block.after):
        stages["update"] = Comparison(packing, after.at(np.s_[:count]), block.after)
    unrecorded = after.at(np.s_[count:]) if count < len(block) else None
    return Prediction(block, evaluation, stages, memory, unrecorded)


def _next_weights(optimizer: Optimizer, block: Block, flow: Flow, memory: Memory) -> Bounded:
    """An optimizer does not count a skipped step. A schedule may or may not, but always alike."""
    packing, first, skipped = block.packing, block.first - memory.skipped, memory.skipped
    counting_skips = at_rate(optimizer, lambda steps: optimizer.rates(steps + skipped))

    def after(counts: bool, memory: Memory) -> Bounded:
        rule = counting_skips if counts else optimizer
        return rule.next_weights(packing, first, block.weights, flow, memory, block.after)

    if skipped and callable(optimizer.rate) and _COUNTS not in memory.last and len(block.after):
        trained = packing.mask(packing.trained)
        trials = (
            Comparison(packing, after(counts, memory.copy()), block.after, trained)
            for counts in (False, True)
        )
        without, counting = (trial.by_step[0] <= 1 for trial in trials)
        if without != counting:
            memory.last[_COUNTS] = counting
    return after(memory.last.get(_COUNTS, False), memory)


def _recorded_gradient(
    block: Block, recorded: Array, expected: Flow, clip: Clip | None
) -> tuple[Comparison, Flow]:
    """Compare the gradients, and choose those that the update is to be checked from.

    Adam turns a gradient that is only rounding noise into a full step, so the port's own
    gradients are used wherever it recorded them.
    """
    packing, squares = block.packing, expected.squares
    whole = len(block.with_gradient) == len(packing.names)
    known = None if whole else packing.mask(block.with_gradient)
    comparison = Comparison(packing, expected.direction, recorded, known)
    if clip is not None:
        # The optimizer clips, and a port may record from before or after that.
        clipped = clip.clipped(expected, packing)
        other = Comparison(packing, clipped.direction, recorded, known)
        # By how many elements fail, so that a fault in one tensor does not sway the choice.
        off = [
            (trial.share > 1).sum(1) + trial.by_step / (1 + trial.by_step)
            for trial in (other, comparison)
        ]
        after = (off[0] < off[1])[:, np.newaxis]
        comparison = replace(comparison, expected=where(after, other.expected, comparison.expected))
        if squares and clipped.squares:
            squares = where(after, clipped.squares, squares)
    own = Bounded(recorded, ROUNDING * np.abs(recorded))
    if known is not None and not block.has_every_gradient:
        own = where(known, own, comparison.expected)
    if squares is not None and expected.slices is not None:
        sparse = packing.mask(expected.slices[0])
        squares = where(sparse, squares, Flow(own).squared())
        # The optimizer gets the rows, which need not add up to exactly their recorded sum.
        own = Bounded(own.value, np.where(sparse, comparison.expected.error, own.error))
    return comparison, Flow(own, squares, expected.slices)
