"""A theory of what a port does, and what it predicts for the port's own recorded state.

The first theory is always that the port does what the reference does. Each candidate cause is
another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from interop.arrays import Array
from interop.checks.blocks import Block
from interop.models.protocol import Effort, Evaluation, Reference
from interop.numerics.rounding import ROUNDING, SQUARE_LIMIT, Bounded
from interop.optimizers.rules import Clip, Memory, Rule, clipped, next_weights
from interop.verdict import Mismatch, Stage

Model = Callable[[Block, Effort], Evaluation]

REPLAYED: tuple[Stage, ...] = ("loss", "gradient", "update")


@dataclass(frozen=True)
class Distortion:
    """What a port does to a right loss and gradient before it uses them."""

    factor: float = 1.0
    row_power: int = 0
    """The factor is multiplied by the rows in the batch, to this power."""
    scales_loss: bool = False
    scaled: frozenset[str] = frozenset()
    """The tensors whose gradient is scaled."""
    spares_penalties: bool = False
    unpenalized: frozenset[str] = frozenset()
    added_decay: float = 0.0
    clip: Clip | None = None
    accumulates: bool = False


@dataclass(frozen=True)
class Theory:
    rule: Rule | None
    distortion: Distortion | None = None
    model: Model | None = None
    """In place of the reference's."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """One stage of some steps, as [steps, columns]."""

    expected: Bounded
    actual: Array
    checked: Array | None = None
    """The columns that count, if not all."""

    @cached_property
    def share(self) -> Array:
        """Each error as a share of its bound. A NaN equals nothing, so its share is infinite."""
        share = np.abs(self.actual - self.expected.value) / self.expected.error
        share[np.isnan(share)] = np.inf
        return share if self.checked is None else np.where(self.checked, share, 0.0)

    @cached_property
    def by_step(self) -> Array:
        return self.share.max(1)

    def mismatch(self, step: int, columns: slice, shape: tuple[int, ...]) -> Mismatch:
        share = self.share[step, columns]
        worst = int(share.argmax())
        index = tuple(int(i) for i in np.unravel_index(worst, shape))
        expected, limit, actual = (
            float(it[step, columns][worst]) for it in (*self.expected, self.actual)
        )
        return Mismatch(int((share > 1).sum()), share.size, index, expected, actual, limit)


@dataclass(frozen=True, eq=False)
class Prediction:
    block: Block
    evaluation: Evaluation
    stages: dict[Stage, Comparison]
    memory: Memory
    """For the block that follows."""
    second_look: bool = False

    @cached_property
    def passed(self) -> tuple[int, int]:
        """How many steps pass before the first that fails, and how many of that step's stages."""
        failures = [
            (int((it.by_step > 1).argmax()), REPLAYED.index(stage))
            for stage, it in self.stages.items()
            if (it.by_step > 1).any()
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
        size = np.maximum(np.abs(evaluation.gradient.value), np.abs(self.block.weights)).max(1)
        size = np.maximum(size, 100 * np.sqrt(np.abs(evaluation.loss.value)))
        if update := self.stages.get("update"):
            after = np.sqrt(np.abs(update.expected.value).max(1))
            if gradient := self.stages.get("gradient"):
                # An update from wrong gradients is the port's doing, however wild.
                after[gradient.by_step[: len(after)] > 1] = 0
            size[: len(after)] = np.maximum(size[: len(after)], after)
        return evaluation.out_of_range | ~(size < SQUARE_LIMIT)


def reference_model(reference: Reference) -> Model:
    return lambda block, effort: reference.evaluate(block.batches, block.weights, effort=effort)


def predict_fairly(
    theory: Theory,
    model: Model,
    block: Block,
    memory: Memory,
    unchecked: frozenset[str],
    hopeless: float = np.inf,
) -> Prediction:
    """Predict a block. If it fails, take a second look, and keep whichever gets further.

    A block that fails by more than `hopeless` bounds gets no second look.
    """
    usual = predict(theory, block, model(block, Effort.USUAL), memory, unchecked)
    if usual.failure is None or usual.stages[usual.failure[1]].by_step.max() > hopeless:
        return usual
    second = predict(theory, block, model(block, Effort.SECOND_LOOK), memory, unchecked)
    if second.passed <= usual.passed:
        return usual
    return Prediction(block, second.evaluation, second.stages, second.memory, second_look=True)


def predict(
    theory: Theory,
    block: Block,
    evaluation: Evaluation,
    memory: Memory,
    unchecked: frozenset[str] = frozenset(),
) -> Prediction:
    """Compare every stage that the block recorded, but not the updates of `unchecked`."""
    memory, packing, rule = memory.copy(), block.packing, theory.rule
    loss, gradient = evaluation.loss, evaluation.gradient
    if theory.distortion is not None:
        loss, gradient = _distorted(theory.distortion, block, evaluation, memory)
    stages: dict[Stage, Comparison] = {}
    if block.loss is not None:
        column = Bounded(loss.value[:, np.newaxis], loss.error[:, np.newaxis])
        stages["loss"] = Comparison(column, block.loss[:, np.newaxis])
    if block.gradient is not None:
        stages["gradient"], gradient = _recorded_gradient(block, block.gradient, gradient, rule)
    if rule is not None and (count := len(block.after)):
        after = next_weights(rule, packing, block.first, block.weights, gradient, memory)
        stages["update"] = Comparison(
            Bounded(after.value[:count], after.error[:count]),
            block.after,
            ~packing.mask(unchecked) if unchecked else None,
        )
    return Prediction(block, evaluation, stages, memory)


def _recorded_gradient(
    block: Block, recorded: Array, expected: Bounded, rule: Rule | None
) -> tuple[Comparison, Bounded]:
    """Compare the gradients, and choose those that the update is to be checked from.

    Adam turns a gradient that is only rounding noise into a full step, so the port's own
    gradients are used wherever it recorded them.
    """
    packing = block.packing
    whole = len(block.with_gradient) == len(packing.names)
    known = None if whole else packing.mask(block.with_gradient)
    comparison = Comparison(expected, recorded, known)
    if rule is not None and rule.clip is not None:
        # The optimizer clips, and a port may record from before or after that.
        other = Comparison(clipped(rule.clip, packing, expected), recorded, known)
        after = (other.by_step < comparison.by_step)[:, np.newaxis]
        comparison = Comparison(_chosen(after, other.expected, expected), recorded, known)
    own = Bounded(recorded, ROUNDING * np.abs(recorded))
    return comparison, own if known is None else _chosen(known, own, comparison.expected)


def _chosen(where: Array, this: Bounded, other: Bounded) -> Bounded:
    return Bounded(*(np.where(where, a, b) for a, b in zip(this, other, strict=True)))


def _distorted(
    distortion: Distortion, block: Block, evaluation: Evaluation, memory: Memory
) -> tuple[Bounded, Bounded]:
    packing = block.packing
    (loss, loss_error), (gradient, error) = evaluation.loss, evaluation.gradient
    kept_loss: Array | float = 0.0
    kept_gradient: Array | float = 0.0
    if evaluation.penalties is not None and evaluation.penalty_gradient is not None:
        dropped = np.isin(packing.names, list(distortion.unpenalized))
        loss = loss - evaluation.penalties @ dropped
        gradient = gradient - evaluation.penalty_gradient * packing.spread(dropped)
        if distortion.spares_penalties:
            kept_loss, kept_gradient = evaluation.penalties.sum(1), evaluation.penalty_gradient
    factor = distortion.factor * block.batches.rows.astype(float) ** distortion.row_power
    if distortion.scales_loss:
        loss, loss_error = _scaled(Bounded(loss, loss_error), factor, kept_loss)
    factors = np.where(packing.mask(distortion.scaled), factor[:, np.newaxis], 1.0)
    gradient, error = _scaled(Bounded(gradient, error), factors, kept_gradient)
    if distortion.added_decay:
        decay = distortion.added_decay * block.weights
        gradient, error = gradient + decay, error + 4 * ROUNDING * np.abs(decay)
    if distortion.accumulates:
        gradient = memory.decayed("total", 1.0, gradient)
        error = memory.decayed("total error", 1.0, error + 2 * ROUNDING * np.abs(gradient))
    return Bounded(loss, loss_error), clipped(distortion.clip, packing, Bounded(gradient, error))


def _scaled(values: Bounded, factor: Array, kept: Array | float) -> Bounded:
    """Scale all of the values but the part that is `kept`."""
    scaled = factor * (values.value - kept) + kept
    error = np.abs(factor) * values.error + 4 * ROUNDING * (np.abs(scaled) + np.abs(kept))
    return Bounded(scaled, np.maximum(error, ROUNDING * values.error))
