"""The ways in which a port may round the input of each product to 8 bits, as it runs.

The reference rounds just as the port does. But the port's input is a little off the reference's, so
an element near a tie may fall either way. Reruns move those elements, and no others. After a
recorded input they are rare; after a few products in a row they are nearly all.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Literal

import numpy as np

from interop.base.arrays import Array
from interop.numerics.measured import MARGIN
from interop.numerics.noise import Noise, sum_roundings
from interop.numerics.precision import FLOAT32

_OWN_ROUNDINGS = 8 * FLOAT32.rounding
"""As the port works out a scale in float32, and divides by it."""
_APART = 1 / sqrt(6)
"""In steps, the standard deviation between two unrelated roundings. A bound of seven or more of
these holds a whole step too."""
_LARGEST_WEIGHT = 3
"""Of a group, beside their root mean square."""


@dataclass(frozen=True)
class InputRounding:
    name: str
    group: int | Literal["row", "tensor"]
    """What shares a scale: so many elements of a row, a row, or all."""
    has_zero_point: bool = False
    has_half_scale: bool = False
    """Whether the scale is rounded to float16, once the levels have been chosen."""
    ties_go_outwards: bool = False
    """As with C's `roundf`, and not to the even level. Quantized embeddings make many ties."""

    def __str__(self) -> str:
        return f"the inputs of products rounded to {self.name}"

    def rounded(self, exact: Array, noisy: Array, noise: Noise | None) -> Array:
        size = {"row": exact.shape[-1], "tensor": exact.size}.get(str(self.group), self.group)
        assert isinstance(size, int)
        if (
            not exact.size
            or exact.shape != noisy.shape
            or (self.is_by_blocks and exact.shape[-1] % size)
        ):
            return noisy
        groups = exact.reshape(-1, size)
        steps = self._steps(groups)
        places = groups / steps
        levels, scales = self._levels(groups, steps), self._held(steps)
        if noise is None:
            return (levels * scales).reshape(exact.shape)

        noisy_steps = self._steps(noisy_groups := noisy.reshape(groups.shape))
        moves = np.abs(noisy_groups / noisy_steps - places)
        typical = np.sqrt(np.square(moves).mean(1, keepdims=True))
        reach = MARGIN * np.maximum(moves, typical) + _OWN_ROUNDINGS * np.abs(places)
        may_flip = (0.5 - np.abs(places - levels) <= reach) & (noisy_groups != 0)
        random = np.random.default_rng([noise.seed, size])
        levels += may_flip * random.choice([-_APART, _APART], groups.shape)
        if self.has_half_scale:
            reach = MARGIN * np.maximum(np.abs(noisy_steps - steps), typical * steps / 127)
            reach += _OWN_ROUNDINGS * steps
            jumps = self._held(steps + reach) - self._held(steps - reach)
            spacing = np.spacing(steps.astype(np.float16))
            scales = scales + np.minimum(jumps, spacing) * random.choice(
                [-_APART, _APART], steps.shape
            )
        return (levels * scales + noisy_groups - groups).reshape(exact.shape)

    @property
    def is_by_blocks(self) -> bool:
        return isinstance(self.group, int)

    def _steps(self, groups: Array) -> Array:
        """A zero point is a whole level, so it changes no value."""
        low, high = groups.min(1, keepdims=True, initial=0), groups.max(1, keepdims=True, initial=0)
        steps = (high - low) / 255 if self.has_zero_point else np.maximum(high, -low) / 127
        return np.where(steps > FLOAT32.smallest, steps, 1)

    def _levels(self, groups: Array, steps: Array) -> Array:
        """In float32, as a port works them out."""
        places = (groups.astype(np.float32) * (1 / steps.astype(np.float32))).astype(np.float64)
        if self.ties_go_outwards:
            return np.trunc(places + np.copysign(0.5, places))
        return np.rint(places)

    def _held(self, steps: Array) -> Array:
        return steps.astype(np.float16).astype(np.float64) if self.has_half_scale else steps


def with_errors_of_sums(exact: Array, noisy: Array, noise: Noise | None) -> Array:
    """For a product that takes its input as it is. Only its reruns change.

    A sum's noise is usually put on the weights, but some quantized ones are too short to take it.
    And a kernel may sum levels and offsets apart, in terms as large as a group's largest weight.
    """
    if noise is None or not noisy.size:
        return noisy
    roundings = sum_roundings(noisy.shape[-1])
    typical = _LARGEST_WEIGHT * np.sqrt(np.square(noisy).mean(-1, keepdims=True))
    size = roundings * FLOAT32.rounding * np.maximum(np.abs(noisy), typical)
    return noisy + size * np.random.default_rng(noise.seed).uniform(-1, 1, noisy.shape)


ROUNDINGS = (
    # llama.cpp has kernels of both kinds.
    InputRounding("Q8_0", 32, has_half_scale=True, ties_go_outwards=True),
    InputRounding("Q8_0", 32, has_half_scale=True),
    InputRounding("8 bits by blocks of 32", 32),
    InputRounding("8 bits by blocks of 64", 64),
    InputRounding("8 bits by row", "row"),
    InputRounding("8 bits by tensor", "tensor"),
    InputRounding("8 bits by row, with a zero point", "row", has_zero_point=True),
    InputRounding("8 bits by tensor, with a zero point", "tensor", has_zero_point=True),
)
