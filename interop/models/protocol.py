"""What the verdict needs from a reference."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from interop.arrays import Array, Shapes, Tensors
from interop.experiment.spec import Experiment
from interop.models.activations import Activation
from interop.models.losses import Loss
from interop.numerics.packing import Packing
from interop.numerics.rounding import Bounded
from interop.optimizers.rules import Rule
from interop.runs.steps import Steps


class Effort(Enum):
    VALUES = auto()
    """The bounds are not wanted, and may be left at zero."""
    USUAL = auto()
    SECOND_LOOK = auto()
    """Before a step fails: take the other side of a kink, or measure the noise with more tries."""


@dataclass(frozen=True)
class Change:
    """A way in which a port's model may differ from the reference. `Change()` is none."""

    layers: frozenset[str] = frozenset()
    activation: Activation | None = None
    """Replaces the activation in `layers`."""
    skips_derivative: bool = False
    """Passes the gradient straight through the activation in `layers`."""
    loss: Loss | None = None


UNCHANGED = Change()


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Some steps in float64. Gradients are [steps, columns], in the reference's packing."""

    loss: Bounded
    gradient: Bounded
    kink_slack: Array | None
    """The part of the gradient's bound that is there for units within rounding of a kink."""
    out_of_range: Array
    """[steps] True where the reference's own formulas would overflow in float32."""
    may_overflow: Array
    """[steps] True where a less careful formula for the loss would."""
    penalties: Array | None = None
    """[steps, tensors] What each tensor's regularizer adds to the loss."""
    penalty_gradient: Array | None = None


class Reference(Protocol):
    name: str
    packing: Packing
    """The trainable tensors."""
    start: Tensors
    untrained: Shapes
    """Tensors that a port may record too, though no optimizer moves them."""
    rule: Rule | None
    """None if the optimizer is not supported."""
    unchecked_updates: frozenset[str]
    """Tensors whose update `rule` does not describe."""
    loss: Loss | None
    """The loss, if it is one of those that `Change` can vary."""
    outputs: int
    activations: dict[str, Activation]
    """By layer, in order. Only these layers can be changed."""
    experiment: Experiment | None
    """Given when the reference also knows which batch each step should have."""
    not_checked: tuple[str, ...]
    warnings: tuple[str, ...]
    versions: dict[str, str]

    def fit(self, inputs: Array, targets: Array) -> tuple[Array, Array]:
        """These rows in the shapes that `evaluate` takes. Raises InputError if they cannot be."""

    def evaluate(
        self,
        batches: Steps,
        weights: Array,
        change: Change = UNCHANGED,
        effort: Effort = Effort.USUAL,
    ) -> Evaluation:
        """The loss and gradient of each batch at its row of `weights`."""
