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
    mixed: bool = False
    """Whether weights, and what a normalization works out, stay in float32, as in autocast."""
    overflows: bool = False
    """Whether a result beyond the precision's range becomes infinite."""

    @property
    def function_error(self) -> int:
        """In float32's roundings of 1."""
        return _ROUNDINGS_OF_ONE[self.functions]

    @property
    def in_float32(self) -> "Arithmetic":
        return replace(self, precision=FLOAT32, mixed=False)

    def __str__(self) -> str:
        parts = [f"mixed {self.precision.name}" if self.mixed else self.precision.name]
        if self.functions != "exact":
            parts.append("fast gates" if self.functions == "fast" else "approximated functions")
        parts.append(f"sums {self.summation}")
        if self.overflows:
            parts.append("overflowing")
        return ", ".join(parts)


def widest(profiles: Iterable[Arithmetic]) -> Arithmetic:
    return max(profiles, key=lambda own: (own.overflows, own.function_error, not own.mixed))


def layer_profiles(precision: Precision, *, has_gates: bool) -> list[Arithmetic]:
    """For a span of layers. Each allows all that those before it do."""
    exact = Arithmetic(precision, functions="exact")
    profiles = [exact, replace(exact, functions="approximated")]
    if precision.is_half:
        profiles.insert(0, replace(exact, mixed=True))
    if has_gates and precision is FLOAT32:
        profiles.append(replace(exact, functions="fast"))
    return profiles
