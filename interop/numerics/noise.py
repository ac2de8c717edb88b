"""Adds a port's rounding to float64 arrays, one operation at a time.

The noise is a hash of a number's own lower bits. So, as with real rounding, equal numbers stay
equal, and short ones such as 0, 1 and small whole numbers stay exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, log2, sqrt
from typing import Literal

import numpy as np

from interop.arrays import Array
from interop.numerics.precision import FLOAT32, FLOAT64, Precision

Rounding = Literal["exact", "arithmetic", "function", "near one", "sum", "product", "convolution"]
"""How an operation rounds.

`exact` moves or chooses numbers. A `function` such as exp is good to a few roundings. One that is
`near one`, such as tanh, may pass through a number near 1. A `sum` adds up its first input. The
first two inputs of a `product` or `convolution` are its factors.
"""

Compute = Callable[[Sequence[Array], "Noise | None"], Sequence[Array]]
"""From an operation's inputs to its outputs: exactly, or as a port might round."""

LENGTHENING = 1 + 2.0**-35
"""Times this, a short number takes noise like any other, and has moved by far less than that."""

_SHORT_BITS = 12
_SAMPLE = 256
_NEAR_ONE = 1.3
"""Not 1 itself: a sum with it must be neither short nor zero."""


@dataclass(frozen=True)
class Noise:
    seed: int
    precision: Precision = FLOAT32
    mixed: bool = False
    """Whether weights, and what a normalization works out, stay in float32, as in autocast."""

    @property
    def if_not_mixed(self) -> "Noise":
        """The noise of what only a model that is cast as a whole holds in the lower precision."""
        return Noise(self.seed) if self.mixed else self

    @cached_property
    def _odd(self) -> int:
        return int(np.random.default_rng(self.seed).integers(-(2**63), 2**63)) | 1

    def stored(self, x: Array, roundings: float = 1) -> Array:
        """After this many roundings in float32, and at least one to the stored precision."""
        return self._rounded(x, roundings, self.precision.fraction_bits)

    def factor(self, x: Array, roundings: float = 1) -> Array:
        """The same, for a factor of a matrix product."""
        return self._rounded(x, roundings, self.precision.factor_bits)

    def factors(self, first: Array, second: Array, roundings: float) -> tuple[Array, Array]:
        """Of a matrix product whose sums round this often. One of the two carries that noise.

        Weights that were once stored in half precision are short, but their sums are not exact.
        """
        sample = second.flat[:: 1 + second.size // _SAMPLE]
        if (sample == np.rint(sample)).all():
            return self.factor(first, roundings), self.factor(second)
        if second.dtype != np.float64 or not _are_short(sample[sample != 0]):
            return self.factor(first), self.factor(second, roundings)
        narrowed = second if self.precision is FLOAT32 else self.factor(second)
        return self.factor(first), Noise(self.seed).factor(narrowed * LENGTHENING, roundings)

    def near_one(self, x: Array) -> Array:
        moved = self._rounded(x + _NEAR_ONE, 2, FLOAT32.fraction_bits) - _NEAR_ONE
        return self.stored(moved) if x.dtype == np.float64 else x

    def _rounded(self, x: Array, roundings: float, bits: int) -> Array:
        if x.dtype != np.float64:
            return x
        kept = min(bits, FLOAT32.fraction_bits - ceil(log2(max(roundings, 1))))
        # The key's trailing zeros push the sign, the exponent and the first bits out of the hash.
        key = np.int64(self._odd) << (12 + min(bits, _SHORT_BITS))
        whole = np.asarray(x).view(np.int64)
        noise = np.multiply(whole, key, out=np.empty_like(whole))
        noise >>= 64 - (FLOAT64.fraction_bits - kept)
        noise += whole
        return noise.view(np.float64)


def _are_short(values: Array) -> bool:
    return bool(np.mean(np.ldexp(np.frexp(values)[0], _SHORT_BITS + 1) % 1 == 0) > 0.5)


def rounding_as(kind: Rounding, function: Callable[..., Sequence[Array]]) -> Compute:
    """`function` takes an operation's inputs, and returns its outputs."""

    def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        if noise is None or kind == "exact":
            return function(*inputs)
        if kind == "near one":
            return [noise.near_one(it) for it in function(*inputs)]
        roundings = {"arithmetic": 1.0, "function": 4.0}.get(kind) or _of_sums(kind, inputs)
        # A sum's error follows the size of its terms, however they cancel.
        if kind == "sum":
            inputs = [noise.stored(inputs[0], roundings), *inputs[1:]]
        elif kind in ("product", "convolution"):
            inputs = [*noise.factors(inputs[0], inputs[1], roundings), *inputs[2:]]
        outputs = function(*inputs)
        if kind == "sum":
            # Terms that are equal, as over a blank background, all round one way.
            terms = inputs[0].size / max(outputs[0].size, 1)
            roundings = max(roundings, sqrt(terms) + terms / 32)
        return [noise.stored(it, roundings) for it in outputs]

    return compute


def _of_sums(kind: Rounding, inputs: Sequence[Array]) -> float:
    """About √n / 2 roundings for n terms, as a plain loop has. Any axis may be the one summed."""
    if kind == "sum":
        return 4.0
    first, second = inputs[:2]
    if kind == "product":
        shared = set(first.shape[-3:]) & set(second.shape[-3:])
        return sqrt(max(shared, default=first.size)) / 2 + 1
    outputs = max(second.shape[0], second.shape[-1])
    return sqrt(second.size / outputs) / 2 + 1
