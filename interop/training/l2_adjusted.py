"""A reference whose loss and gradients have an L2 penalty more, or less, and the same update.

A port with the penalty in its loss trains as a reference with weight decay does, and the reverse.
But it records another loss and other gradients.
"""

from dataclasses import dataclass, replace

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.graph.graph import Graph
from interop.models.protocol import UNCHANGED, Change, Effort, Evaluation, Gap, Reference
from interop.numerics.rounding import ROUNDING, Bounded, dot_roundings
from interop.optimizers import decay
from interop.runs.steps import Steps


@dataclass(frozen=True)
class Penalty:
    """λ/2 · Σw², which one side records and the other leaves to its optimizer."""

    factors: decay.Factors
    is_the_ports: bool
    in_loss: bool = True
    """Whether the two sides' losses differ by it."""
    in_gradient: bool = True


class L2Adjusted:
    """A `Reference`. `strength` scales the decay that takes the place of its own penalty."""

    def __init__(self, original: Reference, penalty: Penalty, strength: float = 1.0) -> None:
        self.original, self.penalty = original, penalty
        self.about, self.measured = original.about, original.measured
        self.packing = packing = original.packing
        self.anatomy = replace(original.anatomy, penalized=False)
        self.optimizer = optimizer = original.optimizer
        if penalty.in_gradient and penalty.is_the_ports:
            self.optimizer = decay.for_penalized_gradients(optimizer, penalty.factors)
        elif penalty.in_gradient and strength:
            factors = {name: strength * factor for name, factor in penalty.factors.items()}
            self.optimizer = decay.for_unpenalized_gradients(optimizer, factors, packing)
        sign = 1 if penalty.is_the_ports else -1
        self._factors = sign * np.array([penalty.factors.get(name, 0.0) for name in packing.names])

    def evaluate(
        self,
        batches: Steps,
        weights: Array,
        change: Change = UNCHANGED,
        effort: Effort = Effort.USUAL,
        gap: Gap | None = None,
    ) -> Evaluation:
        def original_gap(gradient: Array) -> Array:
            assert gap is not None
            return gap(gradient + self._slope(weights)[0])

        shifted = original_gap if gap and self.penalty.in_gradient else gap
        evaluation = self.original.evaluate(batches, weights, change, effort, shifted)
        return self.adjust(evaluation, weights)

    def plain_step(self, batch: Steps, weights: Tensors, with_gradients: bool) -> None:
        """It is no step of the user's."""

    def forward_graph(self, batch: Steps, weights: Tensors) -> Graph | None:
        return self.original.forward_graph(batch, weights)

    def adjust(self, evaluation: Evaluation, weights: Array) -> Evaluation:
        """From the original's evaluation at these weights."""
        penalty, loss, gradient = self.penalty, evaluation.loss, evaluation.gradient
        terms, slope = self._factors * self.packing.norms(weights) ** 2 / 2, self._slope(weights)
        rounding = evaluation.precision.rounding
        if penalty.in_loss:
            summing = ROUNDING * np.array([dot_roundings(size) for size in self.packing.sizes])
            # Each tensor's term may be added to the loss by itself.
            adding = rounding * dot_roundings(len(penalty.factors))
            error = np.abs(terms) @ (summing + 4 * rounding + adding) + adding * np.abs(loss.value)
            loss = Bounded(loss.value + terms.sum(1), loss.error + error)
        if penalty.in_gradient:
            error = 3 * rounding * np.where(slope != 0, np.abs(slope) + np.abs(gradient.value), 0)
            gradient = Bounded(gradient.value + slope, gradient.error + error)
        as_regularizer = penalty.is_the_ports and penalty.in_loss and penalty.in_gradient
        return replace(
            evaluation,
            loss=loss,
            gradient=gradient,
            penalties=terms if as_regularizer else None,
            penalty_gradient=slope if as_regularizer else None,
        )

    def _slope(self, weights: Array) -> Array:
        return self.packing.spread(self._factors) * weights
