"""The part of a run that a cause must explain: from step 0 to well after the first failure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from interop.arrays import Array
from interop.causes.excerpt import ExcerptBuilder
from interop.checks.blocks import Block
from interop.checks.replay import Replay
from interop.checks.theory import Prediction, Theory, predict
from interop.models.protocol import Effort, Evaluation
from interop.optimizers.rules import Memory
from interop.verdict import Divergence

PLAIN_FAILURE = 100.0
"""A share of the bound at which no theory can fit by chance."""

_STEPS_AFTER = 40
_STEPS_TO_WAIT = 400
_CACHED_NUMBERS = 1 << 20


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
        self.reference = replay.reference
        self.step, self.stage = divergence.step, divergence.stage
        self.effort = replay.effort
        self.probes: list[Prediction] = []
        """The failing step and the next, each alone, for quick trials of a changed model."""
        self._read = read
        self._cache: dict[tuple[int, int, Effort], Evaluation] = {}
        shares = replay.shares[self.stage][self.step : self.step + _STEPS_TO_WAIT]
        plain = self.step + int((shares > PLAIN_FAILURE).argmax())
        self._stop = min(plain + _STEPS_AFTER, replay.steps)
        self._survey()

    def blocks(self) -> Iterator[Block]:
        """Small blocks first, since most theories fail at once. The failing step stands alone."""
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

    def model(self, block: Block, effort: Effort) -> Evaluation:
        """The reference's own evaluation, which most theories share."""
        effort = self.effort if effort is Effort.USUAL else effort
        key = block.first, len(block), effort
        if key in self._cache:
            return self._cache[key]
        evaluation = self.reference.evaluate(block.batches, block.weights, effort=effort)
        held = sum(it.gradient.value.size for it in self._cache.values())
        if held < _CACHED_NUMBERS or block.first == self.step:
            self._cache[key] = evaluation
        return evaluation

    def _survey(self) -> None:
        reference, packing = self.reference, self.reference.packing
        theory, memory = Theory(reference.rule), Memory()
        builder = ExcerptBuilder(packing, self._stop)
        failing, sloped, moved = np.zeros((3, len(packing.names)), bool)
        worst, gaps = 0.0, set[str]()
        for block in self.blocks():
            evaluation = self.model(block, Effort.USUAL)
            prediction = predict(theory, block, evaluation, memory, reference.unchecked_updates)
            memory = prediction.memory
            if block.first > self.step and prediction.out_of_range.any():
                self._stop = block.first
                break
            if block.first in (self.step, self.step + 1):
                self.probes.append(prediction)
            builder.add(block, evaluation)
            moved |= packing.touched(block.after != block.weights[: len(block.after)])
            if block.gradient is not None:
                sloped |= packing.touched(block.gradient)
            comparison = prediction.stages.get(self.stage)
            if comparison is not None and block.first >= self.step:
                off = comparison.share > 1
                worst = max(worst, float(comparison.share.max()))
                gap = comparison.actual - comparison.expected.value
                gaps.update(f"{abs(it):.3g}" for it in gap[off][:100])
                if self.stage != "loss":
                    failing |= packing.touched(off)
        self.excerpt = builder.build()

        def names(mask: Array) -> tuple[str, ...]:
            return tuple(name for name, chosen in zip(packing.names, mask, strict=True) if chosen)

        self.symptoms = Symptoms(
            worst, len(gaps), names(failing), names(failing & ~sloped), names(failing & ~moved)
        )
