"""What the checks need from a model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Protocol

from interop.base.arrays import Array, Tensors
from interop.base.remarks import Doubt, Remark
from interop.experiment.spec import Experiment
from interop.graph.graph import Graph
from interop.models.losses import Loss
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.comparison import Comparison
from interop.numerics.packing import Packing
from interop.numerics.precision import Precision
from interop.numerics.rounding import Bounded
from interop.ops.activation import Activation
from interop.optimizers.chain import Optimizer, Slices
from interop.runs.steps import Steps


class Effort(Enum):
    FORWARD = auto()
    """Only the loss and the layers are wanted, without bounds."""
    VALUES = auto()
    """The bounds are not wanted, and may be left at zero."""
    USUAL = auto()
    EXACT_FUNCTIONS = auto()
    """The bounds allow for no approximation of tanh, the sigmoid and their kin."""
    EITHER_SIDE = auto()
    """The bounds allow for each unit that is within rounding of a kink to fall either way."""
    SECOND_LOOK = auto()
    """Before a step fails: take the other side of kinks, and measure the noise with more tries."""


Gap = Callable[[Array], Array]
"""For one step's packed gradient, how far the recorded gradient is from what that implies."""


@dataclass(frozen=True)
class Change:
    """A way in which a port's model may differ from the reference. `Change()` is none."""

    layers: frozenset[str] = frozenset()
    activation: Activation | None = None
    """Replaces the activation in `layers`."""
    skips_derivative: bool = False
    """Passes the gradient straight through the activation in `layers`."""
    unmasked: frozenset[str] = frozenset()
    """Those of `Anatomy.masked` that ignore their mask."""
    dropout_scale: float | None = None
    """What the dropout in `layers` multiplies kept values by."""
    epsilon: float | None = None
    """Of the normalizations in `layers`."""
    loss: Loss | None = None
    ignores_sample_weights: bool = False
    without_penalties: bool = False
    without_randomness: bool = False
    """Dropout keeps everything, noise is zero, and recorded layers are not used."""


UNCHANGED = Change()


class Draws(NamedTuple):
    """A layer's random numbers, as read from its recorded output. NaN is one that is hidden."""

    values: Array
    keep: float | None
    """The chance of a 1, for a mask. Otherwise the values should be standard normal."""
    seed: object = None
    """If the reference gives the layer one. Its layers with equal seeds draw alike."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Some steps in float64. Arrays by weight are [steps, columns], in the reference's packing."""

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
    drift: Bounded | None = None
    """What the step itself adds to state, such as moving averages."""
    squares: Bounded | None = None
    slices: list[dict[str, Slices]] | None = None
    """With `squares`, the sparse gradients: see `Flow`."""
    layers: Comparison | None = None
    draws: dict[str, Draws] = field(default_factory=dict)
    crossed_kinks: bool = False
    """Whether some units were put on the other side of a kink, as the port had them."""
    unsettled: bool = False
    """Whether the port seems to have crossed kinks that could not be singled out."""
    measured: bool = False
    """Whether the bounds were measured. A second look then only makes them truer."""
    may_jump: bool = False
    """Whether even an error of many bounds may be a rounding across an edge, such as a tie."""
    has_loss: bool = True
    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    """What the bounds allow for."""

    @property
    def precision(self) -> Precision:
        return self.arithmetic.precision


@dataclass(frozen=True)
class About:
    versions: dict[str, str]
    experiment: Experiment | None = None
    """Given when the model also knows which batch each step should have."""
    remarks: tuple[Remark, ...] = ()
    doubt: Doubt | None = None
    """Why the run cannot pass, even if no step fails."""
    averaging: "Averaging | None" = None


class Averaging(NamedTuple):
    """Of the trained weights. When training ends, their average takes their place."""

    momentum: float
    first_step: int
    """The average starts as the weights before this step."""


class PlainStep(NamedTuple):
    loss: float
    gradients: Tensors


class MovingAverage(NamedTuple):
    momentum: float
    samples_per_row: int | None = None
    """For a variance: how many values of each row it is taken over."""
    unbiased: bool = False
    """Whether that variance is divided by n − 1."""


@dataclass(frozen=True)
class Anatomy:
    """The parts of a model that a `Change` or a cause can speak of."""

    activations: dict[str, Activation]
    """By layer, in order."""
    loss: Loss | None
    """The loss, if it is a known one."""
    outputs: int | None
    """The width of the one output. None where no other loss can be put in."""
    masked: tuple[str, ...] = ()
    """The layers that use a mask, and "the loss" if that does."""
    dropouts: dict[str, float] = field(default_factory=dict)
    """The rate of each recorded dropout."""
    averages: dict[str, MovingAverage] = field(default_factory=dict)
    epsilons: dict[str, float] = field(default_factory=dict)
    """Of each normalization in which a `Change` can put another."""
    penalized: bool = False
    """Whether a `Change` can leave a penalty on the weights out of the loss."""


class Model(Protocol):
    name: str
    start: Tensors
    """Every weight, trained or not."""
    precision: Precision
    """The port's."""

    def in_model_shapes(self, batches: Steps) -> Steps:
        """The batches as the model takes them. Raises InputError if they cannot be."""

    def packing_for(self, batch: Steps) -> Packing:
        """Every weight, with those that a step on this batch does not train as its `state`."""

    def reference_for(self, first: Steps) -> "Reference":
        """The reference for a run that records what its first step does, in the model's terms."""


class Reference(Protocol):
    about: About
    anatomy: Anatomy
    packing: Packing
    """The weights that the run records."""
    optimizer: Optimizer
    measured: bool
    """Whether its bounds are measured. It then takes one step at a time."""

    def evaluate(
        self,
        batches: Steps,
        weights: Array,
        change: Change = UNCHANGED,
        effort: Effort = Effort.USUAL,
        gap: Gap | None = None,
    ) -> Evaluation:
        """Each batch at its row of `weights`. With `gap`, a second look finds the port's kinks."""

    def plain_step(self, batch: Steps, weights: Tensors, with_gradients: bool) -> PlainStep | None:
        """The user's own step, with nothing traced. None if it draws random numbers."""

    def forward_graph(self, batch: Steps, weights: Tensors) -> Graph | None:
        """One step's forward pass, with the port's random draws, for a model that has layers.

        Its one output is named "loss". If the step has no loss, it is the last layer's.
        """
