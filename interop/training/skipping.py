"""Steps that a float16 port skips, because its scaled gradients overflowed."""

from collections.abc import Iterator

import numpy as np

from interop.base.remarks import Doubt, Unchecked
from interop.numerics.precision import FLOAT16, Precision
from interop.training.blocks import Block

_MOST_IN_A_ROW = 32
"""A scaler halves its scale each time, so by then it is far below 1."""
_LEAST_BETWEEN = 100
"""Steps for each further overflow. Scalers wait 2,000 before they try a larger scale."""


def was_skipped(block: Block, precision: Precision) -> bool:
    """Whether this one step moved no trained weight, and has no finite gradients to show for it."""
    if precision is not FLOAT16:
        return False
    trained = block.packing.mask(block.packing.trained)
    if (block.after != block.weights[: len(block.after)])[:, trained].any():
        return False
    return _overflowed(block) or bool(len(block.after) and not block.has_every_gradient)


def _overflowed(block: Block) -> bool:
    return block.gradient is not None and not np.isfinite(block.gradient).all()


class Skips:
    """A port that fails to update looks much the same, so only a plausible few are allowed."""

    def __init__(self) -> None:
        self.steps: list[int] = []
        self._unproven: int | None = None

    def add(self, block: Block) -> None:
        # Every scaler starts too high. Later, it takes a gradient that is not finite.
        if not _overflowed(block) and block.first > len(self.steps) and self._unproven is None:
            self._unproven = block.first
        self.steps.append(block.first)

    def not_checked(self) -> Iterator[Unchecked]:
        if self.steps:
            yield Unchecked("skipped-steps", steps=self.steps)

    def doubt(self, steps: int) -> Doubt | None:
        if self._unproven is not None:
            return Doubt("skip-unproven", step=self._unproven)
        if len(self.steps) > _MOST_IN_A_ROW + steps / _LEAST_BETWEEN:
            return Doubt("too-many-skips", count=len(self.steps))
        return None
