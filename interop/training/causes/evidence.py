"""The part of a run that a cause must explain: from step 0 to well after the first failure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from interop.base.verdict import Divergence
from interop.models.protocol import Effort, Evaluation, Gap
from interop.optimizers.chain import Memory
from interop.training.blocks import Block
from interop.training.causes.column_sample import ColumnSampler
from interop.training.prediction import (
    Prediction,
    StepVariant,
    evaluating,
    predict,
    predict_with_second_look,
)
from interop.training.replay import Replay

PLAIN_FAILURE = 100.0
"""A share of the bound at which no variant can fit by chance."""

_STEPS_AFTER = 40
_COSTLY_STEPS_AFTER = 5
"""For a measured model before the update: unlike an optimizer, it has no memory."""
_MANY_WEIGHTS, _STEPS_AFTER_WITH_MANY = 1_000_000, 2
"""Each step then takes many seconds, and its gradient alone is ample evidence."""
_STEPS_TO_WAIT = 400
_CACHED_NUMBERS = 1 << 24


@dataclass(frozen=True)
class Symptoms:
    """What the failing stage looks like over the steps examined."""

    worst_share: float
    distinct_gaps: int
    """By how many different amounts it fails."""
    failing: tuple[str, ...]
    without_gradient: tuple[str, ...]
    """Failing tensors whose recorded gradient is always zero."""
    unmoved: tuple[str, ...]


class Evidence:
    def __init__(
        self, replay: Replay, divergence: Divergence, read: Callable[[], Iterator[Block]]
    ) -> None:
        self.reference, self.divergence = replay.reference, divergence
        self.step, self.stage, self.tensor = divergence.step, divergence.stage, divergence.tensor
        self.effort = replay.effort
        self.single_steps: list[Prediction] = []
        """The failing step and the next, each alone, for quick trials of a changed model."""
        self._read = read
        self._cache: dict[tuple[int, int], Evaluation] = {
            (step, 1): evaluation for step, evaluation in replay.since_failure.items()
        }
        shares = replay.shares[self.stage][self.step : self.step + _STEPS_TO_WAIT]
        plain = self.step + int((shares > PLAIN_FAILURE).argmax())
        self.is_huge = self.reference.measured and self.reference.packing.size > _MANY_WEIGHTS
        after = _STEPS_AFTER
        if self.reference.measured and self.stage != "update":
            many = self.is_huge and "gradient" in replay.shares
            after = _STEPS_AFTER_WITH_MANY if many else _COSTLY_STEPS_AFTER
        self._stop = min(plain + after, replay.steps)
        self._survey(divergence)

    @property
    def failing_step(self) -> Prediction:
        return self.single_steps[0]

    def blame(self, tensor: str) -> None:
        """Move the divergence here, once a cause shows that the others failed only by kinks."""
        mismatch = self.failing_step.stages[self.stage].mismatch(0, tensor)
        self.divergence = replace(self.divergence, tensor=tensor, mismatch=mismatch)

    def blocks(self) -> Iterator[Block]:
        """Small blocks first, since most variants fail at once. The failing step stands alone."""
        for block in self._read():
            start = 0
            while start < len(block):
                step = block.first + start
                if step >= self._stop:
                    return
                size = self.step - step if step < self.step else step - self.step
                size = max(1, min(size, step, self._stop - step))
                yield block[start : start + size]
                start += size

    def model(self, block: Block, effort: Effort, gap: Gap | None) -> Evaluation:
        """The reference's own evaluation, which most variants share."""
        if effort is self.effort and (known := self._cache.get((block.first, len(block)))):
            return known
        return evaluating(self.reference)(block, effort, gap)

    def _survey(self, divergence: Divergence) -> None:
        reference, packing = self.reference, self.reference.packing
        variant, memory = StepVariant(reference.optimizer), Memory()
        builder = ColumnSampler(packing, self._stop, divergence)
        failing, sloped, moved = np.zeros((3, len(packing.names)), bool)
        worst, gaps = 0.0, set[str]()
        for block in self.blocks():
            # Measured bounds leave no room for kinks, which matters where the gradient shows.
            unrecorded = self.stage == "update" and not block.has_every_gradient
            seen = block.first == self.step and (block.first, 1) in self._cache
            if reference.measured and (self.stage == "gradient" or unrecorded) and not seen:
                prediction = predict_with_second_look(
                    variant, self.model, block, memory, self.effort
                )
            else:
                prediction = predict(variant, block, self.model(block, self.effort, None), memory)
            held = sum(evaluation.gradient.value.size for evaluation in self._cache.values())
            if held < _CACHED_NUMBERS or block.first == self.step:
                self._cache[block.first, len(block)] = prediction.evaluation
            memory = prediction.memory
            if block.first > self.step and prediction.out_of_range.any():
                self._stop = block.first
                break
            if block.first in (self.step, self.step + 1):
                self.single_steps.append(replace(prediction, memory=Memory()))
            if prediction.skipped and block.first != self.step:
                continue
            builder.add(prediction)
            moved |= packing.touched(block.after != block.weights[: len(block.after)])
            if block.gradient is not None:
                sloped |= packing.touched(block.gradient)
            comparison = prediction.stages.get(self.stage)
            if comparison is not None and block.first >= self.step:
                off = comparison.share > 1
                worst = max(worst, float(comparison.share.max()))
                gaps.update(f"{abs(gap):.3g}" for gap in comparison.gap[off][:100])
                if self.stage in ("gradient", "update"):
                    failing |= packing.touched(off)
        self.sample = builder.build()
        self.symptoms = Symptoms(
            worst_share=worst,
            distinct_gaps=len(gaps),
            failing=tuple(compress(packing.names, failing)),
            without_gradient=tuple(compress(packing.names, failing & ~sloped)),
            unmoved=tuple(compress(packing.names, failing & ~moved)),
        )
