"""The kinds of layer that ports get wrong, described alike for every framework.

Fields that hold text are the names of tensors in a `Graph`, unless they say otherwise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from interop.base.arrays import Array
from interop.graph.activations import Activation

Pads = tuple[tuple[int, int], ...]
"""Before and after, for each axis."""


@dataclass(frozen=True, eq=False)
class Operation:
    layer: str
    """The name of the layer to blame."""


@dataclass(frozen=True, eq=False)
class Weights(Operation):
    """All that one layer has, apart from moving averages."""

    kernels: tuple[str, ...]
    biases: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Mask(Operation):
    mask: str
    open: float
    """The value at which it hides nothing: 1 where it selects, and 0 where it is added."""
    zeroes: bool = False
    """Whether it only sets the padded positions to zero, as PyTorch's fast path does."""


@dataclass(frozen=True, eq=False)
class AttentionScale(Operation):
    query: str
    """The projected queries, or the scores, with no other use."""
    depth: int
    heads: int
    scale: float
    """What the reference multiplies the scores by."""


@dataclass(frozen=True, eq=False)
class Concatenation(Operation):
    parts: tuple[str, ...]
    output: str
    axis: int


@dataclass(frozen=True, eq=False)
class Unary(Operation):
    x: str
    output: str


@dataclass(frozen=True, eq=False)
class Dense(Unary):
    kernel: str
    outputs_first: bool = False


@dataclass(frozen=True, eq=False)
class Window(Unary):
    channels_first: bool
    strides: tuple[int, ...]
    pads: Pads | Literal["same"]
    """Of the spatial axes. `same` puts an odd one after, as TensorFlow does."""


@dataclass(frozen=True, eq=False)
class Convolution(Window):
    """Groups follow from the shapes. The `pads` of a transposed one are what it crops."""

    kernel: str
    kernel_axes: tuple[int, ...]
    """The transpose that gives (spatial axes..., inputs of a group, outputs)."""
    dilations: tuple[int, ...]
    bias: str | None = None
    """Given if `output` includes it."""
    form: Literal["plain", "depthwise", "transposed"] = "plain"
    """The kernel of a `depthwise` one ends in (channels, multiplier)."""


@dataclass(frozen=True, eq=False)
class Pooling(Window):
    size: tuple[int, ...]
    form: Literal["max", "average", "average with padding"]


@dataclass(frozen=True, eq=False)
class Padding(Unary):
    """With zeros."""

    pads: Pads


@dataclass(frozen=True, eq=False)
class Normalization(Unary):
    axes: tuple[int, ...]
    """Those that the statistics are taken over."""
    feature_axes: tuple[int, ...]
    """Those that the weights and moving averages run along."""
    epsilon: float
    scale: str | None
    offset: str | None
    moving: tuple[str, str] | None = None
    """A batch normalization's moving mean and variance."""
    uses_moving: bool = False
    groups: int = 0
    """Of channels, for group normalization. `axes` then includes the channels' axis."""
    centres: bool = True


@dataclass(frozen=True, eq=False)
class Nonlinearity(Unary):
    activation: Activation


@dataclass(frozen=True, eq=False)
class Softmax(Unary):
    axis: int


@dataclass(frozen=True, eq=False)
class Resize(Unary):
    channels_first: bool
    method: Literal["nearest", "linear", "cubic"]
    grid: Literal["half-pixel", "corners", "asymmetric"]


@dataclass(frozen=True, eq=False)
class Dropout(Unary):
    """In inference, where it changes nothing."""

    rate: float


@dataclass(frozen=True, eq=False)
class Gates(Operation):
    """The weights of a GRU or LSTM."""

    order: str
    """A letter for each gate: `zrh` is Keras's GRU, and `ifco` its LSTM."""
    weights: tuple[tuple[str, int, int], ...]
    """Each tensor, the axis that its gates lie along, and how many sets of them that holds."""


@dataclass(frozen=True, eq=False)
class Recurrence(Operation):
    """One direction of a GRU or LSTM, with tanh and sigmoid gates unless it says otherwise."""

    x: str
    outputs: dict[Literal["sequence", "last", "h", "c"], str]
    weights: tuple[str, ...]
    unpack: Callable[..., tuple[Array, Array, Array, Array]]
    """From `weights` to the kernel, recurrent kernel and two biases, in Keras's layout."""
    cell: Literal["GRU", "LSTM"]
    resets_after: bool = True
    gate: str = "sigmoid"
    """An activation's name, as is the next."""
    activation: str = "tanh"
    time_first: bool = False
    backwards: bool = False
    """It reads the steps last first, and gives its sequence in the order read."""
    initial: tuple[str, ...] = ()
    mask: str | None = None
    zeroes_masked: bool = False
