"""Arithmetic profiles: the ways in which a right port may compute, from the strictest on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from interop.numerics.precision import FLOAT32, Precision

Summation = Literal["in blocks", "one by one"]
"""How a port adds up a long sum. A plain loop can be a thousand times worse than a library."""

Functions = Literal["exact", "approximated", "fast"]
"""How a port computes tanh, the sigmoid and their kin.

An `exact` one is good to a few roundings of its result. An `approximated` one passes through a
number near 1, as exp(x) − 1 does, so its error does not shrink with its result. The `fast` ones
are cuDNN's, in the gates of its LSTM and GRU.
"""

_ROUNDINGS_OF_ONE: dict[Functions, int] = {"exact": 0, "approximated": 2, "fast": 64}


@dataclass(frozen=True)
class Arithmetic:
    precision: Precision = FLOAT32
    functions: Functions = "approximated"
    summation: Summation = "one by one"
    inner_loops: bool = True
    """Whether that goes for the sums inside a normalization or a softmax too."""
    mixed: bool = False
    """Whether weights, and what a normalization works out, stay in float32, as in autocast."""
    fused: bool = False
    """Whether layers hand on more bits than their records keep, as ONNX Runtime's do on a CPU."""
    forms: tuple[str, ...] = ()
    """Its own ways of computing a layer, by name. Other nodes give their rounding."""
    overflows: bool = False
    """Whether a result beyond the precision's range becomes infinite."""

    @property
    def function_error(self) -> int:
        """In float32's roundings of 1."""
        return _ROUNDINGS_OF_ONE[self.functions]

    @property
    def in_float32(self) -> "Arithmetic":
        return replace(self, precision=FLOAT32, mixed=False)

    @property
    def has_inner_loops(self) -> bool:
        return self.inner_loops and self.summation == "one by one"

    def __str__(self) -> str:
        parts = [f"mixed {self.precision.name}" if self.mixed else self.precision.name]
        if self.functions != "exact":
            parts.append("fast gates" if self.functions == "fast" else "approximated functions")
        if self.fused:
            parts.append("float32 between layers")
        parts.append(f"sums {self.summation}")
        parts += self.forms
        if self.overflows:
            parts.append("overflowing")
        return ", ".join(parts)


def widest(profiles: Iterable[Arithmetic]) -> Arithmetic:
    def width(own: Arithmetic) -> tuple[int, ...]:
        coarseness = -own.precision.factor_bits
        allowances = own.overflows, own.fused, len(own.forms), own.function_error
        return coarseness, *allowances, not own.mixed

    return max(profiles, key=width)


def layer_profiles(
    precision: Precision, *, has_gates: bool = False, has_kernels: bool = True
) -> list[Arithmetic]:
    """For a span of layers. Each allows all that those before it do."""
    exact = Arithmetic(precision, functions="exact", inner_loops=False)
    approximated = replace(exact, functions="approximated")
    if precision.is_half:
        profiles = [replace(exact, mixed=True), exact, replace(approximated, inner_loops=True)]
        # A kernel's own rounding covers its input's.
        return profiles if has_kernels else [*profiles, replace(profiles[-1], fused=True)]
    profiles = [exact, approximated]
    if has_gates and precision is FLOAT32:
        profiles.append(replace(exact, functions="fast"))
    return [*profiles, replace(profiles[-1], inner_loops=True)]
