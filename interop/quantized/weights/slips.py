"""The mistakes in a normalization that a converter then folds into the weights before it.

Once weights are restored with the mistake in them, it is named as it is in a float file.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.ops.normalization import EPSILONS

_ROUND_NUMBERS = (float(f"{digit}e-{power}") for power in range(1, 9) for digit in range(1, 10))
_EPSILONS = tuple(dict.fromkeys([*EPSILONS.guesses, *_ROUND_NUMBERS]))


class MovingNormalization(NamedTuple):
    """(x − mean) × scale / √(variance + ε) + offset. Each array is flat."""

    mean: Array
    variance: Array
    scale: Array
    offset: Array
    epsilon: float

    @property
    def factor(self) -> Array:
        return self.scale / np.sqrt(self.variance + self.epsilon)

    @property
    def shift(self) -> Array:
        return self.offset - self.mean * self.factor

    def slips(self, bias: Array) -> Iterator[tuple[Array, Array]]:
        """From the rightly folded bias: for each mistake, a factor on the kernel, and the bias."""
        unchanged = np.ones_like(self.variance)
        yield unchanged, bias - self.offset
        yield unchanged, self.shift  # The product has lost its own bias.
        for epsilon in _EPSILONS:
            factor = np.sqrt((self.variance + self.epsilon) / (self.variance + epsilon))
            yield factor, (bias - self.offset) * factor + self.offset
