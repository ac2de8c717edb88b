"""A verdict as plain values, for reports to render."""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np

from interop.base.arrays import Array
from interop.base.exhibits import Exhibit
from interop.base.remarks import Agreement, Effect, Reason, Remark

Outcome = Literal["identical", "equivalent", "diverged", "inconclusive"]
Stage = Literal[
    "weights", "data", "preprocess", "layer", "output", "postprocess", "loss", "gradient", "update"
]

STAGES: tuple[Stage, ...] = get_args(Stage)
EXIT_CODES: dict[Outcome, int] = {"identical": 0, "equivalent": 0, "diverged": 1, "inconclusive": 3}


@dataclass(frozen=True)
class Mismatch:
    """How many of a tensor's elements are off, and the worst of them."""

    count: int
    size: int
    index: tuple[int, ...]
    expected: float
    actual: float
    limit: float

    @classmethod
    def at_worst(cls, shares: Array, expected: Array, actual: Array, limits: Array) -> "Mismatch":
        """An element is off if its share of its limit is over 1. All four have one shape."""
        worst = tuple(map(int, np.unravel_index(shares.argmax(), shares.shape)))
        numbers = (float(values[worst]) for values in (expected, actual, limits))
        return cls(int(np.count_nonzero(shares > 1)), shares.size, worst, *numbers)


@dataclass(frozen=True)
class Divergence:
    step: int
    stage: Stage
    tensor: str | None = None
    """A weight tensor or a layer; `inputs` or `targets` at the data stage; None for the loss."""
    mismatch: Mismatch | None = None
    position: int | None = None
    """The first wrong one of a sequence that was decoded."""


@dataclass(frozen=True)
class Cause:
    id: str
    summary: str
    alternatives: tuple[str, ...] = ()

    @property
    def may_be_rounding(self) -> bool:
        """Whether it is all that a port in a lower precision would show."""
        return self.id in ("unknown", "weights-rounded")


@dataclass(frozen=True)
class Finding:
    divergence: Divergence
    cause: Cause


@dataclass(frozen=True)
class TensorReport:
    name: str
    shape: tuple[int, ...]
    port_name: str
    port_shape: tuple[int, ...]
    matched_by: Literal["name", "order"]
    outputs_first: bool
    gradient_share: float | None = None
    """The largest share of the rounding bound that any step used, or None if not checked."""
    update_share: float | None = None


@dataclass(frozen=True, eq=False)
class ErrorMap:
    """Where in a tensor its errors lie, as shares of the bound. A cell holds its worst element."""

    place: str
    """Such as "only on the border"."""
    grid: Array
    grid_shape: tuple[int, ...]
    """What `grid` stands for. It has fewer cells if that is large."""
    grid_axes: tuple[str, str]
    by_channel: Array
    channels: int


@dataclass(frozen=True)
class WrongLayer:
    layer: str
    port: str | None
    """The record that shows it, or None for an output."""
    cause: Cause
    span: tuple[str, ...] = ()
    """If the fault could be in any of several layers, those. `layer` is then the last."""
    mismatch: Mismatch | None = None
    error_map: ErrorMap | None = None


@dataclass(frozen=True)
class PipelineFault:
    """One cause before the network or after it, however many sources show it."""

    stage: Stage
    cause: Cause
    sources: tuple[str, ...]
    """File names and texts."""
    effect: Effect | None = None
    exhibit: Exhibit | None = None


@dataclass(frozen=True)
class LayerReport:
    name: str
    kind: str
    port: str | None = None
    shape: tuple[int, ...] | None = None
    share: float | None = None
    """None if it was not recorded. It is then part of the next one that was."""
    resolution: float | None = None


@dataclass(frozen=True, kw_only=True)
class QuantizedLayer:
    """Errors are root mean squares, as a share of the signal's."""

    layer: str
    error: float
    """That it adds to its own result."""
    clipped: float = 0.0
    """The share of its elements that its range cuts off."""
    levels: int | None = None
    """How many its result uses. None if that stays in floats."""
    effect: float | None = None
    """The error that it alone gives the outputs. None if that was not measured."""


@dataclass(frozen=True)
class Quantization:
    """What a port loses by being quantized."""

    output_error: float
    layers: tuple[QuantizedLayer, ...]
    """In the order computed."""


@dataclass(frozen=True, eq=False)
class Curve:
    losses: Array = field(default_factory=lambda: np.empty(0))
    steps: Array | None = None
    """The step of each loss, where they are not simply 0, 1, 2, ..."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Verdict:
    """The result of a check. Users may rely on `outcome`, `agrees` and `exit_code`."""

    reason: Reason
    """Why the outcome is what it is. A report words it as the summary."""
    caveat: Literal["no-data", "quantized"] | None = None
    """What matters enough to follow the summary."""
    engines: tuple[str, str]
    """The names of the reference side and of the port."""
    reference: Curve = field(default_factory=Curve)
    port: Curve = field(default_factory=Curve)
    checked_stages: tuple[Stage, ...] = ()
    checked_steps: int = 0
    has_equal_bits: bool = False
    finding: Finding | None = None
    """Set when the outcome is `diverged`."""
    after_start: Finding | None = None
    """When only the start differs the steps are still checked; this is what that found."""
    remarks: tuple[Remark, ...] = ()
    """What was not checked, warnings and notes."""
    learned: bool | None = None
    """False if training changed nothing that matters, so that agreement proves little."""
    shares: dict[Stage, Array] = field(default_factory=dict)
    """For each step, the largest error as a share of its bound: over 1 fails, NaN is unchecked."""
    tensors: tuple[TensorReport, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    resolution: dict[Stage, float] = field(default_factory=dict)
    """For each stage, the coarsest bound that counted, as a share of the value."""
    wrong_layers: tuple[WrongLayer, ...] = ()
    layers: tuple[LayerReport, ...] = ()
    """Of the first batch that diverged, or else of the one that came nearest its bound."""
    checked_predictions: int = 0
    precision: str = "float32"
    agrees_at: str | None = None
    """The finest lower precision at which a run that diverged would agree."""
    recorded_at: str | None = None
    coverage: dict[Stage, float] = field(default_factory=dict)
    """For each stage, the share of the compared elements in which a 5% error would have shown."""
    arithmetic: str | None = None
    """The profile that a run which did not diverge needed."""
    pipeline_faults: tuple[PipelineFault, ...] = ()
    agrees_through: str | None = None
    """The last layer of a port that gave no outputs, and is right so far."""
    quantization: Quantization | None = None

    def with_remarks(self, *remarks: Remark) -> "Verdict":
        return replace(self, remarks=(*self.remarks, *remarks))

    @property
    def outcome(self) -> Outcome:
        if self.finding:
            return "diverged"
        if not isinstance(self.reason, Agreement):
            return "inconclusive"
        return "identical" if self.has_equal_bits else "equivalent"

    @property
    def agrees(self) -> bool:
        """Whether the outcome is `identical` or `equivalent`."""
        return self.exit_code == 0

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome]
