"""What a port may do to a right loss, gradient or moving average before it uses them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array
from interop.models.protocol import Evaluation
from interop.numerics.rounding import ROUNDING, Bounded, dot_roundings
from interop.optimizers.chain import Flow, Memory, Slices
from interop.optimizers.transforms import Clip
from interop.training.blocks import Block


@dataclass(frozen=True)
class Postprocessing:
    factor: float = 1.0
    row_power: int = 0
    """The factor is multiplied by the rows in the batch, to this power."""
    scales_loss: bool = False
    scaled: frozenset[str] = frozenset()
    """The tensors whose gradient is scaled."""
    spares_penalties: bool = False
    unpenalized: frozenset[str] = frozenset()
    added_decay: float = 0.0
    """λ, where λ · w is added to the gradient of each tensor in `decayed`."""
    decayed: frozenset[str] = frozenset()
    decay_in_loss: bool = False
    """Whether that comes from a penalty of λ/2 · Σw² in the loss."""
    clip: Clip | None = None
    accumulates: bool = False
    drift: Callable[[Block, Bounded], Bounded] | None = None

    def applied(
        self, block: Block, evaluation: Evaluation, memory: Memory
    ) -> tuple[Bounded, Flow, Bounded | None]:
        """The loss, the gradient and the drift of the state."""
        packing = block.packing
        (loss, loss_error), (gradient, error) = evaluation.loss, evaluation.gradient
        kept_loss: Array | float = 0.0
        kept_gradient: Array | float = 0.0
        if evaluation.penalties is not None and evaluation.penalty_gradient is not None:
            dropped = np.isin(packing.names, list(self.unpenalized))
            loss = loss - evaluation.penalties @ dropped
            gradient = gradient - evaluation.penalty_gradient * packing.spread(dropped)
            if self.spares_penalties:
                kept_loss, kept_gradient = evaluation.penalties.sum(1), evaluation.penalty_gradient
        factor = self.factor * block.batches.rows.astype(float) ** self.row_power
        if self.scales_loss:
            loss, loss_error = _scaled(Bounded(loss, loss_error), factor, kept_loss)
        factors = np.where(packing.mask(self.scaled), factor[:, np.newaxis], 1.0)
        gradient, error = _scaled(Bounded(gradient, error), factors, kept_gradient)
        if self.added_decay:
            decay = self.added_decay * block.weights * packing.mask(self.decayed)
            gradient, error = gradient + decay, error + 4 * ROUNDING * np.abs(decay)
            if self.decay_in_loss:
                penalty = (decay * block.weights).sum(1) / 2
                summing = (4 + dot_roundings(packing.size)) * ROUNDING * penalty
                loss, loss_error = loss + penalty, loss_error + summing
        if self.accumulates:
            gradient = memory.decayed("total", 1.0, gradient)
            error = memory.decayed("total error", 1.0, error + 2 * ROUNDING * np.abs(gradient))
        flow = Flow(Bounded(gradient, error))
        if evaluation.squares and evaluation.slices and not (self.added_decay or self.accumulates):
            slices = [
                {
                    name: Slices(ids, _scaled(rows, by, 0.0) if name in self.scaled else rows)
                    for name, (ids, rows) in step.items()
                }
                for step, by in zip(evaluation.slices, factor, strict=True)
            ]
            flow = Flow(flow.direction, _scaled(evaluation.squares, factors**2, 0.0), slices)
        drift = evaluation.drift
        return (
            Bounded(loss, loss_error),
            self.clip.clipped(flow, packing) if self.clip else flow,
            self.drift(block, drift) if self.drift and drift else drift,
        )


def _scaled(values: Bounded, factor: Array, kept: Array | float) -> Bounded:
    """Scale all of the values but the part that is `kept`."""
    scaled = factor * (values.value - kept) + kept
    error = np.abs(factor) * values.error + 4 * ROUNDING * (np.abs(scaled) + np.abs(kept))
    return Bounded(scaled, np.maximum(error, ROUNDING * values.error))
