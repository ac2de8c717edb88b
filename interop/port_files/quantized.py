"""A quantized file, described as a program in floats and the places at which that is rounded."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors
from interop.port_files.protocol import PortFile

Rounding = Literal["once", "twice", "by table"]
"""How an integer kernel reaches its result. `quantized/kernels.py` says how far off each may be."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The numbers (level − zero) × step. The two arrays broadcast against the tensor."""

    step: Array
    zero: Array
    lowest: int
    highest: int

    @property
    def ends(self) -> tuple[Array, Array]:
        return self.values(np.array(self.lowest)), self.values(np.array(self.highest))

    def values(self, levels: Array) -> Array:
        return ((levels.astype(np.float64) - self.zero) * self.step).astype(np.float32)

    def levels(self, values: Array) -> Array:
        """The nearest, as floats."""
        return np.clip(np.rint(values / self.step) + self.zero, self.lowest, self.highest)

    def reads_like(self, other: "Grid") -> bool:
        """Whether a level means the same number on both. Each must have one step only."""
        return bool(self.step == other.step and self.zero == other.zero)

    def cuts_off(self, values: Array) -> Array:
        """Which of them are over a step outside its range. A sigmoid's 1 is not."""
        low, high = self.ends
        return (values < low - self.step) | (values > high + self.step)


@dataclass(frozen=True, eq=False, kw_only=True)
class Constant:
    """A weight that the file holds in few bits."""

    name: str
    values: Array
    """Dequantized, in float32 and in the file's own layout."""
    step: Array
    """It broadcasts against the values."""
    ends: tuple[Array, Array] | None = None
    """Of its range, if a quantizer may have clipped it to that. None for 32 bits and for floats."""
    site: str
    """The first that is computed from it."""
    channel_axis: int | None = None
    """For the kernel of a product or a convolution, the axis of its outputs."""


class RoundedInput(NamedTuple):
    """Of a product that quantizes its input as it runs, to 8 bits over that input's own range."""

    record: str
    kernel: str
    """The name of its `Constant`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Site:
    """A result that is rounded to a grid, or is computed from a quantized weight, or both."""

    name: str
    """Of its record in the float copy. An input that is quantized has one too."""
    operator: str
    """The one that computes it, as the format spells it. "" for an input."""
    grid: Grid | None = None
    source: str = ""
    """If it is no record itself, the one that it quantizes."""
    rounding: Rounding = "once"
    slack: Callable[[tuple[int, ...]], float] | None = None
    """From the shape of its result, what a right kernel may lose before it rounds."""
    rounded_input: RoundedInput | None = None
    channel_axis: int = -1
    has_fixed_range: bool = False
    """Whether its function decides the range, as a softmax does, and no calibration."""
    may_hide_a_clamp: bool = False
    """Whether a quantizer may have dropped a ReLU after it, since the range does the same."""


class Clamp(NamedTuple):
    low: float
    high: float


def before_its_clamp(site: str) -> str:
    """The name of a float copy's record, for a site that has been given a clamp."""
    return f"{site} (before its range)"


class FloatCopy(PortFile, Protocol):
    """The file with nothing rounded, and nothing clipped to a range."""

    def results(
        self, inputs: Arrays, names: Collection[str], held: Mapping[str, Array] = {}
    ) -> tuple[Tensors, Tensors]:
        """The records of these names, and the outputs.

        What follows a site that is `held` starts from those values. Its own record is still what
        its operator gives.
        """

    def quick_outputs(self, inputs: Arrays, held: Mapping[str, Array]) -> Tensors:
        """The same outputs by the runtime's fastest kernels, which may round otherwise."""


@runtime_checkable
class QuantizedFile(PortFile, Protocol):
    """Its `predict` runs it as it ships, and gives only outputs, dequantized."""

    constants: list[Constant]
    sites: list[Site]
    """In the order computed."""
    ways: tuple[str, ...]
    """To run it, such as "with optimizations on". The last is the runtime's default."""

    def site_values(self, inputs: Arrays, way: str) -> tuple[Tensors, Tensors]:
        """What the runtime's own kernels give, dequantized: at each site, and as outputs.

        A site that only moves levels may be left out.
        """

    def float_copy(self, constants: Mapping[str, Array], clamps: Mapping[str, Clamp]) -> FloatCopy:
        """With these values for some constants, and these clamps as the last step of some sites.

        It takes its inputs as this file does by then, but in floats where those are quantized.
        """
